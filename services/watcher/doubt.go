package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
)

const (
	// maxDoubt is the longest that a missing proof goes without an alert. After the longest rest, that is still
	// within the default failover-after.
	maxDoubt = 25 * time.Second
	// slowestBlock is longer than any common chain takes for one.
	slowestBlock = 15 * time.Second
	// A chain that has made steadyBlocks, and then none for as long as those took, has stopped.
	steadyBlocks = 5
	// stillFor is how many times failover-after the final block may stand still, on a chain whose finality is quick.
	stillFor = 30
	// slowestFinality bounds what a node can excuse by having an old final block.
	slowestFinality = 48 * time.Hour
)

// await doubts a chain whose final block stands still for far longer than it takes to move it. A chain whose
// finality is hours behind may move it hours apart.
func (w *watcher) await(round *round) {
	f, now := w.follower, w.Now()
	if round.awaited == 0 || f.finalHeight != w.awaited || w.awaitedSince.IsZero() {
		w.awaited, w.awaitedSince = f.finalHeight, now
		return
	}
	still := now.Sub(w.awaitedSince)
	usualLag := f.finalAge() - still
	if limit := max(stillFor*w.chain.FailoverAfter, min(2*usualLag, slowestFinality)); still >= limit {
		w.blind = true
		w.doubt = fmt.Errorf("mined transactions wait for finality, and the final block has been %d for %s",
			f.finalHeight, still.Round(time.Second))
	}
}

// headStandsStill returns an error if transactions have long waited for any block at all.
func (w *watcher) headStandsStill() error {
	still := min(w.Now().Sub(w.arrivals.seenAt), w.Now().Sub(w.idleAt))
	if still < max(w.chain.FailoverAfter, slowestBlock) || w.mayStandStill(still) {
		return nil
	}
	return fmt.Errorf("no node has shown a block after %d for %s", w.arrivals.tip.height, still.Round(time.Second))
}

// mayStandStill reports whether the chain may be one that makes blocks on demand, with nothing to put in one. What
// waits for a finality tag needs none.
func (w *watcher) mayStandStill(still time.Duration) bool {
	if !w.rest.on() || w.chain.Finality.Tag == "" {
		return false
	}
	blocks := w.arrivals.tip.height - min(w.arrivals.tip.height, w.rest.head)
	if blocks < steadyBlocks {
		return true
	}
	blockTime := w.arrivals.seenAt.Sub(w.rest.since) / time.Duration(blocks)
	return still < steadyBlocks*blockTime
}

// lastingDoubt returns the doubt that is to be told, or nil.
func (w *watcher) lastingDoubt() error {
	now, patience := w.Now(), w.patience()
	if w.doubt == nil {
		w.doubtSince = time.Time{}
		still := w.headStandsStill()
		w.blind = still != nil
		return still
	}
	w.doubtSince = cmp.Or(w.doubtSince, now)
	if now.Sub(w.doubtSince) < patience {
		return w.headStandsStill()
	}
	// Another region may have the proof. An outage is not held against the one that happens to be first.
	if now.Sub(w.demotedAt) >= 2*patience && chain.ClassOf(w.doubt) != chain.Unreachable {
		w.chain.Demote(chain.InUse)
		w.demotedAt = now
	}
	return w.doubt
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
	doubt := w.lastingDoubt()
	if doubt != nil {
		troubles = append(troubles, alert.Trouble{Kind: alert.NoProof, Cause: doubt.Error()})
	}
	return errors.Join(w.hold(ctx, doubt), alert.Reconcile(ctx, w.Flow, w.chain.Name, troubles,
		alert.EndpointDown, alert.WrongChain, alert.Failover, alert.NoProof, alert.DeepReorg))
}

// hold has the records that a doubt keeps waiting say so, and unsay it once there is none.
func (w *watcher) hold(ctx context.Context, doubt error) error {
	if doubt == nil && w.released {
		return nil
	}
	var decide flow.Decision = lifecycle.ReleaseProofHold
	if doubt != nil {
		why := "the chain cannot be followed: " + doubt.Error()
		decide = func(r *lifecycle.Record) bool { return lifecycle.HoldForProof(r, why) }
	}
	batch := w.Batch()
	for _, flying := range w.View.Lanes(w.chain.Name) {
		for _, record := range flying.Records {
			if w.concerns(record.Record, doubt) {
				batch.Decide(record, decide)
			}
		}
	}
	_, lost, err := batch.Commit(ctx)
	w.released = doubt == nil && len(lost) == 0 && err == nil
	return err
}

// concerns reports whether a record's hold must change. While blocks are followed, a doubt holds only what is overdue.
func (w *watcher) concerns(r *lifecycle.Record, doubt error) bool {
	if doubt == nil {
		return lifecycle.HeldForProof(r)
	}
	if r.Transaction.HeldBy != "" || lifecycle.Next(r) != lifecycle.ToWatch {
		return false
	}
	return w.blind || (lifecycle.Unmined(r) && w.Now().Sub(lifecycle.Newest(r).SentAt.AsTime()) >= w.patience())
}

func (w *watcher) patience() time.Duration { return min(w.chain.FailoverAfter/2, maxDoubt) }
