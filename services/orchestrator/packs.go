package orchestrator

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// memberGas is for a member's calldata and its event. Were it too little, the packer would leave the last members
	// out, and they would go alone.
	memberGas = 14_000
	// usualGas stands in for a member's limit until one has been simulated.
	usualGas = 80_000
	// memberBytes is room for all that a member adds to its pack's record.
	memberBytes = 2 << 10
	// A lane's unmined packs have gas limits of packedBlocks at most, of which they use about a third, and no more than
	// maxPacked members. More would only keep the next urgent request waiting.
	packedBlocks = 3
	maxPacked    = 4096
	// refusalAge is how long a sort of move goes alone after the packer could make none of it.
	refusalAge = 5 * time.Second
)

// packing is what the planner remembers for packs. Losing it costs time only.
type packing struct {
	// proposed has the id of each request's pack, until that is signed or dissolved.
	proposed map[*request]string
	// envelopes has what an empty pack takes, by key.
	envelopes map[string]envelope
	refusedAt map[sortOfMove]time.Time
	// manners has how the token of each sort of move that takes from a holder has answered an impossible one.
	manners map[sortOfMove]manner
	// lastGas is the limit of the last member, with memberGas.
	lastGas uint64
}

// envelope has no gas if the key may not call the packer.
type envelope struct {
	gas uint64
	at  time.Time
}

type manner struct {
	reverts bool
	at      time.Time
}

type sortOfMove struct{ signer, contract, function string }

func (c *candidate) sort() sortOfMove {
	return sortOfMove{c.lane.signer, c.record.Token.Contract, c.record.Token.Function}
}

func (p *planner) packKey() []byte { return store.Meshes.Get(p.Store, store.Only).Value.PackKey }

// packSize is how many members a pack is expected to hold. It is under 2 where nothing is packed.
func (p *planner) packSize() int {
	if p.chain.Pack < 2 || len(p.packKey()) == 0 {
		return 0
	}
	byGas := fees.PackGas(uint64(p.quote.head.GasLimit)) / cmp.Or(p.packing.lastGas, usualGas)
	size := min(p.chain.Pack, lifecycle.MaxPack, int(byGas)-1)
	for size > 1 && !p.Fits(new(lifecycle.Record), size*memberBytes) {
		size /= 2
	}
	return size
}

// openPacks gives the lanes their room for members.
func (p *planner) openPacks(lanes []*lane) {
	size := p.packSize()
	for _, l := range lanes {
		l.free = l.room
		if size < 2 || l.faulty {
			continue
		}
		gas := packedBlocks*uint64(p.quote.head.GasLimit) - min(l.packedGas, packedBlocks*uint64(p.quote.head.GasLimit))
		l.packSize = size
		l.places = min(maxPacked-l.packed, int(gas/cmp.Or(p.packing.lastGas, usualGas)))
	}
}

// packable reports whether nothing that is known of a request keeps it out of a pack.
func (w waiting) packable() bool {
	return w.Packable && !w.alone && w.setbacks == (lifecycle.Setbacks{}) && w.failedWith() == ""
}

// seat puts candidates that are ready together into packs. It returns those for which their lanes have room.
func (p *planner) seat(candidates []*candidate) []*candidate {
	if p.chain.Pack < 2 {
		return candidates
	}
	type line struct {
		lane  *lane
		speed fees.Speed
	}
	last := map[line]*[]*candidate{}
	keys := p.KeysOf(p.chain.Name)
	candidates = slices.DeleteFunc(candidates, func(c *candidate) bool {
		own := line{c.lane, c.Value.Speed}
		packs := c.lane.packs(c.Value) && p.mayPack(c, keys)
		if c.lane.packs(c.Value) && !packs {
			note(c.request).alone = true
		}
		if open := last[own]; packs && open != nil && len(*open) < c.lane.packSize {
			c.mates = open
		} else if c.lane.free == 0 {
			return true
		} else if c.lane.free--; packs {
			c.mates = new([]*candidate)
			last[own] = c.mates
		}
		if packs {
			*c.mates = append(*c.mates, c)
		}
		return false
	})
	for _, c := range candidates {
		if c.mates != nil && len(*c.mates) == 1 {
			c.mates = nil
		} else if c.mates != nil {
			c.move = token.MoveOf(c.record.Record, c.lane.signer)
			c.draws = c.move.Draws(p.chain.Packer)
		}
	}
	return candidates
}

func (p *planner) mayPack(c *candidate, keys []*recordpb.Key) bool {
	if !lifecycle.Packable(c.record.Record) {
		return false
	}
	request := c.record.Transaction.Request
	holder := cmp.Or(request.GetRedeem().GetFrom(), request.GetTransfer().GetFrom())
	// The packer takes no key's allowance for another, and a simulation would not show that.
	otherKeys := holder != c.lane.signer && lifecycle.FindKey(keys, holder) != nil
	known, asked := p.packing.envelopes[c.lane.signer]
	barred := asked && known.gas == 0 && p.Now().Sub(known.at) < refusalAge
	seen := p.packing.manners[c.sort()]
	mute := !seen.reverts && p.Now().Sub(seen.at) < bearingsAge
	return !otherKeys && !barred && !mute && p.Now().Sub(p.packing.refusedAt[c.sort()]) >= refusalAge
}

// message is what to simulate for a candidate. For a member, that is the packer's own call of the token.
func (p *planner) message(c *candidate) chain.Message {
	if c.mates == nil {
		return chain.MessageOf(c.try, c.record.Transaction.Request.GasLimit)
	}
	return p.byPacker(c.move)
}

func (p *planner) byPacker(move token.Move) chain.Message {
	packer := p.chain.Packer
	return chain.Message{From: packer, To: move.Contract.Hex(), Data: move.Calldata(common.HexToAddress(packer))}
}

// untried returns a member of each sort whose token is due to be asked for an impossible move.
func (p *planner) untried(candidates []*candidate) (members []*candidate) {
	for _, c := range candidates {
		if c.mates == nil || c.move.Mints() || p.Now().Sub(p.packing.manners[c.sort()].at) < bearingsAge {
			continue
		}
		if !slices.ContainsFunc(members, func(other *candidate) bool { return other.sort() == c.sort() }) {
			members = append(members, c)
		}
	}
	return members
}

// unmeasured returns the keys of members whose empty packs are due to be simulated.
func (p *planner) unmeasured(candidates []*candidate) (signers []string) {
	for _, c := range candidates {
		known := p.packing.envelopes[c.lane.signer]
		due := known.gas == 0 || p.Now().Sub(known.at) >= bearingsAge
		if c.mates != nil && due && !slices.Contains(signers, c.lane.signer) {
			signers = append(signers, c.lane.signer)
		}
	}
	return signers
}

// propose makes the packs of the candidates that were simulated as members. One that would fail there is simulated
// alone in the next step, which also finds what is to become of it.
func (p *planner) propose(batch *flow.Batch, candidates []*candidate) (outage error) {
	passed := map[sortOfMove]bool{}
	for _, c := range candidates {
		if c.mates == nil || c.call == nil {
			continue
		}
		passed[c.sort()] = passed[c.sort()] || chain.ClassOf(c.failure) != chain.Reverted
		if chain.IsOutage(c.failure) {
			outage = c.failure
		}
		if c == (*c.mates)[0] {
			p.proposeOne(batch, *c.mates)
		}
	}
	for sort, some := range passed {
		if !some {
			p.packing.refusedAt[sort] = p.Now()
		}
	}
	return outage
}

func (p *planner) proposeOne(batch *flow.Batch, mates []*candidate) {
	first, key := mates[0], p.packKey()
	signer, speed := first.lane.signer, first.Value.Speed
	envelope, account := p.packing.envelopes[signer].gas, p.accounts[signer]
	blockGas := uint64(p.quote.head.GasLimit)
	spends := expense{gas: p.chain.Margin().Limit(envelope, 0, blockGas), value: new(big.Int)}
	var members []*recordpb.Member
	var seated []*candidate
	for _, c := range mates {
		if c.call == nil || chain.ClassOf(c.failure) == chain.RateLimited || p.overCeiling() {
			continue
		}
		// An estimate has a transaction's envelope in it, which is most of an empty pack's gas.
		gas := max(p.chain.Margin().Limit(c.estimate, 0, blockGas), envelope) - envelope*3/4
		grown := expense{spends.gas + gas*64/63 + memberGas, spends.dataSize + token.MoveBytes, spends.value}
		_, shortage := p.shortage(c)
		fits := grown.gas <= fees.PackGas(blockGas)
		affordable := account != nil && p.cost(grown, speed).Cmp(account.free) <= 0
		passed := c.failure == nil && (c.move.Mints() || p.packing.manners[c.sort()].reverts)
		joins := fits && affordable
		switch {
		case !passed || envelope == 0 || shortage != token.Covered, len(members) < 2 && !joins:
			note(c.request).alone = true
		case joins:
			p.packing.lastGas = grown.gas - spends.gas
			spends, seated = grown, append(seated, c)
			p.promise(c)
			c.move.Tag, c.move.Gas = token.TagOf(key, c.record.ID()), uint32(gas)
			members = append(members, &recordpb.Member{
				Id: c.record.ID(), Move: c.move.Encode(), Revision: c.record.Revision, Screening: c.try.Screening,
			})
		}
	}
	if len(seated) < 2 {
		for _, c := range seated {
			p.withdrawPromise(c)
		}
		return
	}
	try := &recordpb.Try{Signer: signer}
	p.order(try, spends, speed)
	pack := lifecycle.ProposePack(seated[0].record.Record, p.chain.Packer, members, try, p.Now())
	batch.Create(pack)
	for _, c := range seated {
		p.relent(c.Value.search)
		c.Value.notes = noNotes
		p.packing.proposed[c.request] = pack.Transaction.Id
		if c.record.Hold != recordpb.Hold_HOLD_UNSPECIFIED {
			p.stirredAt = p.Now()
		}
	}
}

// takeBack returns to the scheduler the requests whose pack no longer waits for the signer, and has not taken them.
func (p *planner) takeBack() {
	if len(p.packing.proposed) == 0 {
		return
	}
	unsigned := map[string]bool{}
	for _, flying := range p.View.Lanes(p.chain.Name) {
		for _, record := range flying.Records {
			if record.Try.Nonce == nil {
				unsigned[record.ID()] = true
			}
		}
	}
	var back []pick
	for r, pack := range p.packing.proposed {
		if !unsigned[pack] {
			back = append(back, pick{request: r})
			delete(p.packing.proposed, r)
		}
	}
	slices.SortFunc(back, func(a, b pick) int { return cmp.Compare(a.ID, b.ID) })
	p.putBack(back)
}
