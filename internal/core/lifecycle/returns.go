package lifecycle

import (
	"cmp"
	"fmt"
	"math/big"
	"time"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// ReasonAccountClosed is the failure of an issue whose account was closed before its debit went out.
const ReasonAccountClosed = "ACCOUNT_CLOSED"

// CodeRejected stands for the return code of each entry of a file that the bank rejected.
const CodeRejected = "REJECTED"

func returned(r *Record) string {
	switch bank := r.Transaction.Bank; {
	case r.Leg.Withheld, bank.ReturnCode == CodeRejected:
		return bank.ReturnReason
	default:
		return fmt.Sprintf("the bank returned the entry: %s, %s", bank.ReturnCode, bank.ReturnReason)
	}
}

// EntryWith returns the record's entry with a trace number, or nil.
func EntryWith(r *Record, trace string) *recordpb.Entry {
	for _, entry := range Entries(r) {
		if entry.Trace == trace {
			return entry
		}
	}
	return nil
}

// Return notes that the bank sent an entry back. A mint that is signed is raced with a cancellation.
func Return(r *Record, trace, code, reason string, now time.Time) bool {
	entry := EntryWith(r, trace)
	bank := r.GetTransaction().GetBank()
	if entry == nil || entry.ReturnCode != "" {
		return false
	}
	entry.ReturnCode = code
	bank.ReturnCode = code
	bank.ReturnReason = reason
	dropNumber(entry)
	note(r, comeBack(r, entry == r.Leg.Refund, now), now, code+", "+reason)
	return true
}

// Withhold answers that the record's next entry cannot go, since its account is closed. An issue that has yet to be
// minted fails. Any other entry counts as returned.
func Withhold(r *Record, code, why string, now time.Time) bool {
	if !has(r, ToFile) {
		return false
	}
	if !Terminal(r.Transaction.State) {
		return stop(r, Failed, ReasonAccountClosed, why, now)
	}
	bank := r.Transaction.Bank
	r.Leg.Withheld = true
	bank.ReturnCode = code
	bank.ReturnReason = why
	note(r, comeBack(r, Refunds(r), now), now, why)
	return true
}

// comeBack draws what follows from the return of the refund, or else of the main entry, and returns the new status.
func comeBack(r *Record, refund bool, now time.Time) txmeshv1.BankStatus {
	leg, bank := r.Leg, r.Transaction.Bank
	dollars := Dollars(int64(leg.Cents))
	switch {
	case refund && leg.Main != nil && !CameBack(r):
		leg.Alarm = fmt.Sprintf("its refund of $%s is still owed, as %s", dollars, returned(r))
		return txmeshv1.BankStatus_BANK_STATUS_REFUND_RETURNED
	case refunded(r):
		bank.Shortfall = dollars
		leg.Alarm = fmt.Sprintf("$%s is lost: its debit was refunded, and then %s", dollars, returned(r))
	case leg.Refund != nil:
		bank.Shortfall = ""
	case r.Transaction.Failure.GetReason() == ReasonEffectUnconfirmed:
		leg.Alarm = fmt.Sprintf("its tokens may exist, and %s", returned(r))
	default:
		stop(r, Failed, ReasonReturned, returned(r), now)
	}
	return txmeshv1.BankStatus_BANK_STATUS_RETURNED
}

// Unfile takes back the record's entry from a file that the bank will never process. The entry is then made anew,
// if it is still due: the debit of an issue that was cancelled meanwhile is not, and neither is its refund.
func Unfile(r *Record, file uint64, why string, now time.Time) bool {
	entry := EntryIn(r, file)
	if entry == nil || entry.ReturnCode != "" {
		return false
	}
	leg, bank := r.Leg, r.Transaction.Bank
	if entry == leg.Refund {
		leg.Refund, bank.Shortfall, leg.Alarm = nil, "", ""
		note(r, mainStatus(r), now, "its refund is taken back: "+why)
		return true
	}
	leg.Main = nil
	leg.Withheld = false
	bank.TraceNumber = ""
	bank.SettlesAt = nil
	note(r, txmeshv1.BankStatus_BANK_STATUS_PENDING, now, why)
	Unplan(r)
	if Debits(r) && Next(r) <= ToPlan && !Doubtful(r) {
		release(r)
		proceed(r, now, "its debit is to go out again")
	}
	return true
}

// mainStatus is that of a leg with no refund.
func mainStatus(r *Record) txmeshv1.BankStatus {
	switch main := r.Leg.Main; {
	case CameBack(r):
		return txmeshv1.BankStatus_BANK_STATUS_RETURNED
	case main == nil:
		return txmeshv1.BankStatus_BANK_STATUS_PENDING
	case main.Settled:
		return txmeshv1.BankStatus_BANK_STATUS_SETTLED
	case main.SettlesAt != nil:
		return txmeshv1.BankStatus_BANK_STATUS_SENT
	}
	return txmeshv1.BankStatus_BANK_STATUS_BATCHED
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
// with the record, or nil if it could burn nothing. HolderHas is nil if the token cannot reach the holder.
func Undo(r *Record, holderHas *big.Int, now time.Time) (linked *Record) {
	amount := units.Stored(r.Token.Amount)
	request := &txmeshv1.SubmitTransactionRequest{
		Chain:      r.Transaction.Chain,
		MaxRetries: new(uint32(10)),
		Speed:      "standard",
		Metadata:   r.Transaction.Request.Metadata,
	}
	if Debits(r) && holderHas == nil && r.Ledger {
		closeReturn(r, amount, Holder(r)+" must sign a burn of its tokens, and the mesh holds no key for it", now)
		return nil
	}
	if Debits(r) && holderHas == nil {
		const format = "the token cannot burn from a holder: %s burns only the caller's own, and %s is no key in service"
		closeReturn(r, amount, fmt.Sprintf(format, r.Leg.UndoFunction, Holder(r)), now)
		return nil
	}
	if Debits(r) {
		amount = fees.Min(amount, holderHas)
	}
	if amount.Sign() == 0 {
		Undone(r, nil, now)
		return nil
	}
	_, name := TokenOf(r.Transaction.Request)
	if whole := units.Whole(amount, uint8(r.Leg.Decimals)); Debits(r) {
		request.Action = &txmeshv1.SubmitTransactionRequest_Redeem{
			Redeem: &txmeshv1.Redeem{Token: *name, From: Holder(r), Amount: whole},
		}
	} else {
		request.Action = &txmeshv1.SubmitTransactionRequest_Issue{
			Issue: &txmeshv1.Issue{Token: *name, To: Holder(r), Amount: whole},
		}
	}
	HoldDollars(r, "")
	linked = Accept(LinkedID(r), r.Client, request, now)
	linked.Token = &recordpb.TokenMove{
		Contract: r.Token.Contract,
		Amount:   amount.String(),
		Function: r.Leg.UndoFunction,
		Account:  r.Token.Account,
	}
	if r.Ledger {
		linked.Ledger, linked.Pin = true, r.Pin
	} else if !token.NamesHolder(r.Leg.UndoFunction) {
		linked.Pin = Holder(r)
	}
	linked.Transaction.ParentId = r.Transaction.Id
	r.Transaction.Bank.LinkedId = linked.Transaction.Id
	return linked
}

// Undone closes a return by how its linked transaction ended, or with nil if it has none.
func Undone(r, linked *Record, now time.Time) bool {
	if !has(r, ToUndo) && !has(r, ToAwaitUndo) {
		return false
	}
	short := units.Stored(r.Token.Amount)
	why := "the holder has no more tokens that can be burnt"
	if linked.GetTransaction().GetState() == Succeeded {
		short.Sub(short, units.Stored(linked.Token.Amount))
	} else if linked != nil {
		why = whyNotUndone(linked)
	}
	closeReturn(r, short, why, now)
	return true
}

func whyNotUndone(linked *Record) string {
	failure := linked.Transaction.Failure
	outcome := fmt.Sprintf("transaction %s did not succeed: %s", linked.Transaction.Id, failure.GetDetail())
	switch {
	case linked.Transaction.Request.GetRedeem() == nil || failure.GetReason() != ReasonReverted:
		return outcome
	case failure.Kind == calldata.KindAllowance:
		return "the token burns only within an allowance from the holder, which is too low; " + outcome
	case failure.Kind == calldata.KindRole || (failure.Kind == "" && failure.ErrorName == ""):
		return fmt.Sprintf("the token cannot burn from a holder with %s, or not for our keys; %s",
			linked.Token.Function, outcome)
	}
	return outcome
}

// closeReturn notes that nothing more can be done, and alarms if some base units are not made good.
func closeReturn(r *Record, short *big.Int, why string, now time.Time) {
	r.Leg.Undone = true
	if short.Sign() > 0 {
		shortfall := units.Whole(short, uint8(r.Leg.Decimals))
		r.Transaction.Bank.Shortfall = shortfall
		r.Leg.Alarm = fmt.Sprintf("%s; $%s of it is not made good, as %s", returned(r), shortfall, why)
		note(r, txmeshv1.BankStatus_BANK_STATUS_RETURNED, now, "a shortfall of $"+shortfall)
	}
}
