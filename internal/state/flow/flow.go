// Package flow is the cycle that every service shares: read, decide, write, publish, acknowledge.
package flow

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// maxRounds bounds how often one change is tried against records that keep changing.
const maxRounds = 20

// holdBytes is the room that each write leaves, so that the record can still say why it goes no further.
const holdBytes = 256

// ErrContended means that other writers kept winning. The same call may work later.
var ErrContended = errors.New("the record keeps changing")

// Publisher stores prompts.
type Publisher interface {
	Publish(ctx context.Context, queue bus.Queue, chain string, prompts []queue.Prompt) error
}

// Flow is a service's whole way to the rest of the mesh, and to the time.
type Flow struct {
	*store.Store
	Queues Publisher
	Now    func() time.Time
	Log    *slog.Logger
	// Seals seals each record that this service creates. It is nil while seals are off.
	Seals *seal.Ring
	Rules *config.Rulebook
	// Observe, if set, is told of each change that this process has stored. A new record has no before.
	Observe func(before, after *lifecycle.Record)
}

// Decision changes a record that it owns, and reports whether it did.
type Decision func(*lifecycle.Record) bool

// Batch collects decisions, to be stored together.
type Batch struct {
	flow    *Flow
	records []store.Versioned
	before  []*lifecycle.Record
	places  map[string]int
	// plans are handed on, and not stored.
	plans []store.Versioned
}

// Batch starts an empty batch.
func (f *Flow) Batch() *Batch { return &Batch{flow: f, places: map[string]int{}} }

// Create seals and adds a record that must not exist yet.
func (b *Batch) Create(record *lifecycle.Record) {
	b.flow.Seals.SealRecord(record)
	b.add(store.Versioned{Record: record}, nil)
}

func (b *Batch) add(record store.Versioned, before *lifecycle.Record) {
	b.places[record.ID()] = len(b.records)
	b.records, b.before = append(b.records, record), append(b.before, before)
}

// Decide applies a decision to a copy of the record, and keeps the copy if it changed. A copy that is too large to
// write would fail the whole batch, so its record is held instead.
func (b *Batch) Decide(stored store.Versioned, decide Decision) bool {
	if stored.Record == nil {
		return false
	}
	if place, again := b.places[stored.ID()]; again {
		return decide(b.records[place].Record)
	}
	record := proto.CloneOf(stored.Record)
	if !decide(record) {
		return false
	}
	fits := b.flow.Fits(record, holdBytes)
	if !fits {
		lifecycle.OmitEvents(record)
		fits = b.flow.Fits(record, holdBytes)
	}
	if !fits {
		record = proto.CloneOf(stored.Record)
	}
	if fits || (lifecycle.HoldTooLarge(record) && b.flow.Fits(record, 0)) {
		b.add(store.Versioned{Record: record, Revision: stored.Revision, Archived: stored.Archived}, stored.Record)
	}
	return fits
}

// Rewrite adds a record as it is, so that any other write of that revision loses. It reports whether the record fits.
func (b *Batch) Rewrite(stored store.Versioned) bool {
	return b.Decide(stored, func(*lifecycle.Record) bool { return true })
}

// Has reports whether a record is among those that changed.
func (b *Batch) Has(id string) bool {
	_, changed := b.places[id]
	return changed
}

// Len is the number of records that changed.
func (b *Batch) Len() int { return len(b.records) }

// Commit stores the batch and prompts whoever has the next step. It returns what was stored, and the newest
// revisions of the records that lost to another writer. With documents, all win or all lose.
func (b *Batch) Commit(ctx context.Context, documents ...store.Pending) (won, lost []store.Versioned, err error) {
	b.handOver(ctx)
	if !b.concernsPacks() {
		return b.commit(ctx, documents)
	}
	parts := []*Batch{b.only(func(int) bool { return true })}
	if len(documents) == 0 {
		parts = b.byPack()
	}
	foreign := func(record store.Versioned) bool { return !b.Has(record.ID()) }
	for _, part := range parts {
		if err := part.completePacks(ctx); err != nil {
			return won, lost, err
		}
		stored, outdated, err := part.commit(ctx, documents)
		won = append(won, slices.DeleteFunc(stored, foreign)...)
		lost = append(lost, slices.DeleteFunc(outdated, foreign)...)
		if err != nil {
			return won, lost, err
		}
	}
	return won, lost, nil
}

func (b *Batch) commit(ctx context.Context, documents []store.Pending) (won, lost []store.Versioned, err error) {
	if len(b.records) == 0 {
		return nil, nil, nil
	}
	f := b.flow
	stored, err := f.Commit(ctx, f.Now(), b.records, documents...)
	if err != nil {
		return nil, nil, err
	}
	var moved []store.Versioned
	var lostIDs []string
	for i, record := range stored {
		if record.Revision == 0 {
			lostIDs = append(lostIDs, record.ID())
			continue
		}
		won = append(won, record)
		if b.before[i] == nil || lifecycle.Next(record.Record) != lifecycle.Next(b.before[i]) {
			moved = append(moved, record)
		}
		if f.Observe != nil && record.AliasOf == "" {
			f.Observe(b.before[i], record.Record)
		}
	}
	f.promptOrWarn(ctx, moved)
	lost, err = f.Read(ctx, lostIDs, true)
	return won, slices.DeleteFunc(lost, func(record store.Versioned) bool { return record.Record == nil }), err
}

// promptOrWarn cannot fail, since the sweep makes again a prompt that is not published now.
func (f *Flow) promptOrWarn(ctx context.Context, records []store.Versioned) {
	if err := f.Prompt(ctx, records); err != nil && ctx.Err() == nil {
		f.Log.Warn("prompts are delayed", "error", err)
	}
}

// Apply makes a decision hold for each record, deciding again on a newer revision whenever another writer
// wins. It returns the records as they stand afterwards, in no particular order.
func (f *Flow) Apply(ctx context.Context, records []store.Versioned, decide Decision) ([]store.Versioned, error) {
	var after []store.Versioned
	for range maxRounds {
		batch := f.Batch()
		for _, record := range records {
			batch.Decide(record, decide)
			if !batch.Has(record.ID()) {
				after = append(after, record)
			}
		}
		won, lost, err := batch.Commit(ctx)
		after, records = append(after, won...), lost
		if err != nil || len(lost) == 0 {
			return after, err
		}
	}
	return after, ErrContended
}

// Change is Apply for the records that refs name.
func (f *Flow) Change(ctx context.Context, refs []store.Ref, decide Decision) ([]store.Versioned, error) {
	records, err := f.Load(ctx, refs)
	if err != nil {
		return nil, err
	}
	return f.Apply(ctx, records, decide)
}

// Prompted returns the records that prompts name, once each and with the plans that they bring. Those that do not exist
// are left out.
func (f *Flow) Prompted(ctx context.Context, prompts []queue.Prompt) ([]store.Versioned, error) {
	var refs []store.Ref
	places := map[string]int{}
	for _, prompt := range prompts {
		if place, again := places[prompt.ID]; again {
			refs[place].Revision = max(refs[place].Revision, prompt.Revision)
		} else {
			places[prompt.ID] = len(refs)
			refs = append(refs, store.Ref{ID: prompt.ID, Revision: prompt.Revision})
		}
	}
	records, err := f.Load(ctx, refs)
	if err != nil {
		return nil, err
	}
	now := f.Now()
	for _, prompt := range slices.Backward(prompts) {
		if record := &records[places[prompt.ID]]; record.Record != nil {
			*record = withPlan(*record, prompt, now)
		}
	}
	return slices.DeleteFunc(records, func(record store.Versioned) bool { return record.Record == nil }), nil
}

// Prompt tells the service that has each record's next step.
func (f *Flow) Prompt(ctx context.Context, records []store.Versioned) error {
	type address struct {
		queue bus.Queue
		chain string
	}
	batches := map[address][]queue.Prompt{}
	for _, record := range records {
		if next, live := queueFor(record.Record); live {
			to := address{next, record.Transaction.Chain}
			batches[to] = append(batches[to], PromptFor(record, ""))
		}
	}
	var errs []error
	inOrder := func(a, b address) int {
		return cmp.Or(cmp.Compare(a.chain, b.chain), cmp.Compare(a.queue, b.queue))
	}
	for _, to := range slices.SortedFunc(maps.Keys(batches), inOrder) {
		errs = append(errs, f.Queues.Publish(ctx, to.queue, to.chain, batches[to]))
	}
	return errors.Join(errs...)
}

// Report tells the readers of the results queue of those among a chain's records that ended with their evidence.
func (f *Flow) Report(ctx context.Context, records []store.Versioned) {
	var prompts []queue.Prompt
	for _, record := range records {
		for _, attempt := range record.Transaction.Attempts {
			if attempt.Hash == record.Transaction.Certificate.GetHash() {
				prompt := promptOf(record, attempt)
				prompt.Ended = true
				prompts = append(prompts, prompt)
			}
		}
	}
	if len(prompts) == 0 {
		return
	}
	if err := f.Queues.Publish(ctx, bus.Results, records[0].Transaction.Chain, prompts); err != nil {
		f.Log.Debug("results are not reported", "error", err)
	}
}

// PromptFor describes a record as a prompt.
func PromptFor(record store.Versioned, reason queue.Reason) queue.Prompt {
	prompt := promptOf(record, lifecycle.Newest(record.Record))
	prompt.Reason = reason
	if record.Presumed {
		prompt.Plan = planOf(record.Record)
	}
	return prompt
}

func promptOf(record store.Versioned, attempt *txmeshv1.Attempt) queue.Prompt {
	prompt := queue.Prompt{ID: record.ID(), Revision: record.Revision}
	if attempt != nil {
		prompt.Hash = attempt.Hash
		prompt.Nonce = &attempt.Nonce
		prompt.SentAtBlock = attempt.SentAtBlock
	}
	return prompt
}

func queueFor(r *lifecycle.Record) (bus.Queue, bool) {
	switch request := r.Transaction.GetRequest(); lifecycle.Next(r) {
	case lifecycle.ToPlan:
		return bus.Accepted, true
	case lifecycle.ToSign:
		switch {
		case request.GetIssue() != nil:
			return bus.Issue, true
		case request.GetRedeem() != nil:
			return bus.Redeem, true
		case request.GetTransfer() != nil:
			return bus.Transfer, true
		}
		return bus.Call, true
	case lifecycle.ToSend:
		return bus.Send, true
	case lifecycle.ToWatch:
		return bus.Pending, true
	case lifecycle.ToReplace:
		return bus.Replace, true
	case lifecycle.ToSettle:
		return bus.Results, true
	default:
		return "", false
	}
}
