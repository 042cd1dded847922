package orchestrator

import (
	"context"
	"testing"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

type planning struct {
	*servicetest.Rig
	step      func()
	prompted  prompted
	estimates int
}

// startPlanning has one key, with room for one transaction.
func startPlanning(t *testing.T) *planning {
	t.Parallel()
	r := &planning{Rig: servicetest.Start(t, "chains.alpha.max-in-flight=1")}
	r.Store = store.New(r.Bus.Records, bank.Legs)
	address := bustest.Address(9)
	servicetest.Update(r.Rig, store.Keys, address, func(key *recordpb.Key) {
		key.Address, key.Backend, key.Wrapped = address, "keystore", "file"
	})
	r.Queues = &r.prompted
	r.Node.Fail = func(call *chain.Call) string {
		if call.Method == "eth_estimateGas" {
			r.estimates++
		}
		return ""
	}
	p := newPlanner(r.Flow, r.Client, nil)
	r.step = func() {
		_, err := p.step(t.Context(), nil)
		bustest.Check(t, err)
	}
	return r
}

func TestAPlanTakesItsLanesRoomAndIsStoredOnlyIfNoSignerTakesIt(t *testing.T) {
	r := startPlanning(t)
	first := r.Pay(0, "1")
	r.Pay(1, "1")
	r.step()
	r.step()
	servicetest.Want(t, "the prompts", r.prompted, "[accepted accepted call]")
	servicetest.Want(t, "whether it was written", r.Stored(0).Revision != first.Revision, "false")

	r.Advance(quietAfter)
	bustest.Check(t, (&housekeeper{Flow: r.Flow, chain: servicetest.Chain}).sweep(t.Context()))
	servicetest.Want(t, "its key", r.Stored(0).Try.GetSigner(), bustest.Address(9))
	servicetest.Want(t, "the prompts", r.prompted, "[accepted accepted call call]")
}

// slowLog calls a function while each write is under way.
type slowLog struct {
	store.Log
	meanwhile func()
}

func (l slowLog) Write(ctx context.Context, messages []store.Message, atomic bool) ([]uint64, error) {
	l.meanwhile()
	return l.Log.Write(ctx, messages, atomic)
}

func mint(amount string) func(*lifecycle.Record) bool {
	return func(record *lifecycle.Record) bool {
		issue := &txmeshv1.Issue{Token: "T", To: bustest.Address(1), Amount: amount}
		record.Transaction.Request.Action = &txmeshv1.SubmitTransactionRequest_Issue{Issue: issue}
		record.Token = &recordpb.TokenMove{Contract: bustest.Address(2), Amount: amount, Function: "mint(address,uint256)"}
		return true
	}
}

func TestARequestIsSimulatedOnceWhileItIsBeingStored(t *testing.T) {
	r := startPlanning(t)
	r.Store.Log = slowLog{r.Store.Log, func() {
		r.step()
		servicetest.Want(t, "what is done before it is stored", []any{r.estimates, r.prompted}, "[1 []]")
	}}
	r.Pay(0, "0", mint("1"))
	r.step()
	servicetest.Want(t, "what is done after", []any{r.estimates, r.prompted}, "[1 [accepted issue]]")
}

func TestTheSimulationOfARequestThatLostItsKeyDoesNotServeTheWinner(t *testing.T) {
	r := startPlanning(t)
	log := r.Store.Log
	r.Store.Log = slowLog{log, func() {
		r.Store.Log = log
		r.step()
		r.Advance(1)
		r.Pay(0, "0", mint("2"))
	}}
	loser, batch := bustest.Accepted(0, "shop", servicetest.Chain).Record, r.Batch()
	mint("1")(loser)
	batch.Create(loser)
	_, lost, err := batch.Commit(t.Context())
	bustest.Check(t, err)
	r.step()
	servicetest.Want(t, "the losers and the simulations", []int{len(lost), r.estimates}, "[1 2]")
}
