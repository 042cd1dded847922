package orchestrator

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
)

// lane is a key's capacity for new tries.
type lane struct {
	signer string
	// serves is false for a key that signs only what is pinned to it.
	serves bool
	room   int
	// stalled means that its first transaction is in trouble, so anything put behind it would wait.
	stalled bool
	paused  bool
	// promised is what this step's picks are known to cost.
	promised big.Int

	// faulty means that its key cannot be opened.
	faulty bool
	// packed and packedGas are the members and the gas limits of its unmined packs.
	packed    int
	packedGas uint64
	// packSize is 0 unless it packs. It then takes so many places more of members, seats of them in the pack that was
	// picked last.
	packSize, places, seats int
	// free is its room, less the transactions that the picks have come to.
	free int
}

// packs reports whether the lane would put a request in a pack.
func (l *lane) packs(w waiting) bool { return l.packSize > 0 && w.packable() }

func (l *lane) hasRoomFor(w waiting) bool {
	if l.packs(w) {
		return l.places > 0 && (l.seats > 0 || l.room > 0)
	}
	return l.room > 0
}

func (l *lane) take(w waiting) {
	switch {
	case !l.packs(w):
		l.room--
		return
	case l.seats == 0:
		l.room--
		l.seats = l.packSize
	}
	l.seats--
	l.places--
}

// flaws ranks lanes. A request takes one with more only if none with fewer could pay.
func (l *lane) flaws() int {
	switch {
	case l.paused:
		return 2
	case l.stalled:
		return 1
	}
	return 0
}

func anyRoom(lanes []*lane) bool {
	return slices.ContainsFunc(lanes, func(l *lane) bool { return l.room > 0 })
}

func roomiestFirst(lanes []*lane) []*lane {
	return slices.SortedStableFunc(slices.Values(lanes), func(a, b *lane) int { return b.room - a.room })
}

// takes reports whether the lane may sign a request with a pin, which may be empty.
func (l *lane) takes(pin string) bool { return l.signer == pin || (pin == "" && l.serves) }

// lanes counts the room of each of the chain's keys.
func (p *planner) lanes() []*lane {
	flying := p.View.Lanes(p.chain.Name)
	var lanes []*lane
	keys := p.KeysOf(p.chain.Name)
	faults := faultsOf(p.Store, p.chain.Name, keys)
	p.serving = 0
	for _, key := range keys {
		serves := lifecycle.Serves(key) && !faults.avoid(key.Address)
		if serves {
			p.serving++
		}
		l := &lane{signer: key.Address, serves: serves, room: p.chain.MaxInFlight, faulty: faults[key.Address] != ""}
		for _, record := range store.FindLane(flying, key.Address).Records {
			if record.Try.Inclusion != nil {
				continue
			}
			if l.room == p.chain.MaxInFlight {
				l.stalled = p.inTrouble(record.Record)
			}
			l.room--
			if record.Pack != nil {
				l.packed += len(record.Pack.Members)
				l.packedGas += cmp.Or(lifecycle.Newest(record.Record).GetGasLimit(), record.Try.Order.GetGasLimit())
			}
		}
		l.paused = !p.MayTransact(p.chain.Name, key.Address)
		if l.paused {
			l.room = 0
		}
		lanes = append(lanes, l)
	}
	return lanes
}

// inTrouble reports whether an unmined record is refused, replaced or long overdue.
func (p *planner) inTrouble(r *lifecycle.Record) bool {
	attempts, since := lifecycle.Attempts(r), r.Transaction.UpdatedAt
	if len(attempts) > 0 {
		since = attempts[0].SignedAt
	}
	refused := r.Try.Refusal != recordpb.Refusal_REFUSAL_UNSPECIFIED
	return refused || len(attempts) > 1 || p.Now().Sub(since.AsTime()) >= p.chain.FailoverAfter
}
