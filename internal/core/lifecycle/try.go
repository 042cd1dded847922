package lifecycle

import (
	"fmt"
	"math/big"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// NewOrder describes an attempt for the signer.
func NewOrder(kind txmeshv1.AttemptKind, gas uint64, offer fees.Fees, legacy bool) *recordpb.Order {
	if legacy {
		offer.Tip = offer.Cap
	}
	return &recordpb.Order{
		Kind:     kind,
		GasLimit: gas,
		FeeCap:   offer.Cap.String(),
		Tip:      offer.Tip.String(),
		Legacy:   legacy,
	}
}

// Plan starts a try that has passed simulation. It takes no nonce yet.
func Plan(r *Record, try *recordpb.Try) bool {
	if Next(r) != ToPlan {
		return false
	}
	r.Try = try
	r.NotBefore = nil
	r.TokenAwaitedSince = nil
	r.Tries++
	release(r)
	return true
}

// FailSimulation uses a retry, to be made at retryAt, or fails the transaction if none is left.
func FailSimulation(r *Record, revert *txmeshv1.Failure, retryAt, now time.Time) bool {
	if Next(r) != ToPlan {
		return false
	}
	if retryOrFail(r, reverted(revert, "reverted in simulation: "+revert.Detail), now) {
		r.NotBefore = timestamppb.New(retryAt)
	}
	return true
}

// reverted makes the failure of a revert, of which nothing may be decoded.
func reverted(revert *txmeshv1.Failure, detail string) *txmeshv1.Failure {
	failure := new(txmeshv1.Failure)
	proto.Merge(failure, revert)
	failure.Reason = ReasonReverted
	failure.Detail = detail
	return failure
}

// retryOrFail reports whether another try follows.
func retryOrFail(r *Record, failure *txmeshv1.Failure, now time.Time) bool {
	tx := r.Transaction
	if tx.Retries >= tx.Request.GetMaxRetries() {
		end(r, Failed, failure, nil, now)
		return false
	}
	tx.Retries++
	r.Try = nil
	release(r)
	detail := fmt.Sprintf("%s; retry %d of %d", failure.Detail, tx.Retries, tx.Request.GetMaxRetries())
	step(r, min(tx.State, Queued), now, detail)
	return true
}

// Sign stores the attempt that the try's order asked for. A try keeps its first nonce for good.
func Sign(r *Record, nonce uint64, hash string, signed []byte, now time.Time) bool {
	if Next(r) != ToSign || !Funded(r) || (r.Try.Nonce != nil && *r.Try.Nonce != nonce) {
		return false
	}
	try, order := r.Try, r.Try.Order
	r.Transaction.Attempts = append(r.Transaction.Attempts, &txmeshv1.Attempt{
		Hash:                 hash,
		Signer:               try.Signer,
		Nonce:                nonce,
		Try:                  r.Tries,
		Kind:                 order.Kind,
		GasLimit:             order.GasLimit,
		MaxFeePerGas:         order.FeeCap,
		MaxPriorityFeePerGas: order.Tip,
		SignedAt:             timestamppb.New(now),
	})
	try.Nonce = &nonce
	try.Signed = signed
	try.Reduced = false
	try.Order = nil
	try.Refusal = recordpb.Refusal_REFUSAL_UNSPECIFIED
	release(r)
	if r.Transaction.State == Queued {
		detail := fmt.Sprintf("nonce %d", nonce)
		if r.Pack != nil {
			detail += fmt.Sprintf(", in a pack of %d", len(r.Pack.Members))
		}
		step(r, Signed, now, detail)
	}
	return true
}

// Lower brings the try's order under a ceiling, if a pool would still take it in place of the newest attempt.
func Lower(r *Record, ceiling *big.Int) bool {
	order := r.GetTry().GetOrder()
	offer := fees.Fees{Cap: units.Stored(order.GetFeeCap()), Tip: units.Stored(order.GetTip())}
	if offer.Cap.Cmp(ceiling) <= 0 {
		return false
	}
	if newest := Newest(r); newest != nil && fees.Raise(FeesOf(newest).Cap, fees.MinBumpPercent).Cmp(ceiling) > 0 {
		return false
	}
	r.Try.Order = NewOrder(order.Kind, order.GasLimit, offer.Under(ceiling), order.Legacy)
	return true
}

// Forbid notes that the signer's policy refuses the try's order. A try with no nonce fails. One with a nonce keeps
// its order, to be signed once the policy allows: without it, the replacer would at once order the same again.
func Forbid(r *Record, rule string, now time.Time) bool {
	if Next(r) != ToSign {
		return false
	}
	if r.Try.Nonce == nil {
		end(r, Failed, &txmeshv1.Failure{Reason: ReasonPolicy, Detail: rule}, nil, now)
		return true
	}
	return holdOrder(r, recordpb.Hold_HOLD_POLICY, rule)
}

// holdOrder says why the try's order cannot be signed. A replacement that stands in a cancellation's way is dropped.
func holdOrder(r *Record, kind recordpb.Hold, why string) bool {
	switch r.Try.Order.Kind {
	case Cancellation:
		why = "its cancellation cannot be signed: " + why
	case Replacement:
		if r.Stop != nil {
			r.Try.Order = nil
			release(r)
			return true
		}
		why = "its replacement cannot be signed: " + why
	default:
	}
	return Hold(r, kind, why)
}

// orderIsHeld reports whether the signer has said that it cannot sign the try's order.
func orderIsHeld(r *Record) bool {
	bySigner := r.Hold == recordpb.Hold_HOLD_POLICY || r.Hold == recordpb.Hold_HOLD_KEY ||
		r.Hold == recordpb.Hold_HOLD_SEAL
	return r.GetTry().GetOrder() != nil && bySigner
}

// dropHeldReplacement lets the replacer decide anew, when what it ordered a replacement for has changed.
func dropHeldReplacement(r *Record) {
	if orderIsHeld(r) && r.Try.Order.Kind == Replacement {
		r.Try.Order = nil
		release(r)
	}
}

// AwaitsCancellation reports whether a cancellation is about to take the place of the newest attempt, for all that
// is known.
func AwaitsCancellation(r *Record) bool {
	return (owesCancellation(r) || owesWithdrawal(r)) && !orderIsHeld(r)
}

// Answer is what a node said to an attempt's bytes.
type Answer struct {
	Hash     string
	Head     uint64
	Endpoint string
	// Refusal is unspecified if the node has the bytes, or something else at their nonce.
	Refusal recordpb.Refusal
	Words   string
}

// Send notes a node's answer. No answer ends a transaction or frees its nonce: another node may have the
// bytes, whatever this one says.
func Send(r *Record, answer Answer, now time.Time) bool {
	attempt := attemptOf(r, answer.Hash)
	if attempt == nil || !Unmined(r) {
		return false
	}
	if attempt.SentAt == nil && (attempt.Refusal == "" || answer.Refusal == recordpb.Refusal_REFUSAL_UNSPECIFIED) {
		attempt.SentAtBlock = answer.Head
	}
	if answer.Refusal != recordpb.Refusal_REFUSAL_UNSPECIFIED {
		return attempt == Newest(r) && refuse(r, attempt, answer, now)
	}
	detail := "sent again to " + answer.Endpoint
	if attempt.SentAt == nil {
		attempt.SentAt = timestamppb.New(now)
		detail = fmt.Sprintf("attempt %d sent to %s", len(r.Transaction.Attempts), answer.Endpoint)
	}
	attempt.Endpoint = answer.Endpoint
	if attempt == Newest(r) && r.Try.Refusal != recordpb.Refusal_REFUSAL_UNSPECIFIED {
		r.Try.Refusal = recordpb.Refusal_REFUSAL_UNSPECIFIED
		release(r)
	}
	return step(r, Pending, now, detail)
}

func refuse(r *Record, attempt *txmeshv1.Attempt, answer Answer, now time.Time) bool {
	if r.Try.Refusal == answer.Refusal {
		return false
	}
	dropHeldReplacement(r)
	r.Try.Refusal = answer.Refusal
	attempt.Refusal = answer.Words
	words := answer.Endpoint + " refused it: " + answer.Words
	switch {
	case answer.Refusal == recordpb.Refusal_REFUSAL_NO_FUNDS:
		Hold(r, recordpb.Hold_HOLD_NO_FUNDS, words)
	case !mendedByRepricing(answer.Refusal) || IsRaw(r):
		Hold(r, recordpb.Hold_HOLD_NODE_ERROR, words)
	}
	step(r, r.Transaction.State, now, words)
	return true
}
