package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/alert"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/chain"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/flow"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/queue"
	"github.com/txmesh/txmesh/internal/store"
	"github.com/txmesh/txmesh/internal/token"
	"github.com/txmesh/txmesh/internal/units"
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

// follow undoes on chain what the bank has returned, and alerts with what is left.
func (b *banker) follow(ctx context.Context) error {
	// One holder's burns go one at a time, so that each sees what the last one left.
	busy := map[string]bool{}
	for _, leg := range b.View.Legs() {
		busy[leg.Holder] = busy[leg.Holder] || leg.Task == lifecycle.ToAwaitUndo
	}
	return b.each(ctx, func(leg *store.Leg) bool {
		if leg.Task == lifecycle.ToUndo && !busy[leg.Holder] {
			busy[leg.Holder] = true
			return true
		}
		return leg.Task == lifecycle.ToAlert || (leg.Task == lifecycle.ToAwaitUndo && !b.View.Live(leg.LinkedID))
	}, func(records []store.Held) (err error) {
		for _, held := range records {
			err = cmp.Or(b.followOne(ctx, held), err)
		}
		return err
	})
}

func (b *banker) followOne(ctx context.Context, held store.Held) error {
	var decide flow.Decision
	switch task, _ := lifecycle.NextTask(held.Record); task {
	case lifecycle.ToUndo:
		return b.undo(ctx, held)
	case lifecycle.ToAwaitUndo:
		linked, err := b.Read(ctx, []string{held.Transaction.Bank.LinkedId}, true)
		if err != nil || !lifecycle.Terminal(linked[0].GetTransaction().GetState()) {
			return err
		}
		decide = func(r *lifecycle.Record) bool { return lifecycle.Undone(r, linked[0].Record, b.Now()) }
	case lifecycle.ToAlert:
		if err := alert.Raise(ctx, b.Flow, "", alert.Trouble{Kind: alert.BankShortfall, Subject: held.ID(), Cause: held.Leg.Alarm}); err != nil {
			return err
		}
		decide = func(r *lifecycle.Record) bool {
			raised := r.Leg.Alarm == held.Leg.Alarm
			r.Leg.Alarm = ""
			return raised
		}
	default:
		return nil
	}
	_, err := b.Apply(ctx, []store.Held{held}, decide)
	return err
}

func (b *banker) undo(ctx context.Context, held store.Held) (err error) {
	client, balance := b.chains[held.Transaction.Chain], new(big.Int)
	if client == nil {
		return fmt.Errorf("transaction %s is to be undone on %s, which the settings lack", held.ID(), held.Transaction.Chain)
	}
	// A function that names no holder would burn our own key's tokens.
	if lifecycle.Debits(held.Record) && strings.Contains(held.Leg.UndoFunction, "address") {
		// A node that has not seen the mint would show too little.
		head, err := client.Block(ctx, chain.Latest)
		if err != nil || head.Height() < held.Transaction.Certificate.BlockNumber {
			return err
		}
		if balance, _, err = client.TokenBalance(ctx, held.Token.Contract, lifecycle.Holder(held.Record), chain.AtHash(head.Hash)); err != nil {
			return err
		}
	}
	// After a restore, an unexplained payment may be this very undoing, also once the recovery is closed. What the
	// holder has now is then no measure of it, and only the same amount can be settled by that payment.
	amount := units.Stored(held.Token.Amount)
	strays, err := b.ReadStrays(ctx, client.Name, store.Digest(token.Payload(lifecycle.Undo(proto.CloneOf(held.Record), amount, b.Now()))))
	if err != nil {
		return err
	}
	paid := len(strays[0].Value.Hashes) > 0 || strays[0].Value.Overflowed
	if paid {
		balance = amount
	}
	batch := b.Batch()
	var linked *lifecycle.Record
	batch.Decide(held, func(r *lifecycle.Record) bool { linked = lifecycle.Undo(r, balance, b.Now()); return true })
	if linked != nil {
		if paid || store.Recoveries.Get(b.Store, client.Name).Value.Stage == store.Recovering {
			lifecycle.Doubt(linked, "the return that it undoes may have been undone after the backup that the mesh was restored from", b.Now())
		}
		// Keys may differ in their roles and policies.
		if signer := held.Transaction.Request.Signer; signer != "" && store.Serves(store.Keys.Get(b.Store, signer).Value) {
			linked.Pin = signer
		}
		batch.Create(linked)
	}
	// The document makes the write atomic, so the linked transaction's amount is decided once.
	_, _, err = batch.Commit(ctx, store.Banks.Get(b.Store, store.Only))
	return err
}
