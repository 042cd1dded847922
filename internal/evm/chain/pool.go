package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/config"
)

// demoteFor is how long a region that sat on a transaction comes last.
const demoteFor = 5 * time.Minute

// InUse stands, for Demote, for the endpoint that calls go to first.
const InUse = "\x00in use"

// Trouble is what is wrong with an endpoint.
type Trouble struct {
	Endpoint   string
	WrongChain bool
	Cause      string
}

// Pool is the Transport over a chain's endpoints. It uses the first healthy one, trying a whole region
// before the next.
type Pool struct {
	endpoints []*endpoint
	heads     subscription

	mu       sync.Mutex
	probing  bool
	probedAt time.Time
	// used is the weight of the calls since then.
	used int
	// pace is the best head as of pacedAt.
	pace    uint64
	pacedAt time.Time
}

// NewPool makes no call.
func NewPool(chain *config.Chain) *Pool {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = sendsAtOnce + readsAtOnce
	// Compressing block receipts costs a node close by more than sending them.
	transport.DisableCompression = true
	client := &http.Client{Transport: transport, Timeout: chain.RPCTimeout}
	pool := new(Pool)
	pool.heads.signal, pool.heads.pauses = make(chan struct{}, 1), doubling(firstResubscribe, maxResubscribe)
	for _, settings := range chain.Endpoints {
		e := &endpoint{
			Endpoint: settings,
			chain:    chain,
			batch:    maxSendBatch,
			wire:     wire{url: settings.URL, client: client, scrubber: newScrubber(settings.URL)},
		}
		if settings.IsSocket() {
			e.wire.sockets = newSockets(settings.URL, chain.RPCTimeout)
		}
		pool.endpoints = append(pool.endpoints, e)
	}
	region := func(e *endpoint) int {
		return slices.IndexFunc(chain.Endpoints, func(other config.Endpoint) bool { return other.Region == e.Region })
	}
	slices.SortStableFunc(pool.endpoints, func(a, b *endpoint) int { return region(a) - region(b) })
	return pool
}

// Do passes each call from endpoint to endpoint until one gives a usable answer. It waits out brief rate limits,
// since work that needs many calls would otherwise start anew at each one, and never end.
func (p *Pool) Do(ctx context.Context, calls ...*Call) {
	for deadline := time.Now().Add(p.endpoints[0].chain.RPCTimeout); ; {
		p.round(ctx, calls)
		calls = slices.DeleteFunc(slices.Clone(calls), func(call *Call) bool {
			return ClassOf(call.Err) != RateLimited && ClassOf(call.Err) != Unreachable
		})
		rest := p.shortestRest()
		if len(calls) == 0 || rest > briefRest || time.Now().Add(rest).After(deadline) {
			return
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
	}
}

func (p *Pool) shortestRest() time.Duration {
	shortest := maxThrottlePause
	for _, e := range p.endpoints {
		e.mu.Lock()
		if e.throttled && e.down == "" {
			shortest = min(shortest, time.Until(e.throttledUntil))
		}
		e.mu.Unlock()
	}
	return shortest
}

func (p *Pool) round(ctx context.Context, calls []*Call) {
	if len(p.endpoints) == 1 {
		p.endpoints[0].do(ctx, calls)
		return
	}
	p.probeSoon(ctx, weight(calls))
	defer time.AfterFunc(probeEvery, func() { p.Compare(ctx) }).Stop()
	local := map[*Call]Call{}
	for _, e := range p.ranked() {
		if len(calls) == 0 {
			return
		}
		calls = e.doUnlessSilent(ctx, calls)
		for _, call := range calls {
			if _, known := local[call]; !known && call.local() {
				local[call] = *call
			}
		}
	}
	for _, call := range calls {
		if first, known := local[call]; known {
			*call = first
		}
	}
}

// ranked leaves out the endpoints that are down, unless all are: waiting on one would slow every call.
func (p *Pool) ranked() []*endpoint {
	type rank struct {
		*endpoint
		ailing  int
		demoted time.Time
	}
	var ranks []rank
	for _, e := range p.endpoints {
		e.mu.Lock()
		if e.down == "" {
			r := rank{endpoint: e}
			if e.ailing != "" || e.shunned() {
				r.ailing = 1
			}
			if time.Since(e.demotedAt) < demoteFor {
				r.demoted = e.demotedAt
			}
			ranks = append(ranks, r)
		}
		e.mu.Unlock()
	}
	if len(ranks) == 0 {
		return p.endpoints
	}
	slices.SortStableFunc(ranks, func(a, b rank) int { return cmp.Or(a.ailing-b.ailing, a.demoted.Compare(b.demoted)) })
	ranked := make([]*endpoint, len(ranks))
	for i, r := range ranks {
		ranked[i] = r.endpoint
	}
	return ranked
}

// Demote puts the region of the named endpoint last for a while.
func (p *Pool) Demote(name string) {
	if name == InUse {
		name = p.ranked()[0].Name
	}
	named := slices.IndexFunc(p.endpoints, func(e *endpoint) bool { return e.Name == name })
	now := time.Now()
	for _, e := range p.endpoints {
		if named >= 0 && e.Region == p.endpoints[named].Region {
			e.mu.Lock()
			e.demotedAt = now
			e.mu.Unlock()
		}
	}
}

// Troubles lists the endpoints that are not healthy.
func (p *Pool) Troubles() []Trouble {
	var troubles []Trouble
	for _, e := range p.endpoints {
		e.mu.Lock()
		cause := cmp.Or(e.wrongChain, e.down, e.ailing)
		if cause == "" && e.shunned() && len(p.endpoints) > 1 {
			cause = timedOut
		}
		if cause == "" && e.throttled && e.throttledUntil.Sub(e.throttledSince) > e.chain.FailoverAfter+maxThrottlePause {
			cause = errResting.Message
		}
		if cause != "" {
			troubles = append(troubles, Trouble{
				Endpoint:   e.Name,
				WrongChain: e.wrongChain != "",
				Cause:      e.Name + ": " + cause,
			})
		}
		e.mu.Unlock()
	}
	return troubles
}

// Lags returns how many blocks each endpoint, by its name, was last seen to be behind the best. It leaves out
// those that do not answer for the chain.
func (p *Pool) Lags() map[string]uint64 {
	lags := map[string]uint64{}
	for _, e := range p.endpoints {
		e.mu.Lock()
		if e.down == "" && e.wrongChain == "" {
			lags[e.Name] = e.lag
		}
		e.mu.Unlock()
	}
	return lags
}

// Check asks every endpoint once. It fails if all that answer serve another chain, which is a mistake in
// the settings; endpoints that do not answer are an outage, to be waited out.
func (p *Pool) Check(ctx context.Context) error {
	p.probe(ctx)
	var wrong []error
	troubles := p.Troubles()
	for _, trouble := range troubles {
		if trouble.WrongChain {
			wrong = append(wrong, errors.New(trouble.Cause))
		}
	}
	if len(troubles) < len(p.endpoints) {
		return nil
	}
	return errors.Join(wrong...)
}

// ChainID asks the endpoints in order which chain they serve.
func (p *Pool) ChainID(ctx context.Context) (uint64, error) {
	var failures []error
	for _, e := range p.endpoints {
		id, failure := e.chainID(ctx)
		if failure == nil {
			return id, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", e.Name, failure))
	}
	return 0, errors.Join(failures...)
}
