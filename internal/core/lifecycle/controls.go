package lifecycle

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

func hasNonce(r *Record) bool { return r.Membership != nil || (r.Try != nil && r.Try.Nonce != nil) }

// withdrawTry drops a try that has no nonce, which then does not count.
func withdrawTry(r *Record) {
	if Unplan(r) {
		r.Tries--
	}
}

// Distrust holds a record that the signer cannot vouch for. It does not fail, since the signer's own settings may be
// what is wrong. With no nonce it also leaves its lane, so that it takes no other's room.
func Distrust(r *Record, why string, now time.Time) bool {
	if Next(r) != ToSign {
		return false
	}
	if hasNonce(r) {
		return holdOrder(r, recordpb.Hold_HOLD_SEAL, why)
	}
	withdrawTry(r)
	Hold(r, recordpb.Hold_HOLD_SEAL, why)
	step(r, Waiting, now, why)
	return true
}

// Trust lets a record go on that Distrust has taken out of its lane.
func Trust(r *Record, now time.Time) bool {
	if r.GetHold() != recordpb.Hold_HOLD_SEAL || r.Try != nil {
		return false
	}
	proceed(r, now, "its seal is valid now")
	return true
}

// Block ends a record that a control refuses. One that is signed already is raced with a cancellation, since holding
// its replacement would hold its lane.
func Block(r *Record, rule string, now time.Time) bool {
	if Next(r) == InPack {
		return stop(r, Failed, ReasonPolicy, rule, now)
	}
	if Next(r) != ToSign || r.Try.Order.Kind == Cancellation {
		return false
	}
	if hasNonce(r) {
		r.Try.Order = nil
		release(r)
	}
	stop(r, Failed, ReasonPolicy, rule, now)
	return true
}

// The pauses before a request is planned anew that the signer has handed back.
const (
	oraclePause = time.Second
	marksPause  = 3 * time.Second
)

// AwaitOracle has a request with no nonce planned anew, with a fresh answer of the oracle. With no words, the answer
// that it had was only old.
func AwaitOracle(r *Record, why string, now time.Time) bool {
	return handBack(r, recordpb.Hold_HOLD_ORACLE, why, now.Add(oraclePause))
}

// AwaitMarks has a request with no nonce wait outside its lane, while the signer cannot count it.
func AwaitMarks(r *Record, why string, now time.Time) bool {
	return handBack(r, recordpb.Hold_HOLD_MARKS, why, now.Add(marksPause))
}

func handBack(r *Record, kind recordpb.Hold, why string, notBefore time.Time) bool {
	if Next(r) != ToSign || hasNonce(r) {
		return false
	}
	withdrawTry(r)
	r.NotBefore = timestamppb.New(notBefore)
	if why != "" {
		Hold(r, kind, why)
	}
	return true
}
