package signer

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// admitted is a record whose order the policy allows.
type admitted struct {
	attempt
	record store.Versioned
	// counted means that its key's day counts it.
	counted bool
	// charges are what it takes of its client's daily limits.
	charges []policy.Charge
	// renumbered means that its nonce is not the one that Redis proposed.
	renumbered bool
	// members are those of a pack that has no nonce yet, and seats what it is to list of them.
	members []*admitted
	seats   []*recordpb.Member
}

func (a *admitted) isRenumbered() bool { return a.renumbered }

// payments returns what the limits count of it.
func (a *admitted) payments() []*admitted {
	if a.pack {
		return a.members
	}
	return []*admitted{a}
}

// signBatch stores attempts and the claims on their nonces, in one atomic write or after a pledge. It returns the
// records that are still to be signed because another writer came first. If the key fails for some, it stores what it
// can, and returns the key's error.
func (s *signer) signBatch(ctx context.Context, key signingKey, records []store.Versioned) ([]store.Versioned, error) {
	name := store.LaneName(s.chain.Name, key.address)
	lane := store.Lanes.Get(s.Store, name)
	// The day's spending is stored with the attempts, so the caps hold across replicas and owe nothing to Redis.
	day := store.Spendings.Get(s.Store, name)
	p, err := s.gate.open(ctx, records)
	if err != nil {
		return nil, err
	}
	if err := p.loadMembers(ctx, records); err != nil {
		return nil, err
	}
	numbered, fresh := s.admit(p, key, records, day.Value)
	defaulter, err := s.settlePledge(ctx, lane.Value, key.address, fresh)
	if err != nil {
		return nil, err
	}
	if defaulter.Record != nil {
		s.rewind(ctx, key.address, lane.Value)
	}
	if err := s.proposeNonces(ctx, lane, key.address, fresh); err != nil {
		return nil, err
	}
	proposed := len(fresh)
	fresh, putOff, err := s.mark(ctx, p, key, lane.Value, fresh)
	if err != nil {
		return nil, err
	}
	var attempts []*attempt
	for _, a := range slices.Concat(numbered, fresh) {
		attempts = append(attempts, &a.attempt)
	}
	if err := key.sign(ctx, attempts); err != nil {
		return nil, err
	}
	keyErr := firstError(attempts)
	run := unbrokenRun(fresh)
	for _, a := range slices.Concat(numbered, run) {
		if a.err != nil {
			continue
		}
		hash := crypto.Keccak256Hash(a.signed).Hex()
		sign := func(r *lifecycle.Record) bool {
			lifecycle.Fill(r, a.seats)
			return lifecycle.Sign(r, a.nonce, hash, a.signed, p.now)
		}
		if p.batch.Decide(a.record, sign) && !p.join(a) {
			return nil, fmt.Errorf("a member of pack %s cannot be stored", a.record.ID())
		}
	}
	documents, err := claim(p, key.rules, lane, day, run)
	switch {
	case err != nil || len(documents) == 0:
	case defaulter.Record != nil:
		err = fenceOff(p.batch, defaulter)
	case s.pledges:
		documents = pledge(p.batch, lane, run, documents)
	}
	if err = cmp.Or(err, p.alert(ctx)); err != nil {
		return nil, err
	}
	_, lost, err := p.batch.Commit(ctx, documents...)
	lost = flow.KeepPlans(lost, records)
	// Two planners may have chosen a key each for one record.
	left := func(record store.Versioned) bool { return record.Try.GetSigner() != key.address }
	unused := err != nil || len(run) < proposed || slices.ContainsFunc(lost, left)
	if (unused && proposed > 0) || slices.ContainsFunc(run, (*admitted).isRenumbered) {
		s.rewind(ctx, key.address, store.Lanes.Get(s.Store, name).Value)
	}
	if err != nil {
		return nil, err
	}
	// One that has moved to another key meanwhile has a prompt of its own.
	gone := func(record store.Versioned) bool { return !s.wanted(record) || left(record) }
	return append(putOff, slices.DeleteFunc(lost, gone)...), keyErr
}

// admit returns the records to sign: those that have their nonce, and those that need one. What becomes of the others
// goes into the batch.
func (s *signer) admit(
	p *passage, key signingKey, records []store.Versioned, spent *recordpb.Spending,
) (numbered, fresh []*admitted) {
	d := desk{signer: s, passage: p, key: key, stored: store.Keys.Get(s.Store, key.address).Value}
	d.spent = proto.CloneOf(spent)
	for _, record := range records {
		var a *admitted
		switch {
		case record.Pack == nil:
			a = d.admit(record, key.rules)
		case record.Try.Nonce == nil:
			a = d.admitPack(record)
		default:
			a = d.admitPackAgain(record)
		}
		if a != nil && record.Try.Nonce == nil {
			fresh = append(fresh, a)
		} else if a != nil {
			numbered = append(numbered, a)
		}
	}
	return numbered, fresh
}

// desk admits the records of one key and one write.
type desk struct {
	signer *signer
	*passage
	key    signingKey
	stored *recordpb.Key
	// spent is the key's day, with what has been admitted.
	spent *recordpb.Spending
}

// admit returns nil for a record that is not to be signed now.
func (d desk) admit(record store.Versioned, rules policy.Rules) *admitted {
	if err := d.signer.authenticate(d.passage, d.key, d.stored, record.Record); err != nil {
		d.distrust(record, err)
		return nil
	}
	needsNonce := record.Try.Nonce == nil
	charges, passes := d.signer.control(d.passage, record)
	if !passes {
		return nil
	}
	admission := rules.Admit(record.Record, d.spent, d.now)
	for _, change := range admission.Changes {
		d.batch.Decide(record, change)
	}
	if admission.Refusal != nil && needsNonce {
		d.noteRefusal(record, admission.Refusal)
	}
	if admission.Try == nil {
		return nil
	}
	if needsNonce {
		d.reserve(record, charges)
	}
	a := &admitted{record: record, counted: admission.Counted, charges: charges}
	a.attempt = attempt{try: admission.Try, nonce: admission.Try.GetNonce(), pack: record.Pack != nil}
	return a
}

// authenticate fails unless what a record's try would have signed follows from a seal, or from the key's own signature.
func (s *signer) authenticate(p *passage, key signingKey, stored *recordpb.Key, record *lifecycle.Record) error {
	switch {
	case s.Seals == nil && record.Pack == nil:
		return nil
	case len(record.Try.Signed) > 0:
		return policy.Continues(record.Try, key.chainID)
	}
	return cmp.Or(p.vouch(record), policy.Derives(record, stored))
}

// control reports whether a record goes on to its key's policy, and returns what it takes of its client's limits.
func (s *signer) control(p *passage, record store.Versioned) (charges []policy.Charge, passes bool) {
	expire := func(r *lifecycle.Record) bool { return lifecycle.Expire(r, p.now) }
	switch {
	case record.Try.Nonce != nil:
		return nil, p.passesAgain(record)
	case record.Transaction.Request.ExpiresAt != nil && p.batch.Decide(record, expire):
		return nil, false
	case !s.FitsToItsEnd(record.Record):
		p.batch.Decide(record, lifecycle.HoldTooLarge)
		return nil, false
	}
	return p.passes(record)
}

// mark raises the high-water marks for each new nonce, and returns the records that may be signed now. If the marks
// refuse one, the others are put off, to be given an unbroken run of nonces. While the marks cannot be raised, all that
// has a daily cap waits.
func (s *signer) mark(
	ctx context.Context, p *passage, key signingKey, claims *recordpb.Lane, fresh []*admitted,
) (marked []*admitted, putOff []store.Versioned, _ error) {
	lane := store.LaneName(s.chain.Name, key.address)
	payments := make([]marks.Payment, len(fresh))
	var capped bool
	for i, a := range fresh {
		var charges []policy.Charge
		for _, payment := range a.payments() {
			charges = policy.Merge(charges, append(key.rules.Charges(lane, payment.try), payment.charges...))
		}
		payments[i] = marks.Payment{Lane: lane, Charges: charges}
		capped = capped || len(charges) > 0
	}
	if !capped || p.marks == nil {
		return fresh, nil, nil
	}
	// The marks go on counting a nonce whose write has lost. If it is always the lowest, the next payment takes it.
	for i, nonce := range lifecycle.Unclaimed(claims, len(fresh)) {
		fresh[i].renumbered = fresh[i].nonce != nonce
		fresh[i].nonce, payments[i].Nonce = nonce, nonce
	}
	refusals, unreached := p.marks.Count(ctx, payments, p.now)
	trouble := alert.Trouble{Kind: alert.MarksUnavailable}
	if unreached != nil {
		trouble.Cause = unreached.Error()
	}
	if err := alert.Set(ctx, s.Flow, s.chain.Name, trouble); err != nil {
		return nil, nil, err
	}
	if unreached == nil && len(refusals) == 0 {
		return fresh, nil, nil
	}
	for i, a := range fresh {
		switch {
		case a.pack && (unreached != nil || refusals[i] != nil):
			p.scatter(a.record)
		case unreached != nil && len(payments[i].Charges) > 0:
			p.batch.Decide(a.record, func(r *lifecycle.Record) bool { return lifecycle.AwaitMarks(r, trouble.Cause, p.now) })
		case refusals[i] != nil:
			p.deny(a.record, refusals[i])
		default:
			putOff = append(putOff, a.record)
		}
	}
	return nil, putOff, nil
}

// signingError is a key's own, for one digest.
type signingError struct{ error }

func (e signingError) Unwrap() error { return e.error }

func firstError(attempts []*attempt) error {
	for _, a := range attempts {
		if a.err != nil {
			return fmt.Errorf("signing nonce %d of %s: %w", a.nonce, a.try.Signer, signingError{a.err})
		}
	}
	return nil
}

// unbrokenRun returns the attempts below the lowest nonce that the key failed to sign. One above it could not be
// mined, so its signature is dropped, and never leaves this process.
func unbrokenRun(fresh []*admitted) []*admitted {
	gap := uint64(math.MaxUint64)
	for _, a := range fresh {
		if a.err != nil {
			gap = min(gap, a.nonce)
		}
	}
	return slices.DeleteFunc(slices.Clone(fresh), func(a *admitted) bool { return a.nonce >= gap })
}

// claim marks a run's nonces in the lane and its amounts in the days, and returns the documents that it changed.
// Nothing is taken until they are stored.
func claim(
	p *passage, rules policy.Rules, lane store.LaneDocument, day store.Document[*recordpb.Spending], run []*admitted,
) ([]store.Pending, error) {
	if len(run) == 0 {
		return nil, nil
	}
	nonces := make([]uint64, len(run))
	counted := false
	for i, a := range run {
		nonces[i] = a.nonce
		for _, payment := range a.payments() {
			if err := p.spend(payment.record, payment.charges); err != nil {
				return nil, err
			}
			if !payment.counted {
				continue
			}
			counted = true
			if _, err := rules.Spend(day.Value, policy.Unsigned(payment.try, nil, a.nonce), p.now); err != nil {
				return nil, err
			}
		}
	}
	if !claimAll(lane.Value, nonces) {
		return nil, fmt.Errorf("the lane of %s cannot take the nonces %v", run[0].try.Signer, nonces)
	}
	if counted {
		return append(p.spentDays(), lane, day), nil
	}
	return append(p.spentDays(), lane), nil
}
