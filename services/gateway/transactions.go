package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// api is the MeshService.
type api struct {
	txmeshv1.UnimplementedMeshServiceServer
	Deps
	keys    *apikey.Guard
	submits *submitter
	feed    events.Feed
	watched watched
	limiter apikey.Limiter
	// bodies and work bound the memory of all calls together.
	bodies, work   *room
	streams        *streams
	unserved, idle crowd
	// running ends when the gateway stops.
	running context.Context
	// complainedAt is the Unix second of the last failure that was logged.
	complainedAt atomic.Int64
}

// find returns the newest revision of the caller's own record. Another client's does not exist for it.
func (a *api) find(ctx context.Context, field, id string) (store.Versioned, error) {
	id = strings.ToLower(strings.TrimSpace(id))
	// An alias leads to a transaction, and never to another alias.
	for hops := 0; hops < 2 && queue.ValidID.MatchString(id); hops++ {
		records, err := a.Flow.Read(ctx, []string{id}, true)
		if err != nil {
			return store.Versioned{}, err
		}
		record := records[0]
		if record.SetAside() {
			return store.Versioned{}, store.SetAsideError(field, id)
		}
		if record.GetClient() != clientOf(ctx) {
			break
		}
		if record.AliasOf == "" {
			return record, nil
		}
		id = record.AliasOf
	}
	return store.Versioned{}, fault.New(fault.NotFound, field, "none of your transactions has it")
}

func (a *api) GetTransaction(
	ctx context.Context, request *txmeshv1.GetTransactionRequest,
) (*txmeshv1.Transaction, error) {
	field, id := "id", request.Id
	if (id == "") == (request.IdempotencyKey == "") {
		return nil, fault.New(fault.Invalid, field, "give either id or idempotency_key")
	}
	if id == "" {
		field = "idempotency_key"
		id = lifecycle.KeyID(clientOf(ctx), strings.TrimSpace(request.IdempotencyKey))
	}
	record, err := a.find(ctx, field, id)
	return record.GetTransaction(), err
}

func (a *api) CancelTransaction(
	ctx context.Context, request *txmeshv1.CancelTransactionRequest,
) (*txmeshv1.Transaction, error) {
	return a.change(ctx, request.Id, "cancel", lifecycle.Cancel)
}

func (a *api) SpeedUpTransaction(
	ctx context.Context, request *txmeshv1.SpeedUpTransactionRequest,
) (*txmeshv1.Transaction, error) {
	return a.change(ctx, request.Id, "speed-up", lifecycle.SpeedUp)
}

// change answers with the transaction as it stands afterwards, which for one that has ended is as it was.
func (a *api) change(
	ctx context.Context, id, action string, decide func(*lifecycle.Record, time.Time) bool,
) (*txmeshv1.Transaction, error) {
	record, err := a.find(ctx, "id", id)
	if err == nil {
		err = keyOf(ctx).AllowsRequest(record.Transaction.Request)
	}
	if err != nil {
		return nil, err
	}
	if lifecycle.IsRaw(record.Record) {
		return nil, fault.New(fault.Precondition, "id",
			"is a raw transaction, which only its own signer can replace or cancel")
	}
	if action == "speed-up" && record.Ledger {
		return nil, fault.New(fault.Precondition, "id", "speed-up has no meaning on a Universal Ledger, which has no fees")
	}
	if action == "cancel" && record.Transaction.ParentId != "" {
		return nil, fault.New(fault.Precondition, "id",
			"undoes a transaction whose dollars the bank returned, and cannot be cancelled")
	}
	frozen := !a.Flow.May(lifecycle.ChangeRequests, record.Transaction.Chain) &&
		!lifecycle.Terminal(record.Transaction.State)
	if frozen || lifecycle.Doubtful(record.Record) {
		return nil, fault.New(fault.Precondition, "id",
			"may have been paid already; the mesh was restored from a backup, and its operator has yet to find out")
	}
	// A call that would change nothing does not grow the log.
	if !decide(proto.CloneOf(record.Record), a.Flow.Now()) {
		return record.Transaction, nil
	}
	if err := a.Flow.Journal(ctx, a.Flow.Now(), keyOf(ctx).String(), action, record.ID()); err != nil {
		return nil, err
	}
	after, err := a.Flow.Apply(ctx, []store.Versioned{record}, func(r *lifecycle.Record) bool {
		return decide(r, a.Flow.Now())
	})
	if err != nil || len(after) == 0 {
		return nil, cmp.Or(err, store.SetAsideError("id", record.ID()))
	}
	return after[0].Transaction, nil
}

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
	return &txmeshv1.ListTransactionsResponse{Transactions: page.Transactions, NextPageToken: page.Next}, nil
}

func (a *api) list(ctx context.Context, filter store.Filter, size int, token string) (*store.Page, error) {
	page, err := a.Records.List(ctx, a.Flow.Store, filter, size, token)
	if errors.Is(err, store.ErrPageToken) {
		return nil, fault.In("page_token", err)
	}
	return page, err
}

// filter selects only among the caller's own transactions.
func (a *api) filter(ctx context.Context, request *txmeshv1.ListTransactionsRequest) (filter store.Filter, err error) {
	filter.Client = clientOf(ctx)
	if name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(request.State)), "STATE_"); name != "" {
		state, known := txmeshv1.State_value["STATE_"+name]
		filter.State = txmeshv1.State(state)
		if !known {
			return filter, fault.New(fault.Invalid, "state",
				"%s is not one of waiting, queued, signed, pending, mined, succeeded, failed, cancelled, expired",
				units.Quote(request.State))
		}
	}
	if request.Chain != "" {
		if filter.Chain, err = a.Intake.Name(request.Chain); err != nil {
			return filter, err
		}
	}
	if request.CreatedAfter != nil {
		filter.After = request.CreatedAfter.AsTime()
	}
	if request.CreatedBefore != nil {
		filter.Before = request.CreatedBefore.AsTime()
	}
	return filter, nil
}

func (a *api) ListAlerts(
	ctx context.Context, request *txmeshv1.ListAlertsRequest,
) (*txmeshv1.ListAlertsResponse, error) {
	if err := a.Records.Sync(ctx, a.Flow.View); err != nil {
		return nil, err
	}
	return &txmeshv1.ListAlertsResponse{Alerts: alert.List(a.Flow.Store, request.IncludeCleared)}, nil
}
