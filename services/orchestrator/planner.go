package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/schedule"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// These are the pauses before a request is looked at again, if its record cannot be read or is too large.
const (
	unreadablePause = time.Minute
	tooLargePause   = 15 * time.Second
)

// planner turns the backlog into tries: it encodes, simulates and prices each request before any nonce is
// taken, so a bad one burns nothing.
type planner struct {
	*flow.Flow
	chain   *chain.Client
	decoder *calldata.Decoder
	// backlog is the view's, as of cursor.
	backlog *schedule.Scheduler[waiting]
	cursor  uint64
	parking *schedule.Parking[cause, waiting]
	// serving counts the keys that sign what is not pinned.
	serving int

	quote            *quote
	accounts         map[string]*account
	supplies         map[token.Stock]*supply
	suppliesPrunedAt time.Time
	// stirredAt is when a request last began or ceased to wait for the market or for funds.
	stirredAt time.Time
	// passed is the last simulation that did. Asked again, it shows whether the nodes still simulate.
	passed *chain.Message
	// suspectsAfter has when each client's requests that had no answer may hold up a step again.
	suspectsAfter map[string]time.Time
	gathering     flow.Gathering
	// filledAt has when each lane's room was last used up.
	filledAt map[string]time.Time
	// bulkAfter is when a node that has refused to simulate in bulk is asked to again.
	bulkAfter time.Time
	packing   packing
	// arrival is the last request that was simulated while it was being stored.
	arrival *request
}

func newPlanner(f *flow.Flow, client *chain.Client, decoder *calldata.Decoder) *planner {
	backlog := schedule.New(place)
	return &planner{
		Flow:          f,
		chain:         client,
		decoder:       decoder,
		backlog:       backlog,
		parking:       schedule.NewParking[cause](backlog, f.View.Unplanned),
		supplies:      map[token.Stock]*supply{},
		accounts:      map[string]*account{},
		stirredAt:     f.Now(),
		suspectsAfter: map[string]time.Time{},
		filledAt:      map[string]time.Time{},
		packing: packing{
			proposed:  map[*request]string{},
			envelopes: map[string]envelope{},
			refusedAt: map[sortOfMove]time.Time{},
			manners:   map[sortOfMove]manner{},
		},
	}
}

func (p *planner) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	pause := flow.WhenPrompted
	p.takeBack()
	if wakeAt := p.takeIn(); !wakeAt.IsZero() {
		pause = wakeAt.Sub(p.Now())
	}
	if !p.May(lifecycle.Transact, p.chain.Name) {
		return flow.WhenPrompted, nil
	}
	if !p.anyInLine() {
		if p.rehearseArrival(ctx) {
			return 0, nil
		}
		return min(p.quoteAhead(ctx), pause), nil
	}
	lanes := p.lanes()
	if len(lanes) > 0 && !anyRoom(lanes) {
		return quoteAge, nil
	}
	if wait := p.gathering.Wait(p.Now()); wait > 0 {
		return wait, nil
	}
	if err := p.recheck(ctx, lanes); err != nil {
		return 0, err
	}
	explained := p.explain(lanes)
	p.openPacks(lanes)
	picks := p.pick(lanes)
	if len(explained)+len(picks) == 0 {
		// Neither the time nor the chain changes the view.
		return min(pause, quoteAge/4), nil
	}
	defer p.putBack(slices.Concat(explained, picks))
	return 0, p.planAll(ctx, explained, picks, p.foresee(lanes, picks))
}

func (p *planner) anyInLine() bool {
	for range p.backlog.Firsts() {
		return true
	}
	return false
}

// planAll goes from the picks that need no node to those that may hang one, so that none waits for a later kind.
func (p *planner) planAll(ctx context.Context, explained, picks, ahead []pick) error {
	var rehearsed, plain, suspects []pick
	for _, next := range picks {
		switch {
		case next.rehearsed(p.Now()):
			rehearsed = append(rehearsed, next)
		case next.Value.among > 0:
			suspects = append(suspects, next)
		default:
			plain = append(plain, next)
		}
	}
	if err := p.plan(ctx, append(rehearsed, explained...), p.recall); err != nil {
		return err
	}
	err := p.plan(ctx, append(plain, ahead...), p.simulate)
	if len(suspects) == 0 {
		return err
	}
	started := p.Now()
	err = errors.Join(err, p.plan(ctx, suspects, p.simulate))
	maps.DeleteFunc(p.suspectsAfter, func(_ string, at time.Time) bool { return at.Before(started) })
	if client := suspects[0].Value.Client; suspects[0].Value.among > 0 {
		p.suspectsAfter[client] = p.Now().Add(2 * p.Now().Sub(started))
	}
	return err
}

// plan loads the picks, has estimate fill in those that can be tried, and stores what follows.
func (p *planner) plan(ctx context.Context, picks []pick, estimate func(context.Context, []*candidate) error) error {
	if len(picks) == 0 {
		return nil
	}
	refs := make([]store.Ref, len(picks))
	for i, next := range picks {
		refs[i] = next.Value.Ref
	}
	records, err := p.Load(ctx, refs)
	if err != nil {
		return err
	}
	batch := p.Batch()
	var candidates []*candidate
	for i, record := range records {
		if p.ready(batch, record, picks[i]) {
			candidates = append(candidates, candidateOf(picks[i], record))
		}
	}
	candidates = p.seat(p.screen(ctx, batch, candidates))
	var outage error
	if len(candidates) > 0 {
		outage = estimate(ctx, candidates)
	}
	for _, c := range candidates {
		outage = cmp.Or(outage, p.decide(ctx, batch, c))
	}
	outage = cmp.Or(outage, p.propose(batch, candidates))
	_, _, err = batch.Commit(ctx)
	return errors.Join(outage, err)
}

// ready reports whether a picked request is to be simulated. If it is not, the batch gets what becomes of it.
func (p *planner) ready(batch *flow.Batch, record store.Versioned, next pick) bool {
	switch {
	case next.ahead:
		return record.Record != nil && lifecycle.Next(record.Record) == lifecycle.ToPlan
	case record.Record == nil:
		next.NotBefore = p.Now().Add(unreadablePause)
		return false
	case lifecycle.Next(record.Record) != lifecycle.ToPlan:
		return false
	}
	if record.Transaction.Request.ExpiresAt != nil {
		expired := batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Expire(r, p.Now()) })
		if expired {
			return false
		}
	}
	if !p.FitsToItsEnd(record.Record) {
		next.NotBefore = p.Now().Add(tooLargePause)
		batch.Decide(record, lifecycle.HoldTooLarge)
		return false
	}
	if next.lane == nil {
		p.stirredAt = p.Now()
		batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Hold(r, next.hold, next.why) })
		return false
	}
	return true
}
