package signer

import (
	"cmp"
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
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/custody/marks"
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
			gate:       newGate(deps.Flow, settings, deps.Marks),
			ledger:     settings,
			currencies: settings.Currencies(),
			keys:       newAccountKeys(settings, deps.LedgerKeys),
		}
		jobs = append(jobs, flow.Job{Chain: name, Start: func() []flow.Worker {
			return []flow.Worker{
				{Name: "ledger signer", Queues: []bus.Queue{bus.Issue, bus.Redeem, bus.Transfer, bus.Call}, Step: s.step},
				{Name: "account key check", Step: s.checkKeys},
				{Name: "reviewer", Step: (&reviewer{gate: s.gate}).step},
			}
		}})
	}
	return jobs
}

// ledgerSigner signs for the accounts of a Universal Ledger. An account has one number in flight, so Redis has nothing
// to propose: the claim in the lane's document decides.
type ledgerSigner struct {
	*gate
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
	p, err := s.open(ctx, []store.Versioned{record})
	if err != nil {
		return err
	}
	var documents []store.Pending
	if record.Try.Order.Kind == lifecycle.Cancellation {
		err = s.cancel(ctx, p, record)
	} else if charges, admitted := s.admit(p, record); admitted {
		documents, err = s.pay(ctx, p, record, charges)
	}
	if fault, faulty := errors.AsType[accountFault](err); faulty {
		p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.LackKey(r, fault.Error()) })
		err = alert.Set(ctx, s.Flow, s.ledger.Name, fault.trouble())
	}
	if err = cmp.Or(err, p.alert(ctx)); err != nil {
		return err
	}
	_, _, err = p.batch.Commit(ctx, documents...)
	return err
}

func ledgerAttempt(number uint64, signed []byte, now time.Time) flow.Decision {
	return func(r *lifecycle.Record) bool { return lifecycle.Sign(r, number, ledger.Hash(signed), signed, now) }
}

// cancel needs no seal, since it spends only a number that the account's key has signed for already.
func (s *ledgerSigner) cancel(ctx context.Context, p *passage, record store.Versioned) error {
	key, err := s.keys.get(ctx, record.Pin, nil)
	if err != nil {
		return err
	}
	number := record.Try.GetNonce()
	if !ledger.SignedBy(record.Try.Signed, record.Pin, number, key.Public) {
		p.distrust(record, errors.New("it does not follow from what its key has signed"))
		return nil
	}
	signed, err := ledger.SignChain(record.Pin, nil, number, s.keys.signer(ctx))
	if err == nil {
		p.batch.Decide(record, ledgerAttempt(number, signed, p.now))
	}
	return err
}

// admit reports whether a record may take a number now, and returns what it takes of its client's limits.
func (s *ledgerSigner) admit(p *passage, record store.Versioned) (charges []policy.Charge, admitted bool) {
	if err := p.vouch(record.Record); err != nil {
		p.distrust(record, err)
		return nil, false
	}
	if err := s.derive(record.Record); err != nil {
		p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Forbid(r, err.Error(), p.now) })
		return nil, false
	}
	if p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Expire(r, p.now) }) {
		return nil, false
	}
	charges, admitted = p.passes(record)
	if admitted && !lifecycle.Funded(record.Record) {
		p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Approve(r, p.now) })
		return nil, false
	}
	return charges, admitted
}

// pay signs a record's moves, and returns the documents that must be stored with the attempt.
func (s *ledgerSigner) pay(
	ctx context.Context, p *passage, record store.Versioned, charges []policy.Charge,
) ([]store.Pending, error) {
	moves, number := ledger.Moves(record.Record), record.Try.MinedNonce
	for _, account := range ledger.Signers(record.Pin, moves) {
		if s.Paused(account) {
			p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.LackKey(r, "key "+account+" is paused") })
			return nil, nil
		}
		if _, err := s.keys.get(ctx, account, record.Try.Ledger.PublicKeys[account]); err != nil {
			return nil, err
		}
	}
	name := store.LaneName(s.ledger.Name, record.Pin)
	lane := store.Lanes.Get(s.Store, name)
	if number < lane.Value.Next {
		p.batch.Decide(record, lifecycle.Replan)
		return nil, nil
	}
	marked, err := s.mark(ctx, p, record, marks.Payment{Lane: name, Nonce: number, Charges: charges})
	if !marked {
		return nil, err
	}
	var signed []byte
	if sign := s.keys.signer(ctx); record.Sequence != nil {
		signed, err = ledger.SignChain(record.Pin, moves, number, sign)
	} else {
		signed, err = ledger.SignOne(moves[0], number, sign)
	}
	// A record that is too large is held in its place, and must claim nothing.
	if err != nil || !p.batch.Decide(record, ledgerAttempt(number, signed, p.now)) {
		return nil, err
	}
	lane.Value.Next = number + 1
	err = p.spend(record, charges)
	return append(p.spentDays(), lane), err
}

// mark raises the high-water marks, and reports whether the payment may be signed.
func (s *ledgerSigner) mark(
	ctx context.Context, p *passage, record store.Versioned, payment marks.Payment,
) (marked bool, _ error) {
	if len(payment.Charges) == 0 {
		return true, nil
	}
	refusals, unreached := p.marks.Count(ctx, []marks.Payment{payment}, p.now)
	trouble := alert.Trouble{Kind: alert.MarksUnavailable}
	switch {
	case unreached != nil:
		trouble.Cause = unreached.Error()
		p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.AwaitMarks(r, trouble.Cause, p.now) })
	case refusals[0] != nil:
		p.deny(record, refusals[0])
	default:
		marked = true
	}
	err := alert.Set(ctx, s.Flow, s.ledger.Name, trouble)
	return marked && err == nil, err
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
