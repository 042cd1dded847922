package signer

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/store"
)

// loadMembers reads the members of the packs among some records.
func (p *passage) loadMembers(ctx context.Context, records []store.Versioned) error {
	var refs []store.Ref
	for _, record := range records {
		for _, member := range record.Pack.GetMembers() {
			refs = append(refs, store.Ref{ID: member.Id, Revision: member.Revision})
		}
	}
	members, err := p.Load(ctx, refs)
	p.members, p.seated = make(map[string]store.Versioned, len(members)), map[string]bool{}
	for _, member := range members {
		p.members[member.ID()] = member
	}
	return err
}

// admitPack takes only the gas and the price from a proposed pack. Each member is admitted as the try that it would
// have had alone, and its move is derived from its request.
func (d desk) admitPack(pack store.Versioned) *admitted {
	packKey := store.Meshes.Get(d.Store, store.Only).Value.PackKey
	if pack.Try.To != d.signer.chain.Packer || pack.Try.Order.Kind != lifecycle.Original || len(packKey) == 0 {
		d.scatter(pack)
		return nil
	}
	a := &admitted{record: pack}
	for _, proposed := range pack.Pack.Members {
		stored := d.members[proposed.Id]
		if !d.isFree(stored) || (stored.Pin != "" && stored.Pin != d.key.address) {
			continue
		}
		d.seated[proposed.Id] = true
		try := token.Payload(stored.Record)
		try.Signer, try.Order, try.Screening = d.key.address, pack.Try.Order, proposed.Screening
		try.MinedNonce, try.FromBlock = pack.Try.MinedNonce, pack.Try.FromBlock
		planned := store.Versioned{Record: proto.CloneOf(stored.Record), Revision: stored.Revision}
		lifecycle.Plan(planned.Record, try)
		if member := d.admit(planned, d.key.rules); member != nil {
			move := token.MoveOf(stored.Record, d.key.address)
			move.Tag, move.Gas = token.TagOf(packKey, proposed.Id), token.DecodeMove(proposed.Move).Gas
			a.members = append(a.members, member)
			a.seats = append(a.seats, &recordpb.Member{Id: proposed.Id, Move: move.Encode()})
		}
	}
	if len(a.members) == 0 {
		d.dissolve(pack)
		return nil
	}
	a.attempt = attempt{pack: true, try: &recordpb.Try{
		Signer:     d.key.address,
		To:         pack.Try.To,
		Data:       token.PackData(a.seats),
		Order:      pack.Try.Order,
		MinedNonce: pack.Try.MinedNonce,
	}}
	return a
}

// isFree reports whether a request can join a pack. Two planners may have proposed it for one each.
func (p *passage) isFree(member store.Versioned) bool {
	waits := member.Record != nil && lifecycle.Next(member.Record) == lifecycle.ToPlan
	return waits && member.Transaction.Chain == p.chain && lifecycle.Packable(member.Record) && !p.seated[member.ID()]
}

// admitPackAgain is for a replacement or a cancellation. A member that is denied by now is taken out first.
func (d desk) admitPackAgain(pack store.Versioned) *admitted {
	var denied bool
	for _, listed := range pack.Pack.Members {
		member := d.members[listed.Id]
		if len(d.rules.Deny) == 0 || listed.Withdrawn || member.GetMembership().GetPackId() != pack.ID() {
			continue
		}
		if err := d.rules.Denied(member.Record, d.rules.EffectOf(member.Record, d.key.address)); err != nil {
			d.deny(member, err)
			denied = denied || d.batch.Has(listed.Id)
		}
	}
	if denied {
		return nil
	}
	return d.admit(pack, d.key.rules.ForPack())
}

// join reports whether all of a signed pack's members are in the batch as such.
func (p *passage) join(pack *admitted) bool {
	for _, seat := range pack.seats {
		join := func(r *lifecycle.Record) bool { return lifecycle.Join(r, pack.record.Record) }
		if !p.batch.Decide(p.members[seat.Id], join) {
			return false
		}
	}
	return true
}

func (p *passage) dissolve(pack store.Versioned) {
	p.batch.Decide(pack, func(r *lifecycle.Record) bool { return lifecycle.Dissolve(r, p.now) })
}

// scatter dissolves a pack that would only be proposed again, and has its members go alone.
func (p *passage) scatter(pack store.Versioned) {
	p.dissolve(pack)
	for _, member := range pack.Pack.Members {
		p.batch.Decide(p.members[member.Id], lifecycle.GoAlone)
	}
}
