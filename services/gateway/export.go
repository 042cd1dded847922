package gateway

import (
	"context"
	"strings"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// exportPage keeps a part to some hundred kilobytes. Each step of a sequence repeats its metadata, so it can be more.
const exportPage = 500

func (a *api) ExportTransactions(
	ctx context.Context, request *txmeshv1.ExportTransactionsRequest,
) (*txmeshv1.ExportTransactionsResponse, error) {
	client := request.Client
	if client == "" && keyOf(ctx).ReadsAll() {
		client = everyClient
	}
	filter, err := a.filter(ctx, &txmeshv1.ListTransactionsRequest{
		Client: client,
		Chain:  request.Chain,
		State:  request.State,
	})
	filter.Ended, filter.EndedAfter, filter.EndedBefore = true, timeOf(request.Since), timeOf(request.Before)
	format := strings.ToLower(strings.TrimSpace(request.Format))
	switch {
	case err != nil:
		return nil, err
	case filter.OnlyUnfinished():
		return nil, fault.New(fault.Invalid, "state", "an export has only transactions that have ended")
	case format != "" && format != "csv" && format != "jsonl":
		return nil, fault.New(fault.Invalid, "format", "%s is not csv or jsonl", units.Quote(request.Format))
	case request.Since != nil && request.Before != nil && !filter.EndedAfter.Before(filter.EndedBefore):
		return nil, fault.New(fault.Invalid, "before", "must be later than since; for one day, give the day after it")
	case len(request.MetadataColumns) > maxMetadataKeys:
		return nil, fault.New(fault.Invalid, "metadata_columns", "has more than %d keys", maxMetadataKeys)
	}
	export := &books.Export{JSON: format == "jsonl", MetadataColumns: request.MetadataColumns}
	if request.PageToken == "" {
		export.Header()
	}
	page, err := a.list(ctx, filter, exportPage, request.PageToken)
	if err != nil {
		return nil, err
	}
	for _, record := range page.Records {
		export.Add(record.Record)
	}
	return &txmeshv1.ExportTransactionsResponse{Text: export.String(), NextPageToken: page.Next}, nil
}
