package ledger

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	"github.com/txmesh/txmesh/internal/state/store"
)

// ErrNotFound means that each endpoint that answers lacks the account, or the round that was asked for.
var ErrNotFound = errors.New("the ledger has no such account")

// ErrBehind means that no validator that answers has reached a round.
var ErrBehind = errors.New("no validator has reached the round")

// Floor returns the newest round in which the mesh has seen one of its transactions on a ledger.
func Floor(s *store.Store, name string) uint64 { return store.Chains.Get(s, name).Value.FinalNumber }

// Latest reads an account at the newest round of a validator that has reached floor.
func (c *Client) Latest(ctx context.Context, id string, floor uint64) (*ledgerpb.Account, error) {
	return c.account(ctx, id, 0, func(round uint64) bool { return round >= floor })
}

// At reads an account at a round, which is the same at every validator. Round 0 cannot be asked for.
func (c *Client) At(ctx context.Context, id string, round uint64) (*ledgerpb.Account, error) {
	return c.account(ctx, id, round, func(answered uint64) bool { return answered == round })
}

func (c *Client) account(
	ctx context.Context, id string, round uint64, wanted func(uint64) bool,
) (*ledgerpb.Account, error) {
	var outage, refusal error
	for _, i := range c.order(0) {
		answer, err := call(ctx, c, i, "endpoint", func(
			ctx context.Context, api ledgerpb.UniversalLedgerClient, name string,
		) (*ledgerpb.QueryAccountResponse, error) {
			return api.QueryAccount(ctx, &ledgerpb.QueryAccountRequest{Endpoint: name, AccountId: id, RoundId: int64(round)})
		})
		switch account := answer.GetAccount(); {
		case err == nil && (account == nil || account.SequenceNumber < 0 || account.RoundId < 0):
			outage = fmt.Errorf("%s answers with no account", c.Endpoints[i].Name)
		case err == nil && wanted(uint64(account.RoundId)):
			return account, nil
		case err == nil, Refused(err) && round > 0 && !notFound(err):
			refusal = ErrBehind
		case !Refused(err):
			outage = err
		case refusal == nil:
			refusal = ErrNotFound
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	return nil, outage
}

// Survey reads accounts with Latest. One that does not exist is left out.
func (c *Client) Survey(ctx context.Context, ids []string, floor uint64) (ledger.Accounts, error) {
	accounts := ledger.Accounts{}
	for _, id := range ids {
		account, err := c.Latest(ctx, id, floor)
		if err == nil {
			accounts[id] = account
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return accounts, nil
}

// CurrencyOf returns the configured currency that an account is in, or "". The ledger does not say it outright.
func (c *Client) CurrencyOf(id string, account *ledgerpb.Account) string {
	if name := c.Currencies.Of(id); name != "" {
		return name
	}
	if name := c.Currencies.Of(account.GetUserDetails().GetTokenManagerId()); name != "" {
		return name
	}
	for name := range c.Currencies {
		if strings.EqualFold(name, strings.Split(id, ":")[2]) {
			return name
		}
	}
	return ""
}

// Newest reads an account from ever later rounds, for as long as some validator has one.
func (c *Client) Newest(ctx context.Context, id string) (*ledgerpb.Account, error) {
	account, err := c.Latest(ctx, id, 0)
	for i := 0; i < len(c.Endpoints) && err == nil; i++ {
		if later, _ := c.Latest(ctx, id, uint64(account.RoundId)+1); later != nil {
			account = later
		}
	}
	return account, err
}
