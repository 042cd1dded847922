package gateway

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// DryRunTransaction is a method of its own, and no field of the request, so that no gateway can take it for a submit.
func (i inspectService) DryRunTransaction(ctx context.Context, request *intake.Request) (*txmeshv1.Quote, error) {
	if err := receive(ctx, request); err != nil {
		return nil, err
	}
	record, stored, err := i.Intake.Preview(ctx, clientOf(ctx), request)
	switch {
	case err != nil:
		return nil, err
	case stored:
		shown := i.situation.Snapshot().Transaction(ctx, record)
		return &txmeshv1.Quote{Request: shown.Request, Existing: shown}, nil
	}
	if err := i.resolve(ctx, record); err != nil {
		return nil, err
	}
	if failure := record.Transaction.Failure; failure != nil {
		return &txmeshv1.Quote{Request: record.Transaction.Request, Failure: failure}, nil
	}
	if record.Ledger {
		return i.ledgerQuote(ctx, record)
	}
	client := i.Chains[record.Transaction.Chain]
	signers := i.signersOf(record)
	if len(signers) == 0 {
		return nil, fault.New(fault.Precondition, "chain", "%s has no signing key to simulate with", client.Name)
	}
	if err := i.screen(ctx, client, record, signers[0]); err != nil {
		return nil, err
	}
	quote, err := i.quote(ctx, client, record, signers)
	if err != nil {
		return nil, unreadable(client, err)
	}
	if err := i.quoteTokens(ctx, client, record, signers, quote); err != nil {
		return nil, unreadable(client, err)
	}
	// What it waits for may mend a revert. A debit cannot, and is not made for a request that reverts.
	quote.HeldBy = cmp.Or(record.Transaction.HeldBy, quote.HeldBy)
	if quote.HeldBy == "" && quote.Failure == nil && lifecycle.Debits(record) {
		quote.HeldBy = "it waits until its debit has settled, and the hold has passed"
	}
	return quote, nil
}

// screen asks the chain's oracle, if it has one.
func (i inspectService) screen(ctx context.Context, client *chain.Client, r *lifecycle.Record, signer string) error {
	rules := i.Flow.Rules.Get().Controls
	oracle := rules.OracleOf(r)
	if oracle == "" {
		return nil
	}
	parties := rules.EffectOf(r, signer).Parties()
	listed, err := client.Screen(ctx, oracle, parties).Among(parties)
	if err != nil {
		return fault.New(fault.Unavailable, "", "it would wait, since %v", err)
	}
	if len(listed) > 0 {
		return intake.Refusal(controls.Listed(client.Name, listed))
	}
	return nil
}

// resolve ends a previewed record if its time has passed, or one that it awaits has ended without success.
func (i inspectService) resolve(ctx context.Context, r *lifecycle.Record) error {
	if lifecycle.Expire(r, i.Flow.Now()) || len(r.Awaited) == 0 {
		return nil
	}
	awaited, err := i.Flow.Read(ctx, r.Awaited, true)
	states := map[string]txmeshv1.State{}
	for n, record := range awaited {
		states[r.Awaited[n]] = record.GetTransaction().GetState()
	}
	lifecycle.Resolve(r, states, i.Flow.Now())
	return err
}

// signersOf lists the keys that the orchestrator could choose from.
func (i inspectService) signersOf(r *lifecycle.Record) (signers []string) {
	if only := cmp.Or(r.GetTry().GetSigner(), r.Pin); only != "" {
		return []string{only}
	}
	for _, key := range i.Flow.KeysOf(r.Transaction.Chain) {
		if lifecycle.Serves(key) {
			signers = append(signers, key.Address)
		}
	}
	return signers
}

// quote simulates with one key after another, as only some may have the role, the tokens or the funds.
func (i inspectService) quote(
	ctx context.Context, client *chain.Client, r *lifecycle.Record, signers []string,
) (*txmeshv1.Quote, error) {
	head, market, err := client.HeadAndMarket(ctx)
	if err != nil {
		return nil, err
	}
	balances, err := client.Balances(ctx, signers, chain.Latest)
	if err != nil {
		return nil, err
	}
	request := r.Transaction.Request
	blockGas := uint64(head.GasLimit)
	try := r.Try
	limit := lifecycle.Newest(r).GetGasLimit()
	offer := lifecycle.FeesOf(lifecycle.Newest(r))
	if !lifecycle.IsRaw(r) {
		try = token.Payload(r)
		limit = request.GasLimit
		offer = market.Price(lifecycle.SpeedOf(r)).Under(client.MaxFee)
	}
	price := fees.Min(offer.Cap, new(big.Int).Add(market.Base, offer.Tip))
	dataFee := market.DataFee(lifecycle.PayloadSize(try))

	var quotes []*txmeshv1.Quote
	for n, signer := range signers {
		try.Signer = signer
		estimate := client.Estimate(ctx, chain.MessageOf(try, limit))[0]
		q := &txmeshv1.Quote{Request: request, Signer: signer}
		gas, failure := uint64(estimate.Value), estimate.Err
		gasLimit := cmp.Or(limit, client.Margin().Limit(gas, 0, blockGas))
		failure = cmp.Or(failure, chain.CheckGas(gas, gasLimit, blockGas))
		switch chain.ClassOf(failure) {
		case "":
			q.GasEstimate = gas
			q.GasLimit = gasLimit
			q.MaxFeePerGas = offer.Cap.String()
			q.MaxPriorityFeePerGas = offer.Tip.String()
			q.ExpectedFee = fees.Cost(gas, price, dataFee).String()
			maxFee := fees.Cost(gasLimit, offer.Cap, dataFee)
			q.MaxFee = maxFee.String()
			if need := new(big.Int).Add(maxFee, units.Stored(try.Value)); need.Cmp(balances[n]) > 0 {
				q.HeldBy = fmt.Sprintf("it needs %s, which is more than %s has", units.Ether(need), signer)
			} else if market.Least().Cmp(offer.Cap) > 0 {
				q.HeldBy = fmt.Sprintf("inclusion costs %s, and it may offer %s", units.Gwei(market.Least()),
					units.Gwei(offer.Cap))
			}
			q.HeldBy = cmp.Or(i.stoppedBy(client.Name, signer), q.HeldBy)
			if q.HeldBy == "" {
				return q, nil
			}
		case chain.InsufficientFunds:
			q.HeldBy = signer + " has too little to simulate it with"
		case chain.Reverted, chain.GasTooLow, chain.Invalid:
			q.Failure = chain.Revert(i.Decoders[client.Name], failure)
			q.Failure.Reason = lifecycle.ReasonReverted
		default:
			return nil, failure
		}
		quotes = append(quotes, q)
	}
	passing := slices.IndexFunc(quotes, func(q *txmeshv1.Quote) bool { return q.Failure == nil })
	return quotes[max(passing, 0)], nil
}
