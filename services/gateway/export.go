package gateway

import (
	"context"
	"strings"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	exportPage = 500
	// partBytes ends a part early. Each step of a sequence repeats its metadata, so few transactions can be much text.
	partBytes = 1 << 20
)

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
	for size := exportPage; ; {
		page, err := a.list(ctx, filter, size, request.PageToken)
		if err != nil {
			return nil, err
		}
		export := &books.Export{JSON: format == "jsonl", MetadataColumns: request.MetadataColumns}
		if request.PageToken == "" {
			export.Header()
		}
		for size = 0; size < len(page.Records) && (size == 0 || export.Len() < partBytes); size++ {
			export.Add(page.Records[size].Record)
		}
		// Otherwise a shorter page is asked for, whose token follows what fits.
		if size == len(page.Records) {
			return &txmeshv1.ExportTransactionsResponse{Text: export.String(), NextPageToken: page.Next}, nil
		}
	}
}
