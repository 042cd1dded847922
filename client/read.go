package client

import (
	"context"
	"io"
	"iter"

	"google.golang.org/protobuf/proto"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Get finds a transaction by its id.
func (c *Client) Get(ctx context.Context, id string) (*Transaction, error) {
	return unary(ctx, c, false, api, txmeshv1.MeshServiceClient.GetTransaction, &txmeshv1.GetTransactionRequest{Id: id})
}

// Lookup finds a transaction by its idempotency key.
func (c *Client) Lookup(ctx context.Context, key string) (*Transaction, error) {
	return unary(ctx, c, false, api, txmeshv1.MeshServiceClient.GetTransaction,
		&txmeshv1.GetTransactionRequest{IdempotencyKey: key})
}

// BatchGet finds up to MaxBatch transactions by their idempotency keys, without their requests, histories,
// attempts and events. A key that was never used is left out.
func (c *Client) BatchGet(ctx context.Context, keys []string) (map[string]*Transaction, error) {
	reply, err := unary(ctx, c, false, inspect, txmeshv1.InspectServiceClient.BatchGetTransactions,
		&txmeshv1.BatchGetTransactionsRequest{IdempotencyKeys: keys})
	return reply.GetTransactions(), err
}

// List yields the transactions that match, newest first, over all pages. An error comes last.
func (c *Client) List(ctx context.Context, filter *txmeshv1.ListTransactionsRequest) iter.Seq2[*Transaction, error] {
	return func(yield func(*Transaction, error) bool) {
		request := new(txmeshv1.ListTransactionsRequest)
		for proto.Merge(request, filter); ; {
			page, err := unary(ctx, c, false, api, txmeshv1.MeshServiceClient.ListTransactions, request)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, tx := range page.Transactions {
				if !yield(tx, nil) {
					return
				}
			}
			request.PageToken = page.NextPageToken
			if request.PageToken == "" {
				return
			}
		}
	}
}

// Balances reads an account's coins and tokens at a block's number or hash, or at the head if that is empty.
func (c *Client) Balances(ctx context.Context, chain, address, block string) (*txmeshv1.Balances, error) {
	return unary(ctx, c, false, api, txmeshv1.MeshServiceClient.GetBalances, &txmeshv1.GetBalancesRequest{
		Chain:   chain,
		Address: address,
		Block:   block,
	})
}

// Token returns a configured token's address and decimals.
func (c *Client) Token(ctx context.Context, chain, name string) (*txmeshv1.Token, error) {
	return unary(ctx, c, false, inspect, txmeshv1.InspectServiceClient.GetToken, &txmeshv1.GetTokenRequest{
		Chain: chain,
		Token: name,
	})
}

// Lanes lists the signing keys of a chain, or of all if that is empty, with their nonces in flight.
func (c *Client) Lanes(ctx context.Context, chain string) ([]*txmeshv1.Lane, error) {
	reply, err := unary(ctx, c, false, inspect, txmeshv1.InspectServiceClient.ListLanes,
		&txmeshv1.ListLanesRequest{Chain: chain})
	return reply.GetLanes(), err
}

// Totals counts and sums the transactions that match.
func (c *Client) Totals(ctx context.Context, filter *txmeshv1.ListTransactionsRequest) (*txmeshv1.Totals, error) {
	request := new(txmeshv1.ListTransactionsRequest)
	proto.Merge(request, filter)
	request.PageSize, request.PageToken, request.Totals = 1, "", true
	reply, err := unary(ctx, c, false, api, txmeshv1.MeshServiceClient.ListTransactions, request)
	return reply.GetTotals(), err
}

// Export writes a whole export, a part at a time. After an error, what was written is incomplete.
func (c *Client) Export(ctx context.Context, request *txmeshv1.ExportTransactionsRequest, out io.Writer) error {
	next := new(txmeshv1.ExportTransactionsRequest)
	for proto.Merge(next, request); ; {
		part, err := unary(ctx, c, false, api, txmeshv1.MeshServiceClient.ExportTransactions, next)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(out, part.Text); err != nil || part.NextPageToken == "" {
			return err
		}
		next.PageToken = part.NextPageToken
	}
}
