package sim

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/api/intake"
	rules "github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var ledgerSeeds = flag.Uint64("ledger-seeds", 200, "how many seeds to run on a Universal Ledger")

func simulateLedger(seed uint64, trace io.Writer) *world {
	w := emptyWorld(seed, trace)
	defer w.close()
	w.buildLedger()
	w.runUntil(func() bool { return w.now >= w.healAt })
	w.note("healing")
	clear(w.odds)
	w.after(settleWithin, w.ledger.vouch)
	w.runUntil(func() bool { return w.settled() || w.now > w.healAt+2*settleWithin })
	// What has ended must stay so through every old prompt, and every late submission.
	w.queues.replayAll()
	end := max(w.quietAt, w.now) + 7*time.Second
	w.runUntil(func() bool { return w.now >= end })
	w.ledger.judge()
	return w
}

// planRequests draws from few accounts and amounts, so that some requests mirror each other, and some want the same
// money.
func (l *modelLedger) planRequests() {
	w := l.w
	var at time.Duration
	for i := range 4 + w.random.IntN(12) {
		if i == 0 || w.chance(0.3) {
			at = w.between(0, w.healAt*3/4)
		}
		r := &request{owner: client, Request: &intake.Request{Chain: chainName, IdempotencyKey: fmt.Sprint("request-", i)}}
		steps := []*txmeshv1.SequenceStep{l.step()}
		for w.chance(0.25) {
			steps = append(steps, l.step())
		}
		r.Action = &txmeshv1.SubmitTransactionRequest_Sequence{Sequence: &txmeshv1.Sequence{Steps: steps}}
		if len(steps) == 1 {
			r.Action = token.Parts(r.Request)[0].Action
		}
		r.MaxRetries = pick(w, []*uint32{nil, nil, new(uint32(0)), new(uint32(1))})
		if w.chance(0.15) {
			r.ExpiresAt = timestamppb.New(epoch.Add(at + w.between(0, 8*time.Second)))
		}
		r.then = func() {
			if w.chance(0.2) {
				w.after(w.between(0, 3*time.Second), func() { w.change("cancel", r.id, lifecycle.Cancel) })
			}
		}
		w.requests = append(w.requests, r)
		for range pick(w, []int{1, 1, 2}) {
			w.after(at+w.between(0, w.latency), func() { w.submit(r) })
		}
	}
}

func (l *modelLedger) step() *txmeshv1.SequenceStep {
	from, amount := pick(l.w, users), pick(l.w, []string{"0.25", "6", "6"})
	to := pick(l.w, slices.DeleteFunc(append([]string{outsider}, users...), func(id string) bool { return id == from }))
	switch l.w.random.IntN(4) {
	case 0:
		issue := &txmeshv1.Issue{Token: "USD", To: to, Amount: amount}
		return &txmeshv1.SequenceStep{Action: &txmeshv1.SequenceStep_Issue{Issue: issue}}
	case 1:
		redeem := &txmeshv1.Redeem{Token: "USD", From: from, Amount: amount}
		return &txmeshv1.SequenceStep{Action: &txmeshv1.SequenceStep_Redeem{Redeem: redeem}}
	}
	transfer := &txmeshv1.Transfer{Token: "USD", From: from, To: to, Amount: amount}
	return &txmeshv1.SequenceStep{Action: &txmeshv1.SequenceStep_Transfer{Transfer: transfer}}
}

// payments counts a record's attempts that have moved its money.
func (l *modelLedger) payments(r *recordpb.Record) (count int) {
	for _, attempt := range r.Transaction.Attempts {
		if attempt.Kind == lifecycle.Original && l.Succeeded(strings.TrimPrefix(attempt.Hash, "0x")) {
			count++
		}
	}
	return count
}

// witness holds each write against the ledger at that instant.
func (l *modelLedger) witness(old, r *recordpb.Record) {
	id, paid := r.Transaction.Id, l.payments(r)
	if signed := r.Try.GetSigned(); signed != nil {
		l.stored[fmt.Sprintf("0x%x", sha256.Sum256(signed))] = true
	}
	released := len(old.GetTry().GetSigned()) > 0 && (r.Try == nil || r.Tries != old.Tries)
	switch succeeds := r.Transaction.State == lifecycle.Succeeded; {
	case succeeds && paid != 1:
		l.w.fail("guarantee 1: %.6s succeeds with %d payments", id, paid)
	case released && !succeeds && paid > 0:
		l.w.fail("guarantee 2: %.6s is paid, and becomes %s", id, r.Transaction.State)
	case released && uint64(l.Account(r.Pin).SequenceNumber) <= old.Try.GetNonce():
		l.w.fail("guarantee 4: %.6s lets go of bytes that can still succeed", id)
	}
	for name, is := range ledgerOutcomes {
		if old != nil && is(change{old, r}) {
			l.w.counts[name]++
		}
	}
}

var ledgerOutcomes = map[string]func(change) bool{
	"success":                 change.succeeds,
	"sequence that succeeds":  func(c change) bool { return c.succeeds() && c.now.Sequence != nil },
	"success despite a stop":  func(c change) bool { return c.succeeds() && c.old.Stop != nil },
	"success after a retry":   func(c change) bool { return c.succeeds() && c.now.Tries > 1 },
	"proof that comes late":   func(c change) bool { return lifecycle.Unproven(c.old) && c.now.Try.GetInclusion() != nil },
	"cancelled once signed":   func(c change) bool { return c.wasSigned() && c.fails(lifecycle.ReasonCancelled) },
	"expired once signed":     func(c change) bool { return c.wasSigned() && c.fails(lifecycle.ReasonExpired) },
	"failure on the ledger":   func(c change) bool { return c.wasSigned() && c.fails(lifecycle.ReasonReverted) },
	"failure before signing":  func(c change) bool { return !c.wasSigned() && c.fails(lifecycle.ReasonReverted) },
	"retry, number cancelled": func(c change) bool { return c.requeued() && c.old.Try.Ledger.GivenUp != nil },
	"retry, number spent": func(c change) bool {
		return c.requeued() && c.old.Try.Ledger.GivenUp == nil && c.old.Try.Inclusion != nil
	},
	"retry after a stranger": func(c change) bool { return c.requeued() && c.old.Try.Displacement != nil },
	"wait for a key":         func(c change) bool { return c.holds(recordpb.Hold_HOLD_KEY) },
	"wait for a balance":     func(c change) bool { return c.holds(recordpb.Hold_HOLD_TOKEN) },
}

const vouched = "operator's word"

// vouch is the operator, who has asked the ledger's support. Only a stranger, a failure that does not show what it
// spent, or a transfer that another makes in its place may leave the mesh in need of that.
func (l *modelLedger) vouch() {
	w := l.w
	for _, id := range slices.Sorted(maps.Keys(w.witness.records)) {
		r := w.witness.records[id]
		if !lifecycle.Unproven(r) {
			continue
		}
		hidden := l.rules.FailureSpends && l.rules.HidesSpending
		if len(l.intrusions) == 0 && !hidden && !l.mirrored(r) {
			w.fail("guarantee 5: %.6s needs an operator: %s", id, r.Transaction.HeldBy)
		}
		w.count(vouched)
		paid := l.payments(r) > 0
		w.insist("vouch", func(ctx context.Context, p *process) error {
			_, err := p.flow.Change(ctx, []store.Ref{{ID: id}}, func(r *lifecycle.Record) bool {
				return (paid && lifecycle.Vouch(r, 1, p.flow.Now())) || (!paid && lifecycle.Deny(r, p.flow.Now()))
			})
			return err
		})
	}
	w.after(10*time.Second, l.vouch)
}

// mirrored reports whether another record has paid the same account in the round that spent a record's number.
func (l *modelLedger) mirrored(r *recordpb.Record) bool {
	for _, other := range l.w.witness.records {
		tx := other.Transaction
		if tx.State != lifecycle.Succeeded || tx.Certificate.BlockNumber != r.Try.Ledger.SpentByRound {
			continue
		}
		if slices.ContainsFunc(rules.Moves(other), func(move rules.Move) bool { return move.To == rules.Moves(r)[0].To }) {
			return true
		}
	}
	return false
}

// judge holds the ledger's balances against what the clients were told.
func (l *modelLedger) judge() {
	w := l.w
	gains := map[string]int64{}
	for _, r := range w.requests {
		tx := w.witness.records[r.id].GetTransaction()
		if tx.GetState() < lifecycle.Succeeded {
			w.fail("guarantee 5: %s is %s, held by %q", r.IdempotencyKey, tx.GetState(), tx.GetHeldBy())
		}
		for _, part := range token.Parts(r.Request) {
			issue, redeem, transfer := part.GetIssue(), part.GetRedeem(), part.GetTransfer()
			cents := decimal.RequireFromString(issue.GetAmount() + redeem.GetAmount() + transfer.GetAmount()).Shift(2)
			if tx.GetState() == lifecycle.Succeeded {
				gains[redeem.GetFrom()+transfer.GetFrom()] -= cents.IntPart()
				gains[issue.GetTo()+transfer.GetTo()] += cents.IntPart()
			}
		}
	}
	for hash, move := range l.intrusions {
		if l.Succeeded(strings.TrimPrefix(hash, "0x")) {
			gains[move.From] -= move.Amount
			gains[move.To] += move.Amount
		}
	}
	for _, id := range append([]string{outsider}, users...) {
		if has := l.Account(id).GetUserDetails().Balance.Value; has != openingCents+gains[id] {
			w.fail("%s has %d cents, and what succeeded comes to %d", id, has, openingCents+gains[id])
		}
	}
	for _, id := range append([]string{manager}, users...) {
		claimed := store.Lanes.Get(w.witness.store, store.LaneName(chainName, id)).Value.Next
		if spent := uint64(l.Account(id).SequenceNumber); spent < claimed {
			w.fail("guarantee 5: %s has claimed %d numbers, and %d are spent", id, claimed, spent)
		}
	}
}

func TestLedgerSeeds(t *testing.T) {
	if *oneSeed != 0 {
		if w := simulateLedger(*oneSeed, t.Output()); w.failure != nil {
			t.Fatalf("seed %d fails %v", *oneSeed, w.failure)
		}
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	started := time.Now()
	reached, requests, failed := map[string]int{}, 0, 0
	for seed := *firstSeed; seed < *firstSeed+*ledgerSeeds && failed < *failures; seed++ {
		w := simulateLedger(seed, nil)
		if w.failure != nil {
			const replay = "\nreplay: go test ./internal/testing/sim -run TestLedgerSeeds -seed %[1]d -v"
			t.Errorf("seed %d fails, %s into the run, %v"+replay, seed, time.Since(started).Round(time.Millisecond), w.failure)
			failed++
		}
		for name := range w.counts {
			reached[name]++
		}
		requests += len(w.requests)
	}
	wanted := append(slices.Sorted(maps.Keys(ledgerOutcomes)), ailingRegion, stuckRegion, inactiveAccount, intrusion)
	for _, kind := range devledger.Faults {
		wanted = append(wanted, string(kind))
	}
	for _, name := range wanted {
		t.Logf("%6d seeds: %s", reached[name], name)
		if reached[name] == 0 && *ledgerSeeds >= 200 && failed == 0 {
			t.Errorf("no seed reached: %s", name)
		}
	}
	t.Logf("%d seeds and %d requests; %d seeds needed an %s", *ledgerSeeds, requests, reached[vouched], vouched)
}

func TestALedgerSeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		first, second := sha256.New(), sha256.New()
		simulateLedger(seed, first)
		simulateLedger(seed, second)
		if string(first.Sum(nil)) != string(second.Sum(nil)) {
			t.Errorf("seed %d gives the traces %x and %x", seed, first.Sum(nil), second.Sum(nil))
		}
	}
}
