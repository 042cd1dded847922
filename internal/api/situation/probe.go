package situation

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

const (
	// freshFor bounds what readers can cost a provider: one reading of each chain in that time.
	freshFor = 2 * time.Second
	// patience is how long after the start of a reading its callers still wait for it.
	patience = 2 * time.Second
	// probeTimeout leaves the pool time to give up a hung endpoint for the next.
	probeTimeout = 8 * time.Second
)

// sight is a chain's head and market, or why there are none.
type sight struct {
	head   uint64
	market *fees.Market
	outage string
}

// probe shares one reading of a chain among all who ask.
type probe struct {
	mu     sync.Mutex
	last   sight
	lastAt time.Time
	// done is nil unless a reading is under way.
	done      chan struct{}
	startedAt time.Time
}

// Market returns what inclusion costs on a chain, or nil if that cannot be read.
func (r *Reader) Market(ctx context.Context, client *chain.Client) *fees.Market {
	return r.look(ctx, client).market
}

func (r *Reader) look(ctx context.Context, client *chain.Client) sight {
	shared, _ := r.probes.LoadOrStore(client.Name, new(probe))
	p := shared.(*probe)
	if done, deadline := p.refresh(client); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		case <-time.After(time.Until(deadline)):
			return sight{outage: fmt.Sprintf("none has within %s", patience)}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// refresh starts a reading if one is due, and returns the one to wait for, if any. Nobody waits during an outage.
func (p *probe) refresh(client *chain.Client) (done <-chan struct{}, deadline time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done == nil && time.Since(p.lastAt) >= freshFor {
		p.done, p.startedAt = make(chan struct{}), time.Now()
		go p.read(client)
	}
	if p.last.outage != "" && p.startedAt.Sub(p.lastAt) < probeTimeout {
		return nil, time.Time{}
	}
	return p.done, p.startedAt.Add(patience)
}

// read outlives the call that started it.
func (p *probe) read(client *chain.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	var seen sight
	switch head, market, err := client.HeadAndMarket(ctx); {
	case err == nil:
		seen = sight{head: head.Height(), market: &market}
	case ctx.Err() != nil:
		seen.outage = fmt.Sprintf("none has within %s", probeTimeout)
	default:
		seen.outage = strings.ToValidUTF8(err.Error(), "?")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last, p.lastAt = seen, time.Now()
	close(p.done)
	p.done = nil
}
