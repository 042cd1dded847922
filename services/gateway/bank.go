package gateway

import (
	"context"
	"strings"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/fault"
	"github.com/txmesh/txmesh/internal/queue"
	"github.com/txmesh/txmesh/internal/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// teller is the BankService.
type teller struct {
	txmeshv1.UnimplementedBankServiceServer
	*api
}

func (t teller) CreateBankAccount(ctx context.Context, request *txmeshv1.CreateBankAccountRequest) (*txmeshv1.BankAccount, error) {
	if err := keyOf(ctx).AllowsBank(t.Chains.Names()); err != nil {
		return nil, err
	} else if t.Sealer == nil {
		return nil, fault.New(fault.Precondition, "", "this mesh has no bank")
	}
	return bank.Register(ctx, t.Flow, t.Sealer, clientOf(ctx), request)
}

func (t teller) GetBankAccount(ctx context.Context, request *txmeshv1.GetBankAccountRequest) (*txmeshv1.BankAccount, error) {
	if id := strings.ToLower(strings.TrimSpace(request.Id)); queue.ValidID.MatchString(id) {
		if account, err := store.Accounts.Fetch(ctx, t.Flow.Store, store.AccountName(clientOf(ctx), id)); err != nil || account.Revision != 0 {
			return account.Value.GetShown(), err
		}
	}
	return nil, fault.New(fault.NotFound, "id", "none of your bank accounts has it")
}

func (t teller) ListBankFiles(ctx context.Context, request *txmeshv1.ListBankFilesRequest) (*txmeshv1.ListBankFilesResponse, error) {
	return bank.ListFiles(ctx, t.Flow.Store, request.PageToken)
}
