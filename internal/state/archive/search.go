package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
)

// probeDepth is how many of a term's newest entries tell how rare it is.
const probeDepth = 200

// Found is a record at its position in a list.
type Found struct {
	store.Versioned
	books.Position
}

// search is a query, without its position and its limit.
type search struct {
	from string
	// at and place are the columns that order it.
	at, place string
	// before is where it starts, or zero.
	before time.Time
	where  []string
	args   []any
}

func (s *search) and(condition string, args ...any) {
	s.where, s.args = append(s.where, condition), append(s.args, args...)
}

func (s *search) within(column string, from, before time.Time) {
	if !from.IsZero() {
		s.and(column+" >= ?", nanoseconds(from))
	}
	if !before.IsZero() {
		s.and(column+" < ?", nanoseconds(before))
	}
}

// between bounds the column that orders it. SQLite would seek to only one of two upper bounds, and walk to the other.
func (s *search) between(from, before time.Time) {
	s.within(s.at, from, time.Time{})
	s.before = before
}

// nanoseconds is UnixNano, which is undefined outside the years 1678 to 2262.
func nanoseconds(at time.Time) int64 { return min(max(at.Unix(), 0), 9e9)*1e9 + int64(at.Nanosecond()) }

// The two plans choose the index themselves, as SQLite keeps no statistics. A column that is part of an expression,
// such as +t.ended_ns or t.state || '', is one whose index must not be used.

// byEnd lists in the order of ending.
func byEnd(f books.Filter) *search {
	s := &search{from: "transactions t", at: "t.ended_ns", place: "t.place"}
	hasState := lifecycle.Terminal(f.State)
	switch {
	case hasState && f.Client != "":
		s.and("t.client = ? AND t.state = ?", f.Client, lifecycle.Name(f.State))
	case hasState && f.State != lifecycle.Succeeded:
		s.and("t.state = ? AND t.state <> 'succeeded'", lifecycle.Name(f.State))
	case hasState:
		s.and("t.state || '' = 'succeeded'")
	case f.Client != "":
		s.and("t.client || '' = ?", f.Client)
	}
	if f.Chain != "" {
		s.and("t.chain = ?", f.Chain)
	}
	s.between(f.EndedAfter, f.EndedBefore)
	s.within("+t.created_ns", f.After, f.Before)
	if !f.After.IsZero() {
		// Nothing ends before it is accepted, but for the difference between two clocks.
		s.within("t.ended_ns", f.After.Add(-time.Hour), time.Time{})
	}
	return s
}

// byCreation walks the entries of the rarest term, and looks up the others.
func (db *DB) byCreation(ctx context.Context, f books.Filter) (*search, error) {
	terms := slices.Clone(f.Terms)
	if f.Client != "" {
		terms = append(terms, books.Client.Of(f.Client))
	}
	if f.Chain != "" {
		terms = append(terms, books.Chain.Of(f.Chain))
	}
	s := &search{from: "transactions t", at: "t.created_ns", place: "t.place"}
	if f.State == lifecycle.Succeeded {
		s.and("t.state || '' = 'succeeded'")
	} else if lifecycle.Terminal(f.State) {
		terms = append(terms, books.State.Of(lifecycle.Name(f.State)))
	}
	if len(terms) > 0 {
		rarest, err := db.rarest(ctx, terms)
		if err != nil {
			return nil, err
		}
		s.from, s.at, s.place = "terms d CROSS JOIN transactions t", "d.created_ns", "d.place"
		s.and("d.term = ? AND t.created_ns = d.created_ns AND t.place = d.place", int64(rarest))
		for _, term := range slices.DeleteFunc(terms, func(term books.Term) bool { return term == rarest }) {
			s.and("EXISTS (SELECT 1 FROM terms o WHERE o.term = ? AND o.created_ns = d.created_ns AND o.place = d.place)",
				int64(term))
		}
	}
	s.between(f.After, f.Before)
	s.within("+t.ended_ns", f.EndedAfter, f.EndedBefore)
	return s, nil
}

// rarest returns the term whose newest entries reach furthest back.
func (db *DB) rarest(ctx context.Context, terms []books.Term) (books.Term, error) {
	rarest, furthest := terms[0], int64(math.MaxInt64)
	for i := 0; i < len(terms) && len(terms) > 1 && furthest > 0; i++ {
		var reach int64
		probe := fmt.Sprint("SELECT created_ns FROM terms WHERE term = ? ORDER BY created_ns DESC LIMIT 1 OFFSET ",
			probeDepth)
		err := db.read(ctx, probe, []any{int64(terms[i])}, func(rows *sql.Rows) error { return rows.Scan(&reach) })
		if err != nil {
			return 0, err
		}
		if reach < furthest {
			rarest, furthest = terms[i], reach
		}
	}
	return rarest, nil
}

// Search yields the records after a position that match a filter, newest first. It reads so many at a time. If only
// those that have ended can match, and the filter has no terms, they are in the order of ending.
func (db *DB) Search(ctx context.Context, f books.Filter, after books.Position, stride int) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		s, err := byEnd(f), error(nil)
		if !f.OnlyEnded() || len(f.Terms) > 0 {
			s, err = db.byCreation(ctx, f)
		}
		for more := true; more && err == nil; {
			var found []Found
			found, after, more, err = db.next(ctx, s, after, min(stride, chunkRows))
			for _, next := range found {
				// Two terms can have the same digest, and two records the same position.
				if f.Matches(next.Record) && !yield(next, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Found{}, err)
		}
	}
}

func (db *DB) next(
	ctx context.Context, s *search, after books.Position, count int,
) (found []Found, last books.Position, more bool, err error) {
	if start := nanoseconds(s.before); !s.before.IsZero() && start <= after.At {
		after = books.Position{At: start, Place: math.MinInt64}
	}
	where := strings.Join(append([]string{"(" + s.at + ", " + s.place + ") < (?, ?)"}, s.where...), " AND ")
	statement := fmt.Sprintf(
		"SELECT %[1]s, %[2]s, %[3]s FROM %[4]s WHERE %[5]s ORDER BY %[1]s DESC, %[2]s DESC LIMIT %[6]d",
		s.at, s.place, rowColumns, s.from, where, count)
	read := 0
	err = db.read(ctx, statement, append([]any{after.At, after.Place}, s.args...), func(rows *sql.Rows) error {
		var row Row
		if err := rows.Scan(append([]any{&last.At, &last.Place}, row.fields()...)...); err != nil {
			return err
		}
		read++
		record, err := row.Record()
		if err == nil {
			found = append(found, Found{record, last})
		} else if !errors.Is(err, store.ErrGarbage) {
			return err
		}
		return nil
	})
	return found, last, read == count, err
}
