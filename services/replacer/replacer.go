// Package replacer prices replacements and cancellations, and fills the gaps in lanes.
package replacer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Deps is what the replacer uses.
type Deps struct {
	Flow    *flow.Flow
	Runner  *flow.Runner
	Chains  chain.Set
	Ledgers ledger.Set
}

// Run returns when ctx ends.
func Run(ctx context.Context, deps Deps) error { return deps.Runner.Run(ctx, Jobs(deps)) }

// Jobs returns the replacer's work, which all replicas share.
func Jobs(deps Deps) []flow.Job {
	jobs := ledgerJobs(deps)
	for _, name := range deps.Chains.Names() {
		r := replacer{Flow: deps.Flow, chain: deps.Chains[name]}
		jobs = append(jobs, flow.Job{Chain: name, Start: func() []flow.Worker {
			return []flow.Worker{{Name: "replacer", Queues: []bus.Queue{bus.Replace}, Step: r.step}}
		}})
	}
	return jobs
}

type replacer struct {
	*flow.Flow
	chain *chain.Client
}

// reading is what the chain says now of one lane.
type reading struct {
	lifecycle.Quote
	head  *chain.Block
	mined uint64
}

// step takes a prompt only as a hint of where to look. What is due comes from the records and the chain.
func (r replacer) step(ctx context.Context, prompts []queue.Prompt) (time.Duration, error) {
	if !r.May(lifecycle.Transact, r.chain.Name) {
		return flow.WhenPrompted, nil
	}
	prompted, gaps := map[string]bool{}, map[string][]uint64{}
	for _, prompt := range prompts {
		prompted[prompt.ID] = true
		if prompt.Reason == queue.Gap && prompt.Nonce != nil {
			gaps[prompt.ID] = append(gaps[prompt.ID], *prompt.Nonce)
		}
	}
	var errs []error
	for _, lane := range r.View.Lanes(r.chain.Name) {
		unmined := slices.DeleteFunc(lane.Unmined(), func(record store.Versioned) bool {
			return lifecycle.IsRaw(record.Record)
		})
		asked := slices.ContainsFunc(unmined, func(record store.Versioned) bool { return prompted[record.ID()] })
		if !asked || !r.MayTransact(r.chain.Name, lane.Signer) {
			continue
		}
		state, err := r.read(ctx, lane.Signer)
		if chain.IsOutage(err) {
			errs = append(errs, fmt.Errorf("reading the chain: %w", err))
			continue
		}
		if err != nil {
			// The nodes may refuse only this key, so the other lanes must not wait out a backoff. It is prompted again.
			due := slices.DeleteFunc(unmined, func(record store.Versioned) bool { return !prompted[record.ID()] })
			_, err = r.Apply(ctx, due, holdFor(err))
			errs = append(errs, err)
			continue
		}
		floor := r.wantedTip(ctx, unmined, state)
		if floor != nil {
			state.Market = state.Market.Above(floor)
		}
		errs = append(errs, r.replace(ctx, unmined, state))
		if floor != nil {
			errs = append(errs, r.shareFloor(ctx, floor))
		}
		for _, record := range unmined {
			errs = append(errs, r.fill(ctx, record, gaps[record.ID()], state))
		}
	}
	return flow.WhenPrompted, errors.Join(errs...)
}

// holdFor says that a node's refusal keeps a record from its next attempt.
func holdFor(refusal error) flow.Decision {
	why := "its next attempt cannot be priced: " + refusal.Error()
	return func(r *lifecycle.Record) bool {
		return lifecycle.Unmined(r) && r.Try.Order == nil && lifecycle.Hold(r, recordpb.Hold_HOLD_NODE_ERROR, why)
	}
}

func (r replacer) read(ctx context.Context, signer string) (state reading, err error) {
	if state.head, state.Market, err = r.chain.HeadAndMarket(ctx); err != nil {
		return state, err
	}
	nonce := r.chain.Nonces(ctx, []string{signer}, chain.Latest)[0]
	balances, err := r.chain.Balances(ctx, []string{signer}, chain.Latest)
	if err := errors.Join(nonce.Err, err); err != nil {
		return state, err
	}
	state.mined, state.Balance = uint64(nonce.Value), balances[0]
	gas, err := r.estimate(ctx, chain.Message{From: signer, To: signer}, state.head)
	state.CancelGas = cmp.Or(gas, chain.RevertingSelfCallGas)
	return state, err
}

// estimate returns a gas limit, or 0 for a message that cannot succeed.
func (r replacer) estimate(ctx context.Context, message chain.Message, head *chain.Block) (uint64, error) {
	answer := r.chain.Estimate(ctx, message)[0]
	switch chain.ClassOf(answer.Err) {
	case "":
		return r.chain.GasLimit(answer.Value, head), nil
	case chain.Reverted, chain.InsufficientFunds, chain.Invalid, chain.GasTooLow:
		return 0, nil
	default:
		return 0, answer.Err
	}
}

func (r replacer) replace(ctx context.Context, unmined []store.Versioned, state reading) error {
	batch, rules := r.Batch(), r.chain.Rules()
	var behindStuck bool
	var outage error
	for _, stored := range unmined {
		nonce := stored.Try.GetNonce()
		if nonce < state.mined {
			continue
		}
		cause := lifecycle.Due(stored.Record, rules, nonce == state.mined, state.head.Height(), r.Now())
		outbid := behindStuck && state.Market.Outbids(lifecycle.FeesOf(lifecycle.Newest(stored.Record)))
		if cause == lifecycle.NoCause && outbid {
			cause = lifecycle.Outbid
		}
		if cause == lifecycle.NoCause {
			continue
		}
		quote := state.Quote
		if cause == lifecycle.GasTooLow {
			var err error
			quote.FreshGas, err = r.estimate(ctx, chain.MessageOf(stored.Try, 0), state.head)
			if chain.IsOutage(err) {
				outage = err
				continue
			}
			if err != nil {
				batch.Decide(stored, holdFor(err))
				continue
			}
		}
		batch.Decide(stored, func(record *lifecycle.Record) bool {
			changed := lifecycle.Replace(record, cause, quote, rules, r.Now())
			behindStuck = behindStuck || (nonce == state.mined && record.Try.Order != nil)
			return changed
		})
	}
	// A record that lost has changed, and the watcher asks again if it is still due.
	_, _, err := batch.Commit(ctx)
	return errors.Join(outage, err)
}

// fill spends the nonces that hold up a record and that nothing else will spend.
func (r replacer) fill(ctx context.Context, blocked store.Versioned, nonces []uint64, state reading) error {
	if len(nonces) == 0 {
		return nil
	}
	fromBlock, err := r.chain.FromBlock(ctx, state.head.Height())
	if err != nil {
		return err
	}
	// The claims are read before the records. A nonce that is claimed in between fails the write.
	claims := store.Lanes.Get(r.Store, store.LaneName(r.chain.Name, blocked.Try.Signer))
	lane := r.View.Lane(r.chain.Name, blocked.Try.Signer)
	offer := state.Market.Price(fees.Fast).Under(r.chain.MaxFee)
	batch := r.Batch()
	slices.Sort(nonces)
	for _, nonce := range slices.Compact(nonces) {
		// Only a later nonce shows that a pledged one's attempt is not still on its way.
		isGap := nonce >= state.mined && nonce < min(claims.Value.Next, blocked.Try.GetNonce()) && !lane.Holds(nonce)
		if isGap && batch.Len() < queue.MaxBatch {
			// A nonce that is claimed and yet held by nothing was spent in a block that is gone.
			lifecycle.Claim(claims.Value, nonce)
			order := lifecycle.NewOrder(lifecycle.Original, state.CancelGas, offer, state.Market.Legacy)
			batch.Create(lifecycle.Filler(blocked.Record, nonce, fromBlock, order, r.Now()))
		}
	}
	won, _, err := batch.Commit(ctx, claims)
	if len(won) > 0 {
		r.Log.Info("filling a gap", "chain", r.chain.Name, "signer", lane.Signer, "nonce", won[0].Try.GetNonce(),
			"count", len(won))
	}
	return err
}
