package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// LedgerTry makes a try for a Universal Ledger, on the sequence number that its sender has at a round.
func LedgerTry(sender string, number, round uint64, publicKeys map[string][]byte) *recordpb.Try {
	return &recordpb.Try{
		Signer:     sender,
		MinedNonce: number,
		FromBlock:  round,
		Order:      &recordpb.Order{Kind: Original},
		Ledger:     &recordpb.LedgerTry{PublicKeys: publicKeys},
	}
}

// OrderCancellation asks for the empty transaction that races a stopping one on a ledger.
func OrderCancellation(r *Record) bool {
	if !r.Ledger || Next(r) != ToReplace {
		return false
	}
	r.Try.Order = &recordpb.Order{Kind: Cancellation}
	return true
}

// GiveUpAttempt answers bytes that failed or were refused, and that have left their number unspent. They could still
// succeed if anyone sent them again, so nothing follows until a cancellation has spent it. The certificate may be nil.
func GiveUpAttempt(r *Record, failure *txmeshv1.Failure, certificate *txmeshv1.Certificate, now time.Time) bool {
	if !Unmined(r) || r.Try.Order != nil || Newest(r).Kind == Cancellation {
		return false
	}
	r.Try.Ledger.GivenUp = failure
	r.Try.Order = &recordpb.Order{Kind: Cancellation}
	r.LastRevert = cmp.Or(certificate, r.LastRevert)
	step(r, r.Transaction.State, now, failure.Detail+"; its sequence number is spent before anything follows")
	return true
}

// LedgerFailure words a failed execution.
func LedgerFailure(certificate *txmeshv1.Certificate) *txmeshv1.Failure {
	status := certificate.Ledger
	detail := fmt.Sprintf("failed on the ledger: %s: %s", status.Status, cmp.Or(status.StatusMessage, "no reason given"))
	return &txmeshv1.Failure{Reason: ReasonReverted, Detail: detail}
}

// Certify notes the execution that spent the try's sequence number. A round is final at once.
func Certify(r *Record, certificate *txmeshv1.Certificate, now time.Time) bool {
	attempt := attemptOf(r, certificate.Hash)
	if attempt == nil || !Unmined(r) {
		return false
	}
	if attempt.SentAt == nil {
		attempt.SentAt = timestamppb.New(now)
		step(r, Pending, now, "sent")
	}
	r.Try.Inclusion = &recordpb.Inclusion{Certificate: certificate, EffectSeen: certificate.Status == 1, Final: true}
	r.Try.Order = nil
	release(r)
	step(r, Mined, now, fmt.Sprintf("round %d, status %s", certificate.BlockNumber, certificate.Ledger.GetStatus()))
	return true
}

// Outrun notes proof that a round spent the try's sequence number, and moved none of the record's money.
func Outrun(r *Record, round uint64) bool {
	if !Unmined(r) {
		return false
	}
	r.Try.Displacement = &recordpb.Displacement{BlockNumber: round, AccountNonce: r.Try.GetNonce() + 1}
	r.Try.Order = nil
	return true
}

// settleLedger is Settle for a record of a ledger.
func settleLedger(r *Record, now time.Time) {
	certificate, givenUp := r.Try.Inclusion.GetCertificate(), r.Try.Ledger.GivenUp
	ownBytes := certificate != nil && attemptOf(r, certificate.Hash).Kind == Original
	switch {
	case ownBytes && certificate.Status == 1:
		end(r, Succeeded, nil, certificate, now)
	case r.Stop != nil:
		end(r, r.Stop.State, r.Stop.Failure, certificate, now)
	case ownBytes:
		r.LastRevert = certificate
		retryOrFail(r, LedgerFailure(certificate), now)
	case givenUp != nil:
		retryOrFail(r, givenUp, now)
	default:
		settleDisplaced(r, now)
	}
}

// HoldUnproven notes that the try's sequence number was spent by a round, and that nothing shows by what.
func HoldUnproven(r *Record, round uint64, why string) bool {
	if !Unmined(r) || Unproven(r) {
		return false
	}
	r.Try.Ledger.SpentByRound = round
	r.Try.Order = nil
	release(r)
	return Hold(r, recordpb.Hold_HOLD_NO_PROOF, why)
}

// Unproven reports whether HoldUnproven is in force. Its bytes can succeed no more, so an operator may decide it.
func Unproven(r *Record) bool { return Unmined(r) && r.Try.Ledger.GetSpentByRound() > 0 }

// Vouch takes an operator's word that a doubtful or unproven record of a ledger was paid by a round. Its certificate
// has no hash and no proof.
func Vouch(r *Record, round uint64, now time.Time) bool {
	if !r.Ledger || (!Doubtful(r) && !Unproven(r)) {
		return false
	}
	step(r, Mined, now, "an operator says that it was paid")
	end(r, Succeeded, nil, &txmeshv1.Certificate{Status: 1, BlockNumber: round}, now)
	return true
}

// Deny takes an operator's word that such a record was not paid.
func Deny(r *Record, now time.Time) bool {
	if !Unproven(r) {
		return Release(r, now)
	}
	step(r, r.Transaction.State, now, "an operator says that it was not paid")
	settleLedger(r, now)
	return true
}

// DoubtSigned holds a restored record whose sequence number is spent, and not by a success that the ledger shows. The
// old mesh may have gone on to pay it with another number, or have told its client that it failed.
func DoubtSigned(r *Record, why string, now time.Time) bool {
	if r.Try == nil {
		return false
	}
	r.Try = nil
	r.Stop = nil
	release(r)
	r.Transaction.State = Queued
	return Doubt(r, why, now)
}

// Replan drops a try whose sequence number another record has taken. It does not count as a try.
func Replan(r *Record) bool {
	if !Unplan(r) {
		return false
	}
	r.Tries--
	return true
}
