package gateway

import (
	"cmp"
	"context"
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	rules "github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func ledgerUnreadable(client *ledger.Client, err error) error {
	return fault.New(fault.Unavailable, "", "%s cannot be read: %v", client.Name, err)
}

func wholeUnits(client *ledger.Client, currency string, minor int64) string {
	return units.Whole(big.NewInt(minor), client.Currencies[currency].Decimals)
}

// ledgerBalances reads an account at a round. With none, that is no older than the mesh's newest certificate.
func (a *api) ledgerBalances(
	ctx context.Context, client *ledger.Client, request *txmeshv1.GetBalancesRequest,
) (*txmeshv1.Balances, error) {
	id, err := units.Account(request.Address)
	if err != nil {
		return nil, fault.In("address", err)
	}
	var account *ledgerpb.Account
	given := strings.ToLower(strings.TrimSpace(request.Block))
	round, notRound := strconv.ParseUint(given, 10, 63)
	switch {
	case given == "", given == "latest", given == "safe", given == "finalized":
		if err := a.Records.Sync(ctx, a.Flow.View); err != nil {
			return nil, err
		}
		account, err = client.Latest(ctx, id, ledger.Floor(a.Flow.Store, client.Name))
	case notRound != nil || round == 0:
		return nil, fault.New(fault.Invalid, "block", "%s is not latest, or a round such as a certificate's block_number",
			units.Quote(request.Block))
	default:
		account, err = client.At(ctx, id, round)
	}
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return nil, fault.New(fault.NotFound, "address", "%s has no account %s at that round", client.Name, id)
	case errors.Is(err, ledger.ErrBehind) && round > ledger.Floor(a.Flow.Store, client.Name):
		return nil, fault.New(fault.NotFound, "block", "no validator of %s has round %d", client.Name, round)
	case err != nil:
		return nil, ledgerUnreadable(client, err)
	}
	balances := &txmeshv1.Balances{BlockNumber: uint64(account.RoundId), Tokens: map[string]string{}}
	if currency := client.CurrencyOf(id, account); currency != "" {
		balances.Tokens[currency] = wholeUnits(client, currency, account.GetUserDetails().GetBalance().GetValue())
	}
	return balances, nil
}

func ledgerToken(client *ledger.Client, name string) (*txmeshv1.Token, error) {
	if err := intake.SpellCurrency(client, "token", &name); err != nil {
		return nil, err
	}
	decimals := uint32(client.Currencies[name].Decimals)
	return &txmeshv1.Token{Chain: client.Name, Name: name, Decimals: decimals, Ledger: client.Ledger}, nil
}

// ledgerQuote holds a request against its accounts, as the orchestrator will.
func (a *api) ledgerQuote(ctx context.Context, r *lifecycle.Record) (*txmeshv1.Quote, error) {
	client, moves := a.Intake.Ledgers[r.Transaction.Chain], rules.Moves(r)
	accounts, err := client.Survey(ctx, rules.Parties(r.Pin, moves), ledger.Floor(a.Flow.Store, client.Name))
	if err != nil {
		return nil, ledgerUnreadable(client, err)
	}
	quote := &txmeshv1.Quote{
		Request: r.Transaction.Request,
		Signer:  r.Pin,
		HeldBy:  cmp.Or(r.Transaction.HeldBy, a.stoppedBy(client.Name, r.Pin)),
		Failure: rules.Obstacle(r.Pin, moves, r.Sequence != nil, accounts),
	}
	if r.Sequence == nil {
		quote.Available = wholeUnits(client, moves[0].Currency, accounts.Available(moves[0]))
	}
	if quote.Failure != nil {
		quote.Failure.Reason = lifecycle.ReasonReverted
	} else if lifecycle.Debits(r) {
		quote.HeldBy = cmp.Or(quote.HeldBy, "it waits until its debit has settled, and the hold has passed")
	}
	return quote, nil
}

// ledgerLanes has one for each account that the mesh holds. None has a balance in wei.
func (a *api) ledgerLanes(ctx context.Context, client *ledger.Client) (lanes []*txmeshv1.Lane) {
	flying := a.Flow.View.Lanes(client.Name)
	for _, held := range client.Accounts() {
		lane := &txmeshv1.Lane{
			Chain:  client.Name,
			Signer: held.ID,
			Role:   "signer",
			Paused: a.Flow.Paused(held.ID) || a.Flow.Paused(client.Name),
			HeldBy: a.stoppedBy(client.Name, held.ID),
		}
		if account, err := client.Latest(ctx, held.ID, 0); err != nil {
			lane.ReadError = err.Error()
		} else {
			lane.MinedNonce = new(uint64(account.SequenceNumber))
		}
		a.fill(ctx, lane, store.FindLane(flying, held.ID).Records)
		lanes = append(lanes, lane)
	}
	return lanes
}

// ledgerStatus has the newest round as its head.
func ledgerStatus(ctx context.Context, client *ledger.Client) *txmeshv1.ChainStatus {
	status := new(txmeshv1.ChainStatus)
	if held := client.Accounts(); len(held) > 0 {
		if account, err := client.Latest(ctx, held[0].ID, 0); err != nil {
			status.ReadError = err.Error()
		} else {
			status.Head = new(uint64(account.RoundId))
		}
	}
	for i, e := range client.Endpoints {
		shown := &txmeshv1.EndpointStatus{Name: e.Name, Region: e.Region, LagUnknown: true}
		if err := client.Probe(ctx, i); err != nil {
			shown.Trouble = err.Error()
		}
		status.Endpoints = append(status.Endpoints, shown)
	}
	return status
}
