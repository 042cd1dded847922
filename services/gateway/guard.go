package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// callTimeout bounds a call whose client set no earlier deadline.
const callTimeout = 30 * time.Second

type clientKey struct{}

// keyOf returns the key that the call came with.
func keyOf(ctx context.Context) apikey.Key { return ctx.Value(clientKey{}).(apikey.Key) }

func clientOf(ctx context.Context) string { return keyOf(ctx).Client }

// header returns the one value of a header. A client that retries may add it again each time, as a second line
// or, through a proxy, after a comma.
func header(ctx context.Context, name string) (string, error) {
	var whole, parts []string
	for _, value := range metadata.ValueFromIncomingContext(ctx, name) {
		whole = append(whole, strings.TrimSpace(value))
	}
	whole = slices.Compact(whole)
	if len(whole) == 0 {
		return "", nil
	}
	for part := range strings.SplitSeq(whole[0], ",") {
		parts = append(parts, strings.TrimSpace(part))
	}
	if len(whole) > 1 || (len(parts) > 1 && len(slices.Compact(parts)) == 1) {
		return "", fault.New(fault.Invalid, strings.ReplaceAll(name, "-", "_"), "the header has more than one value")
	}
	return whole[0], nil
}

// authorization is empty if the header is not one value.
func authorization(ctx context.Context) string {
	value, _ := header(ctx, "authorization")
	return value
}

// public says which methods need no key: health and reflection.
func public(method string) bool { return strings.HasPrefix(method, "/grpc.") }

func (a *api) authenticate(ctx context.Context, credentials string) (context.Context, error) {
	words := strings.Fields(credentials)
	if len(words) != 2 || !strings.EqualFold(words[0], "bearer") {
		return nil, status.Error(codes.Unauthenticated, "authorization: send the header Authorization: Bearer API_KEY")
	}
	key, err := a.keys.Find(ctx, words[1])
	if errors.Is(err, apikey.ErrUnknown) {
		return nil, status.Error(codes.Unauthenticated, "authorization: "+err.Error())
	}
	return context.WithValue(ctx, clientKey{}, key), err
}

// sameMesh names the mesh in the answer, and refuses a call that is meant for another. It comes before the
// key is checked, since another mesh's key would only be called unknown.
func (a *api) sameMesh(ctx context.Context) error {
	_ = grpc.SetHeader(ctx, metadata.Pairs(txmeshv1.MeshHeader, a.MeshID))
	meant, err := header(ctx, txmeshv1.MeshHeader)
	if err == nil && meant != "" && meant != a.MeshID {
		return fault.New(fault.Precondition, txmeshv1.MeshHeader,
			"this gateway belongs to another mesh, which would pay a repeated request again")
	}
	return err
}

// guard returns the context of a call whose key may make it. Its rate was checked before it was read.
func (a *api) guard(ctx context.Context, method string) (context.Context, error) {
	refusal, _ := ctx.Value(refusalKey{}).(error)
	if public(method) {
		return ctx, refusal
	}
	if err := cmp.Or(a.sameMesh(ctx), refusal); err != nil {
		return nil, err
	}
	ctx, err := a.authenticate(ctx, authorization(ctx))
	if err != nil {
		return nil, err
	}
	return ctx, allows(keyOf(ctx), method)
}

func (a *api) guardCall(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (reply any, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ctx, err = a.guard(ctx, info.FullMethod)
	if err == nil && !public(info.FullMethod) {
		err = intake.Known(request.(proto.Message))
	}
	if err == nil {
		err = a.journal(ctx, info.FullMethod, request)
	}
	if err == nil {
		reply, err = handle(ctx, request)
	}
	return reply, a.status(err).Err()
}

type guardedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s guardedStream) Context() context.Context { return s.ctx }

func (a *api) guardStream(
	server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler,
) error {
	ctx, err := a.guard(stream.Context(), info.FullMethod)
	switch {
	case err != nil:
	case public(info.FullMethod):
		return handle(server, stream)
	default:
		err = a.stream(ctx, func(ctx context.Context) error { return handle(server, guardedStream{stream, ctx}) })
	}
	return a.status(err).Err()
}
