package store

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/state/bus"
)

// Collection is the values of one type whose keys begin alike. They are many, so no view holds them. A name is part
// of a subject: it must never be a user's unchecked text.
type Collection[T proto.Message] struct {
	Prefix string
	// SkipsDamage makes garbage read as an empty value, so that it holds up no other. Otherwise it is an error.
	SkipsDamage bool
}

// Of returns the name and the value of a stored message, if it is in this collection.
func (c Collection[T]) Of(message Message) (name string, value T, ok bool) {
	name, ok = strings.CutPrefix(message.Key, c.Prefix)
	if !ok {
		return "", value, false
	}
	document, err := parseDocument[T](message)
	return name, document.Value, err == nil
}

// NameOf returns the name of a value that was read from this collection.
func (c Collection[T]) NameOf(document Document[T]) string {
	return strings.TrimPrefix(document.key, c.Prefix)
}

// Read returns the newest revision of each value.
func (c Collection[T]) Read(ctx context.Context, s *Store, names ...string) ([]Document[T], error) {
	if len(names) == 0 {
		return nil, nil
	}
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = c.Prefix + name
	}
	messages, err := s.Log.Read(ctx, keys, true)
	if err != nil {
		return nil, err
	}
	return c.parseAll(messages)
}

// Fetch is Read for one value.
func (c Collection[T]) Fetch(ctx context.Context, s *Store, name string) (Document[T], error) {
	documents, err := c.Read(ctx, s, name)
	if err != nil {
		return Document[T]{}, err
	}
	return documents[0], nil
}

// After returns the next values in a group of names after a revision, and whether there are more.
func (c Collection[T]) After(
	ctx context.Context, l *JetStream, group string, revision uint64, count int,
) ([]Document[T], bool, error) {
	subjects := bus.RecordStored + c.Prefix + group + ".*"
	ask := query{Sequence: revision + 1, NextFor: subjects, Batch: count, MaxBytes: batchBytes}
	messages, more, err := l.askAny(ctx, bus.RecordStream, ask)
	if err != nil {
		return nil, false, err
	}
	for i := range messages {
		messages[i].Key = strings.TrimPrefix(messages[i].Key, bus.RecordStored)
	}
	documents, err := c.parseAll(messages)
	return documents, more, err
}

// Backward yields the values in a group of names, or with the group * in all, from a revision down to the oldest.
func (c Collection[T]) Backward(
	ctx context.Context, l *JetStream, group string, revision uint64,
) iter.Seq2[Document[T], error] {
	return func(yield func(Document[T], error) bool) {
		subjects := bus.RecordStored + c.Prefix + group + ".*"
		for window := uint64(256); revision > 0; {
			messages, from, err := l.readBetween(ctx, bus.RecordStream, subjects, revision-min(revision, window)+1, revision)
			documents, unparsed := c.parseAll(messages)
			if err := cmp.Or(err, unparsed); err != nil {
				yield(Document[T]{}, err)
				return
			}
			for _, document := range slices.Backward(documents) {
				if !yield(document, nil) {
					return
				}
			}
			revision, window = from-1, nextWindow(revision-from+1, messages)
		}
	}
}

func (c Collection[T]) parseAll(messages []Message) ([]Document[T], error) {
	documents := make([]Document[T], len(messages))
	for i, message := range messages {
		document, err := parseDocument[T](message)
		if c.SkipsDamage && errors.Is(err, ErrGarbage) {
			proto.Reset(document.Value)
		} else if err != nil {
			return nil, err
		}
		documents[i] = document
	}
	return documents, nil
}

// KeysUnder returns the rest of each key that begins with a prefix. It is for a few keys.
func (l *JetStream) KeysUnder(ctx context.Context, prefix string) ([]string, error) {
	ask := query{MultiLastFor: []string{bus.RecordStored + prefix + ">"}, MaxBytes: batchBytes}
	messages, _, err := l.askAny(ctx, bus.RecordStream, ask)
	rests := make([]string, len(messages))
	for i, message := range messages {
		rests[i] = strings.TrimPrefix(message.Key, bus.RecordStored+prefix)
	}
	return rests, err
}
