package explain

import (
	"fmt"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// How far a return is made good.
const (
	UndonePending = "PENDING"
	UndoneWhole   = "WHOLE"
	UndonePart    = "PART"
	UndoneNone    = "NONE"
)

// Undo says how far the tokens of a returned entry are burnt or issued again. It is empty if there are none.
func Undo(r *lifecycle.Record) string {
	tx := r.Transaction
	switch {
	case tx.State != lifecycle.Succeeded || !lifecycle.CameBack(r):
		return ""
	case !r.Leg.Undone:
		return UndonePending
	case tx.Bank.Shortfall == "":
		return UndoneWhole
	case shortfall(r) == dollars(r):
		return UndoneNone
	}
	return UndonePart
}

func dollars(r *lifecycle.Record) string { return "$" + lifecycle.Dollars(int64(r.Leg.Cents)) }

// shortfall keeps the fractions of a cent that a token may have.
func shortfall(r *lifecycle.Record) string {
	amount, _ := decimal.NewFromString(r.Transaction.Bank.Shortfall) // The mesh wrote it.
	return "$" + amount.StringFixed(max(2, -amount.Exponent()))
}

// atBank returns the clause about a record's dollars, and the outcome's code if they decide it.
func atBank(r *lifecycle.Record) (code, clause string) {
	switch {
	case Undo(r) != "":
		return afterReturn(r)
	case lifecycle.Debits(r):
		return debit(r)
	case !lifecycle.Terminal(r.Transaction.State):
		return "", "; the customer is not credited yet"
	case r.Transaction.State != lifecycle.Succeeded:
		return "", "; the customer is not credited"
	case r.Leg.Main.GetSettled():
		return "", "; the customer was credited " + dollars(r)
	}
	return DollarsDue, "; the customer's credit of " + dollars(r) + " has not settled yet"
}

func afterReturn(r *lifecycle.Record) (code, clause string) {
	entry, remedy := "credit", "issued again"
	if lifecycle.Debits(r) {
		entry, remedy = "debit", "burnt"
	}
	clause = fmt.Sprintf(", but its %s of %s came back (%s), and ", entry, dollars(r), r.Transaction.Bank.ReturnCode)
	switch Undo(r) {
	case UndonePending:
		return Undoing, clause + "the tokens are not " + remedy + " yet"
	case UndoneWhole:
		return Undone, clause + "the tokens were " + remedy
	case UndonePart:
		return Shortfall, fmt.Sprintf("%sonly a part of the tokens was %s, so %s is short", clause, remedy, shortfall(r))
	}
	return Shortfall, fmt.Sprintf("%sthe tokens could not be %s, so %s is short", clause, remedy, shortfall(r))
}

func debit(r *lifecycle.Record) (code, clause string) {
	tx, leg, amount := r.Transaction, r.Leg, dollars(r)
	unconfirmed := tx.Failure.GetReason() == lifecycle.ReasonEffectUnconfirmed
	inVain := lifecycle.Terminal(tx.State) && tx.State != lifecycle.Succeeded && !unconfirmed
	switch {
	case tx.Bank.Shortfall != "":
		return Shortfall, fmt.Sprintf("; its debit came back after it was refunded, so %s is short", shortfall(r))
	case lifecycle.CameBack(r):
		return "", fmt.Sprintf("; its debit of %s came back (%s)", amount, tx.Bank.ReturnCode)
	case tx.Bank.Status == txmeshv1.BankStatus_BANK_STATUS_REFUND_RETURNED:
		return Shortfall, "; the customer was debited " + amount + ", and is still owed it, as the refund came back"
	case leg.Main == nil && (tx.State == lifecycle.Succeeded || leg.Refund != nil):
		return DollarsDue, "; its debit of " + amount + " has to go out again"
	case leg.Main == nil && unconfirmed:
		return "", "; its debit of " + amount + " has to go out again"
	case leg.Main == nil && !inVain:
		return "", "; the customer is not debited yet"
	case leg.Main == nil:
		return "", "; the customer is not debited"
	case leg.Refund.GetSettled():
		return Refunded, "; the customer was debited " + amount + ", and has been refunded"
	case inVain && leg.Main.Settled:
		return RefundDue, "; the customer was debited " + amount + ", and the refund has not settled yet"
	case inVain:
		return RefundDue, "; the customer is still debited " + amount + ", and is refunded after that debit has settled"
	case r.Stop != nil:
		return "", "; the customer was debited " + amount + ", and is refunded if the cancellation wins"
	case leg.Main.Settled:
		return "", "; the customer was debited " + amount
	case tx.State == lifecycle.Succeeded:
		return DollarsDue, "; its debit of " + amount + " has not settled yet"
	}
	return "", "; the customer's debit of " + amount + " is on its way"
}
