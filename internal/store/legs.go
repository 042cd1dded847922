package store

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/recordpb"
)

// Leg is what the view knows of a record whose dollars have work ahead. The record itself may have ended.
type Leg struct {
	Ref
	Task lifecycle.BankTask
	// File is the number of the entry's file.
	File uint64
	// Since is when the hold ends, and without a hold when the record last changed.
	Since time.Time
	// Holder is the same for debits whose returns would burn from one balance.
	Holder string
	// Amount is its tokens, in base units.
	Amount   string
	LinkedID string
}

func (v *View) applyLeg(held Held) {
	task, entry := lifecycle.NextTask(held.Record)
	if task == lifecycle.NoTask {
		delete(v.legs, held.ID())
		return
	}
	tx := held.Transaction
	since := slices.MaxFunc([]time.Time{tx.UpdatedAt.AsTime(), tx.Bank.History[len(tx.Bank.History)-1].At.AsTime()}, time.Time.Compare)
	if task == lifecycle.ToClear {
		since = entry.SettlesAt.AsTime()
	}
	holder := held.ID()
	if lifecycle.Debits(held.Record) {
		holder = tx.Chain + held.Token.GetContract() + lifecycle.Holder(held.Record)
	}
	v.legs[held.ID()] = &Leg{
		Ref: Ref{held.ID(), held.Revision}, Task: task, File: entry.GetFile(), Since: since,
		Holder: holder, Amount: held.Token.GetAmount(), LinkedID: tx.Bank.LinkedId,
	}
}

// Legs returns them all, in the order of their revisions.
func (v *View) Legs() []*Leg {
	v.mu.RLock()
	legs := slices.Collect(maps.Values(v.legs))
	v.mu.RUnlock()
	slices.SortFunc(legs, func(a, b *Leg) int { return cmp.Compare(a.Revision, b.Revision) })
	return legs
}

// Unblocked returns the waiting records of a chain that await a transaction which is not live.
func (v *View) Unblocked(name string) (entries []*Entry) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if chain := v.chains[name]; chain != nil {
		for _, entry := range chain.waiting {
			if entry.Hold != recordpb.Hold_HOLD_DOUBT && slices.ContainsFunc(entry.Awaited, func(id string) bool { return v.entries[id] == nil }) {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}
