package bank

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/ledger"
)

// burnableOnLedger returns what the holder of an issue has, no earlier than its mint. It is nil for a redeem, and if
// the mesh cannot sign for the holder.
func burnableOnLedger(ctx context.Context, client *ledger.Client, r *lifecycle.Record, floor uint64) (*big.Int, error) {
	holder := lifecycle.Holder(r)
	if !lifecycle.Debits(r) || !slices.Contains(client.Currencies[r.Token.Contract].Users, holder) {
		return nil, nil
	}
	account, err := client.Latest(ctx, holder, max(floor, r.Transaction.Certificate.BlockNumber))
	if errors.Is(err, ledger.ErrBehind) {
		return nil, errBehind
	}
	return big.NewInt(account.GetUserDetails().GetBalance().GetValue()), err
}

// readLedgerSupply takes what each token manager of ours has issued, all at one round.
func (a reconciler) readLedgerSupply(ctx context.Context) error {
	for name, client := range a.ledgers {
		for symbol, currency := range client.Currencies {
			if !client.Tokens[symbol].Dollars || currency.Manager == "" {
				continue
			}
			manager, err := client.Newest(ctx, currency.Manager)
			if round, read := a.heads[name]; read && err == nil {
				manager, err = client.At(ctx, currency.Manager, round)
			}
			if err != nil {
				return fmt.Errorf("reading the supply of %s on %s: %w", symbol, name, err)
			}
			supply := decimal.New(manager.GetTokenManagerDetails().GetIssuedTokens().GetValue(), -int32(currency.Decimals))
			a.heads[name] = uint64(manager.RoundId)
			a.decimals[[2]string{name, symbol}] = int32(currency.Decimals)
			a.Supply[fmt.Sprintf("%s on %s, at round %d", symbol, name, manager.RoundId)] = supply
			a.Unexplained = a.Unexplained.Add(supply)
		}
	}
	return nil
}

// tookOnLedger reports whether an attempt had succeeded when the supply was read.
func (a reconciler) tookOnLedger(ctx context.Context, name, hash string) bool {
	success := a.ledgers[name].LookEverywhere(ctx, []string{hash}).Success
	return success != nil && success.Certificate.BlockNumber <= a.heads[name]
}
