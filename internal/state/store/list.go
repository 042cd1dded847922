package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/bus"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// pageBytes keeps a page under the 4 MiB that gRPC clients take by default.
	pageBytes = 3 << 20
	// pageEntries bounds the index entries that one page looks at.
	pageEntries = 20_000
	// pageRecords bounds the records that one page reads through.
	pageRecords = 2000
	// indexBatch is the most index entries in one answer.
	indexBatch = 1024
	// clockSkew is how far the order of the index is trusted to follow the writers' clocks.
	clockSkew = time.Minute
)

// ErrPageToken means that no list of this kind gave the token.
var ErrPageToken = errors.New("is not a token that this list gave")

// Page is part of a list, newest first.
type Page struct {
	Records []Versioned
	// Next is empty on the last page.
	Next string
	// Size is the most records that it may have.
	Size int
	// Examined counts the records that were read through for it without an archive, and Reached is the last of them.
	Examined int
	Reached  *txmeshv1.Transaction

	bytes int
}

// Full reports whether the page takes no more.
func (p *Page) Full() bool {
	return len(p.Records) >= p.Size || p.bytes >= pageBytes || p.Examined >= pageRecords
}

// Add puts a record at the page's end.
func (p *Page) Add(record Versioned) {
	p.Records = append(p.Records, record)
	p.bytes += proto.Size(record.Transaction)
}

// List returns the page that token names, or the first, of a store that has all of its records in the log.
func (l *JetStream) List(ctx context.Context, s *Store, filter books.Filter, size int, token string) (*Page, error) {
	page := &Page{Size: size}
	if filter.State == txmeshv1.State_STATE_UNSPECIFIED || lifecycle.Terminal(filter.State) {
		return page, l.listIndexed(ctx, s, filter, page, token)
	}
	if err := l.Sync(ctx, s.View); err != nil {
		return nil, err
	}
	return page, listLive(ctx, s, filter, page, token)
}

func listLive(ctx context.Context, s *Store, filter books.Filter, page *Page, token string) error {
	after := books.Newest
	if _, err := fmt.Sscanf(token, "live-%d-%d", &after.At, &after.Place); token != "" && err != nil {
		return ErrPageToken
	}
	for record, err := range s.Unfinished(ctx, filter, after) {
		if err != nil {
			return err
		}
		if page.Full() {
			page.Next = fmt.Sprintf("live-%d-%d", after.At, after.Place)
			break
		}
		if filter.Matches(record.Record) {
			page.Add(record)
			after = record.Position()
		}
	}
	return nil
}

// listing is one id of an index entry.
type listing struct {
	id string
	at time.Time
	// token names the page that starts with it.
	token string
}

// pageStart returns the index entry with which a page starts, and how many of its ids earlier pages have had.
func (l *JetStream) pageStart(
	ctx context.Context, s *Store, filter books.Filter, token string,
) (sequence, skip uint64, err error) {
	if token == "" {
		sequence, err = l.indexEnd(ctx, filter, Meshes.Get(s, Only).Value.RestoredAt.AsTime())
		return sequence, 0, err
	}
	if _, err := fmt.Sscanf(token, "index-%d-%d", &sequence, &skip); err != nil {
		return 0, 0, ErrPageToken
	}
	last, err := l.IndexLength(ctx)
	if err == nil && sequence > last {
		err = ErrPageToken
	}
	return sequence, skip, err
}

func (l *JetStream) listIndexed(ctx context.Context, s *Store, filter books.Filter, page *Page, token string) error {
	sequence, skip, err := l.pageStart(ctx, s, filter, token)
	if err != nil {
		return err
	}
	subject := bus.IndexStored + indexKey(cmp.Or(filter.Client, "*"), cmp.Or(filter.Chain, "*"), filter.State)
	var listings []listing
	// The server reads forward only, so the index is read in windows that go back and grow.
	for window, seen := uint64(64), 0; sequence > 0; {
		if seen >= pageEntries {
			page.Next = fmt.Sprintf("index-%d-0", sequence)
			return nil
		}
		messages, from, err := l.readBetween(ctx, bus.IndexStream, subject, sequence-min(sequence, window)+1, sequence)
		if err != nil {
			return err
		}
		for _, message := range slices.Backward(messages) {
			span := new(recordpb.IndexSpan)
			entry := new(recordpb.IndexEntry)
			inRange := skim(message, span) == nil && filter.Spans(span.Oldest.AsTime(), span.Newest.AsTime())
			if inRange && Decode(message, entry) != nil {
				entry.Ids = nil
			}
			for i := range uint64(len(entry.Ids)) {
				if message.Revision != sequence || i >= skip {
					listings = append(listings, listing{
						entry.Ids[uint64(len(entry.Ids))-1-i], entry.At.AsTime(),
						fmt.Sprintf("index-%d-%d", message.Revision, i),
					})
				}
			}
			if len(listings) > page.Size {
				if err := fill(ctx, s, filter, page, listings); err != nil || page.Next != "" {
					return err
				}
				listings = nil
			}
			if span.At != nil && span.At.AsTime().Before(filter.After.Add(-clockSkew)) {
				return fill(ctx, s, filter, page, listings)
			}
		}
		if err := fill(ctx, s, filter, page, listings); err != nil || page.Next != "" {
			return err
		}
		listings, sequence, skip, seen, window = nil, from-1, 0, seen+len(messages),
			nextWindow(sequence-from+1, messages)
	}
	return nil
}

// nextWindow grows a window only while its messages would still fit in one answer, since one that overflows is read
// again.
func nextWindow(window uint64, messages []Message) uint64 {
	size := 0
	for _, message := range messages {
		size += len(message.Data)
	}
	if len(messages) > indexBatch/8 || size > batchBytes/8 {
		return window
	}
	return min(window, 1<<40) * 4
}

// fill adds the listings that their records bear out, and sets Next at the first that does not fit.
func fill(ctx context.Context, s *Store, filter books.Filter, page *Page, listings []listing) error {
	for chunk := range slices.Chunk(listings, min(page.Size+1+200*len(filter.Terms), 250)) {
		refs := make([]Ref, len(chunk))
		for i, listed := range chunk {
			refs[i].ID = listed.id
		}
		records, err := s.Load(ctx, refs)
		if err != nil {
			return err
		}
		for i, record := range records {
			tx := record.GetTransaction()
			if tx != nil && lifecycle.Terminal(filter.State) && !lifecycle.Terminal(tx.State) {
				// This process may not have seen it end yet.
				newest, err := s.Read(ctx, []string{tx.Id}, true)
				if err != nil {
					return err
				}
				record, tx = newest[0], newest[0].GetTransaction()
			}
			listedAt := tx.GetCreatedAt()
			if lifecycle.Terminal(filter.State) {
				listedAt = tx.GetUpdatedAt()
			}
			if tx == nil || !listedAt.AsTime().Equal(chunk[i].at) {
				continue
			}
			matches := filter.Matches(record.Record)
			if page.Full() && (matches || page.Examined >= pageRecords) {
				page.Next = chunk[i].token
				return nil
			}
			page.Examined++
			page.Reached = tx
			if matches {
				page.Add(record)
			}
		}
	}
	return nil
}

// indexEnd returns the last sequence of the index that can hold a match.
func (l *JetStream) indexEnd(ctx context.Context, filter books.Filter, restored time.Time) (uint64, error) {
	start := filter.Before.Add(clockSkew)
	indexedAtCreation := !lifecycle.Terminal(filter.State) && filter.Before.After(restored)
	if !filter.Before.IsZero() && indexedAtCreation && start.Before(time.Now()) {
		later, _, err := l.askAny(ctx, bus.IndexStream, query{
			StartTime: &start,
			NextFor:   bus.IndexStored + ">",
			Batch:     2,
		})
		if err != nil {
			return 0, err
		}
		if len(later) > 0 {
			return later[0].Revision, nil
		}
	}
	return l.IndexLength(ctx)
}

// readBetween returns a subject's messages between two sequences. If they are many, it returns only those
// from a later sequence on, and that sequence.
func (l *JetStream) readBetween(
	ctx context.Context, stream, subject string, from, to uint64,
) ([]Message, uint64, error) {
	for {
		messages, more, err := l.askAny(ctx, stream, query{
			Sequence: from,
			NextFor:  subject,
			Batch:    int(min(to-from+1, indexBatch)),
			MaxBytes: batchBytes,
		})
		if err != nil {
			return nil, 0, err
		}
		if !more || messages[len(messages)-1].Revision >= to {
			return slices.DeleteFunc(messages, func(m Message) bool { return m.Revision > to }), from, nil
		}
		from = max(from+(to-from)/2+1, messages[0].Revision+1)
	}
}
