package client

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func deposits(g *gateway) txmeshv1.DepositServiceClient {
	return txmeshv1.NewDepositServiceClient(g.conn)
}

// Deposit returns one, with what is left of it.
func (c *Client) Deposit(ctx context.Context, id string) (*txmeshv1.Deposit, error) {
	return unary(ctx, c, false, deposits, txmeshv1.DepositServiceClient.GetDeposit, &txmeshv1.GetDepositRequest{Id: id})
}

// Deposits yields those that match, the last that was found first. The filter may be nil.
func (c *Client) Deposits(
	ctx context.Context, filter *txmeshv1.ListDepositsRequest,
) iter.Seq2[*txmeshv1.Deposit, error] {
	return func(yield func(*txmeshv1.Deposit, error) bool) {
		request := new(txmeshv1.ListDepositsRequest)
		proto.Merge(request, filter)
		for more := true; more; more = request.PageToken != "" {
			page, err := unary(ctx, c, false, deposits, txmeshv1.DepositServiceClient.ListDeposits, request)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, deposit := range page.Deposits {
				if !yield(deposit, nil) {
					return
				}
			}
			request.PageToken = page.NextPageToken
		}
	}
}
