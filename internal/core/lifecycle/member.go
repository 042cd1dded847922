package lifecycle

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// HasSigned reports whether bytes that would pay the record may be with a node.
func HasSigned(r *Record) bool { return len(r.GetTry().GetSigned()) > 0 || r.GetMembership() != nil }

// PackAttempts returns the attempts of the pack that a record is in, if it is in one.
func PackAttempts(r *Record) []*txmeshv1.Attempt {
	earlier := func(a *txmeshv1.Attempt) bool { return r.Membership == nil || a.Try != r.Tries }
	return slices.DeleteFunc(slices.Clone(r.Transaction.Attempts), earlier)
}

// Follow has the member at a place of a pack show what has become of the pack. If that has ended, the member leaves.
func Follow(r, pack *Record, place int, now time.Time) bool {
	if r.GetMembership().GetPackId() != pack.Transaction.Id {
		return false
	}
	copyAttempts(r, pack, pack.Pack.Members[place])
	history := pack.Transaction.History
	for _, taken := range history[min(int(r.Membership.Steps), len(history)-1):] {
		if taken.State >= Signed && taken.State <= Mined {
			step(r, taken.State, taken.At.AsTime(), withOwnStatus(taken.Detail, pack, place))
		}
	}
	r.Membership.Steps = uint32(len(history))
	r.Hold, r.Transaction.HeldBy = pack.Hold, pack.Transaction.HeldBy
	if Next(pack) == Done {
		leave(r, pack, place, now)
	}
	return true
}

// withOwnStatus rewords a pack's step for a member, which may have reverted in a pack that did not.
func withOwnStatus(detail string, pack *Record, place int) string {
	inclusion := cmp.Or(pack.Try.GetInclusion(), pack.Pack.Ending)
	if inclusion == nil {
		return detail
	}
	block, own := inclusion.Certificate.BlockNumber, inclusion.Members[place].Certificate
	return strings.Replace(detail, minedIn(block, inclusion.Certificate.Status), minedIn(block, own.Status), 1)
}

// copyAttempts gives a member its pack's attempts. One that leaves the member out is a cancellation to it.
func copyAttempts(r, pack *Record, member *recordpb.Member) {
	tx := r.Transaction
	first := slices.IndexFunc(tx.Attempts, func(a *txmeshv1.Attempt) bool { return a.Try == r.Tries })
	if first < 0 {
		first = len(tx.Attempts)
	}
	for i, shared := range pack.Transaction.Attempts {
		own := proto.CloneOf(shared)
		own.Try = r.Tries
		own.PackSize = uint32(len(pack.Pack.Members))
		if first+i < len(tx.Attempts) {
			own.Kind = tx.Attempts[first+i].Kind
			tx.Attempts[first+i] = own
			continue
		}
		if member.Withdrawn && !bytes.Contains(pack.Try.GetData(), member.Move) {
			own.Kind = Cancellation
		}
		tx.Attempts = append(tx.Attempts, own)
	}
}

// leave settles a member as if the pack's nonce had been its own. Only the packer's events say whether it was paid.
func leave(r, pack *Record, place int, now time.Time) {
	last := r.Transaction.Attempts[len(r.Transaction.Attempts)-1]
	r.Membership = nil
	r.Try = &recordpb.Try{Signer: last.Signer, Nonce: &last.Nonce}
	ending := pack.Pack.Ending
	if ending == nil {
		settleDisplaced(r, now)
		return
	}
	own := Share(ending, place)
	// The packer's own refusal says nothing of the request, so it must not use a retry.
	own.Ran = own.Ran && own.Revert.GetErrorName() != "NotTheCallersAllowance"
	r.Try.Inclusion = own
	r.Alone = own.Certificate.Status == 0 || !own.Ran
	if r.Stop == nil && !own.Ran && pack.Pack.Members[place].Withdrawn {
		r.Stop = stoppedAfterBackup()
	}
	if own.Ran || r.Stop != nil {
		settleMined(r, now)
		return
	}
	r.Try = nil
	release(r)
	step(r, Queued, now, "its pack ended without it, so it goes alone")
	charge(r, own.Certificate)
	SumFees(r)
	// A pack is cancelled when all of its members are, and also when it cannot be replaced without one of them.
	if proto.Equal(pack.Transaction.Failure, stoppedAfterBackup().Failure) {
		Doubt(r, "its pack was cancelled after the backup that the mesh was restored from, so its client may have "+
			"been told that it was cancelled too", now)
	}
}

// Share returns a member's part of a pack's evidence, with a whole certificate.
func Share(pack *recordpb.Inclusion, place int) *recordpb.Inclusion {
	own := proto.CloneOf(pack.Members[place])
	own.Final = pack.Final
	shared, certificate := pack.Certificate, own.Certificate
	certificate.Hash = shared.Hash
	certificate.BlockNumber = shared.BlockNumber
	certificate.BlockHash = shared.BlockHash
	certificate.EffectiveGasPrice = shared.EffectiveGasPrice
	return own
}

// Strand frees a member of a pack that its backup does not show as signed. A recovery then looks for it by its tag.
func Strand(r *Record, now time.Time) bool {
	if r.GetMembership() == nil {
		return false
	}
	r.Membership = nil
	r.Stop = nil
	release(r)
	step(r, Queued, now, "the backup was taken while its pack was being stored")
	return true
}
