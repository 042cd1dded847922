package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/bus"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// indexKey names the list of a client's transactions on a chain that ended in a state, or else were accepted.
func indexKey(client, chain string, state txmeshv1.State) string {
	event := "accepted"
	if lifecycle.Terminal(state) {
		event = lifecycle.Name(state)
	}
	return client + "." + chain + "." + event
}

// index lists records that are being made or ended. Without an archive it comes before their write, so no stored
// record is unlisted. An entry whose write fails is told by its time, which its record does not have. Once the store
// is marked, the archive has taken the index's place.
func (s *Store) index(ctx context.Context, at *timestamppb.Timestamp, records []Versioned) error {
	if s.Marked() {
		return nil
	}
	entries := map[string]*recordpb.IndexEntry{}
	add := func(tx *txmeshv1.Transaction, key string) {
		entry := entries[key]
		if entry == nil {
			entry = &recordpb.IndexEntry{At: at, Oldest: tx.CreatedAt, Newest: tx.CreatedAt}
			entries[key] = entry
		}
		entry.Ids = append(entry.Ids, tx.Id)
		if created := tx.CreatedAt.AsTime(); created.Before(entry.Oldest.AsTime()) {
			entry.Oldest = tx.CreatedAt
		} else if created.After(entry.Newest.AsTime()) {
			entry.Newest = tx.CreatedAt
		}
	}
	for _, record := range records {
		tx := record.Transaction
		if !lifecycle.IsTransaction(record.Record) {
			continue
		}
		if record.Revision == 0 {
			add(tx, indexKey(record.Client, tx.Chain, lifecycle.Queued))
		}
		if lifecycle.Terminal(tx.State) {
			add(tx, indexKey(record.Client, tx.Chain, tx.State))
		}
	}
	if len(entries) == 0 {
		return nil
	}
	var messages []Message
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		data, err := Encode(entries[key])
		if err != nil {
			return err
		}
		messages = append(messages, Message{Key: key, Data: data})
	}
	return s.Log.Append(ctx, messages)
}

// IndexGarbage returns the garbage among the next index entries after a sequence, keyed by the subjects that it
// was published on, and the sequence to go on after.
func (l *JetStream) IndexGarbage(ctx context.Context, after uint64) (garbage []Message, last uint64, err error) {
	messages, _, err := l.askAny(ctx, bus.IndexStream, query{
		Sequence: after + 1,
		NextFor:  bus.IndexStored + ">",
		Batch:    indexBatch,
		MaxBytes: batchBytes,
	})
	last = after
	for _, message := range messages {
		last = message.Revision
		if errors.Is(skim(message, new(emptypb.Empty)), ErrGarbage) {
			message.Key = bus.IndexWrite + strings.TrimPrefix(message.Key, bus.IndexStored)
			garbage = append(garbage, message)
		}
	}
	return garbage, last, err
}

// IndexLength returns the sequence of the index's last entry.
func (l *JetStream) IndexLength(ctx context.Context) (uint64, error) {
	return l.lastRevision(ctx, bus.IndexStream)
}

// Listed is an index entry: some transactions of a chain that were accepted, or that ended in a state.
type Listed struct {
	*recordpb.IndexEntry
	Chain string
	// State is unspecified for those that were accepted.
	State txmeshv1.State
}

// IndexAfter returns the next entries of all clients after a sequence or, if that is 0, from a time on. It also
// returns the sequence to go on after, and whether there are more.
func (l *JetStream) IndexAfter(
	ctx context.Context, after uint64, since time.Time,
) (entries []Listed, last uint64, more bool, err error) {
	ask := query{Sequence: after + 1, NextFor: bus.IndexStored + ">", Batch: indexBatch, MaxBytes: batchBytes}
	last = after
	if after == 0 {
		ask.Sequence, ask.StartTime = 0, &since
	}
	messages, more, err := l.askAny(ctx, bus.IndexStream, ask)
	for _, message := range messages {
		entry := new(recordpb.IndexEntry)
		key := strings.Split(strings.TrimPrefix(message.Key, bus.IndexStored), ".")
		last = message.Revision
		if len(key) == 3 && Decode(message, entry) == nil {
			entries = append(entries, Listed{
				entry, key[1], txmeshv1.State(txmeshv1.State_value["STATE_"+strings.ToUpper(key[2])]),
			})
		}
	}
	return entries, last, more, err
}
