package signer

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// reviewer looks again at what waits for a seal or for approval, at the start and whenever the rules change.
type reviewer struct {
	*gate
	reviewed *config.Rules
}

func (r *reviewer) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	rules := r.Rules.Get()
	if rules == r.reviewed || !r.May(lifecycle.ChangeRequests, r.chain) {
		return time.Second, nil
	}
	waiting := r.View.Among(r.chain, math.MaxInt, func(class store.Class) bool {
		held := class.Hold == recordpb.Hold_HOLD_APPROVAL || class.Hold == recordpb.Hold_HOLD_SEAL
		return held && class.Stage == lifecycle.ToWait
	})
	for entries := range slices.Chunk(waiting, queue.MaxBatch) {
		records, err := r.Load(ctx, store.Refs(entries))
		if err != nil {
			return 0, err
		}
		p, err := r.open(ctx, records)
		if err != nil {
			return 0, err
		}
		if _, err := r.Apply(ctx, records, p.review); err != nil {
			return 0, err
		}
	}
	r.reviewed = rules
	return time.Second, nil
}

func (p *passage) review(r *lifecycle.Record) bool {
	if p.vouch(r) != nil {
		return false
	}
	if lifecycle.AwaitsApproval(r) {
		return lifecycle.RequireApproval(r, p.rules.Need(r, p.rules.EffectOf(r, r.Pin), p.Seals), p.now)
	}
	return lifecycle.Trust(r, p.now)
}
