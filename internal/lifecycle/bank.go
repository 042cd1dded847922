package lifecycle

import (
	"cmp"
	"time"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/recordpb"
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

// Debits reports whether the record is an issue that is paid for with dollars.
func Debits(r *Record) bool { return r.GetLeg() != nil && r.Transaction.Request.GetIssue() != nil }

// Funded reports whether the record may be signed, as far as dollars go.
func Funded(r *Record) bool { return !Debits(r) || r.Leg.Main.GetSettled() }

// unapproved reports whether a waiting issue is on its way through simulation and policy.
func unapproved(r *Record) bool {
	return Debits(r) && !r.Leg.Approved && len(r.Awaited) == 0 && !Doubtful(r)
}

// NextTask derives the work that follows from the record alone, and the entry that it is about, if there is one yet.
func NextTask(r *Record) (BankTask, *recordpb.Entry) {
	leg, tx := r.GetLeg(), r.GetTransaction()
	if leg == nil {
		return NoTask, nil
	}
	ended, succeeded := Terminal(tx.State), tx.State == Succeeded
	underWay := func(entry *recordpb.Entry) bool { return entry != nil && !entry.Settled && entry.ReturnCode == "" }
	if leg.Alarm != "" {
		return ToAlert, nil
	}
	for _, entry := range []*recordpb.Entry{leg.Main, leg.Refund} {
		if underWay(entry) && entry.SettlesAt == nil {
			return ToAwaitFile, entry
		} else if underWay(entry) {
			return ToClear, entry
		}
	}
	switch {
	case leg.Main == nil && (succeeded || (leg.Approved && !ended && !Doubtful(r))):
		return ToFile, nil
	case !ended:
		return ToAwaitChain, nil
	case leg.Main == nil && tx.Bank.Status != txmeshv1.BankStatus_BANK_STATUS_VOID:
		return ToVoid, nil
	case leg.Main == nil, leg.Undone:
	case leg.Main.ReturnCode != "" && succeeded && tx.Bank.LinkedId == "":
		return ToUndo, nil
	case leg.Main.ReturnCode != "" && succeeded:
		return ToAwaitUndo, nil
	// Where the effect is unconfirmed, the tokens may exist.
	case leg.Main.ReturnCode == "" && Debits(r) && !succeeded && leg.Refund == nil && tx.Failure.GetReason() != ReasonEffectUnconfirmed:
		return ToFile, nil
	}
	return NoTask, nil
}

func has(r *Record, task BankTask) bool {
	next, _ := NextTask(r)
	return next == task
}

// note writes a step in the bank leg's history.
func note(r *Record, status txmeshv1.BankStatus, now time.Time, detail string) {
	bank := r.Transaction.Bank
	bank.Status, bank.History = status, append(bank.History, &txmeshv1.BankStep{Status: status, At: timestamppb.New(now), Detail: detail})
}

// Approve notes that an issue has passed simulation and policy. Its try is dropped, and made anew once it is paid for.
func Approve(r *Record, now time.Time) bool {
	if Funded(r) || !Unplan(r) {
		return false
	}
	r.Leg.Approved = true
	r.Tries--
	proceed(r, now, "it has passed simulation and policy")
	return true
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
	if Debits(r) && (Unplan(r) || Next(r) <= ToPlan) {
		if r.Leg.Approved, r.Awaited = true, nil; !Doubtful(r) {
			proceed(r, now, "its debit went out after the backup that the mesh was restored from")
		}
	}
}

func place(r *Record, entry *recordpb.Entry, now time.Time) {
	if r.Leg.Main == nil {
		r.Leg.Main, r.Transaction.Bank.TraceNumber = entry, entry.Trace
		note(r, txmeshv1.BankStatus_BANK_STATUS_BATCHED, now, "trace number "+entry.Trace)
	} else {
		r.Leg.Refund = entry
		note(r, txmeshv1.BankStatus_BANK_STATUS_REFUNDING, now, "trace number "+entry.Trace)
	}
}

// Dispatched notes that the bank has a file, and when the hold on its entries ends.
func Dispatched(r *Record, file uint64, settles, now time.Time) bool {
	task, entry := NextTask(r)
	if task != ToAwaitFile || entry.File != file {
		return false
	}
	if entry.SettlesAt = timestamppb.New(settles); entry == r.Leg.Main {
		r.Transaction.Bank.SettlesAt = entry.SettlesAt
		note(r, txmeshv1.BankStatus_BANK_STATUS_SENT, now, "")
	}
	return true
}

// Clear ends a hold. Time alone does not: a return may lie in an inbox that could not be read.
func Clear(r *Record, inboxReadAt, now time.Time) bool {
	task, entry := NextTask(r)
	if task != ToClear || inboxReadAt.Before(entry.SettlesAt.AsTime()) {
		return false
	}
	if entry.Settled = true; entry == r.Leg.Refund {
		// A refund that settles after its debit was returned does not make that good.
		if r.Leg.Main.ReturnCode == "" {
			note(r, txmeshv1.BankStatus_BANK_STATUS_REFUNDED, now, "")
		}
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
