package chain

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

const (
	// probeEvery is the least pause between comparing endpoints. Probes ride on use, so an idle chain has few.
	probeEvery = 2 * time.Second
	// slowAfter is how long a healthy endpoint may take to tell its head.
	slowAfter = 2 * time.Second
	// An endpoint lags if it has not reached the head that another had lagAfter ago, or is lagBlocks behind now.
	lagAfter  = 3 * time.Second
	lagBlocks = 64
)

// Comparer is a Transport with several endpoints.
type Comparer interface {
	// Compare has them compared soon, however little they are used.
	Compare(ctx context.Context)
}

// Compare implements Comparer.
func (p *Pool) Compare(ctx context.Context) { p.probeSoon(ctx, lightUse) }

func (p *Pool) probeSoon(ctx context.Context, use int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used += use
	age := time.Since(p.probedAt)
	due := age >= quietFor || (age >= probeEvery && p.used >= lightUse)
	// One endpoint has none to be compared with, and each call shows whether it answers.
	if p.probing || !due || len(p.endpoints) == 1 {
		return
	}
	p.probing = true
	go p.probe(context.WithoutCancel(ctx))
}

// probe compares the endpoints' heads and speed, and lets a recovered one back in.
func (p *Pool) probe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, slowAfter)
	defer cancel()
	heads := make([]*hexutil.Uint64, len(p.endpoints))
	calls := make([]Call, len(p.endpoints))
	finals := make([]struct{ Number hexutil.Uint64 }, len(p.endpoints))
	var wait sync.WaitGroup
	for i, e := range p.endpoints {
		calls[i] = Call{Method: "eth_blockNumber", Result: &heads[i]}
		wait.Go(func() {
			e.do(ctx, []*Call{&calls[i]})
			if heads[i] != nil && e.chain.Finality.Tag != "" && len(p.endpoints) > 1 {
				e.do(ctx, []*Call{
					{Method: "eth_getBlockByNumber", Params: []any{e.chain.Finality.Tag, false}, Result: &finals[i]},
				})
			}
		})
	}
	wait.Wait()
	var best, bestFinal uint64
	for i, head := range heads {
		if head != nil {
			best = max(best, uint64(*head))
			bestFinal = max(bestFinal, uint64(finals[i].Number))
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	due := time.Since(p.pacedAt) >= lagAfter
	for i, e := range p.endpoints {
		e.mu.Lock()
		if final := uint64(finals[i].Number); final > e.final || !e.finalLags {
			e.final, e.finalAt = final, time.Now()
		}
		e.finalLags = e.final < bestFinal
		if heads[i] != nil {
			e.lag = best - uint64(*heads[i])
		}
		switch head := heads[i]; {
		case len(p.endpoints) == 1:
		case head == nil && e.throttled:
			e.ailing = errResting.Message
		case head == nil && calls[i].Endpoint == "":
			e.ailing = "does not tell its head within " + slowAfter.String()
			if best > 0 && e.giveUp != nil {
				e.giveUp()
			}
		case head == nil:
			e.ailing = "does not tell its head: " + orMissing(calls[i].Err).Error()
		case time.Since(e.finalAt) >= e.chain.FailoverAfter && e.finalLags:
			e.ailing = fmt.Sprintf("lags: its %s block is %d, and another endpoint's is %d", e.chain.Finality.Tag,
				e.final, bestFinal)
		case uint64(*head) >= best:
			e.ailing = ""
		case uint64(*head)+lagBlocks < best, due && uint64(*head) < p.pace:
			e.ailing = fmt.Sprintf("lags: its head is %d, and another endpoint's is %d", *head, best)
		case due:
			e.ailing = ""
		}
		e.mu.Unlock()
	}
	if due {
		p.pace, p.pacedAt = best, time.Now()
	}
	p.probing, p.probedAt, p.used = false, time.Now(), 0
}
