package gateway

import (
	"cmp"
	"context"
	"slices"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const maxReturns = 20

func (t bankService) ListBankFiles(
	ctx context.Context, request *txmeshv1.ListBankFilesRequest,
) (*txmeshv1.ListBankFilesResponse, error) {
	page, err := bank.ListFiles(ctx, t.Flow.Store, request.PageToken)
	if err != nil {
		return nil, err
	}
	stalled := alert.Cause(t.Flow.Store, "", alert.BankStalled, "")
	page.HeldBy = cmp.Or(t.Flow.Stops("", "").Why(lifecycle.EndHolds, ""), stalled)
	if request.PageToken != "" {
		return page, nil
	}
	// The files are worth showing while the archive is down.
	asking, cancel := context.WithTimeout(ctx, laneReadTimeout)
	defer cancel()
	if page.Returns, err = t.returns(asking); err != nil {
		page.ReturnsError = t.status(err).Message()
	}
	return page, nil
}

// returns lists those of every client.
func (t bankService) returns(ctx context.Context) (returns []*txmeshv1.BankReturn, err error) {
	var records []store.Versioned
	for _, status := range []txmeshv1.BankStatus{
		txmeshv1.BankStatus_BANK_STATUS_RETURNED, txmeshv1.BankStatus_BANK_STATUS_REFUND_RETURNED,
	} {
		filter := books.Filter{Terms: []books.Term{books.BankStatus.Of(books.BankStatusName(status))}}
		page, err := t.Books.List(ctx, filter, maxReturns, "")
		if err != nil {
			return nil, err
		}
		records = append(records, page.Records...)
	}
	slices.SortFunc(records, func(a, b store.Versioned) int {
		return b.Transaction.CreatedAt.AsTime().Compare(a.Transaction.CreatedAt.AsTime())
	})
	for _, record := range records[:min(len(records), maxReturns)] {
		shown, err := t.returnOf(ctx, record.Record)
		if err != nil {
			return nil, err
		}
		returns = append(returns, shown)
	}
	return returns, nil
}

func (t bankService) returnOf(ctx context.Context, r *lifecycle.Record) (*txmeshv1.BankReturn, error) {
	shown := &txmeshv1.BankReturn{
		TransactionId: r.Transaction.Id,
		Client:        r.Client,
		Cents:         r.Leg.Cents,
		ReturnCode:    r.Transaction.Bank.ReturnCode,
		ReturnReason:  r.Transaction.Bank.ReturnReason,
		Outcome:       explain.Outcome(r, t.Flow.Stops(r.Transaction.Chain, "")).Code,
	}
	for _, entry := range lifecycle.Entries(r) {
		if entry.ReturnCode != shown.ReturnCode {
			continue
		}
		file, err := bank.FetchFile(ctx, t.Flow.Store, entry.File)
		if err != nil {
			return nil, err
		}
		shown.File, shown.TraceNumber = file.Value.GetShown().GetName(), entry.Trace
	}
	return shown, nil
}
