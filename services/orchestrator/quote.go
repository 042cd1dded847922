package orchestrator

import (
	"context"
	"fmt"
	"math/big"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
)

const (
	// quoteAge is how long one reading of the market, or of an account, serves for planning.
	quoteAge = time.Second
	// bearingsAge is the same for what may be old without harm.
	bearingsAge = 10 * time.Second
)

// quote is what planning needs to know of the chain.
type quote struct {
	at     time.Time
	head   *chain.Block
	market fees.Market
	// plans counts the steps that it has served.
	plans int
	*bearings
}

type bearings struct {
	readAt    time.Time
	fromBlock uint64
	// blockTime is 0 until a failed simulation needs it.
	blockTime time.Duration
}

// requote reads the market, unless the quote is younger than age.
func (p *planner) requote(ctx context.Context, age time.Duration) (err error) {
	if p.quote != nil && p.Now().Sub(p.quote.at) < age {
		return nil
	}
	q := new(quote)
	if q.head, q.market, err = p.chain.HeadAndMarket(ctx); err != nil {
		return fmt.Errorf("reading the chain: %w", err)
	}
	if p.quote != nil && p.Now().Sub(p.quote.readAt) < bearingsAge {
		q.bearings = p.quote.bearings
	} else {
		q.bearings = &bearings{readAt: p.Now()}
		if q.fromBlock, err = p.chain.FromBlock(ctx, q.head.Height()); err != nil {
			return fmt.Errorf("reading the chain: %w", err)
		}
	}
	q.at = p.Now()
	p.quote = q
	return nil
}

// quoteAhead renews a quote that requests keep coming for just before it ends, so that none waits for the reading.
// It returns the pause until that is due.
func (p *planner) quoteAhead(ctx context.Context) time.Duration {
	if p.quote == nil || p.quote.plans < 2 {
		return flow.WhenPrompted
	}
	if wait := quoteAge*9/10 - p.Now().Sub(p.quote.at); wait > 0 {
		return wait
	}
	p.quote.plans = 0
	// After an error the next request asks again, and reports it.
	_ = p.requote(ctx, 0)
	return flow.WhenPrompted
}

func (p *planner) overCeiling() bool { return p.quote.market.Least().Cmp(p.chain.MaxFee) > 0 }

func (p *planner) offer(speed fees.Speed) fees.Fees {
	return p.quote.market.Price(speed).Under(p.chain.MaxFee)
}

// cost is the most that a try can take from its key.
func (p *planner) cost(e expense, speed fees.Speed) *big.Int {
	cost := fees.Cost(e.gas, p.offer(speed).Cap, e.value)
	return cost.Add(cost, p.quote.market.DataFee(e.dataSize))
}
