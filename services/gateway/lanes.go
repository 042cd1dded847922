package gateway

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/api/situation"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	maxLaneEntries = 256
	maxLaneWaiting = 10
	// laneReadTimeout keeps a dead node from hiding the lanes, which matter most just then.
	laneReadTimeout = 5 * time.Second
)

func (i inspectService) ListLanes(
	ctx context.Context, request *txmeshv1.ListLanesRequest,
) (*txmeshv1.ListLanesResponse, error) {
	names := i.Intake.Names()
	if request.Chain != "" {
		name, err := i.Intake.Name(request.Chain)
		if err != nil {
			return nil, err
		}
		names = []string{name}
	}
	if err := i.Records.Sync(ctx, i.Flow.View); err != nil {
		return nil, err
	}
	reading, cancel := context.WithTimeout(ctx, laneReadTimeout)
	defer cancel()
	lanes := make([][]*txmeshv1.Lane, len(names))
	var readers sync.WaitGroup
	for n, name := range names {
		if client := i.Intake.Ledgers[name]; client != nil {
			readers.Go(func() { lanes[n] = i.ledgerLanes(reading, client) })
		} else {
			readers.Go(func() { lanes[n] = i.lanes(reading, i.Chains[name]) })
		}
	}
	readers.Wait()
	all, snapshot := slices.Concat(lanes...), i.situation.Snapshot()
	for _, lane := range all {
		if err := i.addWaiting(ctx, snapshot, lane); err != nil {
			return nil, err
		}
	}
	return &txmeshv1.ListLanesResponse{Lanes: all}, nil
}

// addWaiting lists the queued transactions that a lane's key must or may sign.
func (a *api) addWaiting(ctx context.Context, snapshot *situation.Snapshot, lane *txmeshv1.Lane) error {
	waits := func(class store.Class) bool {
		takes := class.Signer == lane.Signer || (class.Signer == "" && lane.Role == "signer")
		return takes && class.Stage == lifecycle.ToPlan
	}
	lane.WaitingCount = uint64(a.Flow.View.CountOf(lane.Chain, waits))
	entries := a.Flow.View.Among(lane.Chain, maxLaneWaiting, waits)
	records, err := a.Flow.Load(ctx, store.Refs(entries[:min(len(entries), maxLaneWaiting)]))
	for _, record := range records {
		if record.Record == nil {
			continue
		}
		tx := snapshot.Transaction(ctx, record.Record)
		lane.Waiting = append(lane.Waiting, &txmeshv1.LaneEntry{
			TransactionId: tx.Id,
			Client:        record.Client,
			State:         tx.State,
			Since:         lifecycle.Entered(tx.History).GetAt(),
			HeldBy:        tx.HeldBy,
		})
	}
	return err
}

// isLow reports whether a balance is below the chain's low-balance, where gas costs anything.
func (a *api) isLow(ctx context.Context, client *chain.Client, balance *big.Int) bool {
	if balance.Cmp(client.LowBalance) >= 0 {
		return false
	}
	market := a.situation.Market(ctx, client)
	return market == nil || !market.Free
}

func (i inspectService) lanes(ctx context.Context, client *chain.Client) (lanes []*txmeshv1.Lane) {
	var signers []string
	for _, key := range i.Flow.KeysOf(client.Name) {
		signers = append(signers, key.Address)
		lanes = append(lanes, &txmeshv1.Lane{
			Chain:  client.Name,
			Signer: key.Address,
			Role:   lifecycle.RoleOf(key),
			Paused: i.Flow.Paused(key.Address) || i.Flow.Paused(client.Name),
			HeldBy: i.stoppedBy(client.Name, key.Address),
		})
	}
	// The records are listed first, so that one which is mined meanwhile does not look like a gap.
	flying := i.Flow.View.Lanes(client.Name)
	nonces := client.Nonces(ctx, signers, chain.Latest)
	balances, unread := client.Balances(ctx, signers, chain.Latest)
	for n, lane := range lanes {
		if err := cmp.Or(nonces[n].Err, unread); err != nil {
			lane.ReadError = err.Error()
		} else {
			lane.Balance = balances[n].String()
			lane.LowFunds = lane.Role != "retired" && i.isLow(ctx, client, balances[n])
			lane.MinedNonce = new(uint64(nonces[n].Value))
		}
		i.fill(ctx, lane, store.FindLane(flying, lane.Signer).Records)
	}
	return lanes
}

// stoppedBy says why a key signs and sends nothing on a chain, or is empty.
func (a *api) stoppedBy(chain, signer string) string {
	return a.Flow.Stops(chain, signer).Why(lifecycle.Transact, chain)
}

// fill lists as many of a lane's records as fit, and always its head.
func (a *api) fill(ctx context.Context, lane *txmeshv1.Lane, records []store.Versioned) {
	head := slices.IndexFunc(records, func(record store.Versioned) bool {
		return lifecycle.Unmined(record.Record) && record.Try.GetNonce() >= lane.GetMinedNonce()
	})
	first := max(0, len(records)-maxLaneEntries)
	if head >= 0 {
		first = min(first, head)
	}
	for n := first; n < min(len(records), first+maxLaneEntries); n++ {
		r, tx := records[n].Record, records[n].Transaction
		newest := lifecycle.Newest(r)
		entry := &txmeshv1.LaneEntry{
			Nonce:         r.Try.Nonce,
			TransactionId: tx.Id,
			Client:        r.Client,
			State:         tx.State,
			Since:         lifecycle.Entered(tx.History).GetAt(),
			Head:          n == head,
			Attempts:      uint32(len(lifecycle.Attempts(r))),
			PackSize:      uint32(len(r.Pack.GetMembers())),
			Hash:          newest.GetHash(),
			MaxFeePerGas:  newest.GetMaxFeePerGas(),
		}
		switch {
		case tx.HeldBy != "" || r.Try.Inclusion != nil:
			entry.HeldBy = tx.HeldBy
		case r.Try.Refusal != recordpb.Refusal_REFUSAL_UNSPECIFIED:
			entry.HeldBy = "a node refused it: " + newest.GetRefusal()
		case lane.HeldBy != "":
			entry.HeldBy = lane.HeldBy
		case lane.MinedNonce != nil && r.Try.GetNonce() > *lane.MinedNonce:
			entry.HeldBy = fmt.Sprintf("nonce %d is not mined yet", *lane.MinedNonce)
		case n == head:
			entry.HeldBy = a.situation.Snapshot().Transaction(ctx, r).HeldBy
		}
		lane.InFlight = append(lane.InFlight, entry)
	}
	lane.InFlightOmitted = uint32(len(records) - len(lane.InFlight))
}
