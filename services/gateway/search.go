package gateway

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Hashes and addresses have no index, which every transaction would pay for, so a search reads the client's list.
const (
	searchStride  = 250
	searchStrides = 8
	// enoughMatches ends a call at the end of the stride that reaches it.
	enoughMatches = 50
	maxQueryBytes = 1024
)

var hashOrAddress = regexp.MustCompile(`^0[xX]([[:xdigit:]]{40}|[[:xdigit:]]{64})$`)

func (o consoleService) SearchTransactions(
	ctx context.Context, request *txmeshv1.SearchTransactionsRequest,
) (*txmeshv1.SearchTransactionsResponse, error) {
	query := strings.TrimSpace(request.Query)
	if len(query) > maxQueryBytes {
		return nil, fault.New(fault.Invalid, "query", "is longer than %d bytes", maxQueryBytes)
	}
	filter, err := o.filter(ctx, &txmeshv1.ListTransactionsRequest{State: request.State, Chain: request.Chain})
	if err != nil {
		return nil, err
	}
	found := &txmeshv1.SearchTransactionsResponse{NextPageToken: request.PageToken}
	named := ""
	stride := enoughMatches
	if query != "" {
		// An idempotency key may look like anything, a hash too.
		tx, err := o.lookUp(ctx, query)
		if err != nil {
			return nil, err
		}
		stride, named = searchStride, tx.GetId()
		if tx != nil && request.PageToken == "" {
			found.Transactions = append(found.Transactions, row(tx))
		}
		switch {
		case hashOrAddress.MatchString(query):
		case tx == nil && strings.HasPrefix(query, "0x"):
			return nil, fault.New(fault.Invalid, "query",
				"is neither an address (0x and 40 hex digits) nor a hash (0x and 64), and no transaction has it as "+
					"its idempotency key")
		default:
			return &txmeshv1.SearchTransactionsResponse{Transactions: found.Transactions}, nil
		}
	}
	for range searchStrides {
		page, err := o.list(ctx, filter, stride, found.NextPageToken)
		if err != nil {
			return nil, err
		}
		for _, tx := range page.Transactions {
			found.Searched++
			found.SearchedBackTo = tx.CreatedAt
			if lifecycle.Terminal(filter.State) {
				found.SearchedBackTo = tx.UpdatedAt
			}
			if tx.Id != named && (query == "" || mentions(tx, query)) {
				found.Transactions = append(found.Transactions, row(tx))
			}
		}
		found.NextPageToken = page.Next
		if page.Next == "" || len(found.Transactions) >= enoughMatches {
			break
		}
	}
	return found, nil
}

// lookUp returns the caller's transaction with this id or idempotency key, or nil.
func (o consoleService) lookUp(ctx context.Context, name string) (*txmeshv1.Transaction, error) {
	for _, id := range []string{name, lifecycle.KeyID(clientOf(ctx), name)} {
		if record, err := o.find(ctx, "query", id); !fault.Is(err, fault.NotFound) {
			return record.GetTransaction(), err
		}
	}
	return nil, nil
}

// mentions reports whether a hash or an address is in a transaction's request, attempts or certificate.
func mentions(tx *txmeshv1.Transaction, wanted string) bool {
	names := []string{
		tx.Request.GetSigner(), tx.Certificate.GetHash(), tx.Certificate.GetBlockHash(),
		tx.Certificate.GetContractAddress(),
	}
	for _, part := range token.Parts(tx.Request) {
		names = append(names, part.GetIssue().GetTo(), part.GetRedeem().GetFrom(), part.GetTransfer().GetFrom(),
			part.GetTransfer().GetTo(), part.GetCall().GetTo())
	}
	for _, attempt := range tx.Attempts {
		names = append(names, attempt.Hash, attempt.Signer)
	}
	for _, event := range tx.Certificate.GetEvents() {
		names = append(names, event.Address)
		for _, value := range event.Args {
			names = append(names, value)
		}
	}
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) })
}

// row is a summary with as much of the request as says what it does.
func row(tx *txmeshv1.Transaction) *txmeshv1.Transaction {
	brief := summary(tx)
	brief.Request = proto.CloneOf(tx.Request)
	for _, part := range token.Parts(brief.Request) {
		if call := part.GetCall(); call != nil {
			call.Data, call.Args, call.AccessList = "", nil, nil
		} else if raw := part.GetRaw(); raw != nil {
			raw.Data = ""
		}
	}
	return brief
}
