package situation

import (
	"slices"

	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
)

// lane is what one key has that is not mined.
type lane struct {
	// unmined are signed, in nonce order.
	unmined []store.Versioned
	// holes are nonces that were passed over, and that nothing holds.
	holes []uint64
	full  bool
	// packing means that it has an unmined pack. Those fill a lane by their gas, long before their nonces do.
	packing bool
}

func (s *Snapshot) lane(name, signer string) lane {
	key := laneKey{chain: name, signer: signer}
	if known, found := s.fronts[key]; found {
		return known
	}
	flying := s.Flow.View.Lane(name, signer)
	room := s.settings(name).MaxInFlight
	if s.Ledgers[name] != nil {
		room = 1
	}
	for _, record := range flying.Records {
		if record.Try.Inclusion == nil {
			room--
		}
	}
	claims := store.Lanes.Get(s.Flow.Store, store.LaneName(name, signer)).Value
	unmined := flying.Unmined()
	isPack := func(record store.Versioned) bool { return record.Pack != nil }
	s.fronts[key] = lane{
		unmined: unmined,
		holes:   claims.Holes,
		full:    room <= 0,
		packing: slices.ContainsFunc(unmined, isPack),
	}
	return s.fronts[key]
}

// front returns the nonce that a record waits for, as a client may know it, or nil.
func (s *Snapshot) front(r *lifecycle.Record, client string) *explain.Front {
	ahead := s.Ahead(r)
	if lifecycle.Unmined(r) {
		lowest := r.Try.GetNonce()
		if len(ahead) > 0 {
			lowest = ahead[0].Try.GetNonce()
		}
		holes := s.lane(r.Transaction.Chain, r.Try.Signer).holes
		if len(holes) > 0 && slices.Min(holes) < lowest {
			return &explain.Front{Signer: r.Try.Signer, Nonce: slices.Min(holes)}
		}
	}
	if len(ahead) == 0 {
		return nil
	}
	first := ahead[0].Record
	own := s.OwnID(client, first)
	return &explain.Front{Signer: first.Try.Signer, Nonce: first.Try.GetNonce(), Record: first, OwnID: own}
}

// Ahead returns the unmined records that come before one, in nonce order: those with a lower nonce of its key or, if it
// is queued and no lane has room for it, those of one such lane.
func (s *Snapshot) Ahead(r *lifecycle.Record) []store.Versioned {
	name := r.Transaction.Chain
	if lifecycle.Unmined(r) {
		unmined := s.lane(name, r.Try.Signer).unmined
		own := slices.IndexFunc(unmined, func(other store.Versioned) bool {
			return other.Try.GetNonce() >= r.Try.GetNonce()
		})
		if own < 0 {
			return unmined
		}
		return unmined[:own]
	}
	if lifecycle.Next(r) != lifecycle.ToPlan {
		return nil
	}
	signers := []string{r.Pin}
	if r.Pin == "" {
		signers = slices.DeleteFunc(s.signers(name), s.Flow.Paused)
	}
	packable := lifecycle.Packable(r)
	hasRoom := func(signer string) bool {
		l := s.lane(name, signer)
		return !l.full && (!packable || !l.packing)
	}
	if len(signers) == 0 || slices.ContainsFunc(signers, hasRoom) {
		return nil
	}
	return s.lane(name, signers[0]).unmined
}

// OwnID returns the id of a record's transaction, or of a member if it is a pack, that belongs to a client. It is empty
// if there is none.
func (s *Snapshot) OwnID(client string, r *lifecycle.Record) string {
	for _, member := range r.Pack.GetMembers() {
		if !member.Withdrawn && s.Flow.View.ClientOf(member.Id) == client {
			return member.Id
		}
	}
	if r.Client != client || r.Pack != nil {
		return ""
	}
	return r.Transaction.Id
}

// packOf returns the pack that has a record, or that waits for the signer with it. It may be nil.
func (s *Snapshot) packOf(r *lifecycle.Record) *lifecycle.Record {
	tx := r.Transaction
	switch {
	case r.Membership != nil:
		return s.packsOn(tx.Chain)[r.Membership.PackId]
	case lifecycle.Next(r) == lifecycle.ToPlan && tx.HeldBy == "":
		return s.packsOn(tx.Chain)[tx.Id]
	}
	return nil
}

// packsOn has a chain's packs by their ids, and the unsigned ones also by those of their members, who do not know them.
func (s *Snapshot) packsOn(name string) map[string]*lifecycle.Record {
	if known := s.packs[name]; known != nil {
		return known
	}
	packs := map[string]*lifecycle.Record{}
	for _, flying := range s.Flow.View.Lanes(name) {
		for _, record := range flying.Records {
			if lifecycle.IsSignedPack(record.Record) {
				packs[record.ID()] = record.Record
				continue
			}
			for _, member := range record.Pack.GetMembers() {
				packs[member.Id] = record.Record
			}
		}
	}
	s.packs[name] = packs
	return packs
}
