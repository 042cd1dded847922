package lifecycle

import (
	"time"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Cancel ends a transaction that has no signed bytes. One that has them may be mined at any time, so it
// only owes a cancellation, and the chain decides.
func Cancel(r *Record, now time.Time) bool {
	return r.GetTransaction().GetParentId() == "" && stop(r, Cancelled, ReasonCancelled, "cancelled by the client", now)
}

// Expire is Cancel for a transaction whose time has passed.
func Expire(r *Record, now time.Time) bool {
	expires, why := Expiry(r)
	return expires != nil && !now.Before(expires.AsTime()) && stop(r, Expired, ReasonExpired, why, now)
}

func stop(r *Record, state txmeshv1.State, reason, detail string, now time.Time) bool {
	if Next(r) == Done || IsRaw(r) || Doubtful(r) || r.Stop != nil {
		return false
	}
	failure := &txmeshv1.Failure{Reason: reason, Detail: detail}
	r.Transaction.CancelRequested = state != Failed
	if !HasSigned(r) {
		end(r, state, failure, nil, now)
		return true
	}
	r.Stop = &recordpb.Stop{State: state, Failure: failure}
	dropHeldReplacement(r)
	step(r, r.Transaction.State, now, "stopping: "+detail)
	return true
}

// SpeedUp makes every later price fast, and asks for a replacement of what is priced already.
func SpeedUp(r *Record, now time.Time) bool {
	if Next(r) == Done || IsRaw(r) || r.Ledger {
		return false
	}
	priced := r.Try != nil && r.Try.Inclusion == nil && r.Try.Displacement == nil
	packed := r.Membership != nil && r.Transaction.State < Mined
	if r.Hurried && !packed && (!priced || r.Try.SpeedUp) {
		return false
	}
	if packed {
		r.Membership.SpeedUp = true
	}
	r.Hurried = true
	if priced {
		r.Try.SpeedUp = true
	}
	step(r, r.Transaction.State, now, "speed-up requested")
	return true
}
