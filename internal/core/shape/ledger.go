package shape

import (
	"strconv"

	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
)

func mayCancel(r *lifecycle.Record) bool { return r.Stop != nil || r.Try.Ledger.GetGivenUp() != nil }

// ledgerRequest is request for a record of a Universal Ledger.
func (f *flaw) ledgerRequest(r *lifecycle.Record) {
	request := r.Transaction.Request
	f.need(units.IsAccount(r.Pin), "it has no sender")
	chained := request.GetSequence() != nil
	parts, moves := token.Parts(request), ledger.Stored(r)
	single := r.Token != nil
	matches := chained == (r.Sequence != nil) && chained != single && len(parts) == len(moves)
	if !f.need(matches && len(parts) > 0, "its moves do not match its request") {
		return
	}
	for i, part := range parts {
		var function, party string
		switch {
		case part.GetIssue() != nil:
			function, party = ledger.Mint, part.GetIssue().To
		case part.GetRedeem() != nil:
			function, party = ledger.Burn, part.GetRedeem().From
		case part.GetTransfer() != nil:
			function, party = ledger.Transfer, part.GetTransfer().To
		}
		move := moves[i]
		amount, err := strconv.ParseInt(move.GetAmount(), 10, 64)
		f.need(units.IsAccount(party) && units.IsAccount(move.GetAccount()), "a move lacks an account")
		f.need(move.GetFunction() == function && move.GetContract() != "", "a move has no function or no currency")
		f.need(err == nil && amount > 0, "a move has no amount")
	}
}

// ledgerProgress is progress for such a record.
func (f *flaw) ledgerProgress(r *lifecycle.Record) {
	try, state := r.Try, r.Transaction.State
	signed := len(try.GetSigned()) > 0
	f.need(signed == (state >= lifecycle.Signed && state <= lifecycle.Mined), "its signed bytes do not match its state")
	f.need(signed || r.Stop == nil, "it is stopping, with nothing signed")
	if try == nil {
		return
	}
	f.need(!lifecycle.Terminal(state), "it has ended, and has a try")
	f.need(try.Ledger != nil && try.Signer == r.Pin, "its try is not its sender's")
	f.need(try.MinedNonce < maxNonce && try.GetNonce() < maxNonce, "its sequence number is out of range")
	cancels := try.Order.GetKind() == lifecycle.Cancellation
	if signed {
		f.need(try.Order == nil || (cancels && mayCancel(r)), "it is to be signed again, for no reason")
		f.need(try.Inclusion == nil || try.Inclusion.Certificate.GetLedger() != nil, "its certificate has no status")
		f.signedTry(r)
		return
	}
	f.need(try.Order.GetKind() == lifecycle.Original, "its try has neither an order nor signed bytes")
	f.need(try.Nonce == nil && len(lifecycle.Attempts(r)) == 0, "its try has a number or attempts, and nothing signed")
	evidence := try.Inclusion != nil || try.Displacement != nil || try.Ledger.GetSpentByRound() > 0
	f.need(!evidence, "its try has evidence, and nothing signed")
}
