// Package orchestrator owns a transaction's business state: it plans each try when a lane has room,
// settles on the watcher's evidence, and looks after what has gone quiet.
package orchestrator

import (
	"context"
	"math/big"
	"time"

	"github.com/txmesh/txmesh/internal/bus"
	"github.com/txmesh/txmesh/internal/calldata"
	"github.com/txmesh/txmesh/internal/chain"
	"github.com/txmesh/txmesh/internal/flow"
	"github.com/txmesh/txmesh/internal/intake"
)

// Deps is what the orchestrator uses.
type Deps struct {
	Flow     *flow.Flow
	Runner   *flow.Runner
	Chains   chain.Set
	Decoders map[string]*calldata.Decoder
	Intake   *intake.Intake
	// Balance, if set, is told of each reading of a key's wei.
	Balance func(chain, address string, wei *big.Int)
}

// Run returns when ctx ends.
func Run(ctx context.Context, deps Deps) error { return deps.Runner.Run(ctx, Jobs(deps)) }

// Jobs returns the orchestrator's work. Planning has one owner for each chain, since room and funds must be
// counted in one place.
func Jobs(deps Deps) []flow.Job {
	var jobs []flow.Job
	for _, name := range deps.Chains.Names() {
		client := deps.Chains[name]
		jobs = append(jobs, flow.Job{Chain: name, Lease: "orchestrator", Start: func() []flow.Worker {
			planner := &planner{Flow: deps.Flow, chain: client, decoder: deps.Decoders[name], parked: map[string]parked{}}
			upkeep := &upkeep{Flow: deps.Flow, chain: name}
			treasurer := &treasurer{Flow: deps.Flow, chain: client, intake: deps.Intake, report: deps.Balance, emptied: map[string]time.Time{}}
			return []flow.Worker{
				{Name: "planner", Queues: []bus.Queue{bus.Accepted}, Follows: true, Step: planner.step},
				{Name: "upkeep", Step: upkeep.step},
				{Name: "treasurer", Step: treasurer.step},
			}
		}}, flow.Job{Chain: name, Start: func() []flow.Worker {
			return []flow.Worker{{Name: "settler", Queues: []bus.Queue{bus.Results}, Step: settler{deps.Flow}.step}}
		}})
	}
	return jobs
}
