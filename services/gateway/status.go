package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/txmesh/txmesh/internal/core/fault"
)

// retryAfter is the pause that a client is asked to make when the mesh is full or cannot store.
const retryAfter = time.Second

var kindCodes = map[fault.Kind]codes.Code{
	fault.Unavailable:  codes.Unavailable,
	fault.Invalid:      codes.InvalidArgument,
	fault.NotFound:     codes.NotFound,
	fault.Conflict:     codes.AlreadyExists,
	fault.Precondition: codes.FailedPrecondition,
	fault.Overloaded:   codes.ResourceExhausted,
	fault.Forbidden:    codes.PermissionDenied,
}

// sizeError refuses what can never fit, so it names no time to come back at. Over REST it is 413.
type sizeError struct {
	code         codes.Code
	field, cause string
}

func tooLarge(code codes.Code, field, format string, args ...any) error {
	return &sizeError{code, field, fmt.Sprintf(format, args...)}
}

func (e *sizeError) Error() string { return e.field + ": " + e.cause }

func (e *sizeError) GRPCStatus() *status.Status {
	return blame(status.New(e.code, e.Error()), e.field, e.cause)
}

func blame(s *status.Status, field, cause string) *status.Status {
	violation := &errdetails.BadRequest_FieldViolation{Field: field, Description: strings.ToValidUTF8(cause, "?")}
	s, _ = s.WithDetails(&errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{violation}})
	return s
}

// status is the one place where errors become codes. Only a fault's words reach the client.
func (a *api) status(err error) *status.Status {
	if given, ok := status.FromError(err); ok {
		return given
	}
	e, ok := errors.AsType[*fault.Error](err)
	if !ok {
		if now := time.Now().Unix(); !errors.Is(err, context.Canceled) && a.complainedAt.Swap(now) != now {
			a.Flow.Log.Warn("a call failed", "error", err)
		}
		e = &fault.Error{
			Cause: "the mesh cannot reach its store, and does not know if this took effect; repeating the same " +
				"call is safe",
		}
	}
	result := status.New(kindCodes[e.Kind], strings.ToValidUTF8(e.Error(), "?"))
	if e.Field != "" {
		result = blame(result, e.Field, e.Cause)
	}
	if e.Kind == fault.Overloaded || e.Kind == fault.Unavailable {
		result, _ = result.WithDetails(&errdetails.RetryInfo{
			RetryDelay: durationpb.New(cmp.Or(e.RetryAfter, retryAfter)),
		})
	}
	return result
}
