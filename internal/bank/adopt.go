package bank

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
)

// mayBeNew reports whether a leg is known to have no entry in a file that the records lack.
func (b *worker) mayBeNew(leg *Leg) bool {
	return b.adoptions == 0 || b.sought[leg.ID] == leg.Revision
}

// adopt gives records the entries that went out for them after the backup that the mesh was restored from.
func (b *worker) adopt(ctx context.Context) error {
	if count := documentOf(b.Store).Value.Adoptions; count != b.adoptions {
		b.adoptions, b.read, b.inboxAt = count, nil, time.Time{}
	}
	if b.adoptions == 0 {
		return nil
	}
	earlier := b.sought
	b.sought = map[string]uint64{}
	unsought := func(leg *Leg) bool {
		b.sought[leg.ID] = earlier[leg.ID]
		return !b.mayBeNew(leg)
	}
	return b.each(ctx, unsought, func(records []store.Versioned) (err error) {
		for _, record := range records {
			failure := b.adoptOne(ctx, record)
			if failure == nil {
				b.sought[record.ID()] = record.Revision
			}
			err = cmp.Or(err, failure)
		}
		return err
	})
}

// orphanNames are those of the entries that a record lacks.
func orphanNames(record store.Versioned) (names []string) {
	if record.Leg.Main == nil {
		names = append(names, OrphanName(record.ID(), lifecycle.Debits(record.Record)))
	}
	if lifecycle.Debits(record.Record) && record.Leg.Refund == nil {
		names = append(names, OrphanName(record.ID(), false))
	}
	return names
}

func (b *worker) adoptOne(ctx context.Context, record store.Versioned) error {
	orphans, err := Orphans.Read(ctx, b.Store, orphanNames(record)...)
	if err != nil {
		return err
	}
	var with []store.Pending
	var account *recordpb.Account
	batch, traces := b.Batch(), map[string]string{}
	for _, orphan := range orphans {
		sent := orphan.Value
		if orphan.Revision == 0 || sent.Adopted {
			continue
		}
		// The record is left without an entry, and so waits, since nobody can say what its key was meant for.
		if sent.Cents != record.Leg.Cents {
			return fmt.Errorf(
				"transaction %s has another amount than the entry %s, which went out under its idempotency key",
				record.ID(), sent.Trace)
		}
		file, err := FetchFile(ctx, b.Store, sent.File)
		if err != nil {
			return err
		}
		if file.state() == Rejected {
			continue
		}
		if account == nil {
			if account, err = b.accountFor(ctx, record); err != nil {
				return err
			}
		}
		batch.Decide(record, func(r *lifecycle.Record) bool {
			lifecycle.AdoptEntry(r, &recordpb.Entry{File: sent.File, Trace: sent.Trace, Account: account}, b.Now())
			return true
		})
		sent.Adopted, traces[sent.Trace] = true, record.ID()
		file.Value.Ids = append(file.Value.Ids, record.ID())
		with = append(with, orphan, file)
	}
	if len(traces) == 0 {
		return nil
	}
	counters := documentOf(b.Store)
	counters.Value.Adoptions++
	return b.commitEntries(ctx, batch, traces, append(with, counters)...)
}

// accountFor returns the copy of a record's account that its entry keeps.
func (b *worker) accountFor(ctx context.Context, record store.Versioned) (*recordpb.Account, error) {
	account, err := FetchAccount(ctx, b.Flow, record.Client, lifecycle.BankAccount(record.Transaction.Request))
	if err == nil && account.Value.Shown == nil {
		err = fmt.Errorf("the account of transaction %s cannot be read", record.ID())
	}
	return copyOf(account.Value), err
}
