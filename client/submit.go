package client

import (
	"context"
	"errors"
	"slices"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// MaxBatch is the most that SubmitBatch and BatchGet take.
const MaxBatch = 1000

// Request is one thing to do on one chain.
type Request = txmeshv1.SubmitTransactionRequest

// Transaction is a request, from its acceptance to its end.
type Transaction = txmeshv1.Transaction

// Action is what a request can ask for.
type Action interface {
	*txmeshv1.Issue | *txmeshv1.Redeem | *txmeshv1.Transfer | *txmeshv1.Call | *txmeshv1.Sequence | *txmeshv1.Raw
}

// NewRequest returns a request whose options can still be set. Derive the idempotency key from what is being
// paid, such as an invoice's number, so that it is the same after a crash.
func NewRequest[A Action](chain, idempotencyKey string, action A) *Request {
	request := &Request{Chain: chain, IdempotencyKey: idempotencyKey}
	switch action := any(action).(type) {
	case *txmeshv1.Issue:
		request.Action = &txmeshv1.SubmitTransactionRequest_Issue{Issue: action}
	case *txmeshv1.Redeem:
		request.Action = &txmeshv1.SubmitTransactionRequest_Redeem{Redeem: action}
	case *txmeshv1.Transfer:
		request.Action = &txmeshv1.SubmitTransactionRequest_Transfer{Transfer: action}
	case *txmeshv1.Call:
		request.Action = &txmeshv1.SubmitTransactionRequest_Call{Call: action}
	case *txmeshv1.Sequence:
		request.Action = &txmeshv1.SubmitTransactionRequest_Sequence{Sequence: action}
	case *txmeshv1.Raw:
		request.Action = &txmeshv1.SubmitTransactionRequest_Raw{Raw: action}
	}
	return request
}

// Submit returns once the request is stored. It is safe to repeat: the same request returns the same transaction.
func (c *Client) Submit(ctx context.Context, request *Request) (*Transaction, error) {
	return unary(ctx, c, true, api, txmeshv1.MeshServiceClient.SubmitTransaction, request)
}

// Result is what Submit would have returned for one request of a batch.
type Result struct {
	Transaction *Transaction
	Err         error
}

// SubmitBatch is Submit for up to MaxBatch requests. It returns a result for each, in order. A batch that is too large
// for the gateway, or for a proxy on the way, is sent in parts.
func (c *Client) SubmitBatch(ctx context.Context, requests []*Request) []Result {
	results := make([]Result, len(requests))
	open := make([]int, len(requests))
	for i := range open {
		open[i] = i
	}
	unsure := false
	err := c.call(ctx, c.config.Patience, true, func(ctx context.Context, g *gateway) (again error) {
		batch := &txmeshv1.BatchSubmitTransactionsRequest{Transactions: pick(requests, open)}
		defer func() { unsure = unsure || (again != nil && throttle(again) == 0) }()
		reply, err := g.api.BatchSubmitTransactions(ctx, batch)
		if err != nil {
			return err
		}
		if len(reply.Results) != len(open) {
			return status.Errorf(codes.Internal, "%d results for %d requests", len(reply.Results), len(open))
		}
		for n, result := range reply.Results {
			e := result.GetError()
			err := status.ErrorProto(&statuspb.Status{
				Code:    e.GetCode(),
				Message: e.GetMessage(),
				Details: e.GetDetails(),
			})
			if err == nil || refusal(err) != nil {
				results[open[n]] = Result{result.GetTransaction(), verdict(err, unsure)}
			} else if again == nil || throttle(again) > 0 {
				again = err
			}
		}
		open = slices.DeleteFunc(open, func(i int) bool { return results[i] != Result{} })
		return again
	})
	refused, isRefusal := errors.AsType[*RefusedError](err)
	if isRefusal && refused.Code == codes.ResourceExhausted && len(open) > 1 {
		for half := range slices.Chunk(open, (len(open)+1)/2) {
			for n, result := range c.SubmitBatch(ctx, pick(requests, half)) {
				results[half[n]] = result
			}
		}
		return results
	}
	for _, i := range open {
		results[i].Err = err
	}
	return results
}

func pick(requests []*Request, places []int) (picked []*Request) {
	for _, i := range places {
		picked = append(picked, requests[i])
	}
	return picked
}

// DryRun checks and simulates a request, and quotes its fee. It stores nothing. A revert is no error, but the quote's
// Failure.
func (c *Client) DryRun(ctx context.Context, request *Request) (*txmeshv1.Quote, error) {
	return unary(ctx, c, false, inspect, txmeshv1.InspectServiceClient.DryRunTransaction, request)
}

// Cancel ends an unsigned transaction, and races a signed one with a cancellation. That one may still succeed.
func (c *Client) Cancel(ctx context.Context, id string) (*Transaction, error) {
	return unary(ctx, c, true, api, txmeshv1.MeshServiceClient.CancelTransaction,
		&txmeshv1.CancelTransactionRequest{Id: id})
}

// SpeedUp prices a transaction as fast, and replaces it if it is pending.
func (c *Client) SpeedUp(ctx context.Context, id string) (*Transaction, error) {
	return unary(ctx, c, true, api, txmeshv1.MeshServiceClient.SpeedUpTransaction,
		&txmeshv1.SpeedUpTransactionRequest{Id: id})
}
