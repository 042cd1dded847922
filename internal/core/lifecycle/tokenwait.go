package lifecycle

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// TokenWaitEnds returns when the record stops waiting for its token. If it has not begun to, that is counted from now.
func TokenWaitEnds(r *Record, waitFor time.Duration, now time.Time) time.Time {
	if r.TokenAwaitedSince == nil {
		return now.Add(waitFor)
	}
	return r.TokenAwaitedSince.AsTime().Add(waitFor)
}

// AwaitToken has a request with no try wait until its token lets it go. That uses no retry.
func AwaitToken(r *Record, why string, now time.Time) bool {
	if Next(r) != ToPlan || (r.Hold == recordpb.Hold_HOLD_TOKEN && r.Transaction.HeldBy == why) {
		return false
	}
	if r.TokenAwaitedSince == nil {
		r.TokenAwaitedSince = timestamppb.New(now)
	}
	release(r)
	return Hold(r, recordpb.Hold_HOLD_TOKEN, why)
}

// GiveUpOnToken fails a request that has waited for its token as long as it may.
func GiveUpOnToken(r *Record, revert *txmeshv1.Failure, waitFor time.Duration, now time.Time) bool {
	if Next(r) != ToPlan || now.Before(TokenWaitEnds(r, waitFor, now)) {
		return false
	}
	detail := fmt.Sprintf("reverted in simulation, and still did after %s: %s", waitFor, revert.Detail)
	end(r, Failed, reverted(revert, detail), nil, now)
	return true
}
