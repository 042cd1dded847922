package gateway

import (
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// A watch is cut off if its reader falls this many changes behind.
const (
	oneBuffer = 1 << 10
	allBuffer = 1 << 15
)

func (a *api) WatchTransactions(
	request *txmeshv1.WatchTransactionsRequest, stream grpc.ServerStreamingServer[txmeshv1.Transaction],
) error {
	ctx := stream.Context()
	topic, buffer := store.Topic{Client: clientOf(ctx), EndedOnly: request.EndedOnly}, allBuffer
	err := intake.Known(request)
	var current store.Versioned
	if err == nil && request.Id != "" {
		current, err = a.find(ctx, "id", request.Id)
		topic, buffer = store.Topic{ID: current.ID()}, oneBuffer
	}
	if err != nil {
		return err
	}
	watcher := a.Flow.View.Watch(topic, buffer)
	defer watcher.Stop()
	// The record is read again now that the watch is on, so that no change falls between the two.
	if topic.ID != "" {
		if current, err = a.find(ctx, "id", topic.ID); err != nil {
			return err
		}
	}
	if err := stream.SendHeader(nil); err != nil {
		return err
	}

	for sent := uint64(0); ; {
		ended := lifecycle.Terminal(current.GetTransaction().GetState())
		fresh := current.Record != nil && (topic.ID == "" || current.Revision > sent)
		if fresh && (ended || !request.EndedOnly) {
			if err := stream.Send(current.Transaction); err != nil || (topic.ID != "" && ended) {
				return err
			}
			sent = current.Revision
		}
		current, err = watcher.Next(ctx)
		if errors.Is(err, store.ErrBehind) {
			return status.Error(codes.ResourceExhausted,
				"the watch fell too far behind; watch again, and list what it missed")
		}
		if err != nil {
			return err
		}
	}
}
