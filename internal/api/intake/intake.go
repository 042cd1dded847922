// Package intake is the one way into the mesh: it validates requests and stores each exactly once.
package intake

import (
	"cmp"
	"context"
	"errors"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/deposits"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Intake accepts requests.
type Intake struct {
	Flow     *flow.Flow
	Chains   chain.Set
	Ledgers  ledger.Set
	Deposits deposits.Deposits
	// MaxBacklog is the most live transactions that one chain may have.
	MaxBacklog int
}

// Through returns the intake of one service, which seals with that service's key.
func (in *Intake) Through(f *flow.Flow) *Intake {
	own := *in
	own.Flow = f
	return &own
}

// Result is a stored transaction, or an error. An error that is no fault.Error leaves open whether the
// request was stored; submitting it again is safe.
type Result struct {
	Transaction *txmeshv1.Transaction
	Record      *lifecycle.Record
	Err         error
}

// item is a request on its way in.
type item struct {
	id        string
	request   *Request
	functions []string
	// unknown is that the settings lack its chain or token. That refuses no repeat of what they once had.
	unknown, err error
}

// Submit returns a result for each request, in order.
func (in *Intake) Submit(ctx context.Context, client string, requests ...*Request) []Result {
	items := make([]*item, len(requests))
	for i, given := range requests {
		it := &item{functions: functionsOf(given)}
		it.request, it.unknown, it.err = in.read(given)
		switch {
		case it.err != nil:
			it.err = cmp.Or(it.unknown, it.err)
		case it.request.GetRaw() != nil:
			it.id = rawID(it.request)
		default:
			it.id = lifecycle.KeyID(client, it.request.IdempotencyKey)
		}
		items[i] = it
	}
	stored, err := in.store(ctx, client, items)
	in.alertRefusal(ctx, client, items)

	results := make([]Result, len(items))
	for i, it := range items {
		record := stored[it.id]
		switch {
		case it.err != nil:
			results[i].Err = it.err
		case record == nil:
			results[i].Err = errors.Join(errors.New("the request is not known to be stored"), err)
		case foreign(record, client, it.request):
			results[i].Err = errForeign
		case !lifecycle.SameMeaning(record, it.request):
			results[i].Err = keyReused(it.request)
		default:
			results[i] = Result{Transaction: record.Transaction, Record: record}
		}
	}
	return results
}

var errForeign = fault.New(fault.Conflict, rawField,
	"these bytes were submitted by another client, or to another chain")

// foreign reports whether a request's id is that of another client's record, or of one on another chain.
func foreign(record *lifecycle.Record, client string, request *Request) bool {
	return record.Client != client || (request.GetRaw() != nil && record.Transaction.Chain != request.Chain)
}

func keyReused(request *Request) error {
	return fault.New(fault.Conflict, "idempotency_key", "%s was used for a different request",
		units.Quote(request.IdempotencyKey))
}

// store makes the records that are new, and returns by id all that it knows to be stored.
func (in *Intake) store(ctx context.Context, client string, items []*item) (map[string]*lifecycle.Record, error) {
	stored := map[string]*lifecycle.Record{}
	keep := func(records []store.Versioned, err error) error {
		for _, current := range records {
			if current.Record != nil {
				stored[current.ID()] = current.Record
			}
		}
		return err
	}
	var refusedIDs []string
	var refused []*item
	if err := keep(in.readEarlier(ctx, items)); err != nil {
		return stored, err
	}

	batch := in.Flow.Batch()
	admission := newAdmission(in, client)
	for _, it := range items {
		var record *lifecycle.Record
		if it.err == nil && stored[it.id] == nil && !admission.batched[it.id] {
			it.err = it.unknown
			if it.err == nil {
				record, it.err = admission.admit(ctx, it.id, it.request)
			}
			if it.err == nil {
				record.Functions = it.functions
			}
			if it.err == nil && namesDeposit(it.request) {
				// It is stored by itself, so what it may follow goes first.
				won, lost, err := batch.Commit(ctx)
				if keep(append(won, lost...), err) != nil {
					return stored, err
				}
				batch = in.Flow.Batch()
				it.err, record = keep(in.createRedeem(ctx, record)), nil
			}
			if it.err != nil {
				refused = append(refused, it)
				refusedIDs = append(refusedIDs, it.id)
			}
		}
		if it.err == nil {
			it.err = in.alias(ctx, client, it, stored[it.id])
		}
		if it.err == nil && record != nil {
			batch.Create(record)
			admission.batched[it.id] = true
		}
	}
	won, lost, err := batch.Commit(ctx)
	err = keep(append(won, lost...), err)
	// A twin may have been accepted since the first read, so a refusal stands only once that is ruled out. A create
	// that lost to no record has met a damaged one.
	doubted := refusedIDs
	for id := range admission.batched {
		if stored[id] == nil && err == nil {
			doubted = append(doubted, id)
		}
	}
	read, unsure := in.Flow.Read(ctx, doubted, true)
	unsure = keep(read, unsure)
	for _, it := range refused {
		if twin := stored[it.id]; twin != nil {
			it.err = in.alias(ctx, client, it, twin)
		} else if unsure != nil {
			it.err = unsure
		}
	}
	refuseSetAside(items, doubted, read)
	return stored, err
}

// readEarlier returns the records that the requests repeat. It may miss one where admitting a repeat leaves no trace.
func (in *Intake) readEarlier(ctx context.Context, items []*item) (records []store.Versioned, err error) {
	var ids []string
	traceless := true
	for _, it := range items {
		if it.err != nil {
			continue
		}
		ids = append(ids, it.id)
		traceless = traceless && it.request.GetRaw() == nil && !namesDeposit(it.request)
	}
	for _, recovery := range store.Recoveries.All(in.Flow.Store) {
		traceless = traceless && recovery.Stage != store.Recovering
	}
	if traceless {
		records, err = in.Flow.Glance(ctx, ids)
	} else {
		records, err = in.Flow.Read(ctx, ids, false)
	}
	refuseSetAside(items, ids, records)
	return records, err
}

// refuseSetAside answers the repeats of requests whose records are damaged. It cannot be told if those were paid.
func refuseSetAside(items []*item, ids []string, records []store.Versioned) {
	for i, record := range records {
		if !record.SetAside() {
			continue
		}
		for _, it := range items {
			if it.id == ids[i] {
				it.err = store.SetAsideError("idempotency_key", it.id)
			}
		}
	}
}

// alias reserves the idempotency key of a raw request, whose id comes from its bytes, so that the key finds
// it and serves nothing else. Bytes that are stored as another's will be refused, and must not spend the key.
func (in *Intake) alias(ctx context.Context, client string, it *item, stored *lifecycle.Record) error {
	keyedRaw := it.request.GetRaw() != nil && it.request.IdempotencyKey != ""
	if !keyedRaw || (stored != nil && foreign(stored, client, it.request)) {
		return nil
	}
	batch := in.Flow.Batch()
	batch.Create(&lifecycle.Record{
		Client:      client,
		AliasOf:     it.id,
		Transaction: &txmeshv1.Transaction{Id: lifecycle.KeyID(client, it.request.IdempotencyKey)},
	})
	_, lost, err := batch.Commit(ctx)
	if len(lost) > 0 && lost[0].AliasOf != it.id {
		return keyReused(it.request)
	}
	return err
}
