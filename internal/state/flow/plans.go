package flow

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/shape"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// A plan takes no nonce, so it needs no write of its own. It goes to the signer in its prompt, and is stored with the
// attempt. Until then only the planner's view has it, where it counts against its lane's room and funds.

// planAge is how long a plan in a prompt holds, so that a replayed one is ignored. The sweep stores it before that.
const planAge = 10 * time.Second

// Plan starts a record's try.
func (b *Batch) Plan(stored store.Versioned, try *recordpb.Try) {
	// A prompt has no room for the oracle's sealed answer.
	if storesItsPlan(stored.Record) || try.Screening != nil {
		b.Decide(stored, func(r *lifecycle.Record) bool { return lifecycle.Plan(r, try) })
		return
	}
	if planned, ok := presume(stored, try, b.flow.Now()); ok {
		b.plans = append(b.plans, planned)
		if b.flow.Observe != nil {
			b.flow.Observe(stored.Record, planned.Record)
		}
	}
}

// storesItsPlan is true where others must learn at once that a hold has ended, or that a debit's mint is under way.
func storesItsPlan(r *lifecycle.Record) bool {
	return r.Hold != recordpb.Hold_HOLD_UNSPECIFIED || r.Leg != nil || r.Ledger
}

func presume(stored store.Versioned, try *recordpb.Try, at time.Time) (store.Versioned, bool) {
	planned := store.Versioned{Record: proto.CloneOf(stored.Record), Revision: stored.Revision, Presumed: true}
	planned.Transaction.UpdatedAt = timestamppb.New(at)
	return planned, lifecycle.Plan(planned.Record, try)
}

func (b *Batch) handOver(ctx context.Context) {
	if len(b.plans) > 0 {
		b.flow.promptOrWarn(ctx, b.flow.View.Presume(b.plans))
	}
}

func planOf(r *lifecycle.Record) *queue.Plan {
	return &queue.Plan{
		At:         r.Transaction.UpdatedAt.AsTime(),
		Signer:     r.Try.Signer,
		MinedNonce: r.Try.MinedNonce,
		FromBlock:  r.Try.FromBlock,
		GasLimit:   r.Try.Order.GasLimit,
		FeeCap:     r.Try.Order.FeeCap,
		Tip:        r.Try.Order.Tip,
		Legacy:     r.Try.Order.Legacy,
	}
}

// withPlan returns a record with the try that a prompt brings, if that still holds.
func withPlan(stored store.Versioned, prompt queue.Prompt, now time.Time) store.Versioned {
	plan := prompt.Plan
	current := plan != nil && prompt.Revision == stored.Revision && now.Sub(plan.At).Abs() < planAge
	if !current || lifecycle.Next(stored.Record) != lifecycle.ToPlan || storesItsPlan(stored.Record) {
		return stored
	}
	try := token.Payload(stored.Record)
	try.Signer, try.MinedNonce, try.FromBlock = plan.Signer, plan.MinedNonce, plan.FromBlock
	try.Order = &recordpb.Order{
		Kind: lifecycle.Original, GasLimit: plan.GasLimit, FeeCap: plan.FeeCap, Tip: plan.Tip, Legacy: plan.Legacy,
	}
	if planned, ok := presume(stored, try, plan.At); ok && shape.Record(planned.Record) == nil {
		return planned
	}
	return stored
}

// KeepPlans gives records that were read anew the tries that were presumed on the same revisions.
func KeepPlans(read, earlier []store.Versioned) []store.Versioned {
	presumed := map[store.Ref]store.Versioned{}
	for _, record := range earlier {
		if record.Presumed {
			presumed[record.Ref()] = record
		}
	}
	for i, record := range read {
		if planned, ok := presumed[record.Ref()]; ok {
			read[i] = planned
		}
	}
	return read
}
