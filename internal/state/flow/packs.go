package flow

import (
	"context"
	"slices"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
)

// A pack and its members change in one atomic write, whichever of them a decision was about. So no service but the
// planner and the signer needs to know of packs.

// packOf returns the id of the pack that the change at a place concerns, or "".
func (b *Batch) packOf(place int) string {
	switch record := b.records[place]; {
	case lifecycle.IsSignedPack(record.Record):
		return record.ID()
	case lifecycle.Asks(b.before[place], record.Record):
		return record.Membership.PackId
	}
	return ""
}

func (b *Batch) concernsPacks() bool {
	for place := range b.records {
		if b.packOf(place) != "" {
			return true
		}
	}
	return false
}

func (b *Batch) only(wanted func(place int) bool) *Batch {
	part := b.flow.Batch()
	for place, record := range b.records {
		if wanted(place) {
			part.add(record, b.before[place])
		}
	}
	return part
}

// byPack divides the batch, so that one loser takes no other pack with it.
func (b *Batch) byPack() (parts []*Batch) {
	byID := map[string]*Batch{}
	for place, record := range b.records {
		id := b.packOf(place)
		if record.Membership != nil {
			id = record.Membership.PackId
		}
		if byID[id] == nil {
			byID[id] = b.flow.Batch()
			parts = append(parts, byID[id])
		}
		byID[id].add(record, b.before[place])
	}
	return parts
}

// completePacks adds what the batch's changes mean for the packs of its members, and for the members of its packs.
func (b *Batch) completePacks(ctx context.Context) error {
	for place := range len(b.records) {
		if member := b.records[place]; member.Membership != nil && b.packOf(place) != "" {
			if err := b.tellPack(ctx, member); err != nil {
				return err
			}
		}
	}
	for place := range len(b.records) {
		if pack := b.records[place]; pack.Pack != nil && b.before[place] != nil &&
			lifecycle.ShowsInMembers(b.before[place], pack.Record) {
			if err := b.tellMembers(ctx, pack); err != nil {
				return err
			}
		}
	}
	// A backup that ends inside the write then never has a pack that is ahead of its members.
	isPack := func(place int) bool { return b.records[place].Pack != nil }
	ordered, packs := b.only(func(place int) bool { return !isPack(place) }), b.only(isPack)
	for place, pack := range packs.records {
		ordered.add(pack, packs.before[place])
	}
	*b = *ordered
	return nil
}

func (b *Batch) tellPack(ctx context.Context, member store.Versioned) error {
	packs, err := b.load(ctx, []string{member.Membership.PackId}, lifecycle.IsSignedPack)
	if err != nil || !lifecycle.IsSignedPack(packs[0].Record) {
		return err
	}
	b.Decide(packs[0], func(pack *lifecycle.Record) bool { return lifecycle.Heed(pack, member.Record, b.flow.Now()) })
	lifecycle.Heard(member.Record)
	return nil
}

func (b *Batch) tellMembers(ctx context.Context, pack store.Versioned) error {
	ids := make([]string, len(pack.Pack.Members))
	for i, member := range pack.Pack.Members {
		ids[i] = member.Id
	}
	members, err := b.load(ctx, ids, func(r *lifecycle.Record) bool { return r.GetMembership().GetPackId() == pack.ID() })
	if err != nil {
		return err
	}
	now := b.flow.Now()
	for place, member := range members {
		b.Decide(member, func(r *lifecycle.Record) bool { return lifecycle.Follow(r, pack.Record, place, now) })
	}
	if lifecycle.Next(pack.Record) == lifecycle.Done {
		lifecycle.Empty(pack.Record)
	}
	return nil
}

// load returns records as the batch or else the view has them. It reads anew those that are not as expected.
func (b *Batch) load(
	ctx context.Context, ids []string, expected func(*lifecycle.Record) bool,
) ([]store.Versioned, error) {
	var refs []store.Ref
	for _, id := range ids {
		if !b.Has(id) {
			refs = append(refs, store.Ref{ID: id})
		}
	}
	loaded, err := b.flow.Load(ctx, refs)
	if err != nil {
		return nil, err
	}
	records := make([]store.Versioned, len(ids))
	var stale []string
	for i, id := range ids {
		if b.Has(id) {
			records[i] = b.records[b.places[id]]
			continue
		}
		records[i], loaded = loaded[0], loaded[1:]
		if !expected(records[i].Record) {
			stale = append(stale, id)
		}
	}
	fresh, err := b.flow.Read(ctx, stale, true)
	for i, record := range fresh {
		records[slices.Index(ids, stale[i])] = record
	}
	return records, err
}
