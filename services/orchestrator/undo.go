package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/alert"
	"github.com/txmesh/txmesh/internal/chain"
	"github.com/txmesh/txmesh/internal/flow"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/store"
	"github.com/txmesh/txmesh/internal/token"
	"github.com/txmesh/txmesh/internal/units"
)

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
