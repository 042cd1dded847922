package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// PackClient owns the packs. No API key can have this name.
const PackClient = "_packs"

// MaxPack is the most members of a pack. They are written in one atomic batch.
const MaxPack = 256

// Packable reports whether a request may share a transaction.
func Packable(r *Record) bool {
	request := r.Transaction.Request
	clients := !Internal(r.Client) && r.Transaction.ParentId == "" && !r.Ledger
	declined := request.Pack != nil || request.GasLimit != 0
	return clients && !declined && !r.Alone && r.MinGas == 0 && token.Packs(r) && Funded(r)
}

// ProposePack makes a pack's record. Its members stay free until it is signed.
func ProposePack(
	first *Record, packer string, members []*recordpb.Member, try *recordpb.Try, now time.Time,
) *Record {
	request := &txmeshv1.SubmitTransactionRequest{
		Chain:  first.Transaction.Chain,
		Action: &txmeshv1.SubmitTransactionRequest_Call{Call: &txmeshv1.Call{To: packer, Value: "0"}},
	}
	for name, speed := range fees.Speeds {
		if speed == SpeedOf(first) {
			request.Speed = name
		}
	}
	r := Accept(derive("pack", first.Transaction.Id, fmt.Sprint(now.UnixNano())), PackClient, request, now)
	r.Pack = &recordpb.Pack{Members: members}
	try.To, try.Data = packer, token.PackData(members)
	Plan(r, try)
	return r
}

// IsSignedPack reports whether a record is a pack that has, or had, members of its own.
func IsSignedPack(r *Record) bool { return r.GetPack() != nil && len(r.Transaction.Attempts) > 0 }

// Dissolve ends a pack that was never signed.
func Dissolve(r *Record, now time.Time) bool {
	if r.Pack == nil || Next(r) == Done || IsSignedPack(r) {
		return false
	}
	r.Pack.Members = nil
	end(r, Cancelled, &txmeshv1.Failure{Reason: ReasonCancelled, Detail: "its members go another way"}, nil, now)
	return true
}

// Fill gives a pack that is about to be signed the members that the signer has admitted.
func Fill(r *Record, members []*recordpb.Member) bool {
	if r.Pack == nil || Next(r) != ToSign || IsSignedPack(r) {
		return false
	}
	r.Pack.Members = members
	r.Try.Data = token.PackData(members)
	return true
}

// GoAlone keeps a request that waits to be planned out of every pack.
func GoAlone(r *Record) bool {
	if Next(r) != ToPlan || r.Alone {
		return false
	}
	r.Alone = true
	return true
}

// Join makes a request the member of a pack that is signed in the same write.
func Join(r, pack *Record) bool {
	if Next(r) != ToPlan {
		return false
	}
	r.Membership = &recordpb.Membership{PackId: pack.Transaction.Id, SpeedUp: SpeedOf(r) > SpeedOf(pack)}
	r.NotBefore = nil
	r.TokenAwaitedSince = nil
	r.Tries++
	return true
}

// Asks reports whether a change to a member concerns its pack.
func Asks(before, after *Record) bool {
	return after.Membership != nil && (after.Membership.SpeedUp || (after.Stop != nil && before.GetStop() == nil))
}

// Heed has a pack do what a member has asked for. A member that stops is taken out of the pack's next attempt, and the
// last one to stop cancels it.
func Heed(pack, member *Record, now time.Time) bool {
	changed := member.Membership.SpeedUp && SpeedUp(pack, now)
	members := pack.Pack.Members
	i := slices.IndexFunc(members, func(m *recordpb.Member) bool { return m.Id == member.Transaction.Id })
	if member.Stop == nil || i < 0 || members[i].Withdrawn || Next(pack) == Done {
		return changed
	}
	members[i].Withdrawn = true
	if !slices.ContainsFunc(members, func(m *recordpb.Member) bool { return !m.Withdrawn }) {
		if pack.Try.Order.GetKind() == Replacement {
			pack.Try.Order = nil
		}
		stop(pack, Cancelled, ReasonCancelled, "all of its pack is stopped", now)
		return true
	}
	pack.Try.Data = token.PackData(members)
	pack.Try.Reduced = true
	dropHeldReplacement(pack)
	return true
}

// Heard notes that a member's pack has heeded it.
func Heard(member *Record) { member.Membership.SpeedUp = false }

// owesWithdrawal reports whether a pack's newest attempt would pay a member that is stopping.
func owesWithdrawal(r *Record) bool { return r.Try.GetReduced() && r.Stop == nil }

// ShowsInMembers reports whether a change to a pack is one for its members too. Final evidence is not, since the pack's
// end follows at once.
func ShowsInMembers(before, after *Record) bool {
	if !IsSignedPack(after) || Next(after) == ToSettle {
		return false
	}
	was, is := before.Transaction, after.Transaction
	sent := Newest(before).GetSentAt() == nil && Newest(after).GetSentAt() != nil
	return sent || was.State != is.State || len(was.Attempts) != len(is.Attempts) || was.HeldBy != is.HeldBy
}

// settlePack ends a pack on final evidence. Its fee is its members', so its own certificate has none.
func settlePack(r *Record, now time.Time) {
	inclusion := r.Try.Inclusion
	r.Pack.Ending = inclusion
	certificate := proto.CloneOf(inclusion.Certificate)
	certificate.FeePaid = "0"
	defer SumFees(r)
	switch {
	case attemptOf(r, certificate.Hash).Kind == Cancellation:
		end(r, r.Stop.State, r.Stop.Failure, certificate, now)
	case certificate.Status == 0:
		end(r, Failed, reverted(inclusion.Revert, "the pack reverted: "+inclusion.RevertReason), certificate, now)
	default:
		end(r, Succeeded, nil, certificate, now)
	}
}

// Empty drops what an ended pack needed for its members, once they have left.
func Empty(pack *Record) {
	pack.Pack.Ending = nil
	for _, member := range pack.Pack.Members {
		member.Move = nil
	}
}
