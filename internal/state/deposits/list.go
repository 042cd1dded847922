package deposits

import (
	"cmp"
	"context"
	"fmt"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	tokenForm = "deposits-%d"
	// pageLooks bounds the deposits that one page reads through.
	pageLooks = 20_000
)

// List returns a page of those that a client may see, or with no client of all. The request must be in normal form.
func (d Deposits) List(
	ctx context.Context, client string, request *txmeshv1.ListDepositsRequest,
) (*txmeshv1.ListDepositsResponse, error) {
	revision, err := d.Books.Records.Length(ctx)
	if err != nil {
		return nil, err
	}
	end := revision
	if _, err := fmt.Sscanf(request.PageToken, tokenForm, &revision); request.PageToken != "" && (err != nil ||
		revision > end) {
		return nil, store.ErrPageToken
	}
	group := "*"
	if request.To != "" {
		group = groupOf(request.To)
	}
	response := new(txmeshv1.ListDepositsResponse)
	var records []*recordpb.DepositRecord
	looks := 0
	for document, err := range Stored.Backward(ctx, d.Books.Records, group, revision) {
		if err != nil {
			return nil, err
		}
		looks++
		wanted := matches(request, document.Value.Deposit) && d.shows(client, document.Value)
		if looks > pageLooks || (wanted && len(records) == int(request.PageSize)) {
			response.NextPageToken = fmt.Sprintf(tokenForm, document.Revision)
			break
		}
		if wanted {
			records = append(records, document.Value)
		}
	}
	response.Deposits, err = d.Show(ctx, records...)
	return response, err
}

func matches(request *txmeshv1.ListDepositsRequest, d *txmeshv1.Deposit) bool {
	is := func(wanted, got string) bool { return cmp.Or(wanted, got) == got }
	return is(request.Watch, d.GetWatch()) && is(request.Chain, d.GetChain()) && is(request.To, d.GetTo()) &&
		is(request.Hash, d.GetHash())
}
