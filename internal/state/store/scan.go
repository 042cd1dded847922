package store

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/internal/state/bus"
)

// anySubject spares NATS a walk through all of a stream's subjects, which any narrower filter costs.
const anySubject = ">"

// After returns the log's next messages after a revision, and whether there are more.
func (l *JetStream) After(ctx context.Context, revision uint64, count int) ([]Message, bool, error) {
	ask := query{Sequence: revision + 1, NextFor: anySubject, Batch: count, MaxBytes: batchBytes}
	messages, more, err := l.askAny(ctx, bus.RecordStream, ask)
	for i := range messages {
		messages[i].Key = strings.TrimPrefix(messages[i].Key, bus.RecordStored)
	}
	return messages, more, err
}

// StoredBefore returns a revision up to which everything was stored before a time.
func (l *JetStream) StoredBefore(ctx context.Context, at time.Time) (uint64, error) {
	end, err := l.Length(ctx)
	if err != nil {
		return 0, err
	}
	later, _, err := l.askAny(ctx, bus.RecordStream, query{StartTime: &at, NextFor: anySubject, Batch: 2})
	if len(later) > 0 {
		end = min(end, later[0].Revision-1)
	}
	return end, err
}

// IsProbe reports whether a message is the record that Check writes over and over.
func (m Message) IsProbe() bool { return m.Key == recordPrefix+probeID }

// TakesTombstones reports whether the record stream lets messages expire.
func (l *JetStream) TakesTombstones(ctx context.Context) (bool, error) {
	stream, err := l.js.Stream(ctx, bus.RecordStream)
	return err == nil && stream.CachedInfo().Config.AllowMsgTTL, err
}

// AllowTombstones makes it so, which takes an operator's rights.
func (l *JetStream) AllowTombstones(ctx context.Context) error {
	stream, err := l.js.Stream(ctx, bus.RecordStream)
	if err != nil || stream.CachedInfo().Config.AllowMsgTTL {
		return err
	}
	settings := stream.CachedInfo().Config
	settings.AllowMsgTTL = true
	_, err = l.js.UpdateStream(ctx, settings)
	return err
}

// DropLists removes the lists from the index, and leaves the audit log. That takes an operator's rights.
func (l *JetStream) DropLists(ctx context.Context) error {
	const lists = bus.IndexStored + "*.*.*"
	first, _, err := l.askAny(ctx, bus.IndexStream, query{Sequence: 1, NextFor: lists, Batch: 2})
	if err != nil || len(first) == 0 {
		return err
	}
	// A reader waits for the stream's last message, so that one must stay.
	if err := l.appendProbeEntry(ctx); err != nil {
		return err
	}
	stream, err := l.js.Stream(ctx, bus.IndexStream)
	if err != nil {
		return err
	}
	last := stream.CachedInfo().State.LastSeq
	return stream.Purge(ctx, jetstream.WithPurgeSubject(lists), jetstream.WithPurgeSequence(last))
}

// RecordKey is the key of a record in the log.
func RecordKey(id string) string { return recordPrefix + id }
