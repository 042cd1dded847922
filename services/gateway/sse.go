package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/internal/api/events"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// serverSent is FollowEvents as server-sent events. It returns an error only before it has written anything.
func (a *api) serverSent(e *exchange, r *http.Request) error {
	request := new(txmeshv1.FollowEventsRequest)
	if err := (strictQuery{}).Parse(request, r.URL.Query(), new(utilities.DoubleArray)); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	// A client that reconnects by itself keeps its first URL.
	request.Cursor = cmp.Or(r.Header.Get("Last-Event-ID"), request.Cursor)
	ctx, err := a.guard(metadata.NewIncomingContext(r.Context(), metadata.Pairs(
		"authorization", r.Header.Get("Authorization"), txmeshv1.MeshHeader, r.Header.Get(txmeshv1.MeshHeader),
	)), txmeshv1.EventService_FollowEvents_FullMethodName)
	if err != nil {
		return err
	}
	started := false
	send := func(encoded []byte) error {
		if !started {
			e.Header().Set("Content-Type", "text/event-stream")
			e.Header().Set("Cache-Control", "no-store")
			started = true
		}
		if _, err := e.Write(encoded); err != nil {
			return err
		}
		return e.FlushError()
	}
	err = a.stream(ctx, func(ctx context.Context) error { return a.follow(ctx, request, asServerSent, send) })
	if started {
		return nil
	}
	return err
}

var asServerSent = &events.Format{Encode: encodeServerSent}

func encodeServerSent(shown []*txmeshv1.TransactionEvent, cursor string) ([][]byte, error) {
	var text []byte
	if len(shown) == 0 {
		text = fmt.Appendf(text, "id: %s\n\n", cursor)
	}
	for _, event := range shown {
		data, err := marshaler.Marshal(event)
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "id: %s\nevent: %s\ndata: %s\n\n", event.Cursor, event.Type, data)
	}
	return [][]byte{text}, nil
}
