package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/api/situation"
	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	defaultPage = 100
	maxPage     = 1000
	// maxMetadataKeys is more than a request can have.
	maxMetadataKeys = 64
	everyClient     = "*"
)

var clientName = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

func (a *api) ListTransactions(
	ctx context.Context, request *txmeshv1.ListTransactionsRequest,
) (*txmeshv1.ListTransactionsResponse, error) {
	filter, err := a.filter(ctx, request)
	if err != nil {
		return nil, err
	}
	page, err := a.list(ctx, filter, int(min(cmp.Or(request.PageSize, defaultPage), maxPage)), request.PageToken)
	if err != nil {
		return nil, err
	}
	response := &txmeshv1.ListTransactionsResponse{NextPageToken: page.Next}
	snapshot := a.situation.Snapshot()
	for _, record := range page.Records {
		response.Transactions = append(response.Transactions, shown(ctx, snapshot, record))
	}
	if request.Totals {
		response.Totals, err = a.totals(ctx, filter)
	}
	return response, err
}

func (a *api) totals(ctx context.Context, filter books.Filter) (*txmeshv1.Totals, error) {
	// An answer that came with the call's own end would be taken for an outage, and asked for again.
	counting, cancel := context.WithTimeout(ctx, callTimeout*2/3)
	defer cancel()
	totals, err := a.Books.Totals(counting, filter)
	if err != nil && counting.Err() != nil && ctx.Err() == nil {
		return nil, fault.New(fault.Precondition, "totals",
			"too many match to be counted in one call; narrow the dates, or sum an export")
	}
	return totals, err
}

func (a *api) list(ctx context.Context, filter books.Filter, size int, token string) (*store.Page, error) {
	page, err := a.Books.List(ctx, filter, size, token)
	if errors.Is(err, store.ErrPageToken) {
		return nil, fault.In("page_token", err)
	}
	return page, err
}

// shown is a record's transaction, which names its client if that is not the caller.
func shown(ctx context.Context, snapshot *situation.Snapshot, record store.Versioned) *txmeshv1.Transaction {
	tx := snapshot.Transaction(ctx, record.Record)
	if record.Client != clientOf(ctx) {
		tx.Client = record.Client
	}
	return tx
}

// readable returns the client whose transactions a call asks for and may have, or "" for all.
func readable(ctx context.Context, asked string) (string, error) {
	key, name := keyOf(ctx), strings.ToLower(strings.TrimSpace(asked))
	switch {
	case name == "" && key.ReadsAll() && !slices.Contains(key.Scopes, apikey.Read):
		return "", nil
	case name == "", name == key.Client:
		return key.Client, nil
	case !key.ReadsAll():
		return "", fault.New(fault.Forbidden, "client", "the API key lacks the scope %s", units.Quote(apikey.ReadAll))
	case name == everyClient:
		return "", nil
	case !clientName.MatchString(name):
		return "", fault.New(fault.Invalid, "client", "%s is neither a client's name nor *", units.Quote(asked))
	}
	return name, nil
}

// filter selects only among the transactions that the caller may read.
func (a *api) filter(ctx context.Context, request *txmeshv1.ListTransactionsRequest) (filter books.Filter, err error) {
	if filter.Client, err = readable(ctx, request.Client); err != nil {
		return filter, err
	}
	state, err := choice("state", request.State, "STATE_", txmeshv1.State_name)
	if err != nil {
		return filter, err
	}
	filter.State = txmeshv1.State(state)
	if request.Chain != "" {
		if filter.Chain, err = a.Intake.Name(request.Chain); err != nil {
			return filter, err
		}
	}
	filter.After, filter.Before = timeOf(request.CreatedAfter), timeOf(request.CreatedBefore)
	filter.Terms, err = termsOf(request)
	return filter, err
}

func timeOf(at *timestamppb.Timestamp) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.AsTime()
}

// choice reads an enum's value, with or without its prefix. No text is 0.
func choice(field, text, prefix string, names map[int32]string) (int32, error) {
	wanted := prefix + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), prefix)
	var known []string
	for value := range int32(len(names)) {
		if wanted == prefix || wanted == names[value] {
			return value, nil
		}
		known = append(known, strings.ToLower(strings.TrimPrefix(names[value], prefix)))
	}
	return 0, fault.New(fault.Invalid, field, "%s is not one of %s", units.Quote(text), strings.Join(known[1:], ", "))
}

func termsOf(request *txmeshv1.ListTransactionsRequest) (terms []books.Term, err error) {
	add := func(kind books.Kind, value string) {
		if value != "" {
			terms = append(terms, kind.Of(value))
		}
	}
	address, hash := strings.TrimSpace(request.Address), strings.TrimSpace(request.Hash)
	action := strings.ToLower(strings.TrimSpace(request.Action))
	status, err := choice("bank_status", request.BankStatus, "BANK_STATUS_", txmeshv1.BankStatus_name)
	switch {
	case err != nil:
		return nil, err
	case address != "" && !isAddress(address):
		return nil, fault.New(fault.Invalid, "address", "%s is neither %d hex digits nor a ledger's account id",
			units.Quote(address), books.AddressDigits)
	case hash != "" && len(books.HexDigits(hash)) != books.HashDigits:
		return nil, fault.New(fault.Invalid, "hash", "%s is not %d hex digits", units.Quote(hash), books.HashDigits)
	case action != "" && !slices.Contains(books.Actions, action):
		return nil, fault.New(fault.Invalid, "action", "%s is not one of %s", units.Quote(request.Action),
			strings.Join(books.Actions, ", "))
	case len(request.Metadata) > maxMetadataKeys:
		return nil, fault.New(fault.Invalid, "metadata", "has more than %d keys", maxMetadataKeys)
	}
	add(books.Hash, hash)
	for key, value := range request.Metadata {
		terms = append(terms, books.Metadata(key).Of(value))
	}
	add(books.Address, address)
	add(books.Token, strings.TrimSpace(request.Token))
	add(books.Action, action)
	if status != 0 {
		add(books.BankStatus, books.BankStatusName(txmeshv1.BankStatus(status)))
	}
	return terms, nil
}

func isAddress(text string) bool {
	return len(books.HexDigits(text)) == books.AddressDigits || units.IsAccount(text)
}

// takeMetadata moves the parameters metadata.KEY and metadata[KEY] from a query into its request.
func takeMetadata(request *txmeshv1.ListTransactionsRequest, query url.Values) error {
	for name, values := range query {
		key, dotted := strings.CutPrefix(name, "metadata.")
		if inner, opens := strings.CutPrefix(name, "metadata["); opens && strings.HasSuffix(inner, "]") {
			key = strings.TrimSuffix(inner, "]")
		} else if !dotted {
			continue
		}
		if _, twice := request.Metadata[key]; twice || len(values) > 1 {
			return fmt.Errorf("query: %s is given twice", units.Quote(name))
		}
		if request.Metadata == nil {
			request.Metadata = map[string]string{}
		}
		request.Metadata[strings.ToValidUTF8(key, "\ufffd")] = strings.ToValidUTF8(values[0], "\ufffd")
		delete(query, name)
	}
	return nil
}
