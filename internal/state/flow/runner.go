package flow

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Worker is one job on one chain.
type Worker struct {
	// Name says what it does, for logs.
	Name string
	// Queues are where its prompts come from.
	Queues []bus.Queue
	// Follows has it step whenever the chain's live records change, and not only when prompted. Such a worker
	// finds its work in the view, so prompts that met an outage need not come again.
	Follows bool
	// Wake, if set, ends its pause with each value.
	Wake <-chan struct{}
	// Step does what is due, with the prompts that are waiting, and returns the pause before it is next due.
	// It runs on one goroutine and starts none, which lets a simulator drive it. Only a remote key's lane has its own.
	Step func(ctx context.Context, prompts []queue.Prompt) (time.Duration, error)
}

// WhenPrompted is the pause of a worker that has nothing to do by itself.
const WhenPrompted = time.Hour

// Job is what a service does for one chain.
type Job struct {
	Chain string
	// Lease, if set, gives the job one owner among the replicas.
	Lease string
	// Start makes the workers, anew for each term of the lease.
	Start func() []Worker
}

// Runner runs jobs on NATS.
type Runner struct {
	Store  *store.Store
	Queues *queue.Queues
	Leases *Leases
	Log    *slog.Logger
}

// Run returns when ctx ends. It waits out every error.
func (r *Runner) Run(ctx context.Context, jobs []Job) error {
	var all sync.WaitGroup
	for _, job := range jobs {
		work := func(ctx context.Context) {
			var workers sync.WaitGroup
			for _, worker := range job.Start() {
				workers.Go(func() { r.work(ctx, job.Chain, worker) })
			}
			workers.Wait()
		}
		all.Go(func() {
			if job.Lease == "" {
				work(ctx)
			} else {
				r.Leases.Hold(ctx, job.Lease+"."+job.Chain, work)
			}
		})
	}
	all.Wait()
	return nil
}

const (
	minBackoff   = 100 * time.Millisecond
	maxBackoff   = 2 * time.Second
	finishWithin = 3 * time.Second
	// complainEvery keeps an outage from filling the log.
	complainEvery = 10 * time.Second
)

func (r *Runner) work(ctx context.Context, chain string, worker Worker) {
	var consumers sync.WaitGroup
	var deliveries []queue.Delivery
	inbox := make(chan queue.Delivery, queue.MaxBatch)
	// A stop lets the step that is under way finish, and gives the waiting prompts back to the other replicas.
	stepping, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(finishWithin, abandon) })()
	defer func() {
		consumers.Wait()
		close(inbox)
		for delivery := range inbox {
			deliveries = append(deliveries, delivery)
		}
		for _, delivery := range deliveries {
			delivery.Return()
		}
	}()
	for _, name := range worker.Queues {
		consumers.Go(func() { r.Queues.Consume(ctx, name, chain, inbox) })
	}
	log := r.Log.With("worker", worker.Name, "chain", chain)
	pauses := backoff.ExponentialBackOff{InitialInterval: minBackoff, Multiplier: 2, MaxInterval: maxBackoff}
	var complainedAt time.Time
	for ctx.Err() == nil {
		var changed <-chan struct{}
		if worker.Follows {
			changed = r.Store.View.Changed(chain)
		}
		pause, err := r.step(stepping, worker, waiting(deliveries, inbox, worker.Follows))
		deliveries = nil
		if err != nil && ctx.Err() == nil {
			if time.Since(complainedAt) >= complainEvery {
				log.Warn("waiting out an error", "error", err)
				complainedAt = time.Now()
			}
			bus.Sleep(ctx, pauses.NextBackOff())
			continue
		}
		pauses.Reset()
		select {
		case delivery := <-inbox:
			deliveries = append(deliveries, delivery)
		case <-changed:
			r.letChangesGather(ctx, chain)
		case <-worker.Wake:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// letChangesGather waits a moment where much is in flight. The view shows a batch's records one by one, and a step that
// follows it goes through all that is in flight.
func (r *Runner) letChangesGather(ctx context.Context, chain string) {
	const crowd, pause = 256, 5 * time.Millisecond
	if r.Store.View.Flying(chain) >= crowd {
		bus.Sleep(ctx, pause)
	}
}

// waiting adds what has arrived already, and never waits to fill a batch. A worker that follows the view takes
// all of it: its prompts add little to a step, and would come again and again while a backlog lasts.
func waiting(deliveries []queue.Delivery, inbox <-chan queue.Delivery, follows bool) []queue.Delivery {
	count := 0
	for _, delivery := range deliveries {
		count += len(delivery.Prompts)
	}
	for range len(inbox) {
		if count >= queue.MaxBatch && !follows {
			break
		}
		delivery := <-inbox
		deliveries = append(deliveries, delivery)
		count += len(delivery.Prompts)
	}
	return deliveries
}

func (r *Runner) step(ctx context.Context, worker Worker, deliveries []queue.Delivery) (time.Duration, error) {
	var prompts []queue.Prompt
	for _, delivery := range deliveries {
		prompts = append(prompts, delivery.Prompts...)
	}
	prompts = slices.DeleteFunc(prompts, func(p queue.Prompt) bool { return p.Ended })
	var pause time.Duration
	unknown, err := r.catchUp(ctx, prompts)
	caughtUp := err == nil
	if caughtUp {
		pause, err = worker.Step(ctx, slices.DeleteFunc(prompts, func(p queue.Prompt) bool { return unknown[p.ID] }))
	}
	for _, delivery := range deliveries {
		firstUnknown := slices.IndexFunc(delivery.Prompts, func(p queue.Prompt) bool { return unknown[p.ID] })
		switch {
		case err != nil && (!caughtUp || !worker.Follows):
			delivery.Later()
		case firstUnknown >= 0:
			r.Queues.Reject(ctx, delivery, "no transaction has the id "+delivery.Prompts[firstUnknown].ID)
		default:
			delivery.Done()
		}
	}
	return pause, err
}

// catchUp reads the records that prompts know better than the view, and returns the ids that have none.
func (r *Runner) catchUp(ctx context.Context, prompts []queue.Prompt) (map[string]bool, error) {
	var refs []store.Ref
	for _, prompt := range prompts {
		if ref := (store.Ref{ID: prompt.ID, Revision: prompt.Revision}); !r.Store.View.Has(ref) {
			refs = append(refs, ref)
		}
	}
	unknown := map[string]bool{}
	for chunk := range slices.Chunk(refs, queue.MaxBatch) {
		records, err := r.Store.Load(ctx, chunk)
		if err != nil {
			return nil, err
		}
		for i, record := range records {
			if record.Record == nil && !record.SetAside() {
				unknown[chunk[i].ID] = true
			}
		}
	}
	return unknown, nil
}
