package watcher

import (
	"context"
	"fmt"

	rules "github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// poll takes one look at a transaction, and acts on it. It fails only if NATS does.
func (w *ledgerWatcher) poll(ctx context.Context, record store.Versioned, watch *ledgerWatch) error {
	watch.seen = w.ledger.Look(ctx, ledger.Hashes(record.Record), watch.endpoint)
	if success := watch.seen.Success; success != nil {
		return w.certify(ctx, record, success.Certificate)
	}
	sender, err := w.ledger.Latest(ctx, record.Pin, max(record.Try.FromBlock, record.Try.Ledger.SpentByRound))
	if err == nil && uint64(sender.SequenceNumber) > record.Try.GetNonce() {
		return w.judge(ctx, record, watch, uint64(sender.RoundId))
	}
	if lifecycle.Unproven(record.Record) {
		return nil
	}
	newest := lifecycle.Newest(record.Record)
	failure := watch.seen.Failure(newest.Hash)
	leftUnspent := failure != nil && err == nil && uint64(sender.RoundId) >= failure.Certificate.BlockNumber
	refused := record.Try.Refusal == recordpb.Refusal_REFUSAL_INVALID && w.overdue(watch)
	switch {
	case newest.Kind != lifecycle.Cancellation && leftUnspent:
		return w.decide(ctx, record, func(r *lifecycle.Record) bool {
			return lifecycle.GiveUpAttempt(r, lifecycle.LedgerFailure(failure.Certificate), failure.Certificate, w.Now())
		})
	case newest.Kind != lifecycle.Cancellation && refused:
		refusal := &txmeshv1.Failure{Reason: lifecycle.ReasonRefused, Detail: "the ledger refuses it: " + newest.Refusal}
		return w.decide(ctx, record, func(r *lifecycle.Record) bool {
			return lifecycle.GiveUpAttempt(r, refusal, nil, w.Now())
		})
	}
	return w.resubmit(ctx, record, watch)
}

// resubmit sends the same bytes again: on NOT_FOUND, and after each failover-after to another region.
func (w *ledgerWatcher) resubmit(ctx context.Context, record store.Versioned, watch *ledgerWatch) error {
	moves := !w.Now().Before(watch.moveAt)
	if moves {
		watch.endpoint = w.ledger.Elsewhere(watch.endpoint)
		watch.moveAt = w.Now().Add(w.ledger.FailoverAfter)
	}
	// Bytes that a cancellation is to race are not helped along.
	wanted := lifecycle.Next(record.Record) == lifecycle.ToWatch && w.MayTransact(w.ledger.Name, record.Pin)
	if !wanted || (!moves && !watch.seen.Unknown) {
		return nil
	}
	answer := lifecycle.Answer{Hash: lifecycle.Newest(record.Record).Hash}
	var failure error
	answer.Endpoint, failure = w.ledger.Submit(ctx, watch.endpoint, record.Try.Signed)
	if failure == nil {
		watch.endpoint = w.ledger.Index(answer.Endpoint)
	}
	return w.decide(ctx, record, func(r *lifecycle.Record) bool {
		held := w.overdue(watch) && lifecycle.HoldForProof(r, "the ledger has not made it final: "+describe(watch.seen))
		return (failure == nil && lifecycle.Send(r, answer, w.Now())) || held
	})
}

// judge finds out what spent a try's sequence number. The bytes can no longer succeed, but they may have.
func (w *ledgerWatcher) judge(ctx context.Context, record store.Versioned, watch *ledgerWatch, spentBy uint64) error {
	watch.seen = w.ledger.LookEverywhere(ctx, ledger.Hashes(record.Record))
	if success := watch.seen.Success; success != nil {
		return w.certify(ctx, record, success.Certificate)
	}
	// With nothing shown at all, lag is far likelier than a stranger.
	if len(watch.seen.Failures) == 0 && !w.overdue(watch) {
		return nil
	}
	why := describe(watch.seen)
	verdict, failure := rules.Unproven, rules.Execution{}
	spending, err := w.ledger.Spending(ctx, record.Record, spentBy)
	if err == nil {
		verdict, failure = spending.Judge(rules.Moves(record.Record), watch.seen.Failures)
	} else {
		why += ", and its accounts cannot be read at that round: " + err.Error()
	}
	switch {
	case verdict == rules.SpentByFailure:
		return w.certify(ctx, record, failure.Certificate)
	case verdict == rules.SpentByOther:
		return w.decide(ctx, record, func(r *lifecycle.Record) bool { return lifecycle.Outrun(r, spending.Round) })
	case !w.overdue(watch):
		return nil
	}
	why = fmt.Sprintf("sequence number %d of %s was spent by round %d, and nothing proves whether by the digest %s: %s",
		spending.Number, record.Pin, spending.Round, lifecycle.Attempts(record.Record)[0].Hash[2:], why)
	return w.decide(ctx, record, func(r *lifecycle.Record) bool { return lifecycle.HoldUnproven(r, spending.Round, why) })
}

// certify first stores the round, so that whatever follows this transaction reads no older state.
func (w *ledgerWatcher) certify(ctx context.Context, record store.Versioned, certificate *txmeshv1.Certificate) error {
	if store.Chains.Get(w.Store, w.ledger.Name).Value.FinalNumber < certificate.BlockNumber {
		_, err := store.Chains.Update(ctx, w.Store, w.ledger.Name, func(newest *recordpb.Chain) bool {
			later := newest.FinalNumber < certificate.BlockNumber
			newest.FinalNumber, newest.FinalHash = certificate.BlockNumber, certificate.BlockHash
			return later
		})
		if err != nil {
			return err
		}
	}
	return w.decide(ctx, record, func(r *lifecycle.Record) bool { return lifecycle.Certify(r, certificate, w.Now()) })
}

// decide keeps evidence about one try from being applied to a later one.
func (w *ledgerWatcher) decide(ctx context.Context, record store.Versioned, decision flow.Decision) error {
	_, err := w.Apply(ctx, []store.Versioned{record}, func(r *lifecycle.Record) bool {
		return lifecycle.Unmined(r) && r.Try.GetNonce() == record.Try.GetNonce() && decision(r)
	})
	return err
}
