package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/alert"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/chain"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/flow"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/queue"
	"github.com/txmesh/txmesh/internal/store"
)

// atOnce keeps a batch of records, with a value or two for each, inside one atomic write.
const atOnce = 200

// banker moves the dollars. It has a lease, and every write is a compare-and-set, so two at once are safe.
type banker struct {
	*flow.Flow
	settings *config.Bank
	calendar bank.Calendar
	sealer   bank.Sealer
	chains   chain.Set

	// link is open only during a step that needs it. A step tries to log in once, and keeps a failure in unreached.
	link      bank.Link
	unreached error
	// readAt is a time before which every file that the inbox had is applied.
	readAt time.Time
	// read has the inbox's files that are applied, by name, size and time. It is as of a count of adoptions.
	read      map[string]bool
	adoptions uint64
	// sought has the legs that have been looked for among the files that went out after a backup.
	sought        map[string]bool
	troubledSince time.Time
}

func (b *banker) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	var err error
	var stalled string
	switch {
	case store.Banks.Get(b.Store, store.Only).Value.Restored || slices.ContainsFunc(b.chains.Names(), b.Outdated):
		stalled = "the records come from a backup, and may lack files that the bank has"
	case b.Paused(store.TheBank):
		// Returns only ever stop tokens, so they are still applied.
		stalled, err = "an operator has paused it", errors.Join(b.readInbox(ctx), b.follow(ctx))
	default:
		err = errors.Join(b.adopt(ctx), b.readInbox(ctx), b.cut(ctx), b.deliver(ctx), b.advance(ctx), b.follow(ctx))
	}
	if b.unreached = nil; b.link != nil {
		_, b.link = b.link.Close(), nil
	}
	if err == nil {
		b.troubledSince = time.Time{}
		return min(b.settings.PollInterval, time.Second), alert.Set(ctx, b.Flow, "", alert.Trouble{Kind: alert.BankStalled, Cause: stalled})
	}
	if b.troubledSince.IsZero() {
		b.troubledSince = b.Now()
		b.Log.Warn("the bank's work is tried again", "error", err)
	} else if b.Now().Sub(b.troubledSince) >= min(10*b.settings.PollInterval, time.Minute) {
		return b.settings.PollInterval, alert.Set(ctx, b.Flow, "", alert.Trouble{Kind: alert.BankStalled, Cause: strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
	// The runner's own backoff is too short for a bank, which locks out a login that fails too often.
	return min(b.settings.PollInterval, 20*time.Second), nil
}

func (b *banker) connect(ctx context.Context) error {
	if b.link == nil && b.unreached == nil {
		b.link, b.unreached = bank.Connect(ctx, b.settings)
	}
	return b.unreached
}

// each hands over the newest revisions of the legs that match, a batch at a time.
func (b *banker) each(ctx context.Context, match func(*store.Leg) bool, take func([]store.Held) error) error {
	var refs []store.Ref
	for _, leg := range b.View.Legs() {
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
		errs = append(errs, take(slices.DeleteFunc(records, func(held store.Held) bool { return held.GetLeg() == nil })))
	}
	return cmp.Or(errs...)
}

// advance notes which entries the bank has, which holds have passed, and which legs will never have an entry.
func (b *banker) advance(ctx context.Context) error {
	settles := map[uint64]time.Time{}
	for _, leg := range b.View.Legs() {
		if _, known := settles[leg.File]; leg.Task == lifecycle.ToAwaitFile && !known {
			file, err := bank.FetchFile(ctx, b.Store, leg.File)
			if settles[leg.File] = (time.Time{}); err != nil {
				return err
			} else if file.Value.Shown.GetState() == bank.Delivered {
				settles[leg.File] = b.calendar.Settles(file.Value.Shown.DeliveredAt.AsTime())
			}
		}
	}
	return b.each(ctx, func(leg *store.Leg) bool {
		return b.mayBeNew(leg) && (leg.Task == lifecycle.ToVoid || (leg.Task == lifecycle.ToAwaitFile && !settles[leg.File].IsZero()) || (leg.Task == lifecycle.ToClear && !b.readAt.Before(leg.Since)))
	}, func(records []store.Held) error {
		_, err := b.Apply(ctx, records, func(r *lifecycle.Record) bool {
			if task, entry := lifecycle.NextTask(r); task == lifecycle.ToAwaitFile && !settles[entry.File].IsZero() {
				return lifecycle.Dispatched(r, entry.File, settles[entry.File], b.Now())
			}
			return lifecycle.Void(r, b.Now()) || lifecycle.Clear(r, b.readAt, b.Now())
		})
		return err
	})
}
