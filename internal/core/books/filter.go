// Package books says what a transaction is found by, what it has moved, and how that is summed and exported.
package books

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Filter selects transactions. A field that is zero selects all.
type Filter struct {
	Client, Chain string
	State         txmeshv1.State
	// After and Before bound the time of acceptance. After is inclusive.
	After, Before time.Time
	// Terms must all be among the record's.
	Terms []Term
	// Ended selects those that have ended, within two times that are like After and Before.
	Ended                   bool
	EndedAfter, EndedBefore time.Time
}

// Spans reports whether a transaction that was accepted between two times may match.
func (f Filter) Spans(oldest, newest time.Time) bool {
	return !newest.Before(f.After) && (f.Before.IsZero() || oldest.Before(f.Before))
}

// OnlyEnded reports whether no unfinished transaction matches.
func (f Filter) OnlyEnded() bool { return f.Ended || lifecycle.Terminal(f.State) }

// OnlyUnfinished reports whether no transaction that has ended matches.
func (f Filter) OnlyUnfinished() bool {
	return f.State != txmeshv1.State_STATE_UNSPECIFIED && !lifecycle.Terminal(f.State)
}

// Admits is Matches, as far as that goes without the record.
func (f Filter) Admits(client, chain string, state txmeshv1.State, createdNs int64) bool {
	created := time.Unix(0, createdNs)
	named := client == cmp.Or(f.Client, client) && chain == cmp.Or(f.Chain, chain) && state == cmp.Or(f.State, state)
	return named && f.Spans(created, created) && (!f.Ended || lifecycle.Terminal(state))
}

// Matches reports whether the filter selects a record.
func (f Filter) Matches(r *lifecycle.Record) bool {
	tx := r.Transaction
	if !lifecycle.IsTransaction(r) || !f.Admits(r.Client, tx.Chain, tx.State, tx.CreatedAt.AsTime().UnixNano()) {
		return false
	}
	ended := tx.UpdatedAt.AsTime()
	if !(Filter{After: f.EndedAfter, Before: f.EndedBefore}).Spans(ended, ended) {
		return false
	}
	if len(f.Terms) == 0 {
		return true
	}
	terms := Terms(r)
	return !slices.ContainsFunc(f.Terms, func(wanted Term) bool { return !slices.Contains(terms, wanted) })
}

// Position is a place in a list.
type Position struct {
	// At is a time in Unix nanoseconds, and Place orders the records that have the same one.
	At, Place int64
}

// Newest comes before every record in a list.
var Newest = Position{At: math.MaxInt64}

// Compare is negative if p is the older.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.At, other.At), cmp.Compare(p.Place, other.Place))
}
