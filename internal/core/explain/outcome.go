package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The codes of an outcome.
const (
	UnderWay   = "UNDER_WAY"
	Moved      = "MOVED"
	Called     = "CALLED"
	NotMoved   = "NOT_MOVED"
	Unknown    = "UNKNOWN"
	DollarsDue = "DOLLARS_DUE"
	RefundDue  = "REFUND_DUE"
	Refunded   = "REFUNDED"
	Undoing    = "UNDOING"
	Undone     = "UNDONE"
	Shortfall  = "SHORTFALL"
)

// Outcome says in one sentence whether a record's money moved.
func Outcome(r *lifecycle.Record, stops lifecycle.Stops) *txmeshv1.Outcome {
	tx := r.Transaction
	// A backup is behind the bank too, so what it has of the dollars is left unsaid.
	if lifecycle.Doubtful(r) || (stops&lifecycle.ChainRestored != 0 && !lifecycle.Terminal(tx.State)) {
		const words = "It may have been paid before the mesh was restored from a backup, so do not submit it again."
		return &txmeshv1.Outcome{Code: Unknown, Summary: words}
	}
	code, words := onChain(r)
	if tx.State == lifecycle.Succeeded && tx.CancelRequested {
		words += ", as it was mined before its cancellation"
	}
	if tx.ParentId != "" {
		words += "; its purpose is to undo transaction " + tx.ParentId + ", whose dollars the bank returned"
	}
	if r.Leg != nil {
		bankCode, clause := atBank(r)
		code, words = cmp.Or(bankCode, code), words+clause
	}
	return &txmeshv1.Outcome{Code: code, Summary: words + "."}
}

func onChain(r *lifecycle.Record) (code, words string) {
	tx := r.Transaction
	nothing := "Nothing moved"
	if r.Leg != nil {
		nothing = "No tokens moved"
	}
	switch {
	case tx.State == lifecycle.Succeeded:
		return success(books.Movements(r), tx.Request.GetSequence() != nil)
	case tx.Failure.GetReason() == lifecycle.ReasonEffectUnconfirmed:
		return Unknown, "Tokens may have moved: it was mined without the expected Transfer event, so check the balances"
	case lifecycle.IsRaw(r) && tx.Failure.GetReason() == lifecycle.ReasonDisplaced:
		return NotMoved, "It was not mined, but the transaction that spent its nonce may have made the same payment"
	case lifecycle.Terminal(tx.State):
		return NotMoved, nothing + ": " + ending(r)
	case lifecycle.HeldForProof(r):
		return Unknown, "It was sent and may have been paid, but nothing proves that yet, so do not submit it again"
	case tx.State == lifecycle.Mined:
		return UnderWay, provisional(r)
	case tx.State < lifecycle.Signed:
		return UnderWay, nothing + " so far"
	case r.Stop != nil:
		return UnderWay, "It is signed and not seen in a block yet, so it may still be paid before its cancellation"
	}
	return UnderWay, "It is signed and not seen in a block yet, so it may be paid at any time"
}

func provisional(r *lifecycle.Record) string {
	if r.Membership != nil {
		return "Its pack is mined, and whether it was paid shows once that block is final"
	}
	for _, attempt := range lifecycle.Attempts(r) {
		switch Result(r, attempt) {
		case Cancelled:
			return "Its cancellation is mined, so nothing moves if that block becomes final"
		case Reverted:
			return "It has reverted, in a block that is not final yet"
		case Executed:
			if r.Stop != nil {
				return "It was mined before its cancellation, and takes effect if that block becomes final"
			}
		}
	}
	return "It is mined, in a block that is not final yet"
}

// success is Moved only for what the mesh can vouch for. A token may answer a call with false, and an address without
// code takes any call.
func success(movements []books.Movement, sequence bool) (code, words string) {
	pays := func(m books.Movement) bool { return m.Token != "" || units.Stored(m.ValueWei).Sign() > 0 }
	if slices.ContainsFunc(movements, pays) {
		return Moved, effect(movements, sequence)
	}
	return Called, effect(movements, sequence)
}

func effect(movements []books.Movement, sequence bool) string {
	if sequence {
		return "The sequence took effect whole, with its " + counted(uint64(len(movements)), "step")
	}
	m := movements[0]
	value := units.Stored(m.ValueWei)
	switch {
	case m.Action == "issue":
		return fmt.Sprintf("%s %s was issued to %s", m.Amount, m.Token, m.To)
	case m.Action == "redeem":
		return fmt.Sprintf("%s %s was redeemed from %s", m.Amount, m.Token, m.From)
	case m.Action == "transfer":
		return fmt.Sprintf("%s %s was paid to %s", m.Amount, m.Token, m.To)
	case value.Sign() > 0:
		return fmt.Sprintf("%s was paid to %s", units.Ether(value), cmp.Or(m.To, "a new contract"))
	case m.To == "":
		return "The contract was deployed"
	}
	return "The call to " + m.To + " did not revert; only its events show whether tokens moved"
}

var endings = map[string]string{
	lifecycle.ReasonCancelled:     "it was cancelled",
	lifecycle.ReasonExpired:       "it expired",
	lifecycle.ReasonRefused:       "the nodes refused it",
	lifecycle.ReasonPolicy:        "a rule forbids it",
	lifecycle.ReasonRejected:      "an approver rejected it",
	lifecycle.ReasonDisplaced:     "another transaction spent its nonce",
	lifecycle.ReasonDependency:    "a transaction that it was to follow did not succeed",
	lifecycle.ReasonReturned:      "it was not paid for",
	lifecycle.ReasonAccountClosed: "its bank account is closed",
}

func ending(r *lifecycle.Record) string {
	tx := r.Transaction
	words := cmp.Or(endings[tx.Failure.GetReason()], "it failed")
	if tx.Failure.GetReason() == lifecycle.ReasonReverted {
		words = revert(r)
	}
	if fee := units.Stored(tx.TotalFeePaid); fee.Sign() > 0 && tx.TotalFeeIncomplete {
		words += ", and cost at least " + units.Ether(fee) + " in fees"
	} else if fee.Sign() > 0 {
		words += ", and cost " + units.Ether(fee) + " in fees"
	}
	return words
}
