package lifecycle

import (
	"slices"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// Pass tells a lane that the chain has mined every nonce below mined. It returns how many of those the
// lane had never reached, which someone else must have used.
func Pass(lane *recordpb.Lane, mined uint64) (strangers uint64) {
	lane.Holes = slices.DeleteFunc(lane.Holes, func(hole uint64) bool { return hole < mined })
	if mined > lane.Next {
		strangers, lane.Next = mined-lane.Next, mined
	}
	return strangers
}

// Claim takes a nonce, unless it is taken. The nonces that it skips become holes.
func Claim(lane *recordpb.Lane, nonce uint64) bool {
	if i := slices.Index(lane.Holes, nonce); i >= 0 {
		lane.Holes = slices.Delete(lane.Holes, i, i+1)
		return true
	}
	if nonce < lane.Next {
		return false
	}
	for hole := lane.Next; hole < nonce; hole++ {
		lane.Holes = append(lane.Holes, hole)
	}
	lane.Next = nonce + 1
	return true
}

// Unclaimed returns the lowest nonces that a lane has not taken.
func Unclaimed(lane *recordpb.Lane, count int) []uint64 {
	nonces := slices.Sorted(slices.Values(lane.Holes))
	for next := lane.Next; len(nonces) < count; next++ {
		nonces = append(nonces, next)
	}
	return nonces[:count]
}
