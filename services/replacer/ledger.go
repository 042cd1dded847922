package replacer

import (
	"context"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
)

// ledgerJobs order cancellations. A Universal Ledger has no price to raise, and no gaps.
func ledgerJobs(deps Deps) (jobs []flow.Job) {
	step := func(ctx context.Context, prompts []queue.Prompt) (time.Duration, error) {
		records, err := deps.Flow.Prompted(ctx, prompts)
		if err == nil {
			_, err = deps.Flow.Apply(ctx, records, lifecycle.OrderCancellation)
		}
		return flow.WhenPrompted, err
	}
	for _, name := range deps.Ledgers.Names() {
		jobs = append(jobs, flow.Job{Chain: name, Start: func() []flow.Worker {
			return []flow.Worker{{Name: "ledger replacer", Queues: []bus.Queue{bus.Replace}, Step: step}}
		}})
	}
	return jobs
}
