package bank

import (
	"context"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/state/store"
)

// circumstances is all that a decision about a leg depends on, beside the leg.
type circumstances struct {
	calendar Calendar
	// document is stored with whatever relies on it, so a rejection or a question that it lacks fails that write.
	document  bankDocument
	questions []*recordpb.Question
	// heardAt is a time up to which the bank's folders are taken in, and deaf says that this has been failing.
	heardAt time.Time
	deaf    bool
	stops   func(chain string) lifecycle.Stops
	files   map[uint64]File
	// unreadable has the accounts that cannot be read or decrypted, and forged the records that lack their seals.
	unreadable, forged map[string]bool
}

func (b *worker) circumstances(files map[uint64]File) circumstances {
	stops := map[string]lifecycle.Stops{}
	s := circumstances{calendar: b.calendar, document: documentOf(b.Store), files: files}
	s.unreadable, s.forged = b.unreadable, b.forged
	s.questions = append(b.questions(s.document), b.lingering...)
	// After an adoption the inbox is read anew, since a return that matched nothing may match now.
	if s.document.Value.Adoptions == b.adoptions {
		s.heardAt = b.heardAt()
	}
	s.deaf = b.stalled() && s.heardAt.Before(b.troubledSince)
	s.stops = func(chain string) lifecycle.Stops {
		if _, known := stops[chain]; !known {
			stops[chain] = b.Stops(chain, "")
		}
		return stops[chain]
	}
	return s
}

// moving returns the action of sending a debit, or else a credit or a refund.
func moving(debit bool) lifecycle.Action {
	if debit {
		return lifecycle.Collect
	}
	return lifecycle.PayOut
}

// whyHeld says what keeps a leg from its next step, other than the time. It is empty if nothing does.
func (s circumstances) whyHeld(leg *Leg) string {
	stops, file := s.stops(leg.Chain), s.files[leg.File]
	switch leg.Task {
	case lifecycle.ToFile:
		if s.forged[leg.ID] {
			return seal.ErrUnsealed.Error()
		}
		if s.unreadable[leg.Account] {
			return "its bank account cannot be read"
		}
		if why := stops.Why(moving(leg.Collects), leg.Chain); why != "" || leg.File == 0 {
			return why
		}
		return s.whyUncertain(leg)
	case lifecycle.ToAwaitFile:
		return s.whyNotDelivered(leg, file)
	case lifecycle.ToClear:
		if why := stops.Why(lifecycle.EndHolds, leg.Chain); why != "" {
			return why
		}
		return s.whyUncertain(leg)
	case lifecycle.ToUndo:
		return stops.Why(lifecycle.UndoReturns, leg.Chain)
	default:
		return ""
	}
}

// whyUncertain says why the bank's silence about a leg's entry does not show that it has paid.
func (s circumstances) whyUncertain(leg *Leg) string {
	switch {
	case slices.Contains(s.document.Value.Recalled, leg.File):
		return "the bank has rejected its file"
	case leg.Unspent && slices.Contains(s.document.Value.Undelivered, leg.File):
		return "its debit's file is not known to be delivered, or is not archived yet"
	case slices.ContainsFunc(s.questions, func(q *recordpb.Question) bool { return concerns(q, leg) }):
		return "the bank has sent something that is not understood, and that may concern it"
	case s.deaf:
		return "the bank's folders cannot be read"
	}
	return ""
}

func (s circumstances) whyNotDelivered(leg *Leg, file File) string {
	switch file.state() {
	case Cut, Staged:
		if s.deaf {
			return "the bank's folders cannot be reached"
		}
		return s.stops(leg.Chain).Why(moving(leg.Collects), leg.Chain)
	case Unknown:
		return "nothing shows whether the bank has its file, so an operator must ask"
	case Unacknowledged:
		if s.calendar.Overdue(file.Value.Shown, s.heardAt) {
			return "the bank has not acknowledged its file"
		}
	default:
	}
	return ""
}

// holdEnds returns when the hold on a file's entries ends, or false while it cannot start.
func (s circumstances) holdEnds(number uint64) (time.Time, bool) {
	file := s.files[number]
	if file.state() != Delivered {
		return time.Time{}, false
	}
	return s.calendar.Settles(file.Value.Shown.DeliveredAt.AsTime()), true
}

// move is a leg's next step that needs neither a file nor the chain.
type move int

const (
	stay move = iota
	void
	startHold
	dropHold
	unsettle
	endHold
	explain
)

func (s circumstances) next(leg *Leg) move {
	why := s.whyHeld(leg)
	ends, delivered := s.holdEnds(leg.File)
	_, fetched := s.files[leg.File]
	inHold := leg.Task == lifecycle.ToClear && fetched && !slices.Contains(s.document.Value.Recalled, leg.File)
	switch {
	case leg.Task == lifecycle.ToVoid:
		return void
	case leg.Task == lifecycle.ToAwaitFile && delivered:
		return startHold
	case inHold && (!delivered || ends.After(leg.Since)):
		return dropHold
	case leg.Unspent && !delivered && s.files[leg.File].unconfirmed():
		return unsettle
	case inHold && why == "" && !s.heardAt.Before(leg.Since):
		return endHold
	case why != leg.HeldBy:
		return explain
	}
	return stay
}

func (s circumstances) apply(r *lifecycle.Record, leg *Leg, now time.Time) bool {
	switch s.next(leg) {
	case void:
		return lifecycle.Void(r, now)
	case startHold:
		ends, _ := s.holdEnds(leg.File)
		return lifecycle.StartHold(r, leg.File, ends, now)
	case dropHold:
		return lifecycle.DropHold(r, leg.File, now)
	case unsettle:
		return lifecycle.Unsettle(r, leg.File, now)
	case endHold:
		return lifecycle.Clear(r, s.heardAt, now)
	case explain:
		return lifecycle.HoldDollars(r, s.whyHeld(leg))
	default:
		return false
	}
}

// advance starts and ends holds, closes the legs that will never have an entry, and says why the others wait.
func (b *worker) advance(ctx context.Context) error {
	undelivered := documentOf(b.Store).Value.Undelivered
	heardAt := b.heardAt()
	var numbers []uint64
	for _, leg := range Legs.All(b.View) {
		holdEnded := leg.Task == lifecycle.ToClear && !heardAt.Before(leg.Since)
		if holdEnded || leg.Task == lifecycle.ToAwaitFile || slices.Contains(undelivered, leg.File) {
			numbers = append(numbers, leg.File)
		}
	}
	files, err := fetchFiles(ctx, b.Store, numbers)
	if err != nil {
		return err
	}
	before := b.circumstances(files)
	due := func(leg *Leg) bool { return b.mayBeNew(leg) && before.next(leg) != stay }
	return b.each(ctx, due, func(records []store.Versioned) error {
		now, batch := b.circumstances(files), b.Batch()
		for _, record := range records {
			if leg := LegOf(record); b.mayBeNew(leg) {
				batch.Decide(record, func(r *lifecycle.Record) bool { return now.apply(r, leg, b.Now()) })
			}
		}
		return commit(ctx, batch, now.document)
	})
}
