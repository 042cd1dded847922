package store

import (
	"sync/atomic"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Entry is what the view knows of a live record. A backlog can have very many, so they share what they can, and
// nothing in one may be changed. Its times are Unix nanoseconds, and 0 if unset.
type Entry struct {
	Ref
	*Class
	*Terms
	Created, Entered int64

	// place is that of Versioned.Position.
	place int64
	// nonce is its place in its lane, if it is in flight.
	nonce uint64
	// sketch is that of its terms, or 0 until a list has needed it.
	sketch atomic.Uint64
	// record is nil unless it is in flight or soon will be, since far more can be waiting or in the backlog.
	record *lifecycle.Record
	// presumed is that of Versioned.
	presumed bool
	// data may then have its stored bytes. The view's lock guards it.
	data []byte
	// change numbers the entries in the order in which the view took them in.
	change uint64
	// before and behind are its neighbours in its class.
	before, behind *Entry
}

// Class is what many entries have in common.
type Class struct {
	Chain, Client string
	// Signer is the key of ours that signs it or must sign it, if that is settled.
	Signer string
	State  txmeshv1.State
	Hold   recordpb.Hold
	Speed  fees.Speed
	// Stage is ToWait, ToPlan or InPack, and 0 for a record that has a try.
	Stage lifecycle.Stage
	// Packable is set only for one that waits to be planned.
	Packable bool
}

// Terms is what few entries have.
type Terms struct {
	RevertedWith, Awaited []string
	// Expires is also 0 once the record is stopping, or while it is doubtful.
	NotBefore, Expires int64
}

var noTerms = new(Terms)

// Due reports whether a time of an Entry is set and has come.
func Due(at int64, now time.Time) bool { return at != 0 && at <= now.UnixNano() }

func classOf(r *lifecycle.Record) Class {
	tx := r.Transaction
	class := Class{
		Chain:  tx.Chain,
		Client: r.Client,
		Signer: r.Pin,
		State:  tx.State,
		Hold:   r.Hold,
		Speed:  lifecycle.SpeedOf(r),
	}
	if r.Try != nil && !lifecycle.IsRaw(r) {
		class.Signer = r.Try.Signer
	}
	if stage := lifecycle.Next(r); stage <= lifecycle.ToPlan || stage == lifecycle.InPack {
		class.Stage = stage
		class.Packable = stage == lifecycle.ToPlan && lifecycle.Packable(r)
	}
	return class
}

func entryOf(record Versioned) *Entry {
	tx := record.Transaction
	return &Entry{
		Ref:      record.Ref(),
		Terms:    termsOf(record.Record),
		place:    record.Position().Place,
		presumed: record.Presumed,
		Created:  tx.CreatedAt.AsTime().UnixNano(),
		Entered:  lifecycle.Entered(tx.History).GetAt().AsTime().UnixNano(),
	}
}

func (e *Entry) versioned() Versioned {
	return Versioned{Record: e.record, Revision: e.Revision, Presumed: e.presumed}
}

func termsOf(r *lifecycle.Record) *Terms {
	terms := Terms{RevertedWith: r.RevertedWith, Awaited: r.Awaited}
	if r.NotBefore != nil {
		terms.NotBefore = r.NotBefore.AsTime().UnixNano()
	}
	if expires, _ := lifecycle.Expiry(r); expires != nil && r.Stop == nil && !lifecycle.Doubtful(r) {
		// UnixNano is undefined outside the years 1678 to 2262.
		terms.Expires = min(max(expires.Seconds, 1), 9e9)*1e9 + int64(expires.Nanos)
	}
	if len(terms.RevertedWith)+len(terms.Awaited) == 0 && terms.NotBefore == 0 && terms.Expires == 0 {
		return noTerms
	}
	return new(terms)
}

// ring holds the entries of one class, in the order of their changes. They are their own links, which halves its size
// against container/list.
type ring struct {
	class  Class
	end    Entry
	length int
}

func newRing(class Class) *ring {
	r := &ring{class: class}
	r.end.before, r.end.behind = &r.end, &r.end
	return r
}

func (r *ring) append(entry *Entry) {
	entry.Class = &r.class
	entry.before, entry.behind = r.end.before, &r.end
	entry.before.behind, r.end.before = entry, entry
	r.length++
}

func (r *ring) remove(entry *Entry) {
	entry.before.behind = entry.behind
	entry.behind.before = entry.before
	entry.before, entry.behind = nil, nil
	r.length--
}
