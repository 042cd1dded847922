package recovery_test

import (
	"context"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ops/recovery"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
)

var key, payee = bustest.Address(2), bustest.Address(1)

// rig is a mesh that was just restored, with one key. The node mines its fences as they come.
type rig struct {
	*servicetest.Rig
	t     *testing.T
	chain *recovery.Chain
}

func start(t *testing.T) rig {
	t.Parallel()
	r := rig{Rig: servicetest.Start(t), t: t}
	r.Store = store.New(r.Bus.Records, bank.Legs)
	decoder, err := calldata.NewDecoder(nil, nil)
	bustest.Check(t, err)
	r.chain = &recovery.Chain{Flow: r.Flow, Client: r.Client, Decoder: decoder, Say: t.Logf}
	servicetest.Update(r.Rig, store.Keys, key, func(k *recordpb.Key) { k.Address = key })
	servicetest.Update(r.Rig, store.Recoveries, servicetest.Chain, func(document *recordpb.Recovery) {
		document.Stage, document.TakenAt = store.Restored, timestamppb.New(r.Now())
	})
	r.Node.OnSend = func([]byte) { r.mine(key, 0, policy.FenceMark, 1) }
	return r
}

// mine spends the key's next nonce, with a hash that no record knows.
func (r rig) mine(to string, wei int64, data string, status hexutil.Uint64) {
	r.mineAs(bustest.Hash(1000+int(r.Node.Nonce(key))), to, wei, data, status)
}

func (r rig) mineAs(hash, to string, wei int64, data string, status hexutil.Uint64) {
	r.Node.Mine(chain.Transaction{
		Hash: common.HexToHash(hash), From: common.HexToAddress(key), To: new(common.HexToAddress(to)),
		Value: (*hexutil.Big)(big.NewInt(wei)), Input: []byte(data), Gas: 21_000,
	}, status)
}

// fences gives each nonce as its one byte.
type fences struct{}

func (fences) Ceiling(string) *big.Int { return nil }

func (fences) Sign(_ context.Context, _ string, first, end uint64, _ *recordpb.Order) (signed [][]byte, _ error) {
	for nonce := first; nonce < end; nonce++ {
		signed = append(signed, []byte{byte(nonce)})
	}
	return signed, nil
}

func (r rig) recover(fence uint64) error {
	signer := func(string) (recovery.Signer, error) { return fences{}, nil }
	return r.chain.Run(r.t.Context(), recovery.Options{Fence: fence, Signer: signer})
}

// states checks those of the first requests.
func (r rig) states(want string) {
	r.t.Helper()
	var got []string
	for n := range strings.Fields(want) {
		record := r.Stored(n)
		state := lifecycle.Name(record.Transaction.State)
		if lifecycle.Doubtful(record.Record) {
			state = "doubtful"
		}
		got = append(got, state)
	}
	servicetest.Want(r.t, "the states", strings.Join(got, " "), want)
}

func (r rig) failsWith(err error, words string) {
	r.t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		r.t.Fatalf("want an error with %q, got %v", words, err)
	}
	if !r.AwaitingRecovery(servicetest.Chain) {
		r.t.Fatal("the chain may move again")
	}
}

func TestASignedRecordIsSettledByWhatSpentItsNonce(t *testing.T) {
	r := start(t)
	for n, wei := range []string{"10", "11", "12", "13", "14"} {
		r.Pay(n, wei, r.Signed(key, n+1))
	}
	r.mine(key, 0, "", 1)
	r.mineAs(bustest.Hash(1), payee, 10, "", 1) // The attempt that the backup has.
	r.mine(payee, 11, "", 1)                    // A replacement.
	r.mine(key, 0, "", 1)                       // A cancellation.
	r.mine(payee, 99, "", 1)                    // Something else. The last nonce is left to the fence.
	bustest.Check(t, r.recover(2))

	r.states("succeeded succeeded cancelled queued queued")
	servicetest.Want(t, "the replacement's certificate", r.Stored(1).Transaction.Certificate.Hash, bustest.Hash(1002))
	servicetest.Want(t, "the fenced nonces", r.Node.Offered, "[[5] [6] [7]]")
	servicetest.Want(t, "the next nonce", r.Claims(key).Next, "8")
	servicetest.Want(t, "awaiting recovery", r.AwaitingRecovery(servicetest.Chain), "false")
}

func TestARequestThatWasPaidAfterTheBackupIsNotPaidAgain(t *testing.T) {
	r := start(t)
	r.Pay(0, "10")
	r.Pay(1, "11", servicetest.Planned(key))
	r.Pay(2, "12")
	r.Pay(3, "13")
	r.mine(payee, 10, "", 1)
	r.mine(payee, 11, "", 1)
	r.mine(payee, 12, "", 0)
	bustest.Check(t, r.recover(0))
	r.states("succeeded succeeded doubtful queued")
}

func TestABackupThatEndsAfterAPledgeDoesNotHideItsPayment(t *testing.T) {
	r := start(t)
	r.Pay(0, "10")
	servicetest.Update(r.Rig, store.Lanes, store.LaneName(servicetest.Chain, key), func(lane *recordpb.Lane) {
		lane.Next, lane.Pledge = 1, &recordpb.Pledge{Id: bustest.ID(0)}
	})
	r.mine(payee, 10, "", 1)
	bustest.Check(t, r.recover(0))
	r.states("succeeded")
}

func TestEqualRequestsWaitForAnOperatorAndAPaymentSettlesOnlyOne(t *testing.T) {
	r := start(t)
	r.Pay(0, "10")
	r.Pay(1, "10")
	r.mine(payee, 10, "", 1)
	bustest.Check(t, r.recover(0))
	r.states("doubtful doubtful")
	if err := r.chain.Close(t.Context()); err == nil {
		t.Error("the recovery closes with doubtful transactions")
	}

	settled, err := r.chain.Settle(t.Context(), r.chain.Doubtful())
	bustest.Check(t, err)
	servicetest.Want(t, "the settled", settled, "1")
	r.states("succeeded doubtful")

	_, err = r.chain.Release(t.Context(), r.chain.Doubtful())
	bustest.Check(t, err)
	r.states("succeeded queued")
	bustest.Check(t, r.chain.Close(t.Context()))
}

func TestASecondRunFencesNoFurtherAndUsesNoPaymentTwice(t *testing.T) {
	r := start(t)
	r.Pay(0, "10")
	r.mine(payee, 10, "", 1)
	bustest.Check(t, r.recover(2))
	r.Pay(1, "10")
	bustest.Check(t, r.recover(2))
	r.states("succeeded queued")
	servicetest.Want(t, "the fenced nonces", r.Node.Offered, "[[1] [2]]")
}

func TestAFenceThatTheOldMeshOvertakesSettlesNothing(t *testing.T) {
	r := start(t)
	r.Pay(0, "10")
	r.Node.OnSend = func([]byte) { r.mine(payee, 10, "", 1) }
	r.failsWith(r.recover(2), "only 0 of the last 2 nonces")
	r.states("queued")
}

func TestAKeyThatCannotPayForItsFenceSaysWhatItNeeds(t *testing.T) {
	r := start(t)
	r.Node.Fail = func(call *chain.Call) string {
		return map[string]string{"eth_sendRawTransaction": "insufficient funds"}[call.Method]
	}
	r.failsWith(r.recover(2), "it needs up to")
}

func TestAMissingReceiptStopsTheRunUntilANodeHasIt(t *testing.T) {
	r := start(t)
	r.Pay(0, "10", r.Signed(key, 0))
	r.mine(payee, 10, "", 1)
	r.Node.Fail = func(call *chain.Call) string {
		return map[string]string{"eth_getTransactionReceipt": "pruned"}[call.Method]
	}
	r.failsWith(r.recover(0), "no node gives its receipt")
	r.states("signed")
	r.Node.Fail = nil
	bustest.Check(t, r.recover(0))
	r.states("succeeded")
}
