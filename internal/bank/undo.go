package bank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/evm/unexplained"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// burns is what is under way on one holder's balance.
type burns struct {
	// claimed is the most that they can take. The balance may or may not show them yet.
	claimed big.Int
	// waiting is that a return has to wait, and so have those after it.
	waiting bool
}

// follow undoes on chain what the bank has returned, and alerts with what is left.
func (b *worker) follow(ctx context.Context) error {
	byHolder, byID := map[string]*burns{}, map[string]*burns{}
	return b.each(ctx, func(leg *Leg) bool {
		if leg.Task < lifecycle.ToUndo {
			return false
		}
		under := cmp.Or(byHolder[leg.Holder], new(burns))
		byHolder[leg.Holder], byID[leg.ID] = under, under
		if leg.Task == lifecycle.ToAwaitUndo {
			under.claimed.Add(&under.claimed, units.Stored(leg.Amount))
		}
		switch leg.Task {
		case lifecycle.ToUndo:
			return b.May(lifecycle.UndoReturns, leg.Chain)
		case lifecycle.ToAwaitUndo:
			return !b.View.Live(leg.LinkedID)
		default:
			return leg.Task == lifecycle.ToAlert
		}
	}, func(records []store.Versioned) (err error) {
		for _, record := range records {
			err = cmp.Or(b.followOne(ctx, record, byID[record.ID()]), err)
		}
		return err
	})
}

func (b *worker) followOne(ctx context.Context, record store.Versioned, under *burns) error {
	var decide flow.Decision
	switch task, _ := lifecycle.NextTask(record.Record); task {
	case lifecycle.ToUndo:
		if under.waiting {
			return nil
		}
		done, err := b.undo(ctx, record, &under.claimed)
		under.waiting = !done
		return err
	case lifecycle.ToAwaitUndo:
		linked, err := b.Read(ctx, []string{record.Transaction.Bank.LinkedId}, true)
		if err != nil || !lifecycle.Terminal(linked[0].GetTransaction().GetState()) {
			// The view may lack this burn, and then so does what is claimed.
			under.waiting = true
			return err
		}
		decide = func(r *lifecycle.Record) bool { return lifecycle.Undone(r, linked[0].Record, b.Now()) }
	case lifecycle.ToAlert:
		trouble := alert.Trouble{
			Kind:    alert.BankShortfall,
			Subject: record.ID(),
			Cause:   record.Leg.Alarm,
		}
		if err := alert.Raise(ctx, b.Flow, "", trouble); err != nil {
			return err
		}
		decide = func(r *lifecycle.Record) bool {
			raised := r.Leg.Alarm == record.Leg.Alarm
			r.Leg.Alarm = ""
			return raised
		}
	default:
		return nil
	}
	_, err := b.Apply(ctx, []store.Versioned{record}, decide)
	return err
}

// undo makes the linked transaction, and adds it to claimed. A burn goes beside the holder's others only if the
// balance covers them all. Else it waits until they have ended, so that it sees what they left.
func (b *worker) undo(ctx context.Context, record store.Versioned, claimed *big.Int) (done bool, err error) {
	name := record.Transaction.Chain
	balance, err := b.burnable(ctx, record.Record)
	if errors.Is(err, errBehind) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	// After a restore, an unexplained payment may be this very undoing, also once the recovery is closed. What the
	// holder has now is then no measure of it, and only the same amount can be settled by that payment.
	amount := units.Stored(record.Token.Amount)
	var paid bool
	if record.Ledger {
		paid = slices.Contains(store.Recoveries.Get(b.Store, name).Value.PassedAccounts, record.Pin)
	} else {
		whole := lifecycle.Undo(proto.CloneOf(record.Record), amount, b.Now())
		if paid, err = unexplained.Has(ctx, b.Store, name, token.Payload(whole)); err != nil {
			return false, err
		}
	}
	// A burn that names no holder looks the same whoever's tokens it took.
	paid = paid && (balance != nil || !lifecycle.Debits(record.Record))
	if claimed.Sign() > 0 && (paid || balance == nil || balance.Cmp(new(big.Int).Add(claimed, amount)) < 0) {
		return false, nil
	}
	if paid {
		balance = amount
	}
	batch := b.Batch()
	var linked *lifecycle.Record
	batch.Decide(record, func(r *lifecycle.Record) bool { linked = lifecycle.Undo(r, balance, b.Now()); return true })
	if linked != nil {
		if paid || store.Recoveries.Get(b.Store, name).Value.Stage == store.Recovering {
			lifecycle.Doubt(linked,
				"the return that it undoes may have been undone after the backup that the mesh was restored from",
				b.Now())
		}
		// Keys may differ in their roles and policies.
		signer := record.Transaction.Request.Signer
		if signer != "" && linked.Pin == "" && lifecycle.Serves(store.Keys.Get(b.Store, signer).Value) {
			linked.Pin = signer
		}
		batch.Create(linked)
		claimed.Add(claimed, amount)
	}
	// The document makes the write atomic, so the linked transaction's amount is decided once.
	// If another writer wins, its burn is not in claimed, so the holder's later returns wait.
	won, _, err := batch.Commit(ctx, documentOf(b.Store))
	return err == nil && len(won) > 0, err
}

// errBehind means that the node has not seen the mint, and would show too little.
var errBehind = errors.New("the node is behind")

// burnable returns what the holder of an issue has. It is nil for a redeem, and if no burn can reach the holder.
func (b *worker) burnable(ctx context.Context, r *lifecycle.Record) (*big.Int, error) {
	name := r.Transaction.Chain
	if client := b.ledgers[name]; client != nil {
		return burnableOnLedger(ctx, client, r, ledger.Floor(b.Store, name))
	}
	client := b.chains[name]
	if client == nil {
		return nil, fmt.Errorf("transaction %s is to be undone on %s, which the settings lack", r.Transaction.Id, name)
	}
	if !b.canBurn(r) {
		return nil, nil
	}
	head, err := client.Block(ctx, chain.Latest)
	if err != nil || head.Height() < r.Transaction.Certificate.BlockNumber {
		return nil, cmp.Or(err, errBehind)
	}
	balance, _, err := client.TokenBalance(ctx, r.Token.Contract, lifecycle.Holder(r), chain.AtHash(head.Hash))
	return balance, err
}

// canBurn reports whether the record is an issue whose holder the token's function reaches. One that names no holder
// burns the caller's own tokens.
func (b *worker) canBurn(r *lifecycle.Record) bool {
	if !lifecycle.Debits(r) {
		return false
	}
	key := lifecycle.FindKey(b.KeysOf(r.Transaction.Chain), lifecycle.Holder(r))
	return token.NamesHolder(r.Leg.UndoFunction) || (key != nil && lifecycle.Serves(key))
}
