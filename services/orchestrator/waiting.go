package orchestrator

import (
	"math/big"
	"math/bits"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/schedule"
	"github.com/txmesh/txmesh/internal/state/store"
)

// request is one in the backlog.
type request = schedule.Request[waiting]

// waiting is what the planner knows of a request.
type waiting struct {
	*store.Entry
	// Most requests have no notes, and share noNotes. Change them only through note.
	*notes
}

// notes is what simulations have shown. Losing it costs time only.
type notes struct {
	// expense is set once a key could not pay it.
	expense  *expense
	setbacks lifecycle.Setbacks
	// among is the most requests that it may be simulated with, after a call that had no answer: it may be what kept
	// them all from one.
	among int
	// refusedWith is the key with which its last simulation had an error.
	refusedWith string
	search      search
	rehearsal   *rehearsal
	// alone means that it would fail in a pack.
	alone bool
	// explainedAt keeps two planners whose quotes differ from overwriting each other's reasons without end.
	explainedAt time.Time
}

var noNotes = new(notes)

func note(r *request) *notes {
	if r.Value.notes == noNotes {
		r.Value.notes = new(notes)
	}
	return r.Value.notes
}

// expense is what a try takes from its key, at any price.
type expense struct {
	gas      uint64
	dataSize int
	value    *big.Int
}

// rehearsal is a simulation that passed before its lane had room.
type rehearsal struct {
	signer   string
	estimate uint64
	at       time.Time
}

// failedWith returns the key after which another should be tried, if there is one.
func (w waiting) failedWith() string {
	switch {
	case w.Signer != "":
		return ""
	case w.refusedWith == "" && len(w.RevertedWith) > 0:
		return w.RevertedWith[len(w.RevertedWith)-1]
	}
	return w.refusedWith
}

// terms is all that decides whether a request can go, but for its size.
type terms struct {
	pin, failedWith string
	hold            recordpb.Hold
	speed           fees.Speed
	among           int
	packable        bool
	// gasBits is 0 unless it lacks funds. Within a factor of two of gas, the least value is the cheapest at any price.
	gasBits int
}

// lastRank is behind every speed.
const lastRank = int(fees.Fast) + 1

// place gives a request its line in the scheduler.
func place(w waiting) (line schedule.Line, size *big.Int) {
	t := terms{
		pin: w.Signer, failedWith: w.failedWith(), hold: w.Hold, speed: w.Speed, among: w.among, packable: w.packable(),
	}
	if w.expense != nil {
		t.gasBits = 1 + bits.Len64(w.expense.gas)
		size = new(big.Int).Lsh(w.expense.value, 64)
		size.Add(size, new(big.Int).SetUint64(w.expense.gas))
	}
	line = schedule.Line{Client: w.Client, Rank: int(fees.Fast - w.Speed), Terms: t}
	// One error may be chance.
	if w.setbacks.Errors() > 1 {
		line.Rank = lastRank
	}
	return line, size
}

// takeIn tells the scheduler what has changed in the view, and returns when its next request wakes.
func (p *planner) takeIn() (wakeAt time.Time) {
	var changed []*store.Entry
	changed, p.cursor = p.View.Backlog(p.chain.Name, p.cursor)
	for _, entry := range changed {
		r := p.backlog.Get(entry.ID)
		if r == nil {
			r = p.newRequest(entry)
		}
		r.Value.Entry = entry
		if retryAt := time.Unix(0, entry.NotBefore); entry.NotBefore != 0 && retryAt.After(r.NotBefore) {
			r.NotBefore = retryAt
		}
		if p.packing.proposed[r] == "" {
			p.backlog.Put(r)
		}
	}
	// What has left the backlog is dropped at its turn, or here once it is the greater part.
	unplanned := p.View.CountOf(p.chain.Name, func(class store.Class) bool { return class.Stage == lifecycle.ToPlan })
	if p.backlog.Len() > 2*unplanned {
		p.backlog.Keep(p.View.Unplanned)
	}
	probeAt := p.parking.Probe(p.Now())
	wakeAt = p.backlog.Advance(p.Now())
	if !probeAt.IsZero() && probeAt.Before(wakeAt) {
		return probeAt
	}
	return wakeAt
}

// putBack returns to the scheduler those of the picks that are still in the backlog.
func (p *planner) putBack(picks []pick) {
	for _, next := range picks {
		switch {
		case p.packing.proposed[next.request] != "":
		case p.View.Unplanned(next.ID):
			p.backlog.Put(next.request)
		default:
			p.backlog.Remove(next.request)
		}
	}
}
