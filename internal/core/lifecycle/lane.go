package lifecycle

import (
	"slices"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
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

// OpenPledge returns the pledge of a lane's last nonce, if there is one. That nonce may have been left unused.
func OpenPledge(lane *recordpb.Lane) *recordpb.Pledge {
	if pledge := lane.Pledge; pledge != nil && pledge.Nonce+1 == lane.Next {
		return pledge
	}
	return nil
}

// SettlePledge ends a lane's pledge, and takes back its claim unless the pledged record has signed with that nonce. It
// reports whether it took it back. That holds only if the record can no longer be written as it was when pledged.
func SettlePledge(lane *recordpb.Lane, signer string, pledged *Record) (freed bool) {
	pledge := OpenPledge(lane)
	lane.Pledge = nil
	kept := func(a *txmeshv1.Attempt) bool { return a.Signer == signer && a.Nonce == pledge.Nonce }
	if pledge == nil || slices.ContainsFunc(pledged.GetTransaction().GetAttempts(), kept) {
		return false
	}
	lane.Next = pledge.Nonce
	return true
}
