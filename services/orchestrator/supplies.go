package orchestrator

import (
	"errors"
	"maps"
	"math/big"
	"time"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
)

// supply is a stock as last counted, and what has been planned on it since.
type supply struct {
	token.Supply
	at time.Time
}

// demand is what some candidates want of a stock.
type demand struct {
	stock  token.Stock
	amount big.Int
	// wanted means that it must be read, whether or not other transactions draw on it.
	wanted bool
}

// demandsOf lists the stocks that candidates draw on, each once.
func demandsOf(candidates []*candidate) (demands []*demand) {
	byStock := map[token.Stock]*demand{}
	for _, c := range candidates {
		// A token that reverts without a word may tell why by its numbers.
		puzzling := c.Value.search.underWay() || len(c.record.RevertedWith) > 0 || c.record.TokenAwaitedSince != nil
		draws := c.draws
		if puzzling && c.record.Token != nil {
			draws = append([]token.Draw{token.Pause(c.record.Token.Contract)}, draws...)
		}
		for _, draw := range draws {
			d, contested := byStock[draw.Stock]
			if !contested {
				d = &demand{stock: draw.Stock}
				byStock[draw.Stock] = d
				demands = append(demands, d)
			}
			d.amount.Add(&d.amount, draw.Amount)
			d.wanted = d.wanted || contested || puzzling
		}
	}
	return demands
}

// claim is what a transaction in flight takes from a supply.
type claim struct {
	record *lifecycle.Record
	supply *supply
	amount *big.Int
}

// recount starts anew on the stocks whose last reading does not plainly cover a demand. It returns those that must be
// read, and the claims on them. A payment that has a stock to itself needs no reading, since its simulation tells.
func (p *planner) recount(demands []*demand) (toRead []token.Stock, claims []claim) {
	now := p.Now()
	if now.Sub(p.suppliesPrunedAt) >= bearingsAge {
		p.suppliesPrunedAt = now
		maps.DeleteFunc(p.supplies, func(_ token.Stock, s *supply) bool { return now.Sub(s.at) >= bearingsAge })
	}
	renewed := map[token.Stock]*supply{}
	for _, d := range demands {
		if last := p.supplies[d.stock]; last == nil || now.Sub(last.at) >= quoteAge || !last.suffices(d) {
			renewed[d.stock] = &supply{at: now}
		}
	}
	if len(renewed) == 0 {
		return nil, nil
	}
	maps.Copy(p.supplies, renewed)
	flying := p.View.Lanes(p.chain.Name)
	p.countReserved(flying, renewed)
	claims = p.claimsOn(flying, renewed)
	claimed := map[*supply]bool{}
	for _, c := range claims {
		claimed[c.supply] = true
	}
	for _, d := range demands {
		if s := renewed[d.stock]; s != nil && (d.wanted || claimed[s] || s.Reserved.Sign() > 0) {
			toRead = append(toRead, d.stock)
		}
	}
	return toRead, claims
}

func (s *supply) suffices(d *demand) bool {
	if s.Has == nil {
		return s.Unlimited
	}
	total := new(big.Int).Add(&s.InFlight, &s.Reserved)
	return d.stock.Measure != token.Paused && s.Has.Cmp(total.Add(total, &d.amount)) >= 0
}

func (p *planner) claimsOn(flying []store.Lane, supplies map[token.Stock]*supply) (claims []claim) {
	for _, lane := range flying {
		for _, record := range lane.Records {
			if (record.Pack == nil && !lifecycle.MovesTokens(record.Record)) || p.shown(record.Record) {
				continue
			}
			for _, draw := range token.Draws(record.Record, lane.Signer) {
				if s := supplies[draw.Stock]; s != nil {
					claims = append(claims, claim{record.Record, s, draw.Amount})
				}
			}
		}
	}
	return claims
}

// shown reports whether the chain's state shows by now what a record's try does.
func (p *planner) shown(r *lifecycle.Record) bool {
	if mined := r.Try.Inclusion; mined != nil && mined.Certificate.BlockNumber <= p.quote.head.Height() {
		return true
	}
	key := p.accounts[r.Try.Signer]
	return key != nil && r.Try.Nonce != nil && *r.Try.Nonce < key.mined
}

// countReserved adds up the mints that debits are out for. An issue that was approved since flying was listed is in
// both, and counts once.
func (p *planner) countReserved(flying []store.Lane, supplies map[token.Stock]*supply) {
	var minters []token.Stock
	for stock := range supplies {
		if stock.Measure == token.MinterAllowance {
			minters = append(minters, stock)
		}
	}
	if len(minters) == 0 {
		return
	}
	counted := map[string]bool{}
	for _, lane := range flying {
		for _, record := range lane.Records {
			if record.Leg != nil && !lifecycle.Reserves(record.Record) {
				counted[record.ID()] = true
			}
		}
	}
	for _, leg := range bank.Legs.All(p.View) {
		for _, stock := range minters {
			if leg.Chain == p.chain.Name && keptFrom(leg.Reserves, stock) && !counted[leg.ID] {
				s := supplies[stock]
				s.Reserved.Add(&s.Reserved, units.Stored(leg.Amount))
			}
		}
	}
}

func keptFrom(reserves, stock token.Stock) bool {
	if reserves.Owner == "" {
		reserves.Owner = stock.Owner
	}
	return reserves == stock
}

// takeInStocks notes readings. The keys' nonces were read just before them, and tell which claims they show already.
func (p *planner) takeInStocks(stocks []token.Stock, readings []chain.Answer[*big.Int], claims []claim) {
	for i, stock := range stocks {
		s := p.supplies[stock]
		s.Has = readings[i].Value
		s.Unlimited = errors.Is(readings[i].Err, chain.ErrNoToken)
	}
	for _, c := range claims {
		if !p.shown(c.record) {
			c.supply.InFlight.Add(&c.supply.InFlight, c.amount)
		}
	}
}

// waiveAllowances notes the allowances that a candidate's simulation has passed without, as a role can allow.
func (p *planner) waiveAllowances(c *candidate) {
	for _, draw := range c.draws {
		if s := p.supplies[draw.Stock]; draw.Measure == token.Allowance && s.Has != nil && s.Has.Cmp(draw.Amount) < 0 {
			s.Has, s.Unlimited = nil, true
		}
	}
}

// shortage returns the first of a candidate's draws that others leave too little for.
func (p *planner) shortage(c *candidate) (token.Draw, token.Shortage) {
	for _, draw := range c.draws {
		s := p.supplies[draw.Stock]
		if s == nil {
			// Its simulation was made so long ago that the count is gone.
			return draw, token.TakenInFlight
		}
		if shortage := s.Covers(draw.Amount, c.reserves(draw)); shortage != token.Covered {
			return draw, shortage
		}
	}
	return token.Draw{}, token.Covered
}

// reserves reports whether a draw of the candidate's is on what is kept for it.
func (c *candidate) reserves(draw token.Draw) bool {
	return lifecycle.Reserves(c.record.Record) && keptFrom(bank.LegOf(c.record).Reserves, draw.Stock)
}

// promise charges a candidate that starts to its stocks.
func (p *planner) promise(c *candidate) {
	for _, draw := range c.draws {
		s := p.supplies[draw.Stock]
		s.InFlight.Add(&s.InFlight, draw.Amount)
		if c.reserves(draw) && s.Reserved.Cmp(draw.Amount) >= 0 {
			s.Reserved.Sub(&s.Reserved, draw.Amount)
		}
	}
}

// withdrawPromise undoes promise for a member whose pack does not come about. It goes alone.
func (p *planner) withdrawPromise(c *candidate) {
	for _, draw := range c.draws {
		delete(p.supplies, draw.Stock)
	}
	note(c.request).alone = true
}
