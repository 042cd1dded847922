package bank

import (
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Leg is what the view knows of a record whose dollars have work ahead. The record itself may have ended.
type Leg struct {
	store.Ref
	Task  lifecycle.BankTask
	Chain string
	// Account is the name under which its bank account is stored.
	Account string
	Cents   uint64
	// Collects says that the entry which is due or under way is a debit.
	Collects bool
	// File is the number of that entry's file. For a debit that is unspent, it is the debit's.
	File uint64
	// Unspent says that its debit has settled, and that its mint or its refund is due.
	Unspent bool
	// Since is when the hold ends, and without a hold when the record last moved.
	Since time.Time
	// Holder is the same for debits whose returns would burn from one balance.
	Holder string
	// Amount is its tokens, in base units.
	Amount string
	// Reserves is the minter's allowance that is kept for its mint. With no owner, it is every key's.
	Reserves token.Stock
	LinkedID string
	HeldBy   string
}

// Legs has a view keep them all.
var Legs = &store.Tracker[Leg]{OfRecord: LegOf}

// LegOf returns nil for a record whose dollars have no work ahead.
func LegOf(record store.Versioned) *Leg {
	task, entry := lifecycle.NextTask(record.Record)
	if task == lifecycle.NoTask {
		return nil
	}
	tx := record.Transaction
	leg := &Leg{
		Ref:      record.Ref(),
		Task:     task,
		Chain:    tx.Chain,
		File:     entry.GetFile(),
		Since:    lastStep(tx),
		Account:  AccountName(record.Client, lifecycle.BankAccount(tx.Request)),
		Cents:    record.Leg.Cents,
		Holder:   record.ID(),
		Amount:   record.Token.GetAmount(),
		LinkedID: tx.Bank.LinkedId,
		HeldBy:   tx.Bank.HeldBy,
	}
	if task == lifecycle.ToClear {
		leg.Since = entry.SettlesAt.AsTime()
	}
	if lifecycle.Debits(record.Record) {
		leg.Holder = tx.Chain + record.Token.GetContract() + lifecycle.Holder(record.Record)
		leg.Collects = record.Leg.Main == nil || entry == record.Leg.Main
	}
	if lifecycle.Reserves(record.Record) {
		contract := record.Token.GetContract()
		leg.Reserves = token.Stock{Contract: contract, Measure: token.MinterAllowance, Owner: record.Leg.Minter}
	}
	leg.Unspent = lifecycle.Unspent(record.Record)
	if leg.Unspent {
		leg.File = record.Leg.Main.File
	}
	return leg
}

// lastStep returns when a transaction or its dollars last moved.
func lastStep(tx *txmeshv1.Transaction) (at time.Time) {
	if n := len(tx.History); n > 0 {
		at = tx.History[n-1].At.AsTime()
	}
	if n := len(tx.Bank.History); n > 0 && tx.Bank.History[n-1].At.AsTime().After(at) {
		at = tx.Bank.History[n-1].At.AsTime()
	}
	return at
}
