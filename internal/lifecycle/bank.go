package lifecycle

import (
	"cmp"
	"fmt"
	"math/big"
	"time"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/fees"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/units"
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

func returned(r *Record) string {
	return fmt.Sprintf("the bank returned the entry: %s, %s", r.Transaction.Bank.ReturnCode, r.Transaction.Bank.ReturnReason)
}

// Dollars words an amount of cents.
func Dollars(cents int64) string { return decimal.New(cents, -2).StringFixed(2) }

// EntryWith returns the record's entry with a trace number, or nil.
func EntryWith(r *Record, trace string) *recordpb.Entry {
	for _, entry := range []*recordpb.Entry{r.GetLeg().GetMain(), r.GetLeg().GetRefund()} {
		if entry != nil && entry.Trace == trace {
			return entry
		}
	}
	return nil
}

// Return notes that the bank sent an entry back. A mint that is signed is raced with a cancellation.
func Return(r *Record, trace, code, reason string, now time.Time) bool {
	entry, leg, bank := EntryWith(r, trace), r.GetLeg(), r.GetTransaction().GetBank()
	if entry == nil || entry.ReturnCode != "" {
		return false
	}
	entry.ReturnCode, bank.ReturnCode, bank.ReturnReason = code, code, reason
	status, dollars := txmeshv1.BankStatus_BANK_STATUS_RETURNED, Dollars(int64(leg.Cents))
	switch {
	case leg.Refund.GetReturnCode() != "" && leg.Main.ReturnCode != "":
		bank.Shortfall = ""
	case entry == leg.Refund:
		status, leg.Alarm = txmeshv1.BankStatus_BANK_STATUS_REFUND_RETURNED, fmt.Sprintf("its refund of $%s is still owed, as %s", dollars, returned(r))
	case leg.Refund != nil:
		bank.Shortfall, leg.Alarm = dollars, fmt.Sprintf("$%s is lost: its debit was refunded, and then %s", dollars, returned(r))
	case r.Transaction.Failure.GetReason() == ReasonEffectUnconfirmed:
		leg.Alarm = fmt.Sprintf("its tokens may exist, and %s", returned(r))
	default:
		stop(r, Failed, ReasonReturned, returned(r), now)
	}
	note(r, status, now, code+", "+reason)
	return true
}

// Correct notes that a notification of change for an entry is applied, so that it cannot undo a later one.
func Correct(r *Record, trace string) bool {
	entry := EntryWith(r, trace)
	if entry == nil || entry.Corrected {
		return false
	}
	entry.Corrected = true
	return true
}

// LinkedID derives the id of the transaction that undoes another. It is part of the stored format.
func LinkedID(r *Record) string {
	if Debits(r) {
		return derive("linked", r.Transaction.Id, "burn")
	}
	return derive("linked", r.Transaction.Id, "reissue")
}

// Holder returns whose tokens an issue or a redeem is about.
func Holder(r *Record) string {
	return cmp.Or(r.Transaction.Request.GetIssue().GetTo(), r.Transaction.Request.GetRedeem().GetFrom())
}

// Undo answers a return that came after the tokens moved. It returns the linked transaction, which must be stored
// with the record, or nil if the holder has none left to burn.
func Undo(r *Record, holderHas *big.Int, now time.Time) (linked *Record) {
	amount, request := units.Stored(r.Token.Amount), &txmeshv1.SubmitTransactionRequest{Chain: r.Transaction.Chain, MaxRetries: new(uint32(10)), Speed: "standard"}
	if Debits(r) {
		amount = fees.Min(amount, holderHas)
	}
	if amount.Sign() == 0 {
		Undone(r, nil, now)
		return nil
	}
	_, name := TokenOf(r.Transaction.Request)
	if whole := units.Whole(amount, uint8(r.Leg.Decimals)); Debits(r) {
		request.Action = &txmeshv1.SubmitTransactionRequest_Redeem{Redeem: &txmeshv1.Redeem{Token: *name, From: Holder(r), Amount: whole}}
	} else {
		request.Action = &txmeshv1.SubmitTransactionRequest_Issue{Issue: &txmeshv1.Issue{Token: *name, To: Holder(r), Amount: whole}}
	}
	linked = Accept(LinkedID(r), r.Client, request, now)
	linked.Token = &recordpb.TokenMove{Contract: r.Token.Contract, Amount: amount.String(), Function: r.Leg.UndoFunction}
	linked.Transaction.ParentId, r.Transaction.Bank.LinkedId = r.Transaction.Id, linked.Transaction.Id
	return linked
}

// Undone closes a return by how its linked transaction ended, or with nil if it has none.
func Undone(r, linked *Record, now time.Time) bool {
	if !has(r, ToUndo) && !has(r, ToAwaitUndo) {
		return false
	}
	short, why := units.Stored(r.Token.Amount), "the holder has no more tokens that can be burnt"
	if linked.GetTransaction().GetState() == Succeeded {
		short.Sub(short, units.Stored(linked.Token.Amount))
	} else if linked != nil {
		why = fmt.Sprintf("transaction %s did not succeed: %s", linked.Transaction.Id, linked.Transaction.Failure.GetDetail())
	}
	if r.Leg.Undone = true; short.Sign() > 0 {
		r.Transaction.Bank.Shortfall = units.Whole(short, uint8(r.Leg.Decimals))
		r.Leg.Alarm = fmt.Sprintf("%s; $%s of it is not made good, as %s", returned(r), r.Transaction.Bank.Shortfall, why)
		note(r, txmeshv1.BankStatus_BANK_STATUS_RETURNED, now, "a shortfall of $"+r.Transaction.Bank.Shortfall)
	}
	return true
}
