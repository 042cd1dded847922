package store

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/txmesh/txmesh/internal/state/bus"
)

// Dump emits revisions in their order. The last of each key are together the store as it was at one instant.
func (l *JetStream) Dump(ctx context.Context, emit func(Message) error) error {
	// A key is missed if it is written anew before it is read. Its new revision then lies between here and the
	// stream's end, so a stretch that reaches the end without a gap has caught up with every key.
	var seen, end uint64
	var whole bool
	return l.tail(ctx, bus.RecordStream, bus.RecordStored, 1, func(message Message) (_ bool, err error) {
		// The checkpoint names sequences, which a copy does not keep.
		if message.Key != checkpoints.key(Only) && !message.Departed() {
			err = emit(message)
		}
		whole = whole && message.Revision == seen+1
		seen = message.Revision
		if err != nil || seen < end || whole {
			return seen < end, err
		}
		whole = true
		end, err = l.Length(ctx)
		return seen < end, err
	})
}

// DumpIndex emits the index as far as it goes now.
func (l *JetStream) DumpIndex(ctx context.Context, emit func(Message) error) error {
	stream, err := l.js.Stream(ctx, bus.IndexStream)
	if err != nil || stream.CachedInfo().State.Msgs == 0 {
		return err
	}
	return l.tail(ctx, bus.IndexStream, bus.IndexStored, 1, func(message Message) (bool, error) {
		return message.Revision < stream.CachedInfo().State.LastSeq, emit(message)
	})
}

// Overwrite stores what Dump emitted, whatever is there. It takes as many as one batch of Write holds.
func (l *JetStream) Overwrite(ctx context.Context, messages []Message) error {
	ctx, cancel := context.WithTimeout(ctx, 4*bus.Timeout)
	defer cancel()
	batch := make([]*nats.Msg, len(messages))
	for i, message := range messages {
		batch[i] = &nats.Msg{Subject: bus.RecordWrite + message.Key, Data: message.Data, Header: nats.Header{}}
	}
	_, err := jetstreamext.PublishMsgBatch(ctx, l.js, batch)
	return err
}

// AppendInOrder is Append for what DumpIndex emitted.
func (l *JetStream) AppendInOrder(ctx context.Context, entries []Message) error {
	messages := make([]*nats.Msg, len(entries))
	for i, entry := range entries {
		messages[i] = &nats.Msg{Subject: bus.IndexWrite + entry.Key, Data: entry.Data}
	}
	return l.publishInOrder(ctx, messages, make([]uint64, len(entries)))
}

// PurgeIndex undoes AppendInOrder.
func (l *JetStream) PurgeIndex(ctx context.Context) error {
	stream, err := l.js.Stream(ctx, bus.IndexStream)
	if err != nil {
		return err
	}
	return stream.Purge(ctx)
}

// Unused reports whether the store has never had a key, a transaction, or a value under one of some other prefixes.
func (l *JetStream) Unused(ctx context.Context, others ...string) (bool, error) {
	for _, prefix := range append(others, recordPrefix, Keys.key(""), APIKeys.key("")) {
		ask := query{Sequence: 1, NextFor: bus.RecordStored + prefix + ">"}
		first, err := l.askLeader(ctx, ask)
		for err == nil && first.Key == recordPrefix+probeID {
			ask.Sequence = first.Revision + 1
			first, err = l.askLeader(ctx, ask)
		}
		if err != nil || first.Revision != 0 {
			return false, err
		}
	}
	return true, nil
}

// LastWrite returns when the store was last changed.
func (l *JetStream) LastWrite(ctx context.Context) (time.Time, error) {
	stream, err := l.js.Stream(ctx, bus.RecordStream)
	if err != nil {
		return time.Time{}, err
	}
	return stream.CachedInfo().State.LastTime, nil
}
