package gateway

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// serverSent passes FollowEvents on as server-sent events. It returns an error only before it has written anything.
func serverSent(w http.ResponseWriter, r *http.Request, conn *grpc.ClientConn, marshaler runtime.Marshaler) error {
	request := new(txmeshv1.FollowEventsRequest)
	if err := (strictQuery{}).Parse(request, r.URL.Query(), new(utilities.DoubleArray)); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	// A client that reconnects by itself keeps its first URL.
	request.Cursor = cmp.Or(r.Header.Get("Last-Event-ID"), request.Cursor)
	ctx := metadata.AppendToOutgoingContext(r.Context(), "authorization", r.Header.Get("Authorization"))
	if mesh := r.Header.Get(txmeshv1.MeshHeader); mesh != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, txmeshv1.MeshHeader, mesh)
	}
	stream, err := txmeshv1.NewEventServiceClient(conn).FollowEvents(ctx, request)
	if err != nil {
		return err
	}
	response, err := stream.Recv()
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	for ; err == nil; response, err = stream.Recv() {
		if len(response.Events) == 0 {
			fmt.Fprintf(w, "id: %s\n\n", response.Cursor)
		}
		for _, event := range response.Events {
			data, _ := marshaler.Marshal(event)
			fmt.Fprintf(w, "id: %s\nevent: %s\ndata: %s\n\n", event.Cursor, event.Type, data)
		}
		_ = http.NewResponseController(w).Flush()
	}
	return nil
}
