package shape

import (
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
)

func (f *flaw) pack(r *lifecycle.Record) {
	f.need(!r.Ledger || (r.Pack == nil && r.Membership == nil), "it is packed, on a ledger")
	if r.Pack == nil || lifecycle.Terminal(r.Transaction.State) {
		return
	}
	members := r.Pack.Members
	f.need(r.Try != nil && r.Membership == nil && r.Leg == nil && !r.Filler, "it is a pack, with no try of its own")
	f.need(isAddress(r.Transaction.Request.GetCall().GetTo()), "it is a pack, with no packer")
	f.need(len(members) > 0 && len(members) <= lifecycle.MaxPack, "its pack has no members, or too many")
	f.need(all(isMember, members), "a member of its pack has no id or no move")
	if inclusion := r.Try.GetInclusion(); inclusion != nil {
		certified := func(share *recordpb.Inclusion) bool { return isCount(share.Certificate.GetFeePaid()) }
		f.need(len(inclusion.Members) == len(members) && all(certified, inclusion.Members), "its evidence lacks a member")
	}
}

func isMember(member *recordpb.Member) bool {
	return isID(member.Id) && len(member.Move) == token.MoveBytes && inRange(member.Screening.GetAt())
}

func (f *flaw) membership(r *lifecycle.Record) {
	tx := r.Transaction
	f.need(isID(r.Membership.PackId) && r.Try == nil && r.Token != nil, "it is in no pack, or has a try beside one")
	f.need(tx.State >= lifecycle.Signed && tx.State <= lifecycle.Mined, "its pack does not match its state")
	f.need(len(tx.Attempts) > 0 && tx.Attempts[len(tx.Attempts)-1].Try == r.Tries, "it has no attempt of its pack")
	if r.Stop != nil {
		f.stop(r.Stop)
	}
}

func (f *flaw) stop(stop *recordpb.Stop) {
	ends := lifecycle.Terminal(stop.State) && stop.State != lifecycle.Succeeded
	f.need(ends && stop.Failure != nil, "it is stopping, towards no failure")
}
