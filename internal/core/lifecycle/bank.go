package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// BankTask is the work that a record's dollars wait for.
type BankTask int

// The tasks.
const (
	// NoTask means that there are no dollars, or that only a late return can change them.
	NoTask BankTask = iota
	// ToAwaitChain waits for the transaction itself.
	ToAwaitChain
	ToVoid
	ToFile
	// ToAwaitFile waits until the bank has the entry's file.
	ToAwaitFile
	ToClear
	ToUndo
	// ToAwaitUndo waits for the linked transaction.
	ToAwaitUndo
	ToAlert
)

// BankAccount returns the id of a request's account, if it has one.
func BankAccount(request *txmeshv1.SubmitTransactionRequest) string {
	return cmp.Or(request.GetIssue().GetBankAccount(), request.GetRedeem().GetBankAccount())
}

// AccountID derives a bank account's id from its client and idempotency key. It is part of the stored format.
func AccountID(client, key string) string { return derive("account", client, key) }

// Debits reports whether the record is an issue that is paid for with dollars.
func Debits(r *Record) bool { return r.GetLeg() != nil && r.Transaction.Request.GetIssue() != nil }

// Funded reports whether the record may be signed, as far as dollars go. A mint that has a nonce must be able to
// spend it, whatever has become of its debit.
func Funded(r *Record) bool {
	return !Debits(r) || r.Leg.Main.GetSettled() || HasSigned(r)
}

// Refunds reports whether the record's next entry would be a refund.
func Refunds(r *Record) bool { return Debits(r) && r.Leg.Main != nil }

// Collected reports whether the bank has taken an issue's debit, and has not sent it back.
func Collected(r *Record) bool { return r.Leg.Main.GetSettled() && r.Leg.Main.ReturnCode == "" }

// Entries returns those that the record has in files.
func Entries(r *Record) []*recordpb.Entry {
	entries := []*recordpb.Entry{r.GetLeg().GetMain(), r.GetLeg().GetRefund()}
	return slices.DeleteFunc(entries, func(entry *recordpb.Entry) bool { return entry == nil })
}

// EntryIn returns the record's entry in a file, or nil.
func EntryIn(r *Record, file uint64) *recordpb.Entry {
	for _, entry := range Entries(r) {
		if entry.File == file {
			return entry
		}
	}
	return nil
}

// IsDebit reports whether one of the record's entries takes dollars from the account.
func IsDebit(r *Record, entry *recordpb.Entry) bool { return Debits(r) && entry == r.Leg.Main }

// unapproved reports whether a waiting issue is on its way through simulation and policy.
func unapproved(r *Record) bool {
	return Debits(r) && !r.Leg.Approved && len(r.Awaited) == 0 && !detained(r)
}

// NextTask derives the work that follows from the record alone, and the entry that it is about, if there is one yet.
func NextTask(r *Record) (BankTask, *recordpb.Entry) {
	leg, tx := r.GetLeg(), r.GetTransaction()
	if leg == nil {
		return NoTask, nil
	}
	if leg.Alarm != "" {
		return ToAlert, nil
	}
	for _, entry := range Entries(r) {
		switch {
		case entry.Settled || entry.ReturnCode != "":
		case entry.SettlesAt == nil:
			return ToAwaitFile, entry
		default:
			return ToClear, entry
		}
	}
	switch {
	case owesMainEntry(r), owesRefund(r):
		return ToFile, nil
	case !Terminal(tx.State):
		return ToAwaitChain, nil
	case leg.Main == nil && !leg.Withheld && tx.Bank.Status != txmeshv1.BankStatus_BANK_STATUS_VOID:
		return ToVoid, nil
	case leg.Undone || tx.State != Succeeded || !CameBack(r):
		return NoTask, nil
	case tx.Bank.LinkedId == "":
		return ToUndo, nil
	}
	return ToAwaitUndo, nil
}

// CameBack reports whether the issue's debit or the redeem's credit was returned, or counts as returned.
func CameBack(r *Record) bool {
	leg := r.GetLeg()
	return leg.GetMain().GetReturnCode() != "" || (leg.GetWithheld() && leg.Main == nil)
}

// mayHaveTokens reports whether the record's tokens have moved, or nothing shows that they have not.
func mayHaveTokens(r *Record) bool {
	tx := r.Transaction
	return tx.State == Succeeded || (Debits(r) && tx.Failure.GetReason() == ReasonEffectUnconfirmed)
}

// owesMainEntry is also true where a rejected debit has been answered already, by a mint or by a refund.
func owesMainEntry(r *Record) bool {
	leg := r.Leg
	if leg.Main != nil || leg.Withheld {
		return false
	}
	awaitsDebit := leg.Approved && !Terminal(r.Transaction.State) && !detained(r) && r.Stop == nil
	return awaitsDebit || mayHaveTokens(r) || refunded(r)
}

// refunded reports whether the record has a refund that has not come back.
func refunded(r *Record) bool { return r.Leg.Refund != nil && r.Leg.Refund.ReturnCode == "" }

func owesRefund(r *Record) bool {
	boughtNothing := Debits(r) && Terminal(r.Transaction.State) && !mayHaveTokens(r)
	return boughtNothing && Collected(r) && r.Leg.Refund == nil && !r.Leg.Withheld
}

func has(r *Record, task BankTask) bool {
	next, _ := NextTask(r)
	return next == task
}

// note writes a step in the bank leg's history.
func note(r *Record, status txmeshv1.BankStatus, now time.Time, detail string) {
	bank := r.Transaction.Bank
	bank.Status = status
	bank.History = append(bank.History, &txmeshv1.BankStep{Status: status, At: timestamppb.New(now), Detail: detail})
	HoldDollars(r, "")
}

// HoldDollars says why the record's dollars do not move, or with no words that nothing holds them.
func HoldDollars(r *Record, why string) bool {
	tx := r.Transaction
	changed := tx.Bank.HeldBy != why
	tx.Bank.HeldBy = why
	if tx.State == Waiting && r.Leg.Approved && len(r.Awaited) == 0 && !detained(r) {
		tx.HeldBy = debitAwaited(r)
	}
	return changed
}

// debitAwaited says what an approved issue waits for.
func debitAwaited(r *Record) string {
	const usual = "it waits until its debit has settled, and the hold has passed"
	switch held, debit := r.Transaction.Bank.HeldBy, r.Leg.Main; {
	case held != "":
		return "its debit is held: " + held
	case debit != nil && debit.SettlesAt == nil:
		return usual + "; nothing shows yet that the bank has its file"
	}
	return usual
}

// Approve notes that an issue has passed simulation and policy. Its try is dropped, and made anew once it is paid for.
func Approve(r *Record, now time.Time) bool {
	minter := r.Try.GetSigner()
	if Funded(r) || !Unplan(r) {
		return false
	}
	r.Leg.Approved = true
	r.Leg.Minter = minter
	r.Tries--
	proceed(r, now, "it has passed simulation and policy")
	return true
}

// Reserves reports whether a minter's allowance is kept for the record: its debit is out or may go, and its mint is
// yet to be planned, or has reverted and will be planned again. A pack mints by an allowance of its own, and may fail.
func Reserves(r *Record) bool {
	mined := r.GetTry().GetInclusion()
	reverted := mined != nil && mined.Certificate.GetStatus() == 0
	return Debits(r) && r.Leg.Approved && (Next(r) <= ToPlan || Next(r) == InPack || reverted)
}

// Void closes the leg of a transaction that ended before any dollars moved.
func Void(r *Record, now time.Time) bool {
	if !has(r, ToVoid) {
		return false
	}
	note(r, txmeshv1.BankStatus_BANK_STATUS_VOID, now, "")
	return true
}

// File gives the record's next entry its place in a file.
func File(r *Record, entry *recordpb.Entry, now time.Time) bool {
	if !has(r, ToFile) {
		return false
	}
	place(r, entry, now)
	return true
}

// AdoptEntry gives the record an entry that went out after its backup, whatever the record knows by itself.
func AdoptEntry(r *Record, entry *recordpb.Entry, now time.Time) {
	place(r, entry, now)
	if !Debits(r) {
		return
	}
	Unplan(r)
	if Next(r) > ToPlan {
		return
	}
	r.Leg.Approved, r.Awaited = true, nil
	if !Doubtful(r) {
		proceed(r, now, "its debit went out after the backup that the mesh was restored from")
	}
}

func place(r *Record, entry *recordpb.Entry, now time.Time) {
	if r.Leg.Main == nil {
		r.Leg.Main = entry
		r.Transaction.Bank.TraceNumber = entry.Trace
		note(r, txmeshv1.BankStatus_BANK_STATUS_BATCHED, now, "trace number "+entry.Trace)
	} else {
		r.Leg.Refund = entry
		note(r, txmeshv1.BankStatus_BANK_STATUS_REFUNDING, now, "trace number "+entry.Trace)
	}
}

// StartHold notes that the bank is known to have a file, and when the hold on its entries ends.
func StartHold(r *Record, file uint64, ends, now time.Time) bool {
	task, entry := NextTask(r)
	if task != ToAwaitFile || entry.File != file {
		return false
	}
	entry.SettlesAt = timestamppb.New(ends)
	if entry == r.Leg.Main {
		r.Transaction.Bank.SettlesAt = entry.SettlesAt
		note(r, txmeshv1.BankStatus_BANK_STATUS_SENT, now, "")
	}
	return true
}

// DropHold undoes StartHold, for a file that the bank may not have after all.
func DropHold(r *Record, file uint64, now time.Time) bool {
	task, entry := NextTask(r)
	if task != ToClear || entry.File != file {
		return false
	}
	entry.SettlesAt = nil
	if entry == r.Leg.Main {
		r.Transaction.Bank.SettlesAt = nil
		note(r, txmeshv1.BankStatus_BANK_STATUS_BATCHED, now, "the bank may not have its file after all")
	}
	return true
}

// Unspent reports whether the record's debit has settled, and neither a signed mint nor a refund rests on it yet.
func Unspent(r *Record) bool {
	task, _ := NextTask(r)
	mintDue := task == ToAwaitChain && !HasSigned(r)
	return Debits(r) && Collected(r) && r.Leg.Refund == nil && (mintDue || task == ToFile)
}

// Unsettle takes back the end of an unspent debit's hold, for a file that the bank may not have after all.
func Unsettle(r *Record, file uint64, now time.Time) bool {
	if !Unspent(r) || r.Leg.Main.File != file {
		return false
	}
	r.Leg.Main.Settled = false
	DropHold(r, file, now)
	Unplan(r)
	if Next(r) <= ToPlan && !Doubtful(r) {
		release(r)
		proceed(r, now, "the bank may not have its debit after all")
	}
	return true
}

// dropNumber leaves the account as the one place of a number and a holder, so that erasing it is enough.
func dropNumber(entry *recordpb.Entry) {
	if shown := entry.GetAccount().GetShown(); shown != nil {
		entry.Account = &recordpb.Account{Shown: &txmeshv1.BankAccount{
			Id:            shown.Id,
			RoutingNumber: shown.RoutingNumber,
			LastFour:      shown.LastFour,
		}}
	}
}

// Clear ends a hold. Time alone does not: a return may lie in an inbox that could not be read.
func Clear(r *Record, inboxReadAt, now time.Time) bool {
	task, entry := NextTask(r)
	if task != ToClear || inboxReadAt.Before(entry.SettlesAt.AsTime()) {
		return false
	}
	entry.Settled = true
	dropNumber(entry)
	if entry == r.Leg.Refund {
		// A refund that settles after its debit was returned does not make that good.
		if Collected(r) {
			note(r, txmeshv1.BankStatus_BANK_STATUS_REFUNDED, now, "")
		}
		return true
	}
	if r.Leg.Refund.GetSettled() {
		note(r, txmeshv1.BankStatus_BANK_STATUS_REFUNDED, now, "its debit has settled after its refund")
		return true
	}
	note(r, txmeshv1.BankStatus_BANK_STATUS_SETTLED, now, "")
	if Next(r) == ToWait && !Doubtful(r) {
		proceed(r, now, "its debit has settled")
	}
	return true
}

// Dollars words an amount of cents.
func Dollars(cents int64) string { return decimal.New(cents, -2).StringFixed(2) }
