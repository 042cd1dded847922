package watcher

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

func ledgerJobs(deps Deps) (jobs []flow.Job) {
	for _, name := range deps.Ledgers.Names() {
		jobs = append(jobs, flow.Job{Chain: name, Lease: "pending-watcher", Start: func() []flow.Worker {
			w := &ledgerWatcher{Flow: deps.Flow, ledger: deps.Ledgers[name]}
			return []flow.Worker{
				{Name: "ledger watcher", Queues: []bus.Queue{bus.Pending}, Follows: true, Step: w.step},
				{Name: "endpoint check", Step: w.checkEndpoints},
			}
		}})
	}
	return jobs
}

// ledgerWatcher polls each signed transaction of a Universal Ledger until it has proof of how that ended.
type ledgerWatcher struct {
	*flow.Flow
	ledger *ledger.Client
	// watches are by the hash of each record's newest attempt.
	watches map[string]*ledgerWatch
}

// ledgerWatch is the polling of one attempt. Its times are of this process's clock.
type ledgerWatch struct {
	polls int
	// sent says that since is when an endpoint was first known to have it, and not when it was first seen signed.
	sent                  bool
	since, pollAt, moveAt time.Time
	endpoint              int
	// seen is the last that validators showed.
	seen ledger.Sighting
}

func (w *ledgerWatcher) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	if !w.May(lifecycle.FollowBlocks, w.ledger.Name) {
		return flow.WhenPrompted, nil
	}
	var records []store.Versioned
	watches := map[string]*ledgerWatch{}
	for _, lane := range w.View.Lanes(w.ledger.Name) {
		for _, record := range lane.Unmined() {
			if newest := lifecycle.Newest(record.Record); record.Ledger {
				records = append(records, record)
				watches[newest.Hash] = w.watchOf(record.Record)
			}
		}
	}
	w.watches = watches
	pause := flow.WhenPrompted
	for _, record := range records {
		watch := watches[lifecycle.Newest(record.Record).Hash]
		if !w.Now().Before(watch.pollAt) {
			if err := w.poll(ctx, record, watch); err != nil {
				return 0, err
			}
			watch.polls++
			w.schedule(watch)
		}
		pause = min(pause, watch.pollAt.Sub(w.Now()))
	}
	return pause, w.alert(ctx, records)
}

func (w *ledgerWatcher) watchOf(r *lifecycle.Record) *ledgerWatch {
	newest := lifecycle.Newest(r)
	watch := w.watches[newest.Hash]
	if watch == nil || watch.sent != (newest.SentAt != nil) {
		now := w.Now()
		watch = &ledgerWatch{
			sent:     newest.SentAt != nil,
			since:    now,
			moveAt:   now.Add(w.ledger.FailoverAfter),
			endpoint: w.ledger.Index(newest.Endpoint),
		}
		w.schedule(watch)
	}
	return watch
}

func (w *ledgerWatcher) schedule(watch *ledgerWatch) {
	now, pauses := w.Now(), w.ledger.Recheck
	watch.pollAt = now.Add(pauses[min(watch.polls, len(pauses)-1)])
	if watch.moveAt.After(now) && watch.moveAt.Before(watch.pollAt) {
		watch.pollAt = watch.moveAt
	}
}

// overdue reports whether an attempt has gone without an end for failover-after.
func (w *ledgerWatcher) overdue(watch *ledgerWatch) bool {
	return w.Now().Sub(watch.since) >= w.ledger.FailoverAfter
}

// alert tells of each transaction that is overdue, with what the ledger's support needs to find it.
func (w *ledgerWatcher) alert(ctx context.Context, records []store.Versioned) error {
	var troubles []alert.Trouble
	for _, record := range records {
		newest := lifecycle.Newest(record.Record)
		watch := w.watches[newest.Hash]
		switch {
		case lifecycle.Unproven(record.Record):
			cause := fmt.Sprintf("transaction %s is held: %s", record.ID(), record.Transaction.HeldBy)
			troubles = append(troubles, alert.Trouble{Kind: alert.LedgerUnproven, Subject: record.Pin, Cause: cause})
		case watch.sent && watch.polls > 0 && w.overdue(watch) && w.MayTransact(w.ledger.Name, record.Pin):
			cause := fmt.Sprintf("transaction %s is not final after %s, so its bytes go to another region. Report the "+
				"digest %s, the sender %s, the sequence number %d, the submission at %s to the region %s, and: %s",
				record.ID(), w.ledger.FailoverAfter, strings.TrimPrefix(newest.Hash, "0x"), record.Pin, newest.Nonce,
				newest.SentAt.AsTime().Format(time.RFC3339), w.ledger.Endpoints[w.ledger.Index(newest.Endpoint)].Region,
				describe(watch.seen))
			troubles = append(troubles, alert.Trouble{Kind: alert.LedgerStalled, Subject: record.Pin, Cause: cause})
		}
	}
	return alert.Reconcile(ctx, w.Flow, w.ledger.Name, troubles, alert.LedgerStalled, alert.LedgerUnproven)
}

func describe(seen ledger.Sighting) string {
	switch {
	case seen.Trouble != nil:
		return seen.Trouble.Error()
	case seen.Pending:
		return "it is PENDING"
	case len(seen.Failures) > 0:
		status := seen.Failures[0].Certificate.Ledger
		return "only failed attempts are shown, with " + cmp.Or(status.StatusMessage, status.Status)
	}
	return "it is NOT_FOUND"
}

// checkEndpoints also lets an endpoint that has recovered take its place in the order again.
func (w *ledgerWatcher) checkEndpoints(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	var troubles []alert.Trouble
	for i, endpoint := range w.ledger.Endpoints {
		// One failure may be a single validator's.
		if w.ledger.Probe(ctx, i) == nil {
			continue
		}
		if err := w.ledger.Probe(ctx, i); err != nil {
			troubles = append(troubles, alert.Trouble{Kind: alert.EndpointDown, Subject: endpoint.Name, Cause: err.Error()})
		}
	}
	return w.ledger.FailoverAfter / 2, alert.Reconcile(ctx, w.Flow, w.ledger.Name, troubles, alert.EndpointDown)
}
