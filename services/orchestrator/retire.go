package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// sweepEvery is how often a sweep that failed, or that fees have outrun, is made anew.
	sweepEvery = 10 * time.Minute
	// tokenSweepGas is what the coins leave behind for each token that could not be moved yet.
	tokenSweepGas = 200_000
	// tokenSweepBytes is the calldata of that.
	tokenSweepBytes = 68
)

// sweep moves one of a retired key's assets, once its lane has drained: each token, and last the coins that pay for
// that. It passes over an asset that cannot be moved, and returns what stands in the way, and whether none is left.
func (t *treasurer) sweep(ctx context.Context, key *recordpb.Key, wei *big.Int) (_ string, emptied bool, _ error) {
	draining := t.View.Among(t.chain.Name, 1, func(class store.Class) bool {
		// A sweep that the nodes will not simulate has no nonce, so nothing need wait for it.
		aside := class.Client == lifecycle.MeshClient && class.State == lifecycle.Queued &&
			class.Hold == recordpb.Hold_HOLD_NODE_ERROR
		return class.Signer == key.Address && !aside
	})
	for _, entry := range draining {
		if entry.Hold != recordpb.Hold_HOLD_UNSPECIFIED {
			const format = "its sweep waits for transaction %s, which is held; mend what holds that, or cancel it"
			return fmt.Sprintf(format, entry.ID), false, nil
		}
	}
	if len(draining) > 0 {
		return "", false, nil
	}
	var problems []string
	var leftBehind uint64
	tokens := slices.Sorted(maps.Keys(t.chain.Tokens))
	for i, asset := range append(tokens, "coins") {
		var request *intake.Request
		var err error
		if i < len(tokens) {
			request, err = t.sweepOfToken(ctx, key, asset)
		} else {
			request, err = t.sweepOfCoins(ctx, key, wei, leftBehind)
		}
		if err == nil && request == nil {
			continue
		}
		if err == nil {
			err = t.submitSweep(ctx, key, asset, request)
		} else if !chain.IsOutage(err) {
			err = stuckAsset(err.Error())
		}
		if _, stuck := errors.AsType[stuckAsset](err); stuck {
			const format = "sweeping %s failed, and is tried every %s: %v"
			problems = append(problems, fmt.Sprintf(format, asset, sweepEvery, err))
		} else if !fault.Is(err, fault.Conflict) {
			return strings.Join(problems, "; "), false, err
		}
		leftBehind++
	}
	return strings.Join(problems, "; "), leftBehind == 0, nil
}

// stuckAsset is why one asset cannot be swept.
type stuckAsset string

func (s stuckAsset) Error() string { return string(s) }

// submitSweep returns nil if the sweep is under way. A conflict means that the asset has had its turn in this period.
func (t *treasurer) submitSweep(ctx context.Context, key *recordpb.Key, asset string, request *intake.Request) error {
	period := t.Now().Truncate(sweepEvery)
	request.IdempotencyKey = fmt.Sprintf("sweep %s %s %s %d", t.chain.Name, key.Address, asset, period.Unix())
	request.ExpiresAt = timestamppb.New(period.Add(2 * sweepEvery))
	result := t.intake.Submit(ctx, lifecycle.MeshClient, request)[0]
	tx := result.Transaction
	switch {
	case fault.Is(result.Err, fault.Invalid), fault.Is(result.Err, fault.Precondition):
		return stuckAsset(result.Err.Error())
	case tx.GetFailure() != nil:
		return stuckAsset(tx.Failure.Detail)
	case tx.GetHeldBy() != "":
		return stuckAsset(tx.HeldBy)
	case tx.GetState() == lifecycle.Succeeded:
		return fault.New(fault.Conflict, "", "as much is there again after transaction %s", tx.Id)
	}
	return result.Err
}

// sweepOfToken returns no request if the key has none.
func (t *treasurer) sweepOfToken(ctx context.Context, key *recordpb.Key, asset string) (*intake.Request, error) {
	base, whole, err := t.chain.TokenBalance(ctx, t.chain.Tokens[asset].Address, key.Address, chain.Latest)
	if errors.Is(err, chain.ErrNoToken) || (err == nil && base.Sign() == 0) {
		return nil, nil
	}
	transfer := &txmeshv1.Transfer{Token: asset, From: key.Address, To: key.SweepTo, Amount: whole}
	action := &txmeshv1.SubmitTransactionRequest_Transfer{Transfer: transfer}
	return &intake.Request{Chain: t.chain.Name, Signer: key.Address, Action: action}, err
}

// sweepOfCoins returns no request if what is left is not worth its fee.
func (t *treasurer) sweepOfCoins(
	ctx context.Context, key *recordpb.Key, wei *big.Int, leftBehind uint64,
) (*intake.Request, error) {
	if wei.Sign() == 0 {
		return nil, nil
	}
	head, market, err := t.chain.HeadAndMarket(ctx)
	if err != nil {
		return nil, err
	}
	probe := &recordpb.Try{Signer: key.Address, To: key.SweepTo, Value: "1"}
	estimate := t.chain.Estimate(ctx, chain.MessageOf(probe, 0))[0]
	if estimate.Err != nil {
		return nil, fmt.Errorf("simulating a sweep to %s: %w", key.SweepTo, estimate.Err)
	}
	// Twice the fee stays behind, so that the sweep can be replaced.
	gas := t.chain.GasLimit(estimate.Value, head) + leftBehind*tokenSweepGas
	fee := fees.Cost(gas, market.Price(fees.Fast).Cap, market.DataFee(0))
	fee = fees.Cost(leftBehind, market.DataFee(tokenSweepBytes), fee)
	reserve := fee.Lsh(fee, 1)
	value := new(big.Int).Sub(wei, reserve)
	if value.Cmp(reserve) <= 0 {
		return nil, nil
	}
	return payment(t.chain.Name, key.Address, key.SweepTo, value), nil
}
