package intake

import (
	"cmp"
	"context"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/queue"
)

// maxCents is what an ACH entry has digits for.
const maxCents = 9_999_999_999

// dollars checks an amount in its normal form, if an account is named.
func dollars(action string, account *string, amount string) error {
	if *account == "" {
		return nil
	}
	// The text is not repeated, as it may be an account's number.
	*account = strings.ToLower(strings.TrimSpace(*account))
	if !queue.ValidID.MatchString(*account) {
		return invalid(action+".bank_account", "is not an id that POST /v1/bank-accounts gave")
	}
	switch cents := decimal.RequireFromString(amount).Shift(2); {
	case !cents.IsInteger():
		return invalid(action+".amount", "%s has a fraction of a cent, which no bank can move", units.Quote(amount))
	case cents.GreaterThan(decimal.NewFromInt(maxCents)):
		return invalid(action+".amount", "is more than the %s that one ACH entry holds", lifecycle.Dollars(maxCents))
	}
	return nil
}

// admitAccount checks the token and the bank account, and fixes the cents.
func (a *admission) admitAccount(ctx context.Context, client *config.Chain, r *lifecycle.Record) error {
	request := r.Transaction.Request
	action, name := lifecycle.TokenOf(request)
	settings := client.Tokens[*name]
	if !settings.Dollars {
		return fault.New(fault.Precondition, action+".bank_account", "%s on %s is not set up to stand for dollars",
			settings.Name, client.Name)
	}
	id := lifecycle.BankAccount(request)
	account, err := once(a, "account "+id, func() (bank.Account, error) {
		return bank.FetchAccount(ctx, a.Flow, a.client, id)
	})
	if err != nil {
		return err
	}
	if account.Value.Shown == nil || account.Value.Erased {
		return invalid(action+".bank_account", "none of your bank accounts has this id")
	}
	if why := bank.WhyClosed(account.Value); why != "" {
		return fault.New(fault.Precondition, action+".bank_account",
			"%s; if it may be used again, POST /v1/bank-accounts/%s:reopen", why, id)
	}
	cents := decimal.RequireFromString(cmp.Or(request.GetIssue().GetAmount(), request.GetRedeem().GetAmount())).Shift(2)
	r.Leg.Cents = uint64(cents.IntPart())
	return nil
}

// admitDollars also fixes what would undo the transaction on an EVM chain.
func (a *admission) admitDollars(ctx context.Context, client *chain.Client, r *lifecycle.Record) error {
	if err := a.admitAccount(ctx, client.Chain, r); err != nil {
		return err
	}
	_, name := lifecycle.TokenOf(r.Transaction.Request)
	settings := client.Tokens[*name]
	decimals, err := client.Decimals(ctx, settings.Address)
	r.Leg.Decimals = uint32(decimals)
	r.Leg.UndoFunction = settings.Functions.Mint
	if lifecycle.Debits(r) {
		r.Leg.UndoFunction = settings.Functions.BurnFrom
	}
	return err
}
