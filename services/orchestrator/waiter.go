package orchestrator

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// missingPause is how long a transaction that is awaited, and not stored, is not looked for again. One that was
// accepted in one batch with its follower may not be stored until that batch is repeated.
const missingPause = 500 * time.Millisecond

// waiter lets a chain's records go once those that they await have succeeded.
type waiter struct {
	*flow.Flow
	chain string
	// missing has when each such transaction was looked for.
	missing map[string]time.Time
}

func (w *waiter) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	unblocked := w.View.Unblocked(w.chain)
	if len(unblocked) == 0 || !w.May(lifecycle.ChangeRequests, w.chain) {
		return flow.WhenPrompted, nil
	}
	maps.DeleteFunc(w.missing, func(_ string, at time.Time) bool { return w.Now().Sub(at) >= missingPause })
	for entries := range slices.Chunk(unblocked, queue.MaxBatch) {
		if err := w.resolve(ctx, entries); err != nil {
			return 0, err
		}
	}
	return missingPause, nil
}

// resolve takes in the ends that some entries await. A record that loses to another writer is unblocked anew.
func (w *waiter) resolve(ctx context.Context, entries []*store.Entry) error {
	states, err := w.ends(ctx, entries)
	if err != nil || len(states) == 0 {
		return err
	}
	records, err := w.Load(ctx, store.Refs(w.withDoomed(entries, states)))
	if err != nil {
		return err
	}
	batch := w.Batch()
	for _, record := range records {
		batch.Decide(record, func(r *lifecycle.Record) bool {
			changed := lifecycle.Resolve(r, states, w.Now())
			// It can never succeed, whether or not this write wins, so its followers fail in the same batch.
			if r.Transaction.Failure.GetReason() == lifecycle.ReasonDependency {
				states[record.ID()] = r.Transaction.State
			}
			return changed
		})
	}
	_, _, err = batch.Commit(ctx)
	return err
}

// ends returns the states of those that the entries await and that have ended.
func (w *waiter) ends(ctx context.Context, entries []*store.Entry) (map[string]txmeshv1.State, error) {
	var refs []store.Ref
	asked := map[string]bool{}
	for _, entry := range entries {
		for _, id := range entry.Awaited {
			if _, missed := w.missing[id]; !missed && !asked[id] && !w.View.Live(id) {
				asked[id] = true
				refs = append(refs, store.Ref{ID: id})
			}
		}
	}
	awaited, err := w.Load(ctx, refs)
	states := map[string]txmeshv1.State{}
	for i, record := range awaited {
		if state := record.GetTransaction().GetState(); lifecycle.Terminal(state) {
			states[refs[i].ID] = state
		} else if record.Record == nil {
			w.missing[refs[i].ID] = w.Now()
		}
	}
	return states, err
}

// withDoomed adds to some entries those that follow, however far, one which is about to fail. Each comes after what it
// follows.
func (w *waiter) withDoomed(entries []*store.Entry, states map[string]txmeshv1.State) []*store.Entry {
	failed := func(id string) bool { return lifecycle.Terminal(states[id]) && states[id] != lifecycle.Succeeded }
	all, listed := slices.Clone(entries), map[string]bool{}
	for _, entry := range entries {
		listed[entry.ID] = true
	}
	for i := 0; i < len(all); i++ {
		if i < len(entries) && !slices.ContainsFunc(all[i].Awaited, failed) {
			continue
		}
		for _, follower := range w.View.Followers(all[i].ID) {
			if follower.Chain == w.chain && !listed[follower.ID] && len(all) < 2*queue.MaxBatch {
				listed[follower.ID] = true
				all = append(all, follower)
			}
		}
	}
	return all
}
