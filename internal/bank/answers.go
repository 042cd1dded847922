package bank

import (
	"context"
	"errors"
	"strings"

	"github.com/txmesh/txmesh/internal/bank/nacha"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
)

// applyAcknowledgement starts a file's hold, if the settings ask for this evidence. An objection counts whatever
// they ask for.
func (b *worker) applyAcknowledgement(ctx context.Context, word nacha.Acknowledgement, found *findings) error {
	file, err := FetchFile(ctx, b.Store, word.Number)
	if err != nil {
		return err
	}
	name, state := file.Value.Shown.GetName(), file.state()
	switch {
	case word.Number == 0 || !strings.HasPrefix(name, word.Stem+"."):
		found.addUnreadable("it is an acknowledgement, and does not name one file of ours")
	case !word.Accepts && state == Rejected:
	case !word.Accepts:
		found.add("it does not plainly say that the bank has accepted %s; if the bank has rejected that, run: "+
			"txmesh bank reject %[1]s", name)
		found.question.Files = []uint64{file.Number}
	case state == Rejected && file.Value.Recalling, state == Withdrawn, state == Cut:
		found.addUnreadable("it accepts " + name + ", which is " + StateName(file.Value.Shown) +
			"; its entries may be paid twice")
	case !file.Value.Confirmed && state != Rejected:
		file.Value.Accepted = true
		if b.settings.AcknowledgedBy == config.ByFile {
			confirm(file, b.Now())
		}
		return saveFile(ctx, b.Store, file)
	}
	return nil
}

// applyNotice applies a return or a correction, or notes what is wrong with it. The entry itself remembers what was
// applied, whatever file that came in.
func (b *worker) applyNotice(ctx context.Context, notice nacha.Notice, found *findings) error {
	q := found.question
	unmatched := func(problem string) {
		found.addEntry(notice, problem)
		if !notice.Changes() {
			include(q, &q.Cents, notice.Cents)
		}
	}
	if notice.Code == "" {
		unmatched("is neither a return nor a notification of change")
		return nil
	}
	record, err := b.recordWith(ctx, notice.Trace)
	if err != nil {
		return err
	}
	entry := lifecycle.EntryWith(record.Record, notice.Trace)
	switch {
	case record.Record == nil || (entry == nil && notice.Trace[:8] != b.settings.RoutingNumber[:8]):
		unmatched("matches none of ours")
		return nil
	case entry == nil || entry.ReturnCode == lifecycle.CodeRejected:
		found.addUnreadable("it answers the entry " + notice.Trace + " of transaction " + record.ID() +
			", whose file was taken back; the bank may have processed that file after all")
		return nil
	}

	account, err := FetchAccount(ctx, b.Flow, record.Client, lifecycle.BankAccount(record.Transaction.Request))
	if err != nil {
		return err
	}
	number, err := b.numberAsFiled(ctx, entry, account.Value)
	if err != nil {
		return err
	}
	lastFour := entry.Account.Shown.LastFour
	if notice.About(lifecycle.IsDebit(record.Record, entry), record.Leg.Cents, number, lastFour) {
		if notice.Changes() {
			return b.applyCorrection(ctx, notice, record, account, found)
		}
		return b.applyReturn(ctx, notice, record, account)
	}
	problem := "differs from that of transaction " + record.ID() + " in its amount, account or direction"
	if !notice.Changes() {
		include(q, &q.Identifications, nacha.Identification(record.ID()))
	}
	if !notice.Names(number, lastFour) {
		unmatched(problem)
		return nil
	}
	found.addEntry(notice, problem)
	return b.noteAnswered(ctx, entry)
}

// noteAnswered keeps an entry's file from being sent again, whatever becomes of the alert about the answer.
func (b *worker) noteAnswered(ctx context.Context, entry *recordpb.Entry) error {
	file, err := FetchFile(ctx, b.Store, entry.File)
	if err != nil || file.Value.Shown == nil || file.Value.Answered {
		return err
	}
	file.Value.Answered = true
	return b.PutAll(ctx, file)
}

// recordWith returns the record that last had a trace number, or none.
func (b *worker) recordWith(ctx context.Context, trace string) (store.Versioned, error) {
	finder, err := Traces.Fetch(ctx, b.Store, traceName(trace))
	if err != nil || finder.Value.Id == "" {
		return store.Versioned{}, err
	}
	records, err := b.Read(ctx, []string{finder.Value.Id}, true)
	if err != nil {
		return store.Versioned{}, err
	}
	return records[0], nil
}

// numberAsFiled is empty if an entry's number is no longer known.
func (b *worker) numberAsFiled(ctx context.Context, entry *recordpb.Entry, account *recordpb.Account) (string, error) {
	if entry.Account.Sealed == "" && account.Shown.GetChangedAt() != nil {
		return "", nil
	}
	numbers, err := decrypt(ctx, b.ciphers.Numbers, accountAsFiled(entry, account).Sealed)
	if err != nil {
		return "", err
	}
	return numbers[0], nil
}

// applyReturn stores a return together with what it means for the account and the rates.
func (b *worker) applyReturn(ctx context.Context, notice nacha.Notice, record store.Versioned, account Account) error {
	entry := lifecycle.EntryWith(record.Record, notice.Trace)
	now := b.Now()
	batch := b.Batch()
	returned := batch.Decide(record, func(r *lifecycle.Record) bool {
		return lifecycle.Return(r, notice.Trace, notice.Code, notice.Reason, now)
	})
	if !returned {
		return nil
	}
	counters := documentOf(b.Store)
	with := []store.Pending{counters}
	if notice.Debit {
		countReturn(counters.Value, notice.Code, now)
	}
	closes, retry := consequence(notice.Code, notice.Debit, record.Leg.Retry, now)
	if (!closes && retry == nil) || account.Value.Shown == nil {
		return commit(ctx, batch, with...)
	}
	if closes {
		err := b.Journal(ctx, now, "the bank's return", "bank-accounts close", account.Value.Shown.Id+" "+notice.Code)
		if err != nil {
			return err
		}
		closeAccount(account.Value, notice.Code, now)
		with = append(with, resealed(b.Flow, record.Client, account))
	}
	known := account.Value.Shown
	if account.Value.Erased {
		known = entry.Account.Shown
	}
	past, err := PastReturns.Fetch(ctx, b.Store, pastReturnsName(record.Client, known))
	if err != nil {
		return err
	}
	remember(past.Value, &recordpb.PastReturn{AccountId: known.Id, Cents: record.Leg.Cents, Retry: retry}, now)
	return commit(ctx, batch, append(with, past)...)
}

func (b *worker) applyCorrection(
	ctx context.Context, notice nacha.Notice, record store.Versioned, account Account, found *findings,
) error {
	batch := b.Batch()
	if !batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Correct(r, notice.Trace) }) {
		return nil
	}
	if account.Value.Erased || account.Value.Shown == nil {
		return commit(ctx, batch)
	}
	err := Correct(ctx, b.ciphers, account.Value, notice, b.Now())
	if errors.Is(err, ErrUnusable) {
		found.addEntry(notice, "is a "+notice.Code+", and "+err.Error())
		return b.noteAnswered(ctx, lifecycle.EntryWith(record.Record, notice.Trace))
	}
	if err != nil {
		return err
	}
	const who = "the bank's notification of change"
	if err := b.Journal(ctx, b.Now(), who, "bank-accounts correct", account.Value.Shown.Id+" "+notice.Code); err != nil {
		return err
	}
	return commit(ctx, batch, resealed(b.Flow, record.Client, account))
}
