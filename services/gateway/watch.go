package gateway

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// A watch is cut off if its reader falls this many changes behind.
const (
	oneBuffer = 1 << 10
	allBuffer = 1 << 15
)

// explainEvery is how often the watch of one transaction looks again at why that does not change.
const explainEvery = 5 * time.Second

// watched keeps the last changes encoded, each at its revision's place, so that many watches encode one only once.
type watched [1 << 12]atomic.Pointer[encodedChange]

type encodedChange struct {
	revision uint64
	// transaction has only unknown fields, which are written out as they are.
	transaction *txmeshv1.Transaction
}

// maxKeptBytes bounds the memory of watched.
const maxKeptBytes = 4 << 10

// encoded explains a change by its record alone, since one that has just changed is moving.
func (w *watched) encoded(record store.Versioned, decoder *calldata.Decoder) *txmeshv1.Transaction {
	place := &w[record.Revision%uint64(len(w))]
	if known := place.Load(); known != nil && known.revision == record.Revision {
		return known.transaction
	}
	tx := explain.Transaction(record.Record, explain.Situation{}, decoder)
	data, err := proto.Marshal(tx)
	if err != nil {
		return tx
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

	if topic.ID != "" {
		err = a.watchOne(stream, watcher, current, request.EndedOnly)
	} else {
		err = a.watchAll(stream, watcher)
	}
	if errors.Is(err, store.ErrBehind) {
		return status.Error(codes.ResourceExhausted,
			"the watch fell too far behind; watch again, and list what it missed")
	}
	return err
}

type transactionStream = grpc.ServerStreamingServer[txmeshv1.Transaction]

func (a *api) watchAll(stream transactionStream, watcher *store.Watcher) error {
	for {
		record, err := watcher.Next(stream.Context())
		if err != nil {
			return err
		}
		if err := stream.Send(a.watched.encoded(record, a.Decoders[record.Transaction.Chain])); err != nil {
			return err
		}
	}
}

// watchOne sends each revision, and the same one again if it comes to wait for something else.
func (a *api) watchOne(stream transactionStream, watcher *store.Watcher, record store.Versioned, endedOnly bool) error {
	ctx := stream.Context()
	var sentRevision uint64
	var sentCode string
	for {
		if lifecycle.Terminal(record.Transaction.State) {
			return stream.Send(a.situation.Snapshot().Transaction(ctx, record.Record))
		}
		if !endedOnly {
			tx := a.situation.Snapshot().Transaction(ctx, record.Record)
			if record.Revision != sentRevision || tx.Hold.GetCode() != sentCode {
				if err := stream.Send(tx); err != nil {
					return err
				}
			}
			sentRevision, sentCode = record.Revision, tx.Hold.GetCode()
		}
		quiet, cancel := context.WithTimeout(ctx, explainEvery)
		next, err := watcher.Next(quiet)
		cancel()
		if err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)) {
			return err
		}
		if err == nil && next.Revision > record.Revision {
			record = next
		}
	}
}
