package bank

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/bank/link"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// atOnce keeps a batch of records, with a value or two for each, inside one atomic write.
const atOnce = 200

// Deps is what moving the dollars needs.
type Deps struct {
	Flow     *flow.Flow
	Settings *config.Bank
	Ciphers  Ciphers
	Chains   chain.Set
	Ledgers  ledger.Set
	Connect  func(context.Context, *config.Bank) (link.Link, error)
}

// Job moves the dollars. It has a lease, and every write is a compare-and-set, so two owners at once are safe.
func Job(deps Deps) flow.Job {
	return flow.Job{Chain: store.TheBank, Lease: "orchestrator", Start: func() []flow.Worker {
		b := &worker{
			Flow:     deps.Flow,
			settings: deps.Settings,
			calendar: Calendar{deps.Settings},
			ciphers:  deps.Ciphers,
			chains:   deps.Chains,
			ledgers:  deps.Ledgers,
			dial:     deps.Connect,
		}
		return []flow.Worker{{Name: "banker", Step: b.step}}
	}}
}

type worker struct {
	*flow.Flow
	settings *config.Bank
	calendar Calendar
	ciphers  Ciphers
	chains   chain.Set
	ledgers  ledger.Set
	dial     func(context.Context, *config.Bank) (link.Link, error)

	// link is open only during a step that needs it. A step tries to log in once, and keeps a failure in unreached.
	link      link.Link
	unreached error
	// Every file that the inbox had before inboxAt is applied, or has its question. Likewise the files' states show
	// what the outbox had at outboxAt.
	inboxAt, outboxAt time.Time
	// lingering are the questions as of that reading. One that an operator has answered since still holds, as the
	// sound copy that answers it may not be read yet.
	lingering []*recordpb.Question
	// read has the versions of the inbox's files that need no more reading. It is as of a count of adoptions.
	read      map[string]bool
	adoptions uint64
	// sought has the revision at which each leg was looked for among the files that went out after a backup.
	sought map[string]uint64
	// unreadable has the accounts that could not be read or decrypted at the last cutoff, and forged the records
	// that lacked their seals.
	unreadable, forged map[string]bool
	troubledSince      time.Time
	lull               lull
}

func (b *worker) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	stalled := b.whyRestored()
	var err error
	if stalled == "" {
		err = b.work(ctx)
		if b.Paused(store.TheBank) {
			stalled = "an operator has paused it"
		}
	}
	if b.link != nil {
		_ = b.link.Close()
	}
	b.link, b.unreached = nil, nil

	switch {
	case err == nil:
		b.troubledSince = time.Time{}
		return min(b.settings.PollInterval, time.Second), b.setStalled(ctx, stalled)
	case b.troubledSince.IsZero():
		b.troubledSince = b.Now()
		b.Log.Warn("the bank's work is tried again", "error", err)
	case b.stalled():
		return b.settings.PollInterval, b.setStalled(ctx, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	// The runner's own backoff is too short for a bank, which locks out a login that fails too often.
	return min(b.settings.PollInterval, 20*time.Second), nil
}

// work does every part, whichever fail. Each asks the stops for itself.
func (b *worker) work(ctx context.Context) error {
	started, before := b.Now(), b.causes()
	if b.lull.holds(before, started) {
		err := errors.Join(b.look(ctx, false), b.deliver(ctx))
		if err != nil {
			b.lull = lull{}
		}
		return err
	}
	err := errors.Join(
		b.adopt(ctx), b.dropQuestions(ctx), b.look(ctx, true), b.recall(ctx, started),
		b.cut(ctx), b.deliver(ctx), b.advance(ctx), b.follow(ctx), b.alertRates(ctx),
	)
	b.lull = lull{}
	if err == nil && b.troubledSince.IsZero() {
		b.lull = lullAfter(before, Legs.All(b.View), b.heardAt(), started)
	}
	return err
}

// whyRestored is empty unless the records are too old for any of the bank's work.
func (b *worker) whyRestored() string {
	for _, name := range b.chains.Names() {
		if why := b.Stops(name, "").Why(lifecycle.HearBank, name); why != "" {
			return why
		}
	}
	return ""
}

// stalled reports whether the work has been failing for longer than a hiccup.
func (b *worker) stalled() bool {
	return !b.troubledSince.IsZero() && b.Now().Sub(b.troubledSince) >= min(10*b.settings.PollInterval, time.Minute)
}

func (b *worker) setStalled(ctx context.Context, cause string) error {
	return alert.Set(ctx, b.Flow, "", alert.Trouble{Kind: alert.BankStalled, Cause: cause})
}

func (b *worker) connect(ctx context.Context) error {
	if b.link == nil && b.unreached == nil {
		b.link, b.unreached = b.dial(ctx, b.settings)
	}
	return b.unreached
}

// heardAt is a time up to which both of the bank's folders are taken in.
func (b *worker) heardAt() time.Time {
	return slices.MinFunc([]time.Time{b.inboxAt, b.outboxAt}, time.Time.Compare)
}

// look takes in the bank's folders when it is time, or with forLegs also when a leg waits for that.
func (b *worker) look(ctx context.Context, forLegs bool) error {
	started, heardAt := b.Now(), b.heardAt()
	cutoff := b.calendar.Cutoff(started)
	awaited := func(leg *Leg) bool {
		holdEnded := leg.Task == lifecycle.ToClear && heardAt.Before(leg.Since) && !started.Before(leg.Since)
		return holdEnded || (dueAt(leg, cutoff) && heardAt.Before(cutoff))
	}
	lists := documentOf(b.Store)
	answered := len(b.questions(lists)) < len(b.lingering)
	due := started.Sub(heardAt) >= b.settings.PollInterval || len(lists.Value.Recalled) > 0 || answered
	if !due && (!forLegs || !slices.ContainsFunc(Legs.All(b.View), awaited)) {
		return nil
	}
	if err := b.connect(ctx); err != nil {
		return err
	}
	return errors.Join(b.watchOutbox(ctx, started), b.readInbox(ctx, started))
}

// each hands over the newest revisions of the legs that match, a batch at a time.
func (b *worker) each(ctx context.Context, match func(*Leg) bool, take func([]store.Versioned) error) error {
	var refs []store.Ref
	for _, leg := range Legs.All(b.View) {
		if match(leg) {
			refs = append(refs, leg.Ref)
		}
	}
	var errs []error
	for chunk := range slices.Chunk(refs, atOnce) {
		records, err := b.Load(ctx, chunk)
		if err != nil {
			return err
		}
		errs = append(errs, take(slices.DeleteFunc(records, func(record store.Versioned) bool {
			return LegOf(record) == nil
		})))
	}
	return cmp.Or(errs...)
}

// commit stores a batch together with some values, or fails.
func commit(ctx context.Context, batch *flow.Batch, with ...store.Pending) error {
	won, _, err := batch.Commit(ctx, with...)
	if err == nil && len(won) < batch.Len() {
		return store.ErrRival
	}
	return err
}
