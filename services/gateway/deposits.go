package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"

	"github.com/ethereum/go-ethereum/common"
)

type depositService struct {
	txmeshv1.UnimplementedDepositServiceServer
	*api
}

// depositor returns the client whose deposits a call may see, or "" for all.
func depositor(ctx context.Context) string {
	if keyOf(ctx).ReadsAll() {
		return ""
	}
	return clientOf(ctx)
}

func (d depositService) GetDeposit(
	ctx context.Context, request *txmeshv1.GetDepositRequest,
) (*txmeshv1.Deposit, error) {
	record, err := d.Intake.Deposits.Find(ctx, depositor(ctx), strings.ToLower(strings.TrimSpace(request.Id)))
	if record == nil {
		return nil, cmp.Or[error](err, fault.New(fault.NotFound, "id", "none of your deposits has this id"))
	}
	shown, err := d.Intake.Deposits.Show(ctx, record)
	if err != nil {
		return nil, err
	}
	return shown[0], nil
}

func (d depositService) ListDeposits(
	ctx context.Context, request *txmeshv1.ListDepositsRequest,
) (_ *txmeshv1.ListDepositsResponse, err error) {
	request.Watch = strings.ToLower(strings.TrimSpace(request.Watch))
	request.PageSize = min(cmp.Or(request.PageSize, defaultPage), maxPage)
	if request.Chain != "" {
		if request.Chain, err = d.Intake.Name(request.Chain); err != nil {
			return nil, err
		}
	}
	if given := strings.TrimSpace(request.To); request.To != "" {
		digits := books.HexDigits(given)
		if len(digits) != books.AddressDigits {
			return nil, fault.New(fault.Invalid, "to", "%s is not %d hex digits", units.Quote(given), books.AddressDigits)
		}
		request.To = common.HexToAddress(digits).Hex()
	}
	if given := strings.TrimSpace(request.Hash); request.Hash != "" {
		digits := books.HexDigits(given)
		if len(digits) != books.HashDigits {
			return nil, fault.New(fault.Invalid, "hash", "%s is not %d hex digits", units.Quote(given), books.HashDigits)
		}
		request.Hash = "0x" + digits
	}
	response, err := d.Intake.Deposits.List(ctx, depositor(ctx), request)
	if errors.Is(err, store.ErrPageToken) {
		return nil, fault.In("page_token", err)
	}
	return response, err
}
