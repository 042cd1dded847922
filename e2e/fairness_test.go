package e2e

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// anotherClient returns the mesh as a second client sees it. Its transactions are judged by its own reads.
func anotherClient(t testing.TB, m *rig.Mesh, name string) *rig.Mesh {
	t.Helper()
	other := rig.Client(t, m.URL, m.Command("api-keys", "create", "--client", name))
	rig.Eventually(t, "the new API key works", func() bool {
		_, err := other.API.ListTransactions(other.Context(), new(txmeshv1.ListTransactionsRequest))
		return err == nil
	})
	return other
}

func atSpeed(speed string, requests ...*rig.Request) []*rig.Request {
	for _, request := range requests {
		request.Speed = speed
	}
	return requests
}

func repeated(count int, next func() *rig.Request) (requests []*rig.Request) {
	for range count {
		requests = append(requests, next())
	}
	return requests
}

// outOfBounds deploys code that fails in the EVM without a revert.
func outOfBounds() *rig.Request { return rig.Call(&txmeshv1.Call{Data: "0x6001600060003e"}) }

// spurned is a call that spurn keeps from being simulated.
func spurned() *rig.Request {
	return rig.Call(&txmeshv1.Call{To: rig.Fresh().Hex(), Data: "0x5b5b5b5b5b"})
}

func spurn(p *proxy.Proxy) {
	p.On("eth_estimateGas", func(call proxy.Call, node proxy.Node) proxy.Reply {
		if bytes.Contains(call.Params[0], []byte("0x5b5b5b5b5b")) {
			return proxy.Error(-32000, fmt.Sprintf("the gremlins have eaten call %s", call.ID))
		}
		return node(call)
	})
}

// chainOf is so many requests of which each follows the one before, and the first a transaction.
func chainOf(m *rig.Mesh, client, first string, links int) []string {
	requests := rig.Issues(rig.Fresh(), links)
	for _, request := range requests {
		request.After = []string{first}
		first = lifecycle.KeyID(client, request.IdempotencyKey)
	}
	return m.SubmitAll(requests)
}

func TestAPayrollHoldsUpNeitherAnotherClientNorItsOwnUrgentPayments(t *testing.T) {
	const room = 8
	s := withKeys(t, "1", fmt.Sprint("max-in-flight=", room), "replace-after-blocks=100000")
	other := anotherClient(t, s.Mesh, "other")
	s.Node.Pause()
	first := s.Node.Nonce(s.Signers[0])
	payroll := s.SubmitAll(atSpeed("slow", rig.Issues(rig.Fresh(), 100)...))
	s.Reach(payroll[room-1], pending)
	theirs := other.SubmitAll(atSpeed("slow", rig.Issues(rig.Fresh(), 20)...))
	fast := s.SubmitAll(atSpeed("fast", rig.Issue(rig.Fresh(), "1")))[0]
	_, err := s.API.SpeedUpTransaction(s.Context(), &txmeshv1.SpeedUpTransactionRequest{Id: payroll[99]})
	rig.Must(t, err)
	s.Node.Resume()

	place := func(tx *rig.Transaction) uint64 { return tx.Attempts[0].Nonce - first }
	for _, tx := range []*rig.Transaction{other.Succeed(theirs[0]), s.Succeed(fast), s.Succeed(payroll[99])} {
		equal(t, fmt.Sprint("place ", place(tx), " is in the next lane's worth"), place(tx) < 2*room, true)
	}
	last := place(other.Succeed(theirs...))
	equal(t, fmt.Sprint("the clients take turns, up to place ", last), last > 40 && last < 40+2*room, true)
	s.Succeed(payroll...)
	equal(t, "transactions on chain", s.Node.Nonce(s.Signers[0])-first, 121)
}

func TestAFullBacklogStillTakesAnotherClientsRequests(t *testing.T) {
	t.Parallel()
	s, _ := devBehindProxy(t, "--set", "api.max-backlog=20")
	other := anotherClient(t, s.Mesh, "other")
	s.Node.Pause()
	accepted := func(m *rig.Mesh) (ids []string) {
		response, err := m.API.BatchSubmitTransactions(m.Context(),
			&txmeshv1.BatchSubmitTransactionsRequest{Transactions: rig.Issues(rig.Fresh(), 50)})
		rig.Must(t, err)
		for _, result := range response.Results {
			if result.GetError() == nil {
				ids = append(ids, result.GetTransaction().Id)
			}
		}
		return ids
	}
	equal(t, "accepted of the first client", len(accepted(s.Mesh)), 20)
	theirs := accepted(other)
	equal(t, "accepted of the second", len(theirs), 4)
	equal(t, "accepted of the first again", len(accepted(s.Mesh)), 0)
	s.Node.Resume()
	other.Succeed(theirs...)
}

func TestRequestsThatCannotBeSimulatedEndAndHoldUpNoOther(t *testing.T) {
	s := withKeys(t, "1", "max-in-flight=8")
	other := anotherClient(t, s.Mesh, "other")
	spurn(s.proxy)
	held := s.SubmitAll(repeated(200, spurned))
	reverting := s.SubmitAll(repeated(200, outOfBounds))
	other.Succeed(other.Submit(rig.Issue(rig.Fresh(), "1")))
	s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1")))
	for _, id := range reverting {
		equal(t, "the reason", s.Reach(id, failed).Failure.Reason, "REVERTED")
	}
	for _, id := range held {
		tx := s.Reach(id, failed)
		equal(t, "the reason and the attempts", fmt.Sprint(tx.Failure.Reason, len(tx.Attempts)), "REFUSED0")
		contains(t, tx.Failure.Detail, "gremlins")
	}
	// Each is simulated four times. A call with one that was refused before has one more, which is known to pass.
	equal(t, "few simulations", s.proxy.Count("eth_estimateGas") < 400*4+200*3+100, true)
	s.Cleared("SEND_REFUSED")
}

func TestWhatNoKeyCanAffordIsSimulatedOnceAndBlocksNothingCheaper(t *testing.T) {
	s := withKeys(t, "1")
	s.Node.SetBalance(s.Signers[0], rig.Ether(1))
	pay := func(value string) func() *rig.Request {
		return func() *rig.Request { return rig.Call(&txmeshv1.Call{To: rig.Fresh().Hex(), Value: value}) }
	}
	before := s.proxy.Count("eth_estimateGas")
	ids := s.SubmitAll(slices.Concat(repeated(100, pay("1000 ether")), repeated(3, pay("2 ether"))))
	for _, id := range ids {
		s.Until(id, "held", heldFor("NO_FUNDS"))
	}
	s.Raised("NO_FUNDS")
	s.Succeed(s.Submit(pay("1")()))
	s.Node.SetBalance(s.Signers[0], rig.Ether(7))
	s.Succeed(ids[100:]...)
	equal(t, "simulations", s.proxy.Count("eth_estimateGas")-before, 103+1+3)
}

func TestAPaymentReadsOnlyTheKeyThatSignsIt(t *testing.T) {
	s := withKeys(t, "16")
	s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1")))
	reads := func() int { return s.proxy.Count("eth_getBalance") + s.proxy.Count("eth_getTransactionCount") }
	before := reads()
	for range 8 {
		s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1")))
		s.Node.Pass(4)
	}
	// The treasurer may have made its round of all keys.
	equal(t, fmt.Sprint(reads()-before, " reads are few"), reads()-before <= 8*5+16, true)
}

func TestAnEmptyKeyIsUsedAgainOnceItHasFunds(t *testing.T) {
	s := withKeys(t, "2")
	empty := s.Signers[0]
	s.Node.SetBalance(empty, new(big.Int))
	first := s.Node.Nonce(empty)
	s.Succeed(s.SubmitAll(rig.Issues(rig.Fresh(), 4))...)
	equal(t, "the empty key's nonce", s.Node.Nonce(empty), first)
	s.Node.SetBalance(empty, rig.Ether(1))
	rig.Eventually(t, "it signs", func() bool {
		s.Succeed(s.SubmitAll(rig.Issues(rig.Fresh(), 2))...)
		return s.Node.Nonce(empty) > first
	})
	s.Audit()
}

func TestAFailureTravelsDownALongChainOfAfterInAFewWrites(t *testing.T) {
	s := withKeys(t, "1")
	m := anotherClient(t, s.Mesh, "shop")
	head := m.Submit(rig.Call(&txmeshv1.Call{To: rig.Fresh().Hex(), Value: "1000000 ether"}))
	ids := chainOf(m, "shop", head, 1000)
	_, err := m.API.CancelTransaction(m.Context(), &txmeshv1.CancelTransactionRequest{Id: head})
	rig.Must(t, err)
	writes := map[int64]bool{}
	for i, id := range ids {
		tx := m.Reach(id, failed)
		contains(t, tx.Failure.Detail, slices.Concat([]string{head}, ids)[i])
		writes[tx.UpdatedAt.AsTime().UnixNano()] = true
	}
	equal(t, fmt.Sprint(len(writes), " writes are few"), len(writes) <= 10, true)
}
