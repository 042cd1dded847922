package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// narrowing is into how many calls the requests of one that had no answer are divided.
	narrowing = 16
	// bulkPause is how long a node that has refused to simulate in bulk is not asked to.
	bulkPause = time.Minute
)

// candidate is a request that is being simulated.
type candidate struct {
	pick
	record store.Versioned
	try    *recordpb.Try
	draws  []token.Draw
	// mates is nil unless it is simulated for a pack, in which it would make move.
	mates *[]*candidate
	move  token.Move
	// call is nil until it has an outcome.
	call     *call
	estimate uint64
	failure  error
}

func candidateOf(picked pick, record store.Versioned) *candidate {
	try := token.Payload(record.Record)
	try.Signer = picked.lane.signer
	return &candidate{pick: picked, record: record, try: try, draws: token.Draws(record.Record, try.Signer)}
}

// call is what the candidates that were simulated together have in common.
type call struct {
	askedAt time.Time
	size    int
	// answered means that the nodes ran at least one simulation to its end.
	answered bool
}

// recall gives candidates the outcomes of their rehearsals.
func (*planner) recall(_ context.Context, candidates []*candidate) error {
	for _, c := range candidates {
		c.call, c.estimate = new(call), c.Value.rehearsal.estimate
	}
	return nil
}

// simulate asks the nodes about candidates, and in the same round trip about those of their keys that are due.
func (p *planner) simulate(ctx context.Context, candidates []*candidate) error {
	if err := p.requote(ctx, quoteAge); err != nil {
		return err
	}
	p.quote.plans++
	stocks, claims := p.recount(demandsOf(candidates))
	survey := chain.Survey{Stocks: stocks}
	for _, c := range candidates {
		survey.Estimate = append(survey.Estimate, p.message(c))
		survey.InBulk = append(survey.InBulk, p.mayGoInBulk(c))
		due := len(claims) > 0 || p.outdated(c.lane, quoteAge)
		if due && !slices.Contains(survey.Accounts, c.lane.signer) {
			survey.Accounts = append(survey.Accounts, c.lane.signer)
		}
	}
	unmeasured := p.unmeasured(candidates)
	for _, signer := range unmeasured {
		survey.Estimate = append(survey.Estimate, chain.Message{From: signer, To: p.chain.Packer, Data: token.PackData(nil)})
	}
	untried := p.untried(candidates)
	for _, c := range untried {
		survey.Estimate = append(survey.Estimate, p.byPacker(c.move.Impossible()))
	}
	refusedBefore := func(c *candidate) bool { return c.Value.setbacks.Errors() > 0 }
	if p.passed != nil && slices.ContainsFunc(candidates, refusedBefore) {
		survey.Estimate = append(survey.Estimate, *p.passed)
	}
	made := &call{askedAt: p.Now(), size: len(candidates)}
	findings, unread := p.survey(ctx, survey)
	p.gathering.RoundTrip = p.Now().Sub(made.askedAt)
	p.takeInStocks(stocks, findings.Stocks, claims)
	if findings.NoBulk {
		p.bulkAfter = p.Now().Add(bulkPause)
	}
	for i, signer := range unmeasured {
		if answer := findings.Estimates[len(candidates)+i]; !chain.IsOutage(answer.Err) {
			p.packing.envelopes[signer] = envelope{gas: uint64(answer.Value), at: p.Now()}
		}
	}
	for i, c := range untried {
		if err := findings.Estimates[len(candidates)+len(unmeasured)+i].Err; !chain.IsOutage(err) {
			p.packing.manners[c.sort()] = manner{reverts: err != nil, at: p.Now()}
		}
	}
	for i, estimate := range findings.Estimates {
		made.answered = made.answered || estimate.Err == nil || chain.ClassOf(estimate.Err) == chain.Reverted
		if estimate.Err == nil {
			p.passed = &survey.Estimate[i]
		}
	}
	for i, c := range candidates {
		estimate := findings.Estimates[i]
		if estimate.Err == nil {
			p.waiveAllowances(c)
		}
		if unread == nil || chain.IsOutage(estimate.Err) {
			c.call, c.estimate, c.failure = made, uint64(estimate.Value), estimate.Err
		}
	}
	return unread
}

// mayGoInBulk is true only of plain token actions. Any other contract might mind that its caller has code.
func (p *planner) mayGoInBulk(c *candidate) bool {
	r := c.record
	plain := r.Token != nil && r.Transaction.Request.GasLimit == 0 && r.Tries == 0 && len(r.RevertedWith) == 0
	return plain && !c.Value.alone && c.Value.setbacks == (lifecycle.Setbacks{}) && !p.Now().Before(p.bulkAfter)
}

// decide carries out what lifecycle makes of a simulation. An outage is an error.
func (p *planner) decide(ctx context.Context, batch *flow.Batch, c *candidate) error {
	if c.call == nil || c.mates != nil {
		return nil
	}
	now := p.Now()
	if c.ahead {
		p.noteRehearsal(c)
		return nil
	}
	// The market or the key may have been read since the pick.
	unfit := p.overCeiling() || !p.affords(c.lane.signer, c.Value, new(big.Int))
	if unfit && !chain.IsOutage(c.failure) {
		return nil
	}
	blockGas := uint64(p.quote.head.GasLimit)
	gas := cmp.Or(c.record.Transaction.Request.GasLimit, p.chain.Margin().Limit(c.estimate, c.record.MinGas, blockGas))
	failure := cmp.Or(c.failure, chain.CheckGas(c.estimate, gas, blockGas))
	spends := expense{gas: gas, dataSize: lifecycle.PayloadSize(c.try), value: units.Stored(c.try.Value)}
	key := p.accounts[c.lane.signer]
	simulation := lifecycle.Simulation{
		Class:          chain.ClassOf(failure),
		Affordable:     key != nil && p.cost(spends, lifecycle.SpeedOf(c.record.Record)).Cmp(key.free) <= 0,
		OthersAnswered: c.call.answered,
		AskedAt:        c.call.askedAt,
	}
	if failure != nil {
		simulation.Words = failure.Error()
	}
	decision := lifecycle.AfterSimulation(simulation, c.Value.setbacks, p.chain.FailoverAfter, now)
	if decision.Step == lifecycle.AwaitRateLimit {
		return fmt.Errorf("simulating: %w", failure)
	}
	earlier := c.Value.search
	c.Value.notes = noNotes
	var next flow.Decision
	switch decision.Step {
	case lifecycle.StartTry:
		if draw, shortage := p.shortage(c); shortage != token.Covered {
			next = p.afterShortage(ctx, c, earlier, draw, shortage)
		} else {
			p.relent(earlier)
			p.start(batch, c, spends)
		}
	case lifecycle.UseRetry:
		next = p.afterRevert(ctx, c, earlier, chain.Revert(p.decoder, failure))
	case lifecycle.AwaitFunds:
		note(c.request).expense = &spends
	case lifecycle.AwaitNode:
		c.setBack(decision, now)
		return fmt.Errorf("simulating: %w", failure)
	case lifecycle.HoldForNode:
		c.setBack(decision, now)
		next = func(r *lifecycle.Record) bool {
			return lifecycle.Hold(r, recordpb.Hold_HOLD_NODE_ERROR, "the simulation failed: "+simulation.Words)
		}
	default:
		next = func(r *lifecycle.Record) bool { return lifecycle.RefuseSimulation(r, simulation.Words, now) }
	}
	if next != nil {
		batch.Decide(c.record, next)
	}
	return nil
}

func (p *planner) noteRehearsal(c *candidate) {
	if c.failure == nil {
		note(c.request).rehearsal = &rehearsal{signer: c.lane.signer, estimate: c.estimate, at: p.Now()}
	}
}

// setBack has a candidate wait after a simulation that told nothing.
func (c *candidate) setBack(decision lifecycle.PlanDecision, now time.Time) {
	c.NotBefore = now.Add(decision.Pause)
	notes := note(c.request)
	notes.setbacks = decision.Setbacks
	if decision.Setbacks.Unanswered() {
		notes.among = max(c.call.size/narrowing, 1)
	} else {
		notes.refusedWith = c.lane.signer
		c.LosePlace()
	}
}

// start charges a candidate to its key and its stocks, and hands it to the signer.
func (p *planner) start(batch *flow.Batch, c *candidate, spends expense) {
	p.promise(c)
	if c.record.Hold != recordpb.Hold_HOLD_UNSPECIFIED {
		p.stirredAt = p.Now()
	}
	p.order(c.try, spends, lifecycle.SpeedOf(c.record.Record))
	batch.Plan(c.record, c.try)
}

// order prices a try, and charges it to its key.
func (p *planner) order(try *recordpb.Try, spends expense, speed fees.Speed) {
	key := p.accounts[try.Signer]
	key.free.Sub(key.free, p.cost(spends, speed))
	try.MinedNonce = key.mined
	try.FromBlock = p.quote.fromBlock
	try.Order = lifecycle.NewOrder(lifecycle.Original, spends.gas, p.offer(speed), p.quote.market.Legacy)
}

// retry has a request that reverted simulated again after a block, with another key if there is one.
func (p *planner) retry(ctx context.Context, signer string, revert *txmeshv1.Failure, now time.Time) flow.Decision {
	if p.quote.blockTime == 0 {
		p.quote.blockTime = p.chain.BlockTime(ctx, p.quote.head)
	}
	return func(r *lifecycle.Record) bool {
		r.RevertedWith = append(r.RevertedWith, signer)
		return lifecycle.FailSimulation(r, revert, now.Add(p.quote.blockTime), now)
	}
}
