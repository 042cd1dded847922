package bank

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/bank/nacha"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	maxEntries = 5000
	// maxCents is what a file's totals have digits for.
	maxCents = 999_999_999_999
)

// dueAt reports whether a leg waits for the file with this cutoff.
func dueAt(leg *Leg, cutoff time.Time) bool {
	return leg.Task == lifecycle.ToFile && !leg.Since.After(cutoff)
}

// mayFile reports whether a leg's entry may go into the file with this cutoff.
func (s circumstances) mayFile(leg *Leg, cutoff time.Time) bool {
	// A refund must not go out for a debit whose return is waiting to be read.
	unheard := leg.Unspent && s.heardAt.Before(cutoff)
	return dueAt(leg, cutoff) && !unheard && s.whyHeld(leg) == ""
}

// cut gives each entry that is due its place in a file. The records, the file and the counters change together, so
// an entry is in exactly one.
func (b *worker) cut(ctx context.Context) error {
	cutoff := b.calendar.Cutoff(b.Now())
	if cutoff.IsZero() {
		return nil
	}
	b.unreadable, b.forged = map[string]bool{}, map[string]bool{}
	before := b.circumstances(nil)
	due := func(leg *Leg) bool { return b.mayBeNew(leg) && before.mayFile(leg, cutoff) }
	return b.each(ctx, due, func(records []store.Versioned) error {
		entries, unreadable := b.screen(ctx, records)
		for len(entries) > 0 {
			var err error
			if entries, err = b.fill(ctx, entries, cutoff); err != nil {
				return err
			}
		}
		return unreadable
	})
}

// fill adds entries to the cutoff's last file, or to a new one, and returns those that did not fit.
func (b *worker) fill(ctx context.Context, entries []screened, cutoff time.Time) ([]screened, error) {
	now := b.circumstances(nil)
	entries = slices.DeleteFunc(entries, func(next screened) bool {
		leg := LegOf(next.Versioned)
		return !b.mayBeNew(leg) || !now.mayFile(leg, cutoff)
	})
	if len(entries) == 0 {
		return nil, nil
	}
	counters := now.document.Value
	file, err := b.fileFor(ctx, counters, entries[0].Leg.Cents, cutoff)
	if err != nil {
		return nil, err
	}
	bounced, err := b.bouncedDebits(ctx, entries)
	if err != nil {
		return nil, err
	}
	batch := b.Batch()
	shown := file.Value.Shown
	traces := map[string]string{}
	for len(entries) > 0 && fits(shown, entries[0].Leg.Cents) {
		next := entries[0]
		entries = entries[1:]
		counters.LastTrace++
		entry := &recordpb.Entry{
			File:    file.Number,
			Trace:   nacha.Trace(b.settings, counters.LastTrace),
			Account: copyOf(next.account),
		}
		retry := next.Leg.Retry
		if next.isDebit() {
			shown.DebitCents += next.Leg.Cents
			countDebit(counters, cutoff)
			if retry == nil {
				retry = takeRetry(bounced[next.pastReturns].Value, next.twins, next.Leg.Cents, b.Now())
			}
		} else {
			shown.CreditCents += next.Leg.Cents
		}
		batch.Decide(next.Versioned, func(r *lifecycle.Record) bool {
			r.Leg.Retry = retry
			return lifecycle.File(r, entry, b.Now())
		})
		shown.Entries++
		file.Value.Ids = append(file.Value.Ids, next.ID())
		traces[entry.Trace] = next.ID()
	}
	with := []store.Pending{file, now.document}
	for _, name := range slices.Sorted(maps.Keys(bounced)) {
		with = append(with, bounced[name])
	}
	return entries, b.commitEntries(ctx, batch, traces, with...)
}

func fits(file *txmeshv1.BankFile, cents uint64) bool {
	return file.Entries < maxEntries && max(file.DebitCents, file.CreditCents)+cents <= maxCents
}

// fileFor returns the last file if an amount can still join it, or else counts a new one.
func (b *worker) fileFor(ctx context.Context, counters *recordpb.Bank, cents uint64, cutoff time.Time) (File, error) {
	file, err := FetchFile(ctx, b.Store, counters.LastFile)
	if err != nil {
		return File{}, err
	}
	if shown := file.Value.Shown; file.state() == Cut && shown.CutAt.AsTime().Equal(cutoff) && fits(shown, cents) {
		return file, nil
	}
	counters.LastFile++
	// A file's trace numbers must rise.
	if counters.LastTrace+maxEntries > nacha.MaxTrace {
		counters.LastTrace = 0
	}
	file, err = FetchFile(ctx, b.Store, counters.LastFile)
	if err != nil || file.Revision != 0 {
		return File{}, cmp.Or(err, store.ErrRival)
	}
	file.Value.Shown = &txmeshv1.BankFile{
		Name:  nacha.FileName(b.settings, file.Number, cutoff),
		State: Cut,
		CutAt: timestamppb.New(cutoff),
	}
	counters.Undelivered = append(counters.Undelivered, file.Number)
	return file, nil
}

// commitEntries stores a batch, with what finds its records by their trace numbers.
func (b *worker) commitEntries(
	ctx context.Context, batch *flow.Batch, traces map[string]string, with ...store.Pending,
) error {
	numbers := slices.Sorted(maps.Keys(traces))
	names := make([]string, len(numbers))
	for i, trace := range numbers {
		names[i] = traceName(trace)
	}
	finders, err := Traces.Read(ctx, b.Store, names...)
	if err != nil {
		return err
	}
	for i, finder := range finders {
		finder.Value.Id = traces[numbers[i]]
		with = append(with, finder)
	}
	return commit(ctx, batch, with...)
}

// traceName drops the bank's own eight digits.
func traceName(trace string) string { return trace[8:] }
