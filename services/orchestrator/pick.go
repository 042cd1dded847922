package orchestrator

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
)

const (
	// maxPicks is the most requests that one step simulates.
	maxPicks = 1024
	// Where a node is far away, requests are simulated before their lanes have room, and that counts for rehearsalAge.
	rehearsalAge = 3 * time.Second
)

// pick is a request, and either its lane or the reason why it has none.
type pick struct {
	*request
	lane *lane
	// ahead means that the lane has no room for it yet.
	ahead bool
	hold  recordpb.Hold
	why   string
}

// rehearsed reports whether the pick needs no simulation.
func (next pick) rehearsed(now time.Time) bool {
	r := next.Value.rehearsal
	return r != nil && r.signer == next.lane.signer && now.Sub(r.at) < rehearsalAge
}

// pick takes requests for the lanes' room, one for each lane in a round.
func (p *planner) pick(lanes []*lane) (picks []pick) {
	if p.overCeiling() {
		return nil
	}
	now := p.Now()
	open := roomiestFirst(lanes)
	var suspects []*request
	for len(open) > 0 && len(picks) < maxPicks {
		open = slices.DeleteFunc(open, func(l *lane) bool {
			if l.room <= 0 && l.seats == 0 {
				return true
			}
			r := p.backlog.Take(l.signer, func(r *request) bool {
				return l.hasRoomFor(r.Value) && p.suits(lanes, l, r.Value) && p.mayJoin(suspects, r.Value, now)
			})
			if r == nil {
				return true
			}
			if r.Value.among > 0 {
				suspects = append(suspects, r)
			}
			chosen := cmp.Or(p.rehearsedLane(lanes, r.Value), l)
			chosen.take(r.Value)
			chosen.promised.Add(&chosen.promised, p.knownCost(r.Value))
			picks = append(picks, pick{request: r, lane: chosen})
			return false
		})
	}
	return picks
}

// rehearsedLane returns the lane with which a request was simulated ahead, if that can take it now.
func (p *planner) rehearsedLane(lanes []*lane, w waiting) *lane {
	if w.rehearsal == nil {
		return nil
	}
	i := slices.IndexFunc(lanes, func(l *lane) bool { return l.signer == w.rehearsal.signer })
	if i < 0 || lanes[i].room <= 0 || !p.suits(lanes, lanes[i], w) {
		return nil
	}
	return lanes[i]
}

// mayJoin reports whether a request may be picked beside those that had no answer last time. Such suspects go in a
// call of their own, which has one client's.
func (p *planner) mayJoin(suspects []*request, w waiting, now time.Time) bool {
	switch {
	case w.among == 0:
		return true
	case len(suspects) == 0:
		return !now.Before(p.suspectsAfter[w.Client])
	}
	first := suspects[0].Value
	return first.Client == w.Client && first.among == w.among && len(suspects) < w.among
}

// foresee returns what is likely to be picked when the lanes that these picks have filled have as much room again. It
// does so only where that saves a long round trip, and where the room is likely to come in time.
func (p *planner) foresee(lanes []*lane, picks []pick) (ahead []pick) {
	// A pack saves more round trips than that.
	if p.chain.Pack > 1 {
		return nil
	}
	now, refill := p.Now(), map[*lane]int{}
	for _, next := range picks {
		refill[next.lane]++
	}
	for _, l := range lanes {
		filled := l.room == 0 && refill[l] > 0
		l.room = 0
		if !filled {
			continue
		}
		if p.gathering.RoundTrip >= flow.FarAway && now.Sub(p.filledAt[l.signer]) < rehearsalAge {
			l.room = refill[l]
		}
		p.filledAt[l.signer] = now
	}
	if !anyRoom(lanes) {
		return nil
	}
	p.backlog.Foresee(func() (taken []*request) {
		for _, next := range p.pick(lanes) {
			taken = append(taken, next.request)
			next.ahead = true
			if next.Value.setbacks == (lifecycle.Setbacks{}) && !next.rehearsed(now) {
				ahead = append(ahead, next)
			}
		}
		return taken
	})
	return ahead
}

// suits reports whether a lane is among the soundest of those that may sign a request and can pay for it. After a
// failed simulation only the next of those does, since another key may have the role or the tokens.
func (p *planner) suits(lanes []*lane, l *lane, w waiting) bool {
	if !p.canPay(l, w) {
		return false
	}
	failedWith := w.failedWith()
	if failedWith == "" && l.flaws() == 0 {
		return true
	}
	start := 1 + slices.IndexFunc(lanes, func(l *lane) bool { return l.signer == failedWith })
	var best *lane
	for i := range lanes {
		other := lanes[(start+i)%len(lanes)]
		if p.canPay(other, w) && (best == nil || other.flaws() < best.flaws()) {
			best = other
		}
	}
	return best == l || (failedWith == "" && best.flaws() == l.flaws())
}

// explain takes requests that something keeps from every lane, and whose records do not say so.
func (p *planner) explain(lanes []*lane) (picks []pick) {
	now := p.Now()
	for len(picks) < queue.MaxBatch {
		r := p.backlog.Take("", func(r *request) bool {
			due := now.Sub(r.Value.explainedAt) >= quoteAge
			return due && p.untold(lanes, r.Value) != recordpb.Hold_HOLD_UNSPECIFIED
		})
		if r == nil {
			break
		}
		note(r).explainedAt = now
		hold := p.untold(lanes, r.Value)
		picks = append(picks, pick{request: r, hold: hold, why: p.words(hold, lanes, r.Value)})
	}
	return picks
}

// untold returns what keeps a request from every lane, unless its record names something that does.
func (p *planner) untold(lanes []*lane, w waiting) recordpb.Hold {
	var holds []recordpb.Hold
	if p.overCeiling() {
		holds = append(holds, recordpb.Hold_HOLD_FEE_CEILING)
	}
	switch {
	case slices.ContainsFunc(lanes, func(l *lane) bool { return p.canPay(l, w) }):
	case p.refusing(lanes, w.Signer) != nil:
		holds = append(holds, recordpb.Hold_HOLD_NODE_ERROR)
	default:
		holds = append(holds, recordpb.Hold_HOLD_NO_FUNDS)
	}
	if len(holds) == 0 || slices.Contains(holds, w.Hold) {
		return recordpb.Hold_HOLD_UNSPECIFIED
	}
	return holds[0]
}

// refusing returns a lane for a pin whose account the nodes do not tell of, or nil.
func (p *planner) refusing(lanes []*lane, pin string) *lane {
	for _, l := range lanes {
		if a := p.accounts[l.signer]; a != nil && a.refusal != nil && l.takes(pin) {
			return l
		}
	}
	return nil
}

func (p *planner) words(hold recordpb.Hold, lanes []*lane, w waiting) string {
	switch pin := w.Signer; {
	case hold == recordpb.Hold_HOLD_FEE_CEILING:
		least := p.quote.market.Least()
		return fmt.Sprintf("inclusion costs %s, and max-fee is %s", units.Gwei(least), units.Gwei(p.chain.MaxFee))
	case hold == recordpb.Hold_HOLD_NODE_ERROR:
		signer := p.refusing(lanes, pin).signer
		return fmt.Sprintf("the nodes do not answer for %s: %v", signer, p.accounts[signer].refusal)
	case pin == "" && !slices.ContainsFunc(lanes, func(l *lane) bool { return l.serves }):
		return "the chain has no signing key; run: txmesh keys create"
	case w.expense == nil:
		return cmp.Or(pin, "every signing key") + " is out of funds"
	default:
		const format = "it needs %s, which is more than %s has free"
		return fmt.Sprintf(format, units.Ether(p.knownCost(w)), cmp.Or(pin, "any signing key"))
	}
}

// knownCost is 0 unless the request has been too dear for a key.
func (p *planner) knownCost(w waiting) *big.Int {
	if w.expense == nil {
		return new(big.Int)
	}
	return p.cost(*w.expense, w.Speed)
}
