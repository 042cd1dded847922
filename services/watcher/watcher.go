// Package watcher is the pending-watcher. It follows a chain's blocks and finds what was mined, reorged,
// dropped, stuck, displaced or final. It stores evidence; the orchestrator settles on it.
package watcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// With nothing in flight, the chain is looked at every idleEvery. For lingerFor after the last transaction,
	// and while an endpoint is in trouble, it is every lingerEvery.
	idleEvery   = 30 * time.Second
	lingerEvery = 3 * time.Second
	lingerFor   = time.Minute
	// maxDoubt is the longest that a missing proof goes without an alert.
	maxDoubt = 30 * time.Second
	// stillFor is how many times failover-after the final block may stand still.
	stillFor = 30
	// farAway is the round trip from which it is worth calls to save one.
	farAway = 50 * time.Millisecond
)

// Deps is what the watcher uses.
type Deps struct {
	Flow     *flow.Flow
	Runner   *flow.Runner
	Chains   chain.Set
	Decoders map[string]*calldata.Decoder
}

// Run returns when ctx ends.
func Run(ctx context.Context, deps Deps) error { return deps.Runner.Run(ctx, Jobs(deps)) }

// Jobs returns the watcher's work. Each chain has one owner, so that replicas add no calls.
func Jobs(deps Deps) []flow.Job {
	var jobs []flow.Job
	for _, name := range deps.Chains.Names() {
		jobs = append(jobs, flow.Job{Chain: name, Lease: "pending-watcher", Start: func() []flow.Worker {
			client := deps.Chains[name]
			w := &watcher{
				Flow:     deps.Flow,
				chain:    client,
				decoder:  deps.Decoders[name],
				follower: &follower{chain: client},
			}
			return []flow.Worker{
				{Name: "pending-watcher", Queues: []bus.Queue{bus.Pending}, Follows: true, Step: w.step},
			}
		}})
	}
	return jobs
}

type watcher struct {
	*flow.Flow
	chain    *chain.Client
	decoder  *calldata.Decoder
	follower *follower
	// handover is the revision of the chain's document that follower started from, or last wrote.
	handover uint64
	lanes    map[string]*lane

	polledAt, busyAt time.Time
	// searching is set while the window is being extended backwards, which does not wait for the next poll.
	searching bool
	// doubt is why something cannot be proven, and doubtSince how long that has been so.
	doubt                 error
	doubtSince, demotedAt time.Time
	// awaited is the final block while mined records have waited for a later one, since awaitedSince.
	awaited      point
	awaitedSince time.Time
}

func (w *watcher) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	document := store.Chains.Get(w.Store, w.chain.Name)
	if halted := document.Value.Halted; halted != "" {
		troubles := []alert.Trouble{{Kind: alert.DeepReorg, Cause: halted}}
		return idleEvery, alert.Reconcile(ctx, w.Flow, w.chain.Name, troubles, alert.DeepReorg)
	}
	if !w.May(lifecycle.FollowBlocks, w.chain.Name) {
		return idleEvery, nil
	}
	if document.Revision != w.handover {
		w.follower = resume(w.chain, document.Value)
		w.handover = document.Revision
		w.lanes = nil
		w.polledAt = time.Time{}
	}

	now, every := w.Now(), idleEvery
	busy := w.View.Flying(w.chain.Name)
	switch {
	case busy:
		w.busyAt, every = now, w.chain.PollInterval
	case now.Sub(w.busyAt) < lingerFor || w.doubt != nil || len(w.chain.Troubles()) > 0:
		every = lingerEvery
	}
	if wait := every - now.Sub(w.polledAt); wait > 0 && !w.searching {
		return min(wait, lingerEvery), nil
	}
	w.polledAt = now
	w.searching = false
	w.doubt = nil

	w.follower.eager = w.follower.far && w.crowded()
	err := w.follower.follow(ctx, now, busy)
	w.follower.far = w.Now().Sub(now) >= farAway
	if deep, ok := errors.AsType[deepReorg](err); ok {
		return 0, w.halt(ctx, deep)
	}
	if err != nil {
		w.doubt = err
	} else {
		err = w.compare(ctx)
	}
	return 0, errors.Join(err, w.alert(ctx))
}

// crowded reports whether a lane is so full that new transactions may be waiting for its room.
func (w *watcher) crowded() bool {
	return slices.ContainsFunc(w.View.Lanes(w.chain.Name), func(l store.Lane) bool {
		return len(l.Unmined()) > w.chain.MaxInFlight/2
	})
}

// compare holds everything in flight against the blocks that the follower has now.
func (w *watcher) compare(ctx context.Context) error {
	round := &round{batch: w.Batch(), need: w.follower.keepFrom()}
	lanes := map[string]*lane{}
	var waiting []*lane
	for _, flying := range w.View.Lanes(w.chain.Name) {
		l := w.lanes[flying.Signer]
		if l == nil {
			l = &lane{signer: flying.Signer}
		}
		lanes[l.signer] = l
		l.update(flying, w.sort(round, flying), w.Now())
		if len(l.absent) > 0 {
			waiting = append(waiting, l)
		}
	}
	w.lanes = lanes
	w.await(round)
	w.include(ctx, round)
	w.count(ctx, waiting)
	for _, l := range waiting {
		w.displace(ctx, round, l)
		w.vouch(ctx, round, l)
		w.explainGap(round, l)
	}
	if round.final {
		if err := w.handOver(ctx); err != nil {
			return err
		}
	}
	// A record that lost has changed, and the next poll looks at its new revision.
	_, _, err := round.batch.Commit(ctx)
	grew, searchErr := w.follower.cover(ctx, round.need)
	w.searching = grew
	if searchErr != nil {
		w.doubt = searchErr
	}
	return errors.Join(err, w.nudge(ctx, waiting))
}

// await doubts a chain whose final block stands still for far longer than any takes to move it.
func (w *watcher) await(round *round) {
	anchor := w.follower.anchor
	standsStill := round.unfinal && anchor == w.awaited && !w.awaitedSince.IsZero()
	if !standsStill {
		w.awaited, w.awaitedSince = anchor, w.Now()
		return
	}
	if limit := stillFor * w.chain.FailoverAfter; w.Now().Sub(w.awaitedSince) >= limit {
		w.doubt = fmt.Errorf("mined transactions wait for finality, and the final block has been %d for %s",
			anchor.height, limit)
	}
}

// handOver stores the final block that is about to be relied on, so that a successor can tell if it goes.
func (w *watcher) handOver(ctx context.Context) error {
	document := store.Chains.Get(w.Store, w.chain.Name)
	anchor := w.follower.anchor
	if document.Revision != w.handover {
		return errRival
	}
	if document.Value.FinalHash == anchor.hash.Hex() {
		return nil
	}
	document.Value.FinalNumber = anchor.height
	document.Value.FinalHash = anchor.hash.Hex()
	if won, err := store.Chains.Put(ctx, w.Store, document); !won {
		return errors.Join(errRival, err)
	}
	if stored := store.Chains.Get(w.Store, w.chain.Name); stored.Value.FinalHash == anchor.hash.Hex() {
		w.handover = stored.Revision
	}
	return nil
}

var errRival = errors.New("the chain's final block could not be stored")

// halt withdraws all evidence that is not settled yet, and stops the chain's lanes.
func (w *watcher) halt(ctx context.Context, deep deepReorg) error {
	reorg := func(r *lifecycle.Record) bool { return lifecycle.Reorg(r, w.Now()) }
	for _, flying := range w.View.Lanes(w.chain.Name) {
		if _, err := w.Apply(ctx, flying.Records, reorg); err != nil {
			return err
		}
	}
	document := store.Chains.Get(w.Store, w.chain.Name)
	if document.Revision != w.handover {
		return errRival
	}
	document.Value.Halted = deep.Error()
	_, err := store.Chains.Put(ctx, w.Store, document)
	return err
}

func (w *watcher) alert(ctx context.Context) error {
	var troubles []alert.Trouble
	for _, trouble := range w.chain.Troubles() {
		kind := alert.EndpointDown
		if trouble.WrongChain {
			kind = alert.WrongChain
		}
		troubles = append(troubles, alert.Trouble{Kind: kind, Subject: trouble.Endpoint, Cause: trouble.Cause})
	}
	for _, flying := range w.View.Lanes(w.chain.Name) {
		if l := w.lanes[flying.Signer]; l != nil && l.front.failedOver != nil {
			troubles = append(troubles, *l.front.failedOver)
		}
	}
	if w.doubt == nil || w.doubtSince.IsZero() {
		w.doubtSince = w.Now()
	}
	if patience := min(w.chain.FailoverAfter, maxDoubt); w.Now().Sub(w.doubtSince) >= patience && w.doubt != nil {
		troubles = append(troubles, alert.Trouble{Kind: alert.NoProof, Cause: w.doubt.Error()})
		// Another region may have the proof. An outage is not held against the one that happens to be first.
		if w.Now().Sub(w.demotedAt) >= patience && chain.ClassOf(w.doubt) != chain.Unreachable {
			w.chain.Demote(chain.InUse)
			w.demotedAt = w.Now()
		}
	}
	return alert.Reconcile(ctx, w.Flow, w.chain.Name, troubles, alert.EndpointDown, alert.WrongChain, alert.Failover,
		alert.NoProof, alert.DeepReorg)
}
