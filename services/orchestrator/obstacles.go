package orchestrator

import (
	"cmp"
	"context"
	"math/big"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/flow"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// inFlightPatience is how long a request behind transactions in flight sleeps, if no probe wakes it.
const inFlightPatience = time.Hour

// cause is what parked requests have in common. Its stock names a key only if they are pinned to that.
type cause struct {
	token.Stock
	pin      string
	inFlight bool
	// belied means that the token's numbers do not show it. The revert is then about that request alone, which must not
	// be the probe for the others.
	belied bool
}

// obstacle is what keeps a request from one key, and can pass.
type obstacle struct {
	cause
	amount *big.Int
	// why is for held_by, and revert for the failure if the wait is in vain.
	why    string
	revert *txmeshv1.Failure
}

// search is a request's way round the keys, any of which may have the role, the tokens or the allowance.
type search struct {
	tried []string
	found *obstacle
	// wokenFrom is the cause for which it was parked before.
	wokenFrom *cause
}

func (s search) underWay() bool { return len(s.tried) > 0 || s.wokenFrom != nil }

// afterRevert decides on a candidate whose simulation has reverted.
func (p *planner) afterRevert(ctx context.Context, c *candidate, s search, revert *txmeshv1.Failure) flow.Decision {
	r := c.record.Record
	revert.Kind = token.Diagnose(r, c.lane.signer, revert, p.reading)
	if draw, mendable := token.Lacking(r, r.Pin, revert, p.isKey); mendable && s.found == nil {
		lacked, _ := token.Lacking(r, c.lane.signer, revert, p.isKey)
		draw.Amount = c.needs(lacked)
		met := p.obstacle(draw, r.Pin, "")
		// It stays so, since each change of a cause wakes others.
		wasBelied := s.wokenFrom != nil && s.wokenFrom.belied && s.wokenFrom.Stock == draw.Stock
		met.belied = wasBelied || draw.AllowedBy(p.reading(lacked.Stock))
		s.found = p.worthWaiting(met, revert)
	}
	return p.searchOn(ctx, c, s, revert)
}

// needs returns what all of the candidate's steps take of the stock that one of them draws on.
func (c *candidate) needs(step token.Draw) *big.Int {
	for _, draw := range c.draws {
		if draw.Stock == step.Stock {
			return draw.Amount
		}
	}
	return step.Amount
}

// afterShortage decides on a candidate that would go through, but for what others are to take.
func (p *planner) afterShortage(
	ctx context.Context, c *candidate, s search, draw token.Draw, shortage token.Shortage,
) flow.Decision {
	pin := c.record.Pin
	draw.Stock = draw.WithoutKey(c.lane.signer, pin)
	if shortage == token.TakenByDebits {
		met := p.obstacle(draw, pin, ", beside the issues whose debits are out")
		revert := &txmeshv1.Failure{Kind: calldata.KindAllowance, Detail: met.why}
		s.found = cmp.Or(s.found, p.worthWaiting(met, revert))
		return p.searchOn(ctx, c, s, revert)
	}
	s.found = p.obstacle(draw, pin, "")
	// One that waits for this stock already goes on as it was, which spares its record a write at each top-up.
	if s.wokenFrom == nil || *s.wokenFrom != s.found.cause || p.waitIsOver(c, draw.Stock) {
		s.found.inFlight = true
		s.found.why += ", beside the transactions in flight"
	}
	return p.searchOn(ctx, c, s, nil)
}

func (p *planner) obstacle(draw token.Draw, pin, beside string) *obstacle {
	why := draw.Describe(p.chain.TokenAt(draw.Contract).Name) + beside
	return &obstacle{cause: cause{Stock: draw.Stock, pin: pin}, amount: draw.Amount, why: why}
}

// worthWaiting returns nil unless the token's settings have requests wait.
func (p *planner) worthWaiting(met *obstacle, revert *txmeshv1.Failure) *obstacle {
	if p.chain.TokenAt(met.Contract).WaitFor == 0 {
		return nil
	}
	met.revert = revert
	return met
}

// searchOn has a candidate that cannot go with its key try another, wait, or use a retry. It may return nil.
func (p *planner) searchOn(ctx context.Context, c *candidate, s search, revert *txmeshv1.Failure) flow.Decision {
	now := p.Now()
	if p.worthAnotherKey(c, s) {
		s.tried = append(s.tried, c.lane.signer)
		note(c.request).search = s
		note(c.request).refusedWith = c.lane.signer
		return nil
	}
	if s.found == nil || (s.wokenFrom != nil && *s.wokenFrom != s.found.cause) {
		p.relent(s)
	}
	if s.found == nil {
		c.LosePlace()
		return p.retry(ctx, c.lane.signer, revert, now)
	}
	met, waitFor := s.found, p.chain.TokenAt(s.found.Contract).WaitFor
	switch {
	case met.inFlight:
		p.park(c, met, now.Add(inFlightPatience))
		return func(r *lifecycle.Record) bool { return lifecycle.Hold(r, recordpb.Hold_HOLD_TOKENS_IN_FLIGHT, met.why) }
	case met.revert != nil && p.waitIsOver(c, met.Stock):
		return func(r *lifecycle.Record) bool { return lifecycle.GiveUpOnToken(r, met.revert, waitFor, now) }
	}
	p.park(c, met, lifecycle.TokenWaitEnds(c.record.Record, waitFor, now))
	return func(r *lifecycle.Record) bool { return lifecycle.AwaitToken(r, met.why, now) }
}

// worthAnotherKey reports whether to simulate again at once, at no cost in retries.
func (p *planner) worthAnotherKey(c *candidate, s search) bool {
	switch {
	case c.record.Pin != "" || len(s.tried)+1 >= p.serving || slices.Contains(s.tried, c.lane.signer):
		return false
	case s.found == nil:
		// A mint that is paid for must find the key whose allowance is kept for it.
		return s.wokenFrom != nil || c.record.Leg.GetApproved()
	case !s.found.DependsOnKey():
		return false
	}
	// What has just kept a request that is no larger from every key will keep this one too.
	return s.wokenFrom != nil || !p.parking.Holds(s.found.cause, s.found.amount)
}

func (p *planner) waitIsOver(c *candidate, stock token.Stock) bool {
	now := p.Now()
	return !now.Before(lifecycle.TokenWaitEnds(c.record.Record, p.chain.TokenAt(stock.Contract).WaitFor, now))
}

func (p *planner) park(c *candidate, o *obstacle, until time.Time) {
	note(c.request).search = search{wokenFrom: &o.cause}
	p.parking.Park(c.request, o.cause, o.amount, until, p.Now())
}

// relent wakes more of the requests that were parked with one whose cause no longer holds it.
func (p *planner) relent(s search) {
	if s.wokenFrom != nil {
		p.parking.Relent(*s.wokenFrom, p.Now())
	}
}

// reading returns nil unless a stock was read just now.
func (p *planner) reading(stock token.Stock) *big.Int {
	if s := p.supplies[stock]; s != nil && p.Now().Sub(s.at) < rehearsalAge {
		return s.Has
	}
	return nil
}

func (p *planner) isKey(address string) bool {
	return lifecycle.FindKey(p.KeysOf(p.chain.Name), address) != nil
}
