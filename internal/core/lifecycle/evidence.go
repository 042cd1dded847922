package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// maxTries bounds a transaction whose key someone else keeps using.
const maxTries = 30

// Mine notes that one of the try's attempts is in a canonical block.
func Mine(r *Record, inclusion *recordpb.Inclusion, now time.Time) bool {
	certificate := inclusion.Certificate
	attempt := attemptOf(r, certificate.Hash)
	if attempt == nil || !Unmined(r) {
		return false
	}
	if attempt.SentAt == nil {
		// The block came before the sender's note.
		attempt.SentAt = timestamppb.New(now)
		attempt.SentAtBlock = max(certificate.BlockNumber, 1) - 1
		step(r, Pending, now, "sent")
	}
	try := r.Try
	try.Inclusion = inclusion
	try.Order = nil
	try.SpeedUp = false
	try.Refusal = recordpb.Refusal_REFUSAL_UNSPECIFIED
	release(r)
	step(r, Mined, now, minedIn(certificate.BlockNumber, certificate.Status))
	return true
}

func minedIn(block uint64, status uint32) string {
	return fmt.Sprintf("block %d, status %d", block, status)
}

// Finalize notes that the block with this hash, which holds the record's attempt, is final.
func Finalize(r *Record, blockHash string) bool {
	inclusion := r.GetTry().GetInclusion()
	if inclusion == nil || inclusion.Final || inclusion.Certificate.BlockHash != blockHash {
		return false
	}
	inclusion.Final = true
	return true
}

// Reorg withdraws the evidence of a block that is no longer canonical.
func Reorg(r *Record, now time.Time) bool {
	try := r.GetTry()
	if try.GetInclusion() == nil && try.GetDisplacement() == nil {
		return false
	}
	try.Inclusion, try.Displacement = nil, nil
	step(r, Pending, now, "its block was reorged out")
	return true
}

// Displace notes evidence that something else spent the try's nonce, if it is proof.
func Displace(r *Record, evidence *recordpb.Displacement) bool {
	if !Unmined(r) || !proves(evidence, r) {
		return false
	}
	r.Try.Displacement = evidence
	r.Try.Order = nil
	r.Try.SpeedUp = false
	return true
}

// StillUnspent notes that the signer had only so many transactions mined at a final block no earlier than a
// height. If the try's nonce was unspent there, none of its attempts is in a block before that height.
func StillUnspent(r *Record, mined, height uint64) bool {
	if !Unmined(r) || mined > r.Try.GetNonce() || height <= r.Try.FromBlock {
		return false
	}
	r.Try.FromBlock = height
	return true
}

// proves holds evidence against every attempt, since whoever gathered it may not have known the newest.
func proves(evidence *recordpb.Displacement, r *Record) bool {
	unsearched := func(a *txmeshv1.Attempt) bool { return !slices.Contains(evidence.AbsentHashes, a.Hash) }
	return evidence.AccountNonce > r.Try.GetNonce() &&
		evidence.SearchedFrom <= r.Try.FromBlock &&
		!slices.ContainsFunc(Attempts(r), unsearched)
}

// Settle acts on final evidence. It is the only way out of a try that has signed bytes.
func Settle(r *Record, now time.Time) bool {
	if Next(r) != ToSettle {
		return false
	}
	switch {
	case r.Ledger:
		settleLedger(r, now)
	case r.Try.Inclusion != nil:
		settleMined(r, now)
	default:
		settleDisplaced(r, now)
	}
	return true
}

// SettleSuccess is Settle for evidence that leaves nothing to decide and nobody to alert.
func SettleSuccess(r *Record, now time.Time) bool {
	inclusion := r.GetTry().GetInclusion()
	if r.Ledger || r.Stop != nil || inclusion.GetCertificate().GetStatus() != 1 {
		return false
	}
	// A member that was not paid may be planned again, and the watcher's login cannot prompt for that.
	unconfirmed := func(own *recordpb.Inclusion) bool { return own.Certificate.Status != 1 || !own.EffectSeen }
	if (MovesTokens(r) && unconfirmed(inclusion)) || slices.ContainsFunc(inclusion.Members, unconfirmed) {
		return false
	}
	return Settle(r, now)
}

func settleMined(r *Record, now time.Time) {
	if r.Pack != nil {
		settlePack(r, now)
		return
	}
	inclusion := r.Try.Inclusion
	certificate := inclusion.Certificate
	attempt := attemptOf(r, certificate.Hash)
	charge(r, certificate)
	defer SumFees(r)
	switch {
	case attempt.Kind == Cancellation && !inclusion.Ran, certificate.Status == 0 && r.Stop != nil:
		end(r, r.Stop.State, r.Stop.Failure, certificate, now)
	case certificate.Status == 0:
		reason := inclusion.RevertReason
		// An inner call that runs dry leaves its caller a 64th of the gas.
		if certificate.GasUsed >= attempt.GasLimit-attempt.GasLimit/32 {
			r.MinGas = 2 * attempt.GasLimit
			reason = cmp.Or(reason, "out of gas")
		}
		r.LastRevert = certificate
		retryOrFail(r, reverted(inclusion.Revert, revertedOnChain+cmp.Or(reason, "no reason given")), now)
	case MovesTokens(r) && !inclusion.EffectSeen:
		// Something may have moved, so a retry could pay twice.
		end(r, Failed, &txmeshv1.Failure{
			Reason: ReasonEffectUnconfirmed,
			Detail: "mined with status 1, but without the Transfer event that was asked for; check the balances " +
				"before you submit it again",
		}, certificate, now)
	default:
		end(r, Succeeded, nil, certificate, now)
	}
}

func settleDisplaced(r *Record, now time.Time) {
	detail := fmt.Sprintf(nonceSpent+"%d of %s", r.Try.GetNonce(), r.Try.Signer)
	switch {
	case r.Stop != nil:
		end(r, r.Stop.State, r.Stop.Failure, nil, now)
	case IsRaw(r) || r.Filler || r.Pack != nil || r.Tries >= maxTries:
		end(r, Failed, &txmeshv1.Failure{Reason: ReasonDisplaced, Detail: detail}, nil, now)
	default:
		r.Try = nil
		release(r)
		step(r, Queued, now, detail)
	}
}

// HoldForProof says why nothing is known of a transaction that was sent, unless it is held for another reason.
func HoldForProof(r *Record, why string) bool {
	return r.Hold == recordpb.Hold_HOLD_UNSPECIFIED && Next(r) == ToWatch && Hold(r, recordpb.Hold_HOLD_NO_PROOF, why)
}

// HeldForProof reports whether HoldForProof is in force.
func HeldForProof(r *Record) bool { return r.Hold == recordpb.Hold_HOLD_NO_PROOF }

// ReleaseProofHold undoes HoldForProof.
func ReleaseProofHold(r *Record) bool {
	if !HeldForProof(r) {
		return false
	}
	release(r)
	return true
}
