package gateway

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	searchPage    = 50
	maxQueryBytes = 1024
)

var traceNumber = regexp.MustCompile(`^\d{15}$`)

func (o consoleService) SearchTransactions(
	ctx context.Context, request *txmeshv1.SearchTransactionsRequest,
) (*txmeshv1.SearchTransactionsResponse, error) {
	query := strings.TrimSpace(request.Query)
	if len(query) > maxQueryBytes {
		return nil, fault.New(fault.Invalid, "query", "is longer than %d bytes", maxQueryBytes)
	}
	filter, err := o.filter(ctx, &txmeshv1.ListTransactionsRequest{
		State:  request.State,
		Chain:  request.Chain,
		Client: request.Client,
	})
	if err != nil {
		return nil, err
	}
	found := new(txmeshv1.SearchTransactionsResponse)
	snapshot := o.situation.Snapshot()
	var named store.Versioned
	if query != "" {
		// An idempotency key may look like anything, a hash too.
		if named, err = o.lookUp(ctx, filter.Client, query); err != nil {
			return nil, err
		}
		if named.Record != nil && request.PageToken == "" {
			found.Transactions = append(found.Transactions, row(shown(ctx, snapshot, named)))
		}
		kind := kindOf(query)
		if kind == "" && named.Record == nil && strings.HasPrefix(query, "0x") {
			return nil, fault.New(fault.Invalid, "query",
				"is neither an address (0x and 40 hex digits) nor a hash (0x and 64), and no transaction has it as "+
					"its idempotency key")
		} else if kind == "" {
			return found, nil
		}
		filter.Terms = []books.Term{kind.Of(query)}
	}
	page, err := o.list(ctx, filter, searchPage, request.PageToken)
	if err != nil {
		return nil, err
	}
	for _, record := range page.Records {
		if record.ID() != named.ID() {
			found.Transactions = append(found.Transactions, row(shown(ctx, snapshot, record)))
		}
	}
	found.NextPageToken, found.Searched = page.Next, uint32(page.Examined)
	found.SearchedBackTo = page.Reached.GetCreatedAt()
	if lifecycle.Terminal(filter.State) {
		found.SearchedBackTo = page.Reached.GetUpdatedAt()
	}
	return found, nil
}

// kindOf says what a query can be searched as, if anything.
func kindOf(query string) books.Kind {
	switch {
	case isAddress(query):
		return books.Address
	case len(books.HexDigits(query)) == books.HashDigits:
		return books.Hash
	case traceNumber.MatchString(query):
		return books.Trace
	}
	return ""
}

// lookUp returns a client's record with this id or idempotency key, or none. With no client, the id may be anybody's.
func (o consoleService) lookUp(ctx context.Context, client, name string) (store.Versioned, error) {
	for _, id := range []string{name, lifecycle.KeyID(cmp.Or(client, clientOf(ctx)), name)} {
		if record, err := o.findOf(ctx, client, "query", id); !fault.Is(err, fault.NotFound) {
			return record, err
		}
	}
	return store.Versioned{}, nil
}

// row is a summary with as much of the request as says what it does.
func row(tx *txmeshv1.Transaction) *txmeshv1.Transaction {
	brief := summary(tx)
	brief.Request = proto.CloneOf(tx.Request)
	if tx.Request.GetSequence() == nil {
		for _, call := range tx.Calls {
			bare := &txmeshv1.DecodedCall{To: call.To, Value: call.Value, Function: call.Function}
			brief.Calls = append(brief.Calls, bare)
		}
	}
	for _, part := range token.Parts(brief.Request) {
		if call := part.GetCall(); call != nil {
			call.Data, call.Args, call.AccessList = "", nil, nil
		} else if raw := part.GetRaw(); raw != nil {
			raw.Data = ""
		}
	}
	return brief
}
