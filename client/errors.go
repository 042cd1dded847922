package client

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// ErrMixedMeshes means that a gateway belongs to another mesh than the others, or than it did.
var ErrMixedMeshes = errors.New("the gateways belong to different meshes, each of which would pay the same request")

func mixed(g *gateway, wanted string) error {
	return fmt.Errorf("%w: %s serves %q, not %q", ErrMixedMeshes, g.Gateway, g.meshID(), wanted)
}

// RefusedError is the mesh's no. The call stored nothing, and repeating it will not help.
type RefusedError struct {
	// Code is AlreadyExists for an idempotency key that was used with another meaning, and ResourceExhausted for a
	// request that is too large.
	Code codes.Code
	// Field is the one at fault, if any.
	Field   string
	Message string
}

func (e *RefusedError) Error() string { return e.Message }

// UnreachableError means that no gateway gave an answer, so a request may or may not be stored. Repeat it
// unchanged: a new idempotency key could pay twice.
type UnreachableError struct{ Err error }

func (e *UnreachableError) Error() string { return "no answer from the mesh: " + e.Err.Error() }

func (e *UnreachableError) Unwrap() error { return e.Err }

// FailedError is a transaction that ended as failed, cancelled or expired.
type FailedError struct {
	Transaction *Transaction
	// Reason is such as REVERTED. With EFFECT_UNCONFIRMED, tokens may have moved.
	Reason, Detail string
	// Kind is the common cause of a revert, if it has one: paused, blocked, balance, allowance or role.
	Kind string
	// Certificate is nil unless an attempt was mined.
	Certificate *txmeshv1.Certificate
}

func (e *FailedError) Error() string {
	return fmt.Sprintf("transaction %s did not succeed: %s: %s", e.Transaction.GetId(), e.Reason, e.Detail)
}

// proxyTooLarge is all that gRPC tells of a proxy's HTTP 413.
const proxyTooLarge = "unexpected HTTP status code received from server: 413"

// refusal returns nil for an error that another gateway, or a later call, might not give.
func refusal(err error) *RefusedError {
	given := status.Convert(err)
	if strings.Contains(given.Message(), proxyTooLarge) && given.Code() == codes.Unknown {
		return &RefusedError{Code: codes.ResourceExhausted, Message: "body: is larger than a proxy on the way allows"}
	}
	switch given.Code() {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.PermissionDenied,
		codes.Unauthenticated:
	case codes.ResourceExhausted:
		// Without a time to come back at, it is a message past the size limit.
		if throttle(err) > 0 {
			return nil
		}
	default:
		return nil
	}
	refused := &RefusedError{Code: given.Code(), Message: given.Message()}
	for _, detail := range given.Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok && len(bad.FieldViolations) > 0 {
			refused.Field = bad.FieldViolations[0].Field
		}
	}
	return refused
}

// throttle returns the pause that a full backlog or the key's rate asks for, or 0.
func throttle(err error) time.Duration {
	given := status.Convert(err)
	for _, detail := range given.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok && given.Code() == codes.ResourceExhausted {
			return max(retry.RetryDelay.AsDuration(), time.Millisecond)
		}
	}
	return 0
}
