package orchestrator

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
)

// prompted notes each queue that is published to.
type prompted []bus.Queue

func (p *prompted) Publish(_ context.Context, to bus.Queue, _ string, _ []queue.Prompt) error {
	*p = append(*p, to)
	return nil
}

func TestALostPromptIsRepeatedThoughItsRecordKeepsChanging(t *testing.T) {
	now, queues := time.Now(), new(prompted)
	u := &housekeeper{
		Flow: &flow.Flow{
			Store: bustest.Start(t).Store(), Queues: queues, Now: func() time.Time { return now }, Log: bustest.Log,
		}, chain: "alpha",
	}
	record := bustest.Accepted(1, "shop", "alpha")
	record.Try = &recordpb.Try{Signer: "0xa1", Order: new(recordpb.Order)}
	for _, want := range []prompted{nil, {bus.Call}} {
		written, err := u.Commit(t.Context(), now, []store.Versioned{record})
		bustest.Check(t, err)
		bustest.Check(t, u.sweep(t.Context()))
		if !slices.Equal(*queues, want) {
			t.Fatalf("prompted %v, want %v", *queues, want)
		}
		record, now = written[0], now.Add(quietAfter)
	}
}

func TestAHeldPackHasOneAlertThatNamesItsKeyAndAMember(t *testing.T) {
	r, key := servicetest.Start(t), bustest.Address(9)
	pack, member := r.Propose(1, key)
	batch := r.Batch()
	batch.Decide(pack, func(record *lifecycle.Record) bool {
		return lifecycle.Sign(record, 0, bustest.Hash(0), []byte{0}, r.Now()) &&
			lifecycle.Hold(record, recordpb.Hold_HOLD_NO_FUNDS, "no funds")
	})
	batch.Decide(member, func(record *lifecycle.Record) bool { return lifecycle.Join(record, pack.Record) })
	_, _, err := batch.Commit(t.Context())
	bustest.Check(t, err)
	servicetest.Want(t, "what holds the member", r.Stored(1).Transaction.HeldBy, "no funds")

	troubles, err := (&housekeeper{Flow: r.Flow, chain: servicetest.Chain}).holdTroubles(t.Context())
	bustest.Check(t, err)
	servicetest.Want(t, "the alerts", len(troubles), "1")
	servicetest.Want(t, "the subject", troubles[0].Subject, key)
	servicetest.Want(t, "the cause", troubles[0].Cause, "the pack of transaction "+member.ID()+" is held: no funds")
}
