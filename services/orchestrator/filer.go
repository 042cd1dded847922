package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/flow"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	maxEntries = 5000
	// maxCents is what a file's totals have digits for.
	maxCents = 999_999_999_999
)

// due reports whether a leg waits for the file with this cutoff.
func (b *banker) due(leg *store.Leg, cutoff time.Time) bool {
	return leg.Task == lifecycle.ToFile && !leg.Since.After(cutoff) && b.mayBeNew(leg)
}

// cut gives each entry that is due its place in a file. The records, the file and the counters change together, so
// an entry is in exactly one.
func (b *banker) cut(ctx context.Context) error {
	cutoff := b.calendar.Cutoff(b.Now())
	return b.each(ctx, func(leg *store.Leg) bool { return b.due(leg, cutoff) }, func(records []store.Held) error {
		// A refund must not go out for a debit whose return is waiting to be read.
		records = slices.DeleteFunc(records, func(held store.Held) bool { return held.Leg.Main != nil && b.readAt.Before(cutoff) })
		accounts, err := b.accounts(ctx, records)
		if err != nil {
			return err
		}
		sealed := make([]string, len(accounts))
		for i, account := range accounts {
			sealed[i] = account.Sealed
		}
		// One that cannot be written would hold up its whole file.
		numbers, err := b.sealer.Open(ctx, sealed...)
		if err != nil {
			return err
		}
		var entries []filing
		for i, held := range records {
			if numbers[i] == "" {
				err = fmt.Errorf("the account of transaction %s cannot be decrypted", held.ID())
			} else {
				entries = append(entries, filing{held, accounts[i]})
			}
		}
		for len(entries) > 0 {
			var failure error
			if entries, failure = b.fill(ctx, entries, cutoff); failure != nil {
				return failure
			}
		}
		return err
	})
}

type filing struct {
	store.Held
	account *recordpb.Account
}

// accounts returns each record's account as it is now. One that is not stored is empty.
func (b *banker) accounts(ctx context.Context, records []store.Held) (accounts []*recordpb.Account, err error) {
	var names []string
	for _, held := range records {
		names = append(names, store.AccountName(held.Client, lifecycle.BankAccount(held.Transaction.Request)))
	}
	documents, err := store.Accounts.Read(ctx, b.Store, names...)
	for _, document := range documents {
		accounts = append(accounts, document.Value)
	}
	return accounts, err
}

// fill adds entries to the cutoff's last file, or to a new one, and returns those that did not fit.
func (b *banker) fill(ctx context.Context, entries []filing, cutoff time.Time) ([]filing, error) {
	counters := store.Banks.Get(b.Store, store.Only)
	book := counters.Value
	file, err := bank.FetchFile(ctx, b.Store, book.LastFile)
	if err != nil {
		return nil, err
	}
	fits := func(cents uint64) bool {
		shown := file.Value.Shown
		return shown.Entries < maxEntries && max(shown.DebitCents, shown.CreditCents)+cents <= maxCents
	}
	if shown := file.Value.Shown; shown.GetState() != bank.Cut || !shown.CutAt.AsTime().Equal(cutoff) || !fits(entries[0].Leg.Cents) {
		// A file's trace numbers must rise.
		if book.LastFile++; book.LastTrace+maxEntries > bank.MaxTrace {
			book.LastTrace = 0
		}
		if file, err = bank.FetchFile(ctx, b.Store, book.LastFile); err != nil || file.Revision != 0 {
			return nil, cmp.Or(err, store.ErrRival)
		}
		file.Value.Shown = &txmeshv1.BankFile{Name: bank.FileName(b.settings, book.LastFile, cutoff), State: bank.Cut, CutAt: timestamppb.New(cutoff)}
		book.Undelivered = append(book.Undelivered, book.LastFile)
	}
	batch, shown := b.Batch(), file.Value.Shown
	traces := map[string]string{}
	for ; len(entries) > 0 && fits(entries[0].Leg.Cents); entries = entries[1:] {
		next := entries[0]
		entry := &recordpb.Entry{File: book.LastFile, Trace: bank.Trace(b.settings, book.LastTrace+1), Account: next.account}
		if !batch.Decide(next.Held, func(r *lifecycle.Record) bool { return lifecycle.File(r, entry, b.Now()) }) {
			continue
		}
		if next.Leg.Main == nil && lifecycle.Debits(next.Record) {
			shown.DebitCents += next.Leg.Cents
		} else {
			shown.CreditCents += next.Leg.Cents
		}
		book.LastTrace, shown.Entries, file.Value.Ids, traces[entry.Trace] = book.LastTrace+1, shown.Entries+1, append(file.Value.Ids, next.ID()), next.ID()
	}
	return entries, b.commitEntries(ctx, batch, traces, file, counters)
}

// commitEntries stores a batch, with what finds its records by their trace numbers.
func (b *banker) commitEntries(ctx context.Context, batch *flow.Batch, traces map[string]string, with ...store.Pending) error {
	var names, ids []string
	for trace, id := range traces {
		names, ids = append(names, trace[8:]), append(ids, id)
	}
	finders, err := store.Traces.Read(ctx, b.Store, names...)
	if err != nil {
		return err
	}
	for i, finder := range finders {
		finder.Value.Id, with = ids[i], append(with, finder)
	}
	won, _, err := batch.Commit(ctx, with...)
	if err == nil && len(won) < batch.Len() {
		return store.ErrRival
	}
	return err
}
