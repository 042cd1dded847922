package gateway

import (
	"cmp"
	"context"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// bankService is the BankService.
type bankService struct {
	txmeshv1.UnimplementedBankServiceServer
	*api
}

func (t bankService) accounts(ctx context.Context) bank.Accounts {
	return bank.Accounts{Flow: t.Flow, Ciphers: t.Ciphers, Client: clientOf(ctx), Who: keyOf(ctx).String()}
}

func (t bankService) mayChange(ctx context.Context) error {
	return keyOf(ctx).AllowsBank(t.Intake.Names())
}

func (t bankService) CreateBankAccount(
	ctx context.Context, request *txmeshv1.CreateBankAccountRequest,
) (*txmeshv1.BankAccount, error) {
	if err := cmp.Or(t.mayChange(ctx), takeIdempotencyKey(ctx, &request.IdempotencyKey)); err != nil {
		return nil, err
	}
	if t.Ciphers.Numbers == nil {
		return nil, fault.New(fault.Precondition, "", "this mesh has no bank")
	}
	return t.accounts(ctx).Register(ctx, request)
}

func (t bankService) GetBankAccount(
	ctx context.Context, request *txmeshv1.GetBankAccountRequest,
) (*txmeshv1.BankAccount, error) {
	return t.accounts(ctx).Get(ctx, request.Id)
}

func (t bankService) ListBankAccounts(
	ctx context.Context, request *txmeshv1.ListBankAccountsRequest,
) (*txmeshv1.ListBankAccountsResponse, error) {
	size := min(cmp.Or(request.PageSize, defaultPage), maxPage)
	return t.accounts(ctx).List(ctx, t.Records, int(size), request.PageToken)
}

func (t bankService) CloseBankAccount(
	ctx context.Context, request *txmeshv1.CloseBankAccountRequest,
) (*txmeshv1.BankAccount, error) {
	if err := t.mayChange(ctx); err != nil {
		return nil, err
	}
	return t.accounts(ctx).Close(ctx, request.Id)
}

func (t bankService) ReopenBankAccount(
	ctx context.Context, request *txmeshv1.ReopenBankAccountRequest,
) (*txmeshv1.BankAccount, error) {
	if err := t.mayChange(ctx); err != nil {
		return nil, err
	}
	return t.accounts(ctx).Reopen(ctx, request.Id)
}

func (t bankService) DeleteBankAccount(
	ctx context.Context, request *txmeshv1.DeleteBankAccountRequest,
) (*txmeshv1.DeleteBankAccountResponse, error) {
	if err := t.mayChange(ctx); err != nil {
		return nil, err
	}
	if err := t.Records.Sync(ctx, t.Flow.View); err != nil {
		return nil, err
	}
	return new(txmeshv1.DeleteBankAccountResponse), t.accounts(ctx).Erase(ctx, request.Id)
}

func (t bankService) GetReturnRates(
	ctx context.Context, _ *txmeshv1.GetReturnRatesRequest,
) (*txmeshv1.ReturnRates, error) {
	book, err := store.Banks.Fetch(ctx, t.Flow.Store, store.Only)
	if err != nil {
		return nil, err
	}
	return bank.Rates(book.Value, t.Flow.Now()), nil
}
