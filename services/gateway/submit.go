package gateway

import (
	"context"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const maxBatch = 1000

// receive gives a request the idempotency key of its header, and holds it against the caller's scopes.
func receive(ctx context.Context, request *intake.Request) error {
	if err := takeIdempotencyKey(ctx, &request.IdempotencyKey); err != nil {
		return err
	}
	return keyOf(ctx).AllowsRequest(request)
}

// takeIdempotencyKey fills in a request's field from the header, which must not say otherwise.
func takeIdempotencyKey(ctx context.Context, field *string) error {
	key, err := header(ctx, "idempotency-key")
	switch {
	case err != nil:
		return err
	case *field == "":
		*field = key
	case key != "" && key != strings.TrimSpace(*field):
		return fault.New(fault.Invalid, "idempotency_key", "is %s, and the Idempotency-Key header is %s",
			units.Quote(*field), units.Quote(key))
	}
	return nil
}

func (a *api) SubmitTransaction(ctx context.Context, request *intake.Request) (*txmeshv1.Transaction, error) {
	if err := receive(ctx, request); err != nil {
		return nil, err
	}
	result := a.submits.submit(ctx, clientOf(ctx), request)
	return a.situation.Unasked().Transaction(ctx, result.Record), result.Err
}

func (a *api) BatchSubmitTransactions(
	ctx context.Context, batch *txmeshv1.BatchSubmitTransactionsRequest,
) (*txmeshv1.BatchSubmitTransactionsResponse, error) {
	if count := len(batch.Transactions); count == 0 || count > maxBatch {
		return nil, fault.New(fault.Invalid, "transactions", "has %d items, and takes from 1 to %d", count, maxBatch)
	}
	response := new(txmeshv1.BatchSubmitTransactionsResponse)
	key := keyOf(ctx)
	results := a.Intake.Submit(ctx, key.Client, slices.DeleteFunc(slices.Clone(batch.Transactions),
		func(r *intake.Request) bool { return key.AllowsRequest(r) != nil })...)
	snapshot := a.situation.Unasked()
	for _, request := range batch.Transactions {
		result := intake.Result{Err: key.AllowsRequest(request)}
		if result.Err == nil {
			result, results = results[0], results[1:]
		}
		tx := snapshot.Transaction(ctx, result.Record)
		item := &txmeshv1.BatchResult{Result: &txmeshv1.BatchResult_Transaction{Transaction: tx}}
		if result.Err != nil {
			refusal := a.status(result.Err).Proto()
			item.Result = &txmeshv1.BatchResult_Error{
				Error: &txmeshv1.Error{Code: refusal.Code, Message: refusal.Message, Details: refusal.Details},
			}
		}
		response.Results = append(response.Results, item)
	}
	return response, nil
}
