package orchestrator

import (
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
)

// watchKeys starts a treasurer of so many keys, and returns a way to run it that counts the readings of each.
func watchKeys(t *testing.T, keys int) (*servicetest.Rig, func(time.Duration) map[string]int) {
	r := servicetest.Start(t)
	for n := range keys {
		address := bustest.Address(100 + n)
		servicetest.Update(r, store.Keys, address, func(key *recordpb.Key) {
			key.Address, key.Backend, key.Wrapped = address, "keystore", "file"
		})
	}
	tr := &treasurer{Flow: r.Flow, chain: r.Client, purses: map[string]*purse{}}
	return r, func(span time.Duration) map[string]int {
		read := map[string]int{}
		r.Node.Fail = func(call *chain.Call) string {
			if call.Method == "eth_getBalance" {
				read[call.Params[0].(string)]++
			}
			return ""
		}
		for range span / time.Second {
			_, err := tr.step(t.Context(), nil)
			bustest.Check(t, err)
			r.Advance(time.Second)
		}
		return read
	}
}

func TestOnlyTheKeyThatSpendsIsReadOftenAndTheOthersTakeTurns(t *testing.T) {
	r, run := watchKeys(t, 64)
	servicetest.Want(t, "keys read at the start", len(run(time.Second)), "64")
	servicetest.Want(t, "keys read in the next minute", len(run(59*time.Second)), "0")
	servicetest.Want(t, "keys read in a later one", len(run(time.Minute)), "3")
	servicetest.Want(t, "keys read in a whole round", len(run(64*turnEvery)), "64")

	spender := bustest.Address(150)
	r.Pay(1, "1", r.Signed(spender, 0), r.Sent)
	read := run(turnEvery)
	servicetest.Want(t, "readings of the key that spends", read[spender], "10")
	servicetest.Want(t, "keys read", len(read), "2")
}

func TestAKeyThatARequestWaitsOnIsReadAtOnceAndThenLessAndLess(t *testing.T) {
	r, run := watchKeys(t, 1)
	run(10 * time.Second)
	r.Node.Balance = 0
	r.Pay(1, "1", func(record *lifecycle.Record) bool {
		return lifecycle.Hold(record, recordpb.Hold_HOLD_NO_FUNDS, "it is empty")
	})
	run(time.Second)
	servicetest.Want(t, "the alert", alert.List(r.Store, false)[0].Kind, "LOW_BALANCE")
	run(5 * time.Minute)
	servicetest.Want(t, "readings in five more minutes", run(5 * time.Minute)[bustest.Address(100)], "5")
	r.Node.Balance = 1e18
	run(time.Minute)
	servicetest.Want(t, "alerts", len(alert.List(r.Store, false)), "0")
}
