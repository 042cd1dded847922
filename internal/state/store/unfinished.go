package store

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"

	"github.com/txmesh/txmesh/internal/core/books"
)

// Position is a record's in the order of acceptance. Its first revision orders it within its batch.
func (h Versioned) Position() books.Position {
	first := h.Revision
	if len(h.StepRevisions) > 0 {
		first = cmp.Or(h.StepRevisions[0], first)
	}
	// After a restore, two can have the same, so the id's first digits follow.
	digits, _ := strconv.ParseUint(h.ID()[:min(5, len(h.ID()))], 16, 20)
	return books.Position{At: h.Transaction.CreatedAt.AsTime().UnixNano(), Place: int64(first<<20 | digits)}
}

func (e *Entry) position() books.Position { return books.Position{At: e.Created, Place: e.place} }

// Unfinished yields the records after a position that may match a filter, and that are live when it is called, newest
// first. Some may have ended by the time that they are read.
func (s *Store) Unfinished(ctx context.Context, filter books.Filter, after books.Position) iter.Seq2[Versioned, error] {
	wanted := books.Sketch(filter.Terms)
	entries := s.View.Select(func(e *Entry) bool {
		known := e.sketch.Load()
		hasTerms := known == 0 || known&wanted == wanted
		return hasTerms && filter.Admits(e.Client, e.Chain, e.State, e.Created) && e.position().Compare(after) < 0
	})
	slices.SortFunc(entries, func(a, b *Entry) int { return b.position().Compare(a.position()) })
	return func(yield func(Versioned, error) bool) {
		for chunk := range slices.Chunk(entries, 128) {
			records, err := s.Load(ctx, Refs(chunk))
			if err != nil {
				yield(Versioned{}, err)
				return
			}
			for i, record := range records {
				if record.Record == nil {
					continue
				}
				if wanted != 0 && record.Revision == chunk[i].Revision {
					chunk[i].sketch.Store(books.Sketch(books.Terms(record.Record)))
				}
				if !yield(record, nil) {
					return
				}
			}
		}
	}
}
