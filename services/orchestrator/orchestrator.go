// Package orchestrator owns a transaction's business state: it plans each try when a lane has room,
// settles on the watcher's evidence, and looks after what has gone quiet. It also moves the dollars, and
// announces events.
package orchestrator

import (
	"context"
	"math/big"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/api/webhook"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/bank/link"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
)

// Deps is what the orchestrator uses.
type Deps struct {
	Flow      *flow.Flow
	Runner    *flow.Runner
	Chains    chain.Set
	Ledgers   ledger.Set
	Decoders  map[string]*calldata.Decoder
	Intake    *intake.Intake
	Publisher events.Publisher
	Webhooks  []*webhook.Receiver
	Bank      *config.Bank
	Ciphers   bank.Ciphers
	// Archiver is nil if there is no archive.
	Archiver *archive.Archiver
	// Balance, if set, is told of each reading of a key's wei.
	Balance func(chain, address string, wei *big.Int)
}

// Run returns when ctx ends.
func Run(ctx context.Context, deps Deps) error {
	jobs, started := Jobs(deps), time.Now()
	for _, name := range append(deps.Chains.Names(), deps.Ledgers.Names()...) {
		jobs = append(jobs, flow.Job{Chain: name, Lease: "orchestrator.waiter", Start: func() []flow.Worker {
			waiter := &waiter{Flow: deps.Flow, chain: name, missing: map[string]time.Time{}}
			return []flow.Worker{{Name: "waiter", Follows: true, Step: waiter.step}}
		}})
	}
	if deps.Bank.Enabled() {
		jobs = append(jobs, bank.Job(bank.Deps{
			Flow:     deps.Flow,
			Settings: deps.Bank,
			Ciphers:  deps.Ciphers,
			Chains:   deps.Chains,
			Ledgers:  deps.Ledgers,
			Connect:  link.Connect,
		}))
	}
	var others sync.WaitGroup
	defer others.Wait()
	for _, receiver := range deps.Webhooks {
		others.Go(func() { receiver.Run(ctx, started) })
	}
	others.Go(func() {
		deps.Runner.Leases.Hold(ctx, "orchestrator._events", func(ctx context.Context) { announce(ctx, deps) })
	})
	if deps.Archiver != nil {
		others.Go(func() { deps.Runner.Leases.Hold(ctx, "orchestrator._archive", deps.Archiver.Run) })
	}
	return deps.Runner.Run(ctx, jobs)
}

func announce(ctx context.Context, deps Deps) {
	for {
		err := deps.Publisher.Run(ctx)
		if !bus.Sleep(ctx, 500*time.Millisecond) {
			return
		}
		deps.Flow.Log.Debug("announcing events again", "error", err)
	}
}

// Jobs returns the orchestrator's work on the chains. Planning has one owner for each chain, since room and funds must
// be counted in one place.
func Jobs(deps Deps) []flow.Job {
	jobs := ledgerJobs(deps)
	for _, name := range deps.Chains.Names() {
		client := deps.Chains[name]
		jobs = append(jobs, flow.Job{Chain: name, Lease: "orchestrator", Start: func() []flow.Worker {
			planner := newPlanner(deps.Flow, client, deps.Decoders[name])
			housekeeper := &housekeeper{Flow: deps.Flow, chain: name}
			treasurer := &treasurer{
				Flow:   deps.Flow,
				chain:  client,
				intake: deps.Intake,
				report: deps.Balance,
				purses: map[string]*purse{},
			}
			return []flow.Worker{
				{Name: "planner", Queues: []bus.Queue{bus.Accepted}, Follows: true, Step: planner.step},
				{Name: "housekeeper", Step: housekeeper.step},
				{Name: "treasurer", Step: treasurer.step},
			}
		}}, flow.Job{Chain: name, Start: func() []flow.Worker {
			return []flow.Worker{{Name: "settler", Queues: []bus.Queue{bus.Results}, Step: settler{deps.Flow}.step}}
		}})
	}
	return jobs
}
