// Package watcher is the pending-watcher. It follows a chain's blocks and finds what was mined, reorged,
// dropped, stuck, displaced or final. It ends plain successes; the orchestrator settles on its other evidence.
package watcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Deps is what the watcher uses.
type Deps struct {
	Flow     *flow.Flow
	Runner   *flow.Runner
	Chains   chain.Set
	Ledgers  ledger.Set
	Decoders map[string]*calldata.Decoder
}

// Run returns when ctx ends.
func Run(ctx context.Context, deps Deps) error { return deps.Runner.Run(ctx, Jobs(deps)) }

// Jobs returns the watcher's work. Each chain has one owner, so that replicas add no calls.
func Jobs(deps Deps) []flow.Job {
	jobs := ledgerJobs(deps)
	for _, name := range deps.Chains.Names() {
		jobs = append(jobs, flow.Job{Chain: name, Lease: "pending-watcher", Start: func() []flow.Worker {
			client := deps.Chains[name]
			w := &watcher{
				Flow:     deps.Flow,
				chain:    client,
				decoder:  deps.Decoders[name],
				follower: &follower{chain: client},
			}
			worker := flow.Worker{Name: "pending-watcher", Queues: []bus.Queue{bus.Pending}, Follows: true, Step: w.step}
			if announcer, ok := client.Transport.(chain.Announcer); ok {
				w.announcer, worker.Wake = announcer, announcer.Announcements()
			}
			return []flow.Worker{worker}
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

	// announcer is nil if the transport has no subscriptions. Heard is what it last announced.
	announcer chain.Announcer
	heard     chain.Announcement
	arrivals  arrivals
	rest      rest
	// flyingAt is when anything was last in flight, and idleAt when nothing was.
	polledAt, flyingAt, idleAt, comparedAt time.Time
	// busy says that something was unmined at the last look.
	busy bool
	// searching is set while the window is being extended backwards, which does not wait for the next poll.
	searching bool
	// doubt is why something cannot be proven, and doubtSince how long that has been so. Blind says that it concerns
	// all that is in flight.
	doubt                 error
	blind                 bool
	doubtSince, demotedAt time.Time
	// released says that no record is held for a doubt.
	released bool
	// awaited is the final block's height while mined records have waited for a later one, since awaitedSince.
	awaited      uint64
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

	now := w.Now()
	flying := w.View.Flying(w.chain.Name) > 0
	if !flying || (w.rest.on() && w.anyUnmined()) {
		w.rest = rest{}
	}
	if flying {
		w.flyingAt = now
	}
	if !flying || w.idleAt.IsZero() {
		w.idleAt = now
	}
	busy := flying && !w.rest.on()
	near := w.rest.on() && w.chain.Finality.Tag == "" && w.rest.blocksLeft <= nearBlocks
	announced := (busy || near) && w.listen()
	if wait := w.pause(flying, now) - now.Sub(w.polledAt); wait > 0 && !w.searching && !announced {
		return min(wait, lingerEvery), nil
	}
	return 0, w.poll(ctx, now, busy, announced)
}

// listen reports whether a head has been announced that the window lacks.
func (w *watcher) listen() bool {
	if w.announcer == nil {
		return false
	}
	before := w.heard
	w.heard = w.announcer.Announced()
	return w.heard != before && !w.heard.At.IsZero() && w.heard.Hash != w.arrivals.tip.hash
}

// pause is the time from one look at the chain to the next.
func (w *watcher) pause(flying bool, now time.Time) time.Duration {
	switch {
	case flying && !w.rest.on():
		return w.chain.PollInterval
	case flying && w.doubt != nil:
		return max(min(w.rest.pause, lingerEvery), w.chain.PollInterval)
	case flying:
		return max(w.rest.pause, w.chain.PollInterval)
	case w.doubt != nil || len(w.chain.Troubles()) > 0:
		return lingerEvery
	}
	return min(max(now.Sub(w.flyingAt)/2, lingerEvery), idleEvery)
}

func (w *watcher) poll(ctx context.Context, now time.Time, busy, announced bool) error {
	f := w.follower
	upToDate := busy && !announced && w.doubt == nil && f.current(now)
	quiet := upToDate && w.arrivals.quiet(w.heard, w.chain.PollInterval, now)
	w.polledAt, w.searching, w.doubt, w.blind = now, false, nil, false
	w.compareEndpoints(ctx, busy, now)

	var err error
	var moved bool
	if !quiet {
		f.announced, f.eager = announced, f.far && w.crowded()
		// Nothing that is unmined now can be in the blocks of a time when nothing was, apart from the last few.
		err = f.follow(ctx, now, busy && w.busy)
		f.far = w.Now().Sub(now) >= flow.FarAway
		w.busy = busy
	}
	if deep, ok := errors.AsType[deepReorg](err); ok {
		return w.halt(ctx, deep)
	}
	if err != nil {
		w.doubt, w.blind = err, true
		return errors.Join(err, w.alert(ctx))
	}
	if !quiet {
		moved = w.arrivals.note(point{f.tip().Height(), f.tip().Hash}, now)
	}
	round := &round{batch: w.Batch(), need: f.keepFrom()}
	err = w.compare(ctx, round)
	if round.awaited != 0 && !w.anyUnmined() {
		w.rest.plan(f.tip().Height(), f.finalHeight, round.awaited, moved, now)
	}
	return errors.Join(err, w.alert(ctx))
}

// compareEndpoints has the endpoints compared where the watcher's few calls would not: to let one back in while nothing
// is in flight, and when the one in use shows no progress towards finality.
func (w *watcher) compareEndpoints(ctx context.Context, busy bool, now time.Time) {
	comparer, ok := w.chain.Transport.(chain.Comparer)
	if !ok || busy {
		return
	}
	overdue := min(now.Sub(w.rest.finalAt), now.Sub(w.comparedAt)/2) >= w.chain.FailoverAfter
	if (w.rest.on() && overdue) || (!w.rest.on() && len(w.chain.Troubles()) > 0) {
		comparer.Compare(ctx)
		w.comparedAt = now
	}
}

func (w *watcher) anyUnmined() bool {
	unmined := func(record store.Versioned) bool { return record.Try.Inclusion == nil }
	return slices.ContainsFunc(w.View.Lanes(w.chain.Name), func(l store.Lane) bool {
		return slices.ContainsFunc(l.Records, unmined)
	})
}

// crowded reports whether a lane is so full that new transactions may be waiting for its room.
func (w *watcher) crowded() bool {
	return slices.ContainsFunc(w.View.Lanes(w.chain.Name), func(l store.Lane) bool {
		return len(l.Unmined()) > w.chain.MaxInFlight/2
	})
}

// compare holds everything in flight against the blocks that the follower has now.
func (w *watcher) compare(ctx context.Context, round *round) error {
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
	w.confirmEarlier(ctx, round)
	w.await(round)
	w.include(ctx, round)
	w.follower.latest = round.latest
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
	won, _, err := round.batch.Commit(ctx)
	w.Report(ctx, won)
	grew, searchErr := w.follower.cover(ctx, round.need)
	w.searching = grew
	if searchErr != nil {
		w.doubt = searchErr
	}
	return errors.Join(err, w.nudge(ctx, waiting))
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
