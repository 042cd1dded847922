package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
)

// mayBeNew reports whether a leg is known to have no entry in a file that the records lack.
func (b *banker) mayBeNew(leg *store.Leg) bool { return b.adoptions == 0 || b.sought[leg.ID] }

// adopt gives records the entries that went out for them after the backup that the mesh was restored from.
func (b *banker) adopt(ctx context.Context) error {
	if count := store.Banks.Get(b.Store, store.Only).Value.Adoptions; count != b.adoptions {
		b.adoptions, b.read, b.readAt = count, nil, time.Time{}
	}
	if b.adoptions == 0 {
		return nil
	}
	open := map[string]bool{}
	defer func() { maps.DeleteFunc(b.sought, func(id string, _ bool) bool { return !open[id] }) }()
	return b.each(ctx, func(leg *store.Leg) bool { open[leg.ID] = true; return !b.sought[leg.ID] }, func(records []store.Held) (err error) {
		for _, held := range records {
			failure := b.adoptOne(ctx, held)
			b.sought[held.ID()], err = failure == nil, cmp.Or(err, failure)
		}
		return err
	})
}

func (b *banker) adoptOne(ctx context.Context, held store.Held) error {
	var names []string
	if held.Leg.Main == nil {
		names = append(names, bank.OrphanName(held.ID(), lifecycle.Debits(held.Record)))
	}
	if lifecycle.Debits(held.Record) && held.Leg.Refund == nil {
		names = append(names, bank.OrphanName(held.ID(), false))
	}
	orphans, err := store.Orphans.Read(ctx, b.Store, names...)
	if orphans = slices.DeleteFunc(orphans, func(o store.Document[*recordpb.Orphan]) bool { return o.Revision == 0 }); err != nil || len(orphans) == 0 {
		return err
	}
	accounts, err := b.accounts(ctx, []store.Held{held})
	if err != nil {
		return err
	}
	counters, batch, traces := store.Banks.Get(b.Store, store.Only), b.Batch(), map[string]string{}
	with := []store.Pending{counters}
	counters.Value.Adoptions++
	for _, orphan := range orphans {
		// The record is left without an entry, and so waits, since nobody can say what its key was meant for.
		if orphan.Value.Cents != held.Leg.Cents {
			return fmt.Errorf("transaction %s has another amount than the entry %s, which went out under its idempotency key", held.ID(), orphan.Value.Trace)
		}
		batch.Decide(held, func(r *lifecycle.Record) bool {
			lifecycle.AdoptEntry(r, &recordpb.Entry{File: orphan.Value.File, Trace: orphan.Value.Trace, Account: accounts[0]}, b.Now())
			return true
		})
		orphan.Value.Adopted, traces[orphan.Value.Trace], with = true, held.ID(), append(with, orphan)
	}
	return b.commitEntries(ctx, batch, traces, with...)
}
