package lifecycle

import (
	"time"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Doubtful reports whether a record waits for an operator's word on whether it has been paid.
func Doubtful(r *Record) bool { return r.GetHold() == recordpb.Hold_HOLD_DOUBT }

// Unplan drops a try that has no nonce, since what it knows of the chain is as old as the backup.
func Unplan(r *Record) bool {
	if r.GetTry() == nil || r.Try.Nonce != nil {
		return false
	}
	if r.Pack != nil {
		return Dissolve(r, r.Transaction.UpdatedAt.AsTime())
	}
	r.Try = nil
	release(r)
	return true
}

// Doubt holds a record that has no try. It can then be neither cancelled nor expired: either would say that it was not
// paid.
func Doubt(r *Record, why string, now time.Time) bool {
	if Next(r) > ToPlan || Doubtful(r) {
		return false
	}
	Hold(r, recordpb.Hold_HOLD_DOUBT, why)
	return step(r, Waiting, now, why)
}

// Release lets a doubtful record be paid.
func Release(r *Record, now time.Time) bool {
	if !Doubtful(r) {
		return false
	}
	release(r)
	proceed(r, now, "released by an operator")
	return true
}

// Adopt gives a record an attempt that was signed after its backup. A record with no try takes the one given.
// It returns the record's own attempt with that hash.
func Adopt(r *Record, try *recordpb.Try, attempt *txmeshv1.Attempt) *txmeshv1.Attempt {
	if r.Try == nil {
		r.Try = try
		r.Tries++
	}
	if known := attemptOf(r, attempt.Hash); known != nil {
		return known
	}
	attempt.Try = r.Tries
	if attempt.Kind == Original && Newest(r) != nil {
		attempt.Kind = Replacement
	}
	if attempt.Kind == Cancellation && r.Stop == nil {
		r.Stop = stoppedAfterBackup()
	}
	r.Transaction.Attempts = append(r.Transaction.Attempts, attempt)
	return attempt
}

func stoppedAfterBackup() *recordpb.Stop {
	const detail = "it was stopped after the backup that the mesh was restored from"
	return &recordpb.Stop{State: Cancelled, Failure: &txmeshv1.Failure{Reason: ReasonCancelled, Detail: detail}}
}

// Conclude settles a try by the final block that holds one of its attempts, or with nil because none does and its
// nonce is spent.
func Conclude(r *Record, inclusion *recordpb.Inclusion, now time.Time) {
	r.Try.Inclusion = inclusion
	if inclusion == nil {
		settleDisplaced(r, now)
		return
	}
	mined := inclusion.Certificate
	step(r, Mined, now, minedIn(mined.BlockNumber, mined.Status)+", found after a restore")
	settleMined(r, now)
}
