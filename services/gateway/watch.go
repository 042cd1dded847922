package gateway

import (
	"errors"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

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

// watched keeps the last changes encoded, each at its revision's place, so that many watches encode one only once.
type watched [1 << 12]atomic.Pointer[encodedChange]

type encodedChange struct {
	revision uint64
	// transaction has only unknown fields, which are written out as they are.
	transaction *txmeshv1.Transaction
}

// maxKeptBytes bounds the memory of watched.
const maxKeptBytes = 4 << 10

func (w *watched) encoded(record store.Versioned) *txmeshv1.Transaction {
	// Its revision may be another record's in the present log.
	if record.Archived {
		return record.Transaction
	}
	place := &w[record.Revision%uint64(len(w))]
	if known := place.Load(); known != nil && known.revision == record.Revision {
		return known.transaction
	}
	data, err := proto.Marshal(record.Transaction)
	if err != nil {
		return record.Transaction
	}
	change := &encodedChange{revision: record.Revision, transaction: new(txmeshv1.Transaction)}
	change.transaction.ProtoReflect().SetUnknown(data)
	if len(data) <= maxKeptBytes {
		place.Store(change)
	}
	return change.transaction
}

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
			if err := stream.Send(a.watched.encoded(current)); err != nil || (topic.ID != "" && ended) {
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
