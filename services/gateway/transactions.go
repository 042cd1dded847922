package gateway

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/api/situation"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// api is the MeshService.
type api struct {
	txmeshv1.UnimplementedMeshServiceServer
	Deps
	keys      *apikey.Guard
	submits   *submitter
	feed      events.Feed
	watched   watched
	limiter   apikey.Limiter
	situation *situation.Reader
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
	return a.findOf(ctx, clientOf(ctx), field, id)
}

// findOf is find for a client, or for any if that is empty.
func (a *api) findOf(ctx context.Context, client, field, id string) (store.Versioned, error) {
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
		if record.Record == nil || record.Client != cmp.Or(client, record.Client) {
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
	client, err := readable(ctx, request.Client)
	if err != nil {
		return nil, err
	}
	if id == "" {
		field = "idempotency_key"
		id = lifecycle.KeyID(cmp.Or(client, clientOf(ctx)), strings.TrimSpace(request.IdempotencyKey))
	}
	record, err := a.findOf(ctx, client, field, id)
	if err != nil {
		return nil, err
	}
	return shown(ctx, a.situation.Snapshot(), record), nil
}

func (a *api) CancelTransaction(
	ctx context.Context, request *txmeshv1.CancelTransactionRequest,
) (*txmeshv1.Transaction, error) {
	record, err := a.change(ctx, request.Id, "cancel", lifecycle.Cancel)
	return a.situation.Snapshot().Transaction(ctx, record.Record), err
}

// change returns the record as it stands afterwards, which for one that has ended is as it was.
func (a *api) change(ctx context.Context, id, action string, decide decision) (store.Versioned, error) {
	record, err := a.find(ctx, "id", id)
	if err == nil {
		err = a.mayChange(ctx, record.Record, action)
	}
	if err != nil {
		return store.Versioned{}, err
	}
	// A call that would change nothing does not grow the log.
	if !decide(proto.CloneOf(record.Record), a.Flow.Now()) {
		return record, nil
	}
	if err := a.Flow.Journal(ctx, a.Flow.Now(), keyOf(ctx).String(), action, record.ID()); err != nil {
		return store.Versioned{}, err
	}
	after, err := a.Flow.Apply(ctx, []store.Versioned{record}, func(r *lifecycle.Record) bool {
		return decide(r, a.Flow.Now())
	})
	if err != nil || len(after) == 0 {
		return store.Versioned{}, cmp.Or(err, store.SetAsideError("id", record.ID()))
	}
	return after[0], nil
}

type decision func(*lifecycle.Record, time.Time) bool

func (a *api) mayChange(ctx context.Context, r *lifecycle.Record, action string) error {
	tx := r.Transaction
	if err := keyOf(ctx).AllowsRequest(tx.Request); err != nil {
		return err
	}
	refuse := func(why string) error { return fault.New(fault.Precondition, "id", "%s", why) }
	frozen := !a.Flow.May(lifecycle.ChangeRequests, tx.Chain) && !lifecycle.Terminal(tx.State)
	switch {
	case lifecycle.IsRaw(r):
		return refuse("is a raw transaction, which only its own signer can replace or cancel")
	case action == "speed-up" && r.Ledger:
		return refuse("speed-up has no meaning on a Universal Ledger, which has no fees")
	case action == "cancel" && tx.ParentId != "":
		return refuse("undoes a transaction whose dollars the bank returned, and cannot be cancelled")
	case frozen || lifecycle.Doubtful(r):
		return refuse("may have been paid already; the mesh was restored from a backup, and its operator has yet to " +
			"find out")
	}
	return nil
}

func (a *api) ListAlerts(
	ctx context.Context, request *txmeshv1.ListAlertsRequest,
) (*txmeshv1.ListAlertsResponse, error) {
	if err := a.Records.Sync(ctx, a.Flow.View); err != nil {
		return nil, err
	}
	return &txmeshv1.ListAlertsResponse{Alerts: alert.List(a.Flow.Store, request.IncludeCleared)}, nil
}
