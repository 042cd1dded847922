package store

import (
	"context"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/txmesh/txmesh/internal/state/bus"
)

const (
	// fewWrites is the most that are cheaper synced one by one than in a batch, which has syncs of its own.
	fewWrites = 12

	codeTooManyBatches = 10210
)

// Write commits in groups, so that many records share one disk sync.
func (l *JetStream) Write(ctx context.Context, messages []Message, atomic bool) ([]uint64, error) {
	revisions, err := l.write(ctx, messages, atomic)
	l.readiness.note(len(revisions) > 0 && revisions[0] != 0, err)
	return revisions, err
}

func (l *JetStream) write(ctx context.Context, messages []Message, atomic bool) ([]uint64, error) {
	revisions := make([]uint64, len(messages))
	if atomic && len(messages) > 1 {
		_, err := l.writeBatch(ctx, messages, revisions)
		return revisions, err
	}
	for start := 0; start < len(messages); {
		end, size := start, 0
		for ; end < len(messages) && end-start < batchMessages && size < batchBytes; end++ {
			size += len(messages[end].Data)
		}
		if err := l.writeGroup(ctx, messages[start:end], revisions[start:end]); err != nil {
			return nil, err
		}
		start = end
	}
	return revisions, nil
}

func (l *JetStream) writeGroup(ctx context.Context, messages []Message, revisions []uint64) error {
	if len(messages) > fewWrites {
		// One loser rejects a whole batch, and the server does not say which it was.
		won, err := l.writeBatch(ctx, messages, revisions)
		if won || (err != nil && !hasCode(err, codeTooManyBatches)) {
			return err
		}
	}
	singles := make([]*nats.Msg, len(messages))
	for i, message := range messages {
		singles[i] = conditional(message)
	}
	return l.publishInOrder(ctx, singles, revisions)
}

// publishInOrder lets the requests of one batch join the backlog as they were given.
func (l *JetStream) publishInOrder(ctx context.Context, messages []*nats.Msg, revisions []uint64) (err error) {
	acks := make([]jetstream.PubAckFuture, len(messages))
	for i := 0; i < len(messages) && err == nil; i++ {
		acks[i], err = l.js.PublishMsgAsync(messages[i])
	}
	for i := 0; i < len(acks) && err == nil; i++ {
		select {
		case ack := <-acks[i].Ok():
			revisions[i] = ack.Sequence
		case failure := <-acks[i].Err():
			err = unlessLost(failure)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (l *JetStream) writeBatch(ctx context.Context, messages []Message, revisions []uint64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.Timeout)
	defer cancel()
	batch := make([]*nats.Msg, len(messages))
	for i, message := range messages {
		batch[i] = conditional(message)
	}
	// Waiting for the server to take the first message spares sending many in vain, and only slows a few.
	ack, err := jetstreamext.PublishMsgBatch(ctx, l.js, batch, jetstreamext.BatchFlowControl{
		AckFirst:   len(batch) > fewWrites,
		AckTimeout: bus.Timeout,
	})
	if err != nil {
		return false, unlessLost(err)
	}
	for i := range revisions {
		revisions[i] = ack.Sequence - uint64(len(revisions)-1-i)
	}
	return true, nil
}

func conditional(message Message) *nats.Msg {
	msg := &nats.Msg{
		Subject: bus.RecordWrite + message.Key,
		Data:    message.Data,
		Header:  nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(message.Revision, 10)}},
	}
	if message.Expires() {
		msg.Header.Set(jetstream.MsgTTLHeader, tombstoneLife.String())
	}
	return msg
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && e.ErrorCode == code
}

func unlessLost(err error) error {
	if bus.Lost(err) {
		return nil
	}
	return err
}

// Append stores index entries.
func (l *JetStream) Append(ctx context.Context, entries []Message) error {
	err := each(ctx, len(entries), func(ctx context.Context, i int) error {
		_, err := l.js.Publish(ctx, bus.IndexWrite+entries[i].Key, entries[i].Data)
		return err
	})
	l.readiness.note(false, err)
	return err
}
