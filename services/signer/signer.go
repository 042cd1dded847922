// Package signer checks its policy, takes nonces, signs, and stores each attempt before anyone can send it. It is the
// only holder of signing keys, and reaches no node.
package signer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// maxRounds bounds the races with other replicas in one step.
	maxRounds = 10
	// maxBatchData bounds the calldata in one atomic write.
	maxBatchData = 1 << 20
)

// Deps is what the signer uses.
type Deps struct {
	Flow   *flow.Flow
	Runner *flow.Runner
	Chains map[string]*config.Chain
	Marks  *marks.Marks
	Nonces Proposer
	Keys   Custody
	// Ledgers list their accounts, whose keys LedgerKeys reaches.
	Ledgers    map[string]*config.Chain
	LedgerKeys keys.P256Custody
	// Mesh keeps this mesh's nonces apart from another's in the same Redis.
	Mesh string
	// Pledges says that two single writes are faster than an atomic batch, as they are on one NATS node.
	Pledges bool
}

// Run returns when ctx ends.
func Run(ctx context.Context, deps Deps) error { return deps.Runner.Run(ctx, Jobs(deps)) }

// Jobs returns the signer's work, which all replicas share.
func Jobs(deps Deps) []flow.Job {
	f := deps.Flow
	ring := newKeyring(f.Store, f.Seals, deps.Keys)
	nonces := &redis{proposer: deps.Nonces, mesh: deps.Mesh}
	jobs := ledgerJobs(deps)
	for _, name := range slices.Sorted(maps.Keys(deps.Chains)) {
		g := newGate(f, deps.Chains[name], deps.Marks)
		s := &signer{Flow: f, chain: deps.Chains[name], gate: g, redis: nonces, ring: ring, pledges: deps.Pledges}
		jobs = append(jobs, flow.Job{Chain: name, Start: func() []flow.Worker {
			check := &keyCheck{Flow: f, ring: ring, chain: name}
			return []flow.Worker{
				{Name: "signer", Queues: []bus.Queue{bus.Issue, bus.Redeem, bus.Transfer, bus.Call}, Step: s.step},
				{Name: "key check", Step: check.step},
				{Name: "reviewer", Step: (&reviewer{gate: g}).step},
			}
		}})
	}
	return append(jobs, flow.Job{Start: func() []flow.Worker {
		check := &redisCheck{Flow: f, redis: nonces}
		return []flow.Worker{{Name: "Redis check", Step: check.step}}
	}})
}

type signer struct {
	*flow.Flow
	chain   *config.Chain
	gate    *gate
	redis   *redis
	ring    *keyring
	remote  remoteLanes
	pledges bool
}

func (s *signer) step(ctx context.Context, prompts []queue.Prompt) (time.Duration, error) {
	// The sweep prompts again once the chain, or a paused key, is resumed.
	if !s.May(lifecycle.Transact, s.chain.Name) {
		return flow.WhenPrompted, nil
	}
	records, err := s.Prompted(ctx, prompts)
	if err != nil {
		return 0, err
	}
	lanes := map[string][]store.Versioned{}
	for _, record := range records {
		if s.wanted(record) {
			lanes[record.Try.Signer] = append(lanes[record.Try.Signer], record)
		}
	}
	var errs []error
	for _, address := range slices.Sorted(maps.Keys(lanes)) {
		if key := store.Keys.Get(s.Store, address).Value; key.Address != "" && !keys.IsWrapped(key) {
			s.signApart(ctx, address, lanes[address])
		} else {
			errs = append(errs, s.signLane(ctx, address, lanes[address]))
		}
	}
	return flow.WhenPrompted, errors.Join(errs...)
}

func (s *signer) wanted(record store.Versioned) bool {
	return lifecycle.Next(record.Record) == lifecycle.ToSign && record.Transaction.Chain == s.chain.Name &&
		s.MayTransact(s.chain.Name, record.Try.Signer)
}

func (s *signer) signLane(ctx context.Context, address string, records []store.Versioned) error {
	// The key comes before the nonces, so an outage of Vault leaves none proposed and unused.
	opened, err := s.ring.get(ctx, address, s.chain.Name)
	if fault, faulty := errors.AsType[keyFault](err); faulty {
		return s.hold(ctx, address, records, fault)
	}
	if err != nil {
		return err
	}
	key := newSigningKey(address, opened, s.chain, s.Rules.Get().Signer)
	err = s.signAll(ctx, key, records)
	if _, ofTheKey := errors.AsType[signingError](err); err == nil || ofTheKey {
		return err
	}
	// What cannot be stored while the archive is down must not keep the others from being signed.
	if others := slices.DeleteFunc(slices.Clone(records), needsArchive); len(others) < len(records) {
		return errors.Join(err, s.signAll(ctx, key, others))
	}
	return err
}

func needsArchive(record store.Versioned) bool {
	return record.Try.Nonce == nil && (record.Pack != nil || lifecycle.MayBeRepeat(record.Record))
}

func (s *signer) signAll(ctx context.Context, key signingKey, records []store.Versioned) error {
	for losses := 0; len(records) > 0; {
		count := batchLength(records)
		again, err := s.signBatch(ctx, key, records[:count])
		if err != nil {
			return err
		}
		if len(again) > 0 {
			losses++
		}
		if losses == maxRounds {
			return flow.ErrContended
		}
		records = append(again, records[count:]...)
	}
	return nil
}

// batchLength is how many of the records go into the next atomic write.
func batchLength(records []store.Versioned) int {
	count, size, written := 0, 0, 0
	for count < len(records) && written < queue.MaxBatch && size < maxBatchData {
		size += lifecycle.PayloadSize(records[count].Try)
		written += 1 + len(records[count].Pack.GetMembers())
		count++
	}
	return count
}

// hold says why a key's records wait. The sweep prompts for them again, until the key opens.
func (s *signer) hold(ctx context.Context, address string, records []store.Versioned, fault keyFault) error {
	_, err := s.Apply(ctx, records, func(r *lifecycle.Record) bool {
		return r.GetTry().GetSigner() == address && lifecycle.LackKey(r, string(fault))
	})
	trouble := alert.Trouble{Kind: alert.KeyUnavailable, Subject: address, Cause: string(fault)}
	return errors.Join(err, alert.Set(ctx, s.Flow, s.chain.Name, trouble))
}
