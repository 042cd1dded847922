package signer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

func ledgerJobs(deps Deps) (jobs []flow.Job) {
	for _, name := range slices.Sorted(maps.Keys(deps.Ledgers)) {
		settings := deps.Ledgers[name]
		s := &ledgerSigner{
			Flow:       deps.Flow,
			ledger:     settings,
			currencies: settings.Currencies(),
			keys:       newAccountKeys(settings, deps.LedgerKeys),
		}
		jobs = append(jobs, flow.Job{Chain: name, Start: func() []flow.Worker {
			return []flow.Worker{
				{Name: "ledger signer", Queues: []bus.Queue{bus.Issue, bus.Redeem, bus.Transfer, bus.Call}, Step: s.step},
				{Name: "account key check", Step: s.checkKeys},
			}
		}})
	}
	return jobs
}

// ledgerSigner signs for the accounts of a Universal Ledger. An account has one number in flight, so Redis has nothing
// to propose: the claim in the lane's document decides.
type ledgerSigner struct {
	*flow.Flow
	ledger     *config.Chain
	currencies ledger.Currencies
	keys       *accountKeys
}

func (s *ledgerSigner) step(ctx context.Context, prompts []queue.Prompt) (time.Duration, error) {
	records, err := s.Prompted(ctx, prompts)
	for _, record := range records {
		// One that loses to another writer is prompted again by the sweep.
		if s.wanted(record) {
			err = errors.Join(err, s.sign(ctx, record))
		}
	}
	return flow.WhenPrompted, err
}

func (s *ledgerSigner) wanted(record store.Versioned) bool {
	return record.Ledger && record.Transaction.Chain == s.ledger.Name &&
		lifecycle.Next(record.Record) == lifecycle.ToSign && s.MayTransact(s.ledger.Name, record.Pin)
}

// sign stores an attempt and the claim on its number in one atomic write, or why there is none.
func (s *ledgerSigner) sign(ctx context.Context, record store.Versioned) error {
	decide, documents, err := s.decide(ctx, record.Record)
	if fault, faulty := errors.AsType[accountFault](err); faulty {
		decide = func(r *lifecycle.Record) bool { return lifecycle.LackKey(r, fault.Error()) }
		err = alert.Set(ctx, s.Flow, s.ledger.Name, fault.trouble())
	}
	if err != nil {
		return err
	}
	batch := s.Batch()
	if !batch.Decide(record, decide) {
		// A record that is too large is held in its place, and must claim nothing.
		documents = nil
	}
	_, _, err = batch.Commit(ctx, documents...)
	return err
}

func (s *ledgerSigner) decide(ctx context.Context, r *lifecycle.Record) (flow.Decision, []store.Pending, error) {
	now := s.Now()
	attempt := func(number uint64, signed []byte) flow.Decision {
		return func(r *lifecycle.Record) bool { return lifecycle.Sign(r, number, ledger.Hash(signed), signed, now) }
	}
	lane := store.Lanes.Get(s.Store, store.LaneName(s.ledger.Name, r.Pin))
	if r.Try.Order.Kind == lifecycle.Cancellation {
		signed, err := ledger.SignChain(r.Pin, nil, r.Try.GetNonce(), s.keys.signer(ctx))
		return attempt(r.Try.GetNonce(), signed), nil, err
	}
	moves, number := ledger.Moves(r), r.Try.MinedNonce
	expire := func(r *lifecycle.Record) bool { return lifecycle.Expire(r, now) }
	switch forbidden := s.derive(r); {
	case forbidden != nil:
		return func(r *lifecycle.Record) bool { return lifecycle.Forbid(r, forbidden.Error(), now) }, nil, nil
	case r.Transaction.Request.ExpiresAt != nil && expire(proto.CloneOf(r)):
		return expire, nil, nil
	case !lifecycle.Funded(r):
		return func(r *lifecycle.Record) bool { return lifecycle.Approve(r, now) }, nil, nil
	}
	for _, account := range ledger.Signers(r.Pin, moves) {
		if s.Paused(account) {
			return func(r *lifecycle.Record) bool { return lifecycle.LackKey(r, "key "+account+" is paused") }, nil, nil
		}
		if _, err := s.keys.get(ctx, account, r.Try.Ledger.PublicKeys[account]); err != nil {
			return nil, nil, err
		}
	}
	if number < lane.Value.Next {
		return lifecycle.Replan, nil, nil
	}
	var signed []byte
	var err error
	if sign := s.keys.signer(ctx); r.Sequence != nil {
		signed, err = ledger.SignChain(r.Pin, moves, number, sign)
	} else {
		signed, err = ledger.SignOne(moves[0], number, sign)
	}
	lane.Value.Next = number + 1
	return attempt(number, signed), []store.Pending{lane}, err
}

// derive fails unless the record's moves are what its request and the signer's own settings come to.
func (s *ledgerSigner) derive(r *lifecycle.Record) error {
	stored := ledger.Stored(r)
	for i, part := range token.Parts(r.Transaction.Request) {
		move, err := s.currencies.Fix(part, stored[i].Account)
		if err != nil {
			return err
		}
		if !proto.Equal(move, stored[i]) {
			return fmt.Errorf("the signer's settings give %s another token manager or other decimals", move.Contract)
		}
	}
	if (r.Sequence == nil && r.Pin != stored[0].Account) || s.currencies.Of(r.Pin) == "" {
		return fmt.Errorf("%s is not the account to send it", r.Pin)
	}
	return nil
}

// checkKeys tries the faulty keys again, apart from the signing, and keeps their alerts.
func (s *ledgerSigner) checkKeys(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	started := s.Now()
	for _, account := range s.ledger.Accounts() {
		trouble := alert.Trouble{Kind: alert.KeyUnavailable, Subject: account.ID}
		if !s.keys.failing(account.ID) && !alert.Raised(s.Store, s.ledger.Name, trouble) {
			continue
		}
		if fault, faulty := errors.AsType[accountFault](s.keys.reopen(ctx, account.ID)); faulty {
			trouble = fault.trouble()
		}
		if err := alert.Set(ctx, s.Flow, s.ledger.Name, trouble); err != nil {
			return 0, err
		}
	}
	return max(checkEvery, 4*s.Now().Sub(started)), nil
}
