package orchestrator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/calldata"
	rules "github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// ledgerLookout is how far into each class of the backlog the planner looks for a request that is due.
	ledgerLookout = 128
	// maxKeyless bounds the tries of one account that wait for a key. They hold no number, so others pass them.
	maxKeyless = 16
	// ledgerPause is the first pause after an obstacle or a lagging validator.
	ledgerPause    = 250 * time.Millisecond
	maxLedgerPause = 10 * time.Second
)

func ledgerJobs(deps Deps) (jobs []flow.Job) {
	for _, name := range deps.Ledgers.Names() {
		jobs = append(jobs, flow.Job{Chain: name, Lease: "orchestrator", Start: func() []flow.Worker {
			planner := &ledgerPlanner{
				Flow:    deps.Flow,
				ledger:  deps.Ledgers[name],
				served:  map[string]uint64{},
				asleep:  map[string]time.Time{},
				stalled: map[string]time.Time{},
			}
			keeper := &housekeeper{Flow: deps.Flow, chain: name, accounts: []string{}}
			for _, account := range planner.ledger.Accounts() {
				keeper.accounts = append(keeper.accounts, account.ID)
			}
			return []flow.Worker{
				{Name: "ledger planner", Queues: []bus.Queue{bus.Accepted}, Follows: true, Step: planner.step},
				{Name: "housekeeper", Step: keeper.step},
			}
		}}, flow.Job{Chain: name, Start: func() []flow.Worker {
			return []flow.Worker{{Name: "settler", Queues: []bus.Queue{bus.Results}, Step: settler{deps.Flow}.step}}
		}})
	}
	return jobs
}

// ledgerPlanner gives each account of a Universal Ledger one transaction at a time. That is right whether or not the
// ledger takes a sequence number ahead, and whether or not a failure spends one.
type ledgerPlanner struct {
	*flow.Flow
	ledger *ledger.Client
	// served has the turn that each client last had on each account.
	served map[string]uint64
	turns  uint64
	// asleep has when a request, or a whole account, is next looked at.
	asleep map[string]time.Time
	// stalled has since when an account could not be read.
	stalled map[string]time.Time
}

func (p *ledgerPlanner) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	now := p.Now()
	maps.DeleteFunc(p.asleep, func(_ string, until time.Time) bool { return !now.Before(until) })
	backlog := p.View.Among(p.ledger.Name, ledgerLookout, func(class store.Class) bool {
		return class.Stage == lifecycle.ToPlan
	})
	if len(backlog) == 0 {
		return flow.WhenPrompted, nil
	}
	next := map[string]*store.Entry{}
	for _, entry := range backlog {
		due := p.asleep[entry.ID].IsZero() && entry.NotBefore <= now.UnixNano()
		if rival := next[entry.Signer]; due && (rival == nil || p.served[turnOf(entry)] < p.served[turnOf(rival)]) {
			next[entry.Signer] = entry
		}
	}
	pause := ledgerPause
	for _, account := range slices.Sorted(maps.Keys(next)) {
		if !p.asleep[account].IsZero() || !p.MayTransact(p.ledger.Name, account) || p.busy(account) {
			continue
		}
		if err := p.plan(ctx, next[account]); err != nil {
			return 0, err
		}
		pause = 0
	}
	return pause, nil
}

func turnOf(entry *store.Entry) string { return entry.Signer + " " + entry.Client }

// busy reports whether a record has the account's next number, or is about to.
func (p *ledgerPlanner) busy(account string) bool {
	keyless := 0
	for _, record := range p.View.Lane(p.ledger.Name, account).Records {
		switch {
		case record.Try.Nonce == nil && record.Hold != recordpb.Hold_HOLD_UNSPECIFIED:
			keyless++
		case record.Try.Nonce == nil, lifecycle.Unmined(record.Record) && !lifecycle.Unproven(record.Record):
			return true
		}
	}
	return keyless >= maxKeyless
}

func (p *ledgerPlanner) plan(ctx context.Context, entry *store.Entry) error {
	records, err := p.Load(ctx, []store.Ref{entry.Ref})
	if err != nil {
		return err
	}
	record := records[0]
	if !record.GetLedger() || lifecycle.Next(record.Record) != lifecycle.ToPlan {
		p.asleep[entry.ID] = p.Now().Add(ledgerPause)
		return nil
	}
	batch := p.Batch()
	if !batch.Decide(record, p.decide(ctx, record.Record)) {
		p.asleep[entry.ID] = maxTime(p.asleep[entry.ID], p.Now().Add(ledgerPause))
	}
	p.turns++
	p.served[turnOf(entry)] = p.turns
	_, _, err = batch.Commit(ctx)
	return err
}

func maxTime(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// decide holds a request against its accounts, so that one which would fail takes no number.
func (p *ledgerPlanner) decide(ctx context.Context, r *lifecycle.Record) flow.Decision {
	moves := rules.Moves(r)
	accounts, err := p.ledger.Survey(ctx, rules.Parties(r.Pin, moves), ledger.Floor(p.Store, p.ledger.Name))
	sender := accounts[r.Pin]
	claimed := store.Lanes.Get(p.Store, store.LaneName(p.ledger.Name, r.Pin)).Value.Next
	if err == nil && sender != nil && uint64(sender.SequenceNumber) < claimed {
		err = errors.New("its account's last sequence number is not spent yet, for all that the validators show")
	}
	if err != nil {
		return p.stall(r.Pin, err)
	}
	delete(p.stalled, r.Pin)
	if obstacle := rules.Obstacle(r.Pin, moves, r.Sequence != nil, accounts); obstacle != nil {
		return p.obstructed(r, moves[obstacle.GetStep()].Currency, obstacle)
	}
	publicKeys := map[string][]byte{}
	for _, id := range rules.Signers(r.Pin, moves) {
		publicKeys[id] = accounts[id].PublicKey
	}
	try := lifecycle.LedgerTry(r.Pin, uint64(sender.SequenceNumber), uint64(sender.RoundId), publicKeys)
	return func(r *lifecycle.Record) bool { return lifecycle.Plan(r, try) }
}

// stall pauses an account whose state is not known, and has its request say why once that lasts.
func (p *ledgerPlanner) stall(account string, cause error) flow.Decision {
	now := p.Now()
	if p.stalled[account].IsZero() {
		p.stalled[account] = now
	}
	lasted := now.Sub(p.stalled[account])
	p.asleep[account] = now.Add(min(max(lasted/4, ledgerPause), maxLedgerPause))
	return func(r *lifecycle.Record) bool {
		return lasted >= p.ledger.FailoverAfter &&
			lifecycle.Hold(r, recordpb.Hold_HOLD_NODE_ERROR, "the ledger cannot be read: "+cause.Error())
	}
}

func (p *ledgerPlanner) obstructed(r *lifecycle.Record, currency string, obstacle *txmeshv1.Failure) flow.Decision {
	now := p.Now()
	var waitFor time.Duration
	if token := p.ledger.Tokens[currency]; token != nil {
		waitFor = token.WaitFor
	}
	mayCome := obstacle.Kind == calldata.KindBalance || obstacle.Kind == calldata.KindAllowance
	if waitFor == 0 || !mayCome {
		retryAt := now.Add(min(2*ledgerPause<<r.Transaction.Retries, maxLedgerPause))
		return func(r *lifecycle.Record) bool { return lifecycle.FailSimulation(r, obstacle, retryAt, now) }
	}
	waited := waitFor - lifecycle.TokenWaitEnds(r, waitFor, now).Sub(now)
	p.asleep[r.Transaction.Id] = now.Add(min(max(waited/4, time.Second), maxLedgerPause))
	return func(r *lifecycle.Record) bool {
		return lifecycle.GiveUpOnToken(r, obstacle, waitFor, now) || lifecycle.AwaitToken(r, obstacle.Detail, now)
	}
}
