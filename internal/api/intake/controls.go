package intake

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/store"
)

// alertWithin bounds what a refusal's alert adds to its answer.
const alertWithin = time.Second

// Refusal tells a client which control its request breaks.
func Refusal(rule error) error {
	return fault.New(fault.Forbidden, "request", "is refused by %v", rule)
}

// fixDecimals notes the decimals of the tokens that a record calls, since the signer reaches no node.
func (a *admission) fixDecimals(ctx context.Context, client *chain.Client, r *lifecycle.Record) error {
	rules := a.Flow.Rules.Get().Controls
	if !controls.ByClient(r) || r.Token != nil {
		return nil
	}
	for _, contract := range rules.EffectOf(r, r.Pin).Called {
		decimals, err := once(a, "decimals "+client.Name+contract, func() (uint8, error) {
			return client.Decimals(ctx, contract)
		})
		switch {
		case err == nil && r.Decimals == nil:
			r.Decimals = map[string]uint32{contract: uint32(decimals)}
		case err == nil:
			r.Decimals[contract] = uint32(decimals)
		case rules.Concern(r) && !errors.Is(err, chain.ErrNoToken):
			return unreachable("call.data", client, err)
		}
	}
	return nil
}

// applyControls tells a client now what the signer would say later, and has a record wait that needs approval.
func (a *admission) applyControls(r *lifecycle.Record, now time.Time) error {
	rules := a.Flow.Rules.Get().Controls
	if lifecycle.Internal(a.client) || !rules.Concern(r) {
		return nil
	}
	if r.Pin == "" && controls.ByClient(r) {
		r.Pin = rules.KeyFor(r, rules.EffectOf(r, ""), a.keysOf(r.Transaction.Chain))
	}
	effect := rules.EffectOf(r, r.Pin)
	if err := rules.Check(r, effect); err != nil {
		return Refusal(err)
	}
	day, _ := once(a, "day", func() (*recordpb.Spending, error) {
		return store.Spendings.Get(a.Flow.Store, store.ClientName(a.client)).Value, nil
	})
	// Only what is signed has been counted, so this refuses no request that the signer would take today.
	if err := controls.Spend(proto.CloneOf(day), rules.Charges(r, effect), now); err != nil {
		return Refusal(err)
	}
	lifecycle.AcceptForApproval(r, rules.Need(r, effect, a.Flow.Seals), now)
	return nil
}

// alertRefusal tells the operator of the first of a client's requests that a control has refused.
func (in *Intake) alertRefusal(ctx context.Context, client string, items []*item) {
	for _, it := range items {
		if !fault.Is(it.err, fault.Forbidden) {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, alertWithin)
		trouble := alert.Trouble{Kind: alert.PolicyRefusal, Subject: client, Cause: it.err.Error()}
		if err := alert.RaiseSeldom(ctx, in.Flow, it.request.Chain, trouble); err != nil {
			in.Flow.Log.Warn("a refusal has no alert", "error", err)
		}
		cancel()
		return
	}
}
