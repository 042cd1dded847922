package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// quoteTokens adds to a quote what the settings and the numbers of its tokens say.
func (i inspectService) quoteTokens(
	ctx context.Context, client *chain.Client, r *lifecycle.Record, signers []string, quote *txmeshv1.Quote,
) error {
	if !lifecycle.MovesTokens(r) {
		return nil
	}
	quote.Warnings = token.Warnings(r.Transaction.Request, client.DeadEnds())
	numbers, err := readStocks(ctx, client, r, signers, quote.Failure)
	if err != nil {
		return err
	}
	if revert := quote.Failure; revert != nil {
		revert.Kind = token.Diagnose(r, quote.Signer, revert, func(s token.Stock) *big.Int { return numbers[s] })
		isKey := func(address string) bool { return lifecycle.FindKey(i.Flow.KeysOf(client.Name), address) != nil }
		draw, mendable := token.Lacking(r, r.Pin, revert, isKey)
		if settings := client.TokenAt(draw.Contract); mendable && settings.WaitFor > 0 {
			quote.HeldBy = fmt.Sprintf("it would wait for up to %s, as %s", settings.WaitFor, draw.Describe(settings.Name))
		}
	}
	if r.Token == nil {
		return nil
	}
	most := token.Available(numbers, units.Stored(r.Token.Amount), quote.Failure == nil)
	if most == nil {
		return nil
	}
	decimals, err := client.Decimals(ctx, r.Token.Contract)
	quote.Available = units.Whole(most, decimals)
	return err
}

// readStocks returns those that a record needs with any of the signers, and that its token has. Of a sequence it reads
// only the step that reverted.
func readStocks(
	ctx context.Context, client *chain.Client, r *lifecycle.Record, signers []string, revert *txmeshv1.Failure,
) (map[token.Stock]*big.Int, error) {
	var survey chain.Survey
	for _, signer := range signers {
		for _, draw := range token.Needs(r, signer, cmp.Or(revert, new(txmeshv1.Failure))) {
			needless := draw.Measure == token.Paused && revert == nil
			if !needless && !slices.Contains(survey.Stocks, draw.Stock) {
				survey.Stocks = append(survey.Stocks, draw.Stock)
			}
		}
	}
	numbers := map[token.Stock]*big.Int{}
	for n, reading := range client.Survey(ctx, survey).Stocks {
		switch {
		case reading.Err == nil:
			numbers[survey.Stocks[n]] = reading.Value
		case !errors.Is(reading.Err, chain.ErrNoToken) && chain.IsOutage(reading.Err):
			return nil, reading.Err
		}
	}
	return numbers, nil
}
