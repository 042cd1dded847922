package signer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/nonce"
	"github.com/txmesh/txmesh/internal/state/store"
)

// admitted is a record whose order the policy allows.
type admitted struct {
	attempt
	record store.Versioned
	// counted means that the daily caps count it.
	counted bool
}

// signBatch stores attempts and the claims on their nonces in one atomic write. It returns the records that
// are still to be signed because another writer came first. If the key fails for some, it stores what it can, and
// returns the key's error.
func (s *signer) signBatch(ctx context.Context, key signingKey, records []store.Versioned) ([]store.Versioned, error) {
	name := store.LaneName(s.chain.Name, key.address)
	lane := store.Lanes.Get(s.Store, name)
	// The day's spending is stored with the attempts, so the caps hold across replicas and owe nothing to Redis.
	day := store.Spendings.Get(s.Store, name)
	batch, now := s.Batch(), s.Now()

	numbered, fresh := s.admit(batch, key.rules, records, day.Value, now)
	if err := s.proposeNonces(ctx, lane, key.address, fresh); err != nil {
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
		if a.err == nil {
			hash := crypto.Keccak256Hash(a.signed).Hex()
			batch.Decide(a.record, func(r *lifecycle.Record) bool { return lifecycle.Sign(r, a.nonce, hash, a.signed, now) })
		}
	}
	documents, err := claim(key.rules, lane, day, run, now)
	if err != nil {
		return nil, err
	}
	_, lost, err := batch.Commit(ctx, documents...)
	if err != nil {
		return nil, err
	}

	withdrawn := slices.ContainsFunc(lost, func(record store.Versioned) bool { return record.Try == nil })
	if len(run) < len(fresh) || (withdrawn && len(fresh) > 0) {
		// Some proposed nonces stay unused. Taking Redis back to the claims spares them a filler.
		claims := store.Lanes.Get(s.Store, name).Value
		s.redis.propose(ctx, s.chain.Name, key.address, nonce.Request{Floor: claims.Next, Holes: claims.Holes})
	}
	// One that has moved to another key meanwhile has a prompt of its own.
	gone := func(record store.Versioned) bool { return !s.wanted(record) || record.Try.Signer != key.address }
	return slices.DeleteFunc(lost, gone), keyErr
}

// admit returns the records to sign: those that have their nonce, and those that need one. What becomes of the others
// goes into the batch.
func (s *signer) admit(
	batch *flow.Batch, rules policy.Rules, records []store.Versioned, spent *recordpb.Spending, now time.Time,
) (numbered, fresh []*admitted) {
	spent = proto.CloneOf(spent)
	expire := func(r *lifecycle.Record) bool { return lifecycle.Expire(r, now) }
	for _, record := range records {
		needsNonce := record.Try.Nonce == nil
		if needsNonce && record.Transaction.Request.ExpiresAt != nil {
			expired := batch.Decide(record, expire)
			if expired {
				continue
			}
		}
		if needsNonce && !s.FitsToItsEnd(record.Record) {
			batch.Decide(record, lifecycle.HoldTooLarge)
			continue
		}
		admission := rules.Admit(record.Record, spent, now)
		for _, change := range admission.Changes {
			batch.Decide(record, change)
		}
		if admission.Try == nil {
			continue
		}
		a := &admitted{record: record, counted: admission.Counted}
		a.attempt = attempt{try: admission.Try, nonce: admission.Try.GetNonce()}
		if needsNonce {
			fresh = append(fresh, a)
		} else {
			numbered = append(numbered, a)
		}
	}
	return numbered, fresh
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

// claim marks a run's nonces in the lane and its amounts in the day, and returns those of the two that it changed.
// Nothing is taken until they are stored.
func claim(
	rules policy.Rules, lane store.LaneDocument, day store.Document[*recordpb.Spending], run []*admitted, now time.Time,
) ([]store.Pending, error) {
	if len(run) == 0 {
		return nil, nil
	}
	nonces := make([]uint64, len(run))
	counted := false
	for i, a := range run {
		nonces[i] = a.nonce
		if !a.counted {
			continue
		}
		counted = true
		if _, err := rules.Spend(day.Value, policy.Unsigned(a.try, nil, a.nonce), now); err != nil {
			return nil, err
		}
	}
	if !claimAll(lane.Value, nonces) {
		return nil, fmt.Errorf("the lane of %s cannot take the nonces %v", run[0].try.Signer, nonces)
	}
	if counted {
		return []store.Pending{lane, day}, nil
	}
	return []store.Pending{lane}, nil
}
