package shape

import (
	"math"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// traceDigits is the length of an ACH trace number.
const traceDigits = 15

// Record checks a transaction's record.
func Record(r *lifecycle.Record) error {
	var f flaw
	tx := r.Transaction
	f.need(isID(tx.GetId()), "it has no transaction with an id")
	f.need(isName(r.Client), "it has no client")
	if r.AliasOf != "" {
		f.need(isID(r.AliasOf) && r.AliasOf != tx.GetId(), "it is an alias of no other transaction")
		f.need(tx.GetRequest() == nil && r.Try == nil && r.Leg == nil, "it is both an alias and a transaction")
		return f.err
	}
	if f.err != nil {
		return f.err
	}
	f.need(isName(tx.Chain), "it has no chain")
	f.need(r.Ledger || emptyOr(isAddress, r.Pin), "its pin is no address")
	f.need(all(isID, r.Awaited) && emptyOr(isID, tx.ParentId), "it names another transaction by no id")
	f.need(inRange(tx.CreatedAt, tx.UpdatedAt, r.NotBefore, tx.Request.GetExpiresAt()), "a time is out of range")
	f.need(inRange(tx.Approval.GetExpiresAt(), r.Try.GetScreening().GetAt()), "a control's time is out of range")
	f.history(tx, r.Ledger)
	f.pack(r)
	switch {
	case r.Ledger:
		f.ledgerRequest(r)
		f.ledgerProgress(r)
	case r.Membership != nil:
		f.request(r)
		f.membership(r)
	default:
		f.request(r)
		f.progress(r)
	}
	f.dollars(r)
	return f.err
}

func (f *flaw) history(tx *txmeshv1.Transaction, feeless bool) {
	f.need(tx.State >= lifecycle.Waiting && tx.State <= lifecycle.Expired, "it has no state")
	steps := len(tx.History)
	f.need(steps > 0 && tx.History[steps-1].State == tx.State, "its history does not end in its state")
	for _, step := range tx.History {
		f.need(inRange(step.At), "a step's time is out of range")
	}
	for _, attempt := range tx.Attempts {
		f.need(isHash(attempt.Hash), "an attempt has no hash")
		priced := isCount(attempt.MaxFeePerGas) && isCount(attempt.MaxPriorityFeePerGas)
		f.need(priced || feeless, "an attempt has no fees")
		f.need(inRange(attempt.SignedAt, attempt.SentAt), "an attempt's time is out of range")
	}
}

// request checks what the calldata is made from. With a part missing, that would be another payment.
func (f *flaw) request(r *lifecycle.Record) {
	request := r.Transaction.Request
	steps := request.GetSequence().GetSteps()
	switch {
	case !f.need(request != nil, "it has no request"):
	case request.GetRaw() != nil:
		f.need(r.Token == nil && r.Sequence == nil, "it is raw, and has a token or a sequence")
	case request.GetSequence() == nil:
		f.need(r.Sequence == nil, "it has a sequence, and its request has none")
		f.need(request.GetCall() == nil || r.Token == nil, "its call has a token")
		f.action(request, r.Token)
	case f.need(len(steps) > 0 && len(r.Sequence.GetMoves()) == len(steps), "its sequence does not match its steps"):
		f.need(isAddress(r.Sequence.Executor) && r.Token == nil, "its sequence has no executor")
		for i, part := range token.Parts(request) {
			f.action(part, r.Sequence.Moves[i])
		}
	}
}

func (f *flaw) action(request *txmeshv1.SubmitTransactionRequest, move *recordpb.TokenMove) {
	switch call, transfer := request.GetCall(), request.GetTransfer(); {
	case call != nil:
		f.need(isAddress(call.To) || (call.To == "" && len(call.Data) > len("0x")), "its call has no target")
		f.need(emptyOr(isWord, call.Value) && emptyOr(isHex, call.Data), "its call has a bad value or bad data")
		f.need(all(isAccessListEntry, call.AccessList), "its call has a bad access list")
		return
	case request.GetIssue() != nil:
		f.need(isAddress(request.GetIssue().To), "its issue has no recipient")
	case request.GetRedeem() != nil:
		f.need(isAddress(request.GetRedeem().From), "its redeem has no holder")
	case transfer != nil:
		f.need(isAddress(transfer.To) && emptyOr(isAddress, transfer.From), "its transfer lacks a party")
	default:
		f.need(false, "its request has no action")
	}
	f.need(isAddress(move.GetContract()) && isWord(move.GetAmount()), "its token has no contract or no amount")
	f.need(strings.HasSuffix(move.GetFunction(), ")"), "its token has no function")
}

func isAccessListEntry(entry *txmeshv1.AccessListEntry) bool {
	return isAddress(entry.Address) && all(isHash, entry.StorageKeys)
}

// progress checks the try against the state. A record that had lost its signed bytes would be paid again.
func (f *flaw) progress(r *lifecycle.Record) {
	try, state := r.Try, r.Transaction.State
	signed := len(try.GetSigned()) > 0
	f.need(signed == (state >= lifecycle.Signed && state <= lifecycle.Mined), "its signed bytes do not match its state")
	f.need(signed || r.Stop == nil, "it is stopping, with nothing signed")
	f.need(signed || !lifecycle.IsRaw(r) || lifecycle.Terminal(state), "it is raw, with nothing signed")
	if try == nil {
		return
	}
	f.need(!lifecycle.Terminal(state), "it has ended, and has a try")
	f.need(isAddress(try.Signer) && emptyOr(isAddress, try.To), "its try has no signer or no target")
	f.need(emptyOr(isWord, try.Value), "its try has a bad value")
	f.need(len(try.AccessList) == 0 || accesslist.Stored(try.AccessList) != nil, "its try has a bad access list")
	listed := len(r.Transaction.Request.GetCall().GetAccessList()) > 0
	f.need(!listed || len(try.AccessList) > 0, "its try lacks its call's access list")
	f.need(emptyOr(isCount, try.FeeLimit), "its try has a bad limit on its fee")
	if order := try.Order; order != nil {
		f.need(order.GasLimit > 0 && isWord(order.FeeCap) && isWord(order.Tip), "its order has no gas or no fees")
		f.need(order.Kind != lifecycle.Cancellation || r.Stop != nil, "it is to be cancelled, for no reason")
		f.need(!lifecycle.IsRaw(r), "it is raw, and has an order")
	}
	if signed {
		f.signedTry(r)
		return
	}
	f.need(try.Order != nil, "its try has neither an order nor signed bytes")
	f.need((try.Nonce != nil) == r.Filler, "its try has a nonce and nothing signed, or fills no nonce")
	f.need(try.Inclusion == nil && try.Displacement == nil, "its try has evidence, and nothing signed")
	f.need(len(lifecycle.Attempts(r)) == 0, "its try has attempts, and nothing signed")
}

func (f *flaw) signedTry(r *lifecycle.Record) {
	try, attempts := r.Try, lifecycle.Attempts(r)
	f.need(try.Nonce != nil && len(attempts) > 0, "its try is signed, and has no nonce or no attempt")
	for _, attempt := range attempts {
		f.need(attempt.Nonce == try.GetNonce() && attempt.Signer == try.Signer, "an attempt is not of its try")
		f.need(attempt.Kind != lifecycle.Cancellation || mayCancel(r), "it has a cancellation, for no reason")
	}
	if r.Stop != nil {
		f.stop(r.Stop)
	}
	f.need((try.Inclusion != nil) == (r.Transaction.State == lifecycle.Mined), "its block does not match its state")
	if try.Inclusion != nil {
		certificate := try.Inclusion.Certificate
		certified := func(attempt *txmeshv1.Attempt) bool { return attempt.Hash == certificate.GetHash() }
		f.need(slices.ContainsFunc(attempts, certified), "its certificate is for none of its attempts")
		f.need(isHash(certificate.GetBlockHash()), "its certificate has no block")
	}
}

func (f *flaw) dollars(r *lifecycle.Record) {
	leg, shown := r.Leg, r.Transaction.Bank
	account := lifecycle.BankAccount(r.Transaction.Request)
	if leg == nil {
		f.need(account == "" && shown == nil, "it moves dollars, and has no bank leg")
		return
	}
	f.need(isID(account), "it has a bank leg, and no account")
	f.need(leg.Cents > 0 && leg.Decimals <= math.MaxUint8, "its bank leg has no amount")
	f.need(len(shown.GetHistory()) > 0, "its bank leg has no history")
	f.need(emptyOr(isID, shown.GetLinkedId()), "its bank leg names another transaction by no id")
	f.need(inRange(shown.GetSettlesAt()), "its bank leg's time is out of range")
	for _, step := range shown.GetHistory() {
		f.need(inRange(step.At), "a bank step's time is out of range")
	}
	for _, entry := range []*recordpb.Entry{leg.Main, leg.Refund} {
		if entry != nil {
			f.need(entry.Account.GetShown() != nil, "an entry has no account")
			f.need(len(entry.Trace) == traceDigits && isCount(entry.Trace), "an entry has no trace number")
			f.need(inRange(entry.SettlesAt), "an entry's time is out of range")
		}
	}
}
