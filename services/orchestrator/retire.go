package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/chain"
	"github.com/txmesh/txmesh/internal/fault"
	"github.com/txmesh/txmesh/internal/fees"
	"github.com/txmesh/txmesh/internal/intake"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// sweepEvery is how often a sweep that failed, or that fees have outrun, is made anew.
const sweepEvery = 10 * time.Minute

// sweep moves one of a retired key's assets, once its lane has drained: each token, and last the coins that
// pay for that. It returns what stands in the way.
func (t *treasurer) sweep(ctx context.Context, key *recordpb.Key, balance *big.Int) (string, error) {
	draining := t.View.Select(func(entry *store.Entry) bool { return entry.Chain == t.chain.Name && entry.Signer == key.Address })
	if i := slices.IndexFunc(draining, func(entry *store.Entry) bool { return entry.Hold != recordpb.Hold_HOLD_UNSPECIFIED }); i >= 0 {
		return fmt.Sprintf("its sweep waits for transaction %s, which is held; mend what holds that, or cancel it", draining[i].ID), nil
	} else if len(draining) > 0 {
		return "", nil
	}
	asset, request, err := t.nextSweep(ctx, key, balance)
	if err != nil {
		return "", err
	}
	if request == nil {
		t.emptied[key.Address] = t.Now()
		return "", nil
	}
	period := t.Now().Truncate(sweepEvery)
	request.IdempotencyKey = fmt.Sprintf("sweep %s %s %s %d", t.chain.Name, key.Address, asset, period.Unix())
	request.ExpiresAt = timestamppb.New(period.Add(2 * sweepEvery))
	result := t.intake.Submit(ctx, lifecycle.MeshClient, request)[0]
	if failure := result.Transaction.GetFailure(); failure != nil {
		return fmt.Sprintf("sweeping %s failed, and is tried every %s: %s", asset, sweepEvery, failure.Detail), nil
	}
	if fault.Is(result.Err, fault.Conflict) {
		return "", nil
	}
	return "", result.Err
}

// nextSweep returns no request if nothing is left that is worth its fee.
func (t *treasurer) nextSweep(ctx context.Context, key *recordpb.Key, balance *big.Int) (string, *intake.Request, error) {
	for _, name := range slices.Sorted(maps.Keys(t.chain.Tokens)) {
		base, whole, err := t.chain.TokenBalance(ctx, t.chain.Tokens[name].Address, key.Address, chain.Latest)
		if err != nil && !errors.Is(err, chain.ErrNoToken) {
			return "", nil, err
		}
		if err == nil && base.Sign() > 0 {
			transfer := &txmeshv1.Transfer{Token: name, From: key.Address, To: key.SweepTo, Amount: whole}
			return name, &intake.Request{Chain: t.chain.Name, Signer: key.Address, Action: &txmeshv1.SubmitTransactionRequest_Transfer{Transfer: transfer}}, nil
		}
	}
	if balance.Sign() == 0 {
		return "", nil, nil
	}
	head, err := t.chain.Block(ctx, chain.Latest)
	if err != nil {
		return "", nil, err
	}
	market, err := t.chain.Market(ctx, head)
	if err != nil {
		return "", nil, err
	}
	estimate := t.chain.Estimate(ctx, chain.MessageOf(&recordpb.Try{Signer: key.Address, To: key.SweepTo, Value: "1"}, 0))[0]
	if estimate.Err != nil {
		return "", nil, fmt.Errorf("simulating a sweep to %s: %w", key.SweepTo, estimate.Err)
	}
	// Twice the fee stays behind, so that the sweep can be replaced.
	gas := t.chain.Margin().Limit(uint64(estimate.Value), 0, uint64(head.GasLimit))
	reserve := fees.Cost(2*gas, market.Price(fees.Fast).Cap, new(big.Int))
	value := new(big.Int).Sub(balance, reserve)
	if value.Cmp(reserve) <= 0 {
		return "", nil, nil
	}
	return "coins", payment(t.chain.Name, key.Address, key.SweepTo, value), nil
}
