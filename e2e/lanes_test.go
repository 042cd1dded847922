package e2e

import (
	"math/big"
	"net/http"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/audit"
)

// withKeys is dev with several keys, behind a proxy.
func withKeys(t *testing.T, count string, settings ...string) *stack {
	t.Parallel()
	s, _ := devBehindProxy(t, append(rig.Sets(settings...), "--set", "dev.signers="+count)...)
	return s
}

func pinned(signer common.Address) *rig.Request {
	request := rig.Issue(rig.Fresh(), "1")
	request.Signer = signer.Hex()
	return request
}

func sentBy(signer common.Address) func(*types.Transaction) bool {
	return func(tx *types.Transaction) bool {
		from, _ := types.Sender(types.LatestSignerForChainID(tx.ChainId()), tx)
		return from == signer
	}
}

func TestRequestsSpreadOverTheKeysAndAStuckOrEmptyLaneHoldsNoOther(t *testing.T) {
	s := withKeys(t, "3", "max-in-flight=8", "replace-after-blocks=100000", "failover-after=3s")
	stuck, empty, sound := s.Signers[0], s.Signers[1], s.Signers[2]
	s.Succeed(s.SubmitAll(rig.Issues(rig.Fresh(), 30))...)
	for _, signer := range s.Signers {
		equal(t, "the key has a share", s.Node.Nonce(signer) >= 8, true)
		equal(t, "the pinned key", s.Succeed(s.Submit(pinned(signer))).Attempts[0].Signer, signer.Hex())
	}

	s.holdBack(sentBy(stuck))
	s.Node.SetBalance(empty, new(big.Int))
	waiting := s.SubmitAll([]*rig.Request{pinned(stuck), pinned(empty)})
	s.Raised("FAILOVER")
	s.Until(waiting[1], "held", heldFor("NO_FUNDS"))
	// One at a time, so that a loaded machine cannot make the sound lane look stuck as well.
	for range 5 {
		equal(t, "the key that signs", s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1"))).Attempts[0].Signer, sound.Hex())
	}
	s.proxy.Heal()
	s.Node.Fund(empty, rig.Ether(1))
	s.Succeed(waiting...)
	s.Audit()
}

func TestADeadChainHoldsNoOther(t *testing.T) {
	t.Parallel()
	node := rig.Anvil(t, tick)
	other := proxy.Start(t, rig.Anvil(t, tick, "--chain-id", "5").URL)
	dev := rig.StartDev(t, node, "--rpc", "alpha="+node.URL, "--rpc", "beta="+other.URL)
	onBeta := func() string {
		request := rig.Issue(rig.Fresh(), "1")
		request.Chain = "beta"
		return dev.Submit(request)
	}
	dev.Succeed(onBeta())
	// It answers nothing until the payments on alpha are through.
	revived := make(chan struct{})
	other.SetWire(func(w http.ResponseWriter, calls []proxy.Call, answer func([]proxy.Call) []proxy.Reply) {
		select {
		case <-revived:
			proxy.Write(w, answer(calls))
		case <-t.Context().Done():
		}
	})
	id := onBeta()
	(&stack{Mesh: dev.Mesh}).payOnce(t, 50)
	equal(t, "it has ended on the dead chain", rig.Ended(dev.Get(id)), false)
	close(revived)
	equal(t, "retries", dev.Succeed(id).Retries, 0)
}

func TestTheTreasuryTopsUpLowKeysWithinItsDailyCap(t *testing.T) {
	s := withKeys(t, "1", "low-balance=1 ether", "top-up.amount=2 ether", "top-up.daily-cap=5 ether")
	avoidMidnight()
	key := s.Signers[0]
	s.Command("keys", "create", "--treasury")
	drain := func() string {
		s.Node.SetBalance(key, new(big.Int))
		return s.Submit(rig.Issue(rig.Fresh(), "1"))
	}
	first := drain()
	contains(t, s.Raised("TREASURY").Cause, "no treasury key has the 2 ether")
	treasury := common.HexToAddress(s.Command("keys", "create", "--treasury"))
	s.Node.Fund(treasury, rig.Ether(50))
	s.Succeed(first)
	s.Cleared("TREASURY")
	equal(t, "the key that signs", s.Succeed(drain()).Attempts[0].Signer, key.Hex())
	equal(t, "it has one top-up", s.Node.Balance(key).Cmp(rig.Ether(1)) > 0 &&
		s.Node.Balance(key).Cmp(rig.Ether(2)) < 0, true)
	id := drain()
	contains(t, s.Raised("TREASURY").Cause, "daily-cap of 5 ether")
	equal(t, "top-ups", s.Node.Nonce(treasury), 2)
	equal(t, "status of a request pinned to the treasury", s.REST(http.MethodPost, "/v1/transactions",
		`{"chain": "alpha", "idempotency_key": "k", "signer": "`+treasury.Hex()+`", "call": {"to": "`+key.Hex()+
			`"}}`).Status, http.StatusBadRequest)
	s.Node.Fund(key, rig.Ether(2))
	s.Succeed(id)
	s.Cleared("TREASURY")
	s.Audit()
}

func TestARetiredKeyDrainsAndIsThenSwept(t *testing.T) {
	s := withKeys(t, "2", "replace-after-blocks=100000")
	old, vault := s.Signers[0], rig.Fresh()
	s.Unclaimed = func(mined audit.Mined) bool {
		return *mined.To == vault ||
			slices.ContainsFunc(mined.Transfers, func(t audit.Transfer) bool { return t.To == vault })
	}
	s.Succeed(s.Submit(rig.Issue(old, "7")))
	s.holdBack(sentBy(old))
	inFlight := s.Reach(s.Submit(pinned(old)), pending).Id
	s.Command("keys", "retire", old.Hex(), "--sweep-to", vault.Hex())
	// Listing alerts waits until the process has seen all that is stored.
	s.Alert("")
	_, err := s.API.SubmitTransaction(s.Context(), pinned(old))
	contains(t, err, "is retired")
	for _, id := range s.SubmitAll(rig.Issues(rig.Fresh(), 10)) {
		equal(t, "the key that signs", s.Succeed(id).Attempts[0].Signer, s.Signers[1].Hex())
	}
	nonce := s.Get(inFlight).Attempts[0].Nonce
	equal(t, "a sweep before it has drained", slices.ContainsFunc(s.proxy.Sent(), func(tx *types.Transaction) bool {
		return sentBy(old)(tx) && tx.Nonce() > nonce
	}), false)

	s.proxy.Heal()
	s.Succeed(inFlight)
	rig.Eventually(t, "its coins are swept", func() bool { return s.Node.Balance(vault).Cmp(rig.Ether(99)) > 0 })
	equal(t, "its tokens", s.Token.Read("balanceOf", vault), 7*demo)
	contains(t, s.Command("keys", "list"), "retired")
	s.Audit()
}

func TestATopUpToAKeyThatIsRetiredMeanwhileIsCancelled(t *testing.T) {
	s := withKeys(t, "1", "low-balance=1 ether", "top-up.amount=2 ether", "top-up.daily-cap=5 ether")
	key := s.Signers[0]
	s.holdBack(func(tx *types.Transaction) bool { return *tx.To() == key })
	s.Node.SetBalance(key, new(big.Int))
	treasury := common.HexToAddress(s.Command("keys", "create", "--treasury"))
	s.Node.Fund(treasury, rig.Ether(50))
	rig.Eventually(t, "a top-up is sent", func() bool { return len(s.proxy.Sent()) > 0 })
	s.Command("keys", "retire", key.Hex(), "--sweep-to", treasury.Hex(), "--force")
	rig.Eventually(t, "its nonce is spent", func() bool { return s.Node.Nonce(treasury) == 1 })
	equal(t, "the retired key's balance", s.Node.Balance(key).Sign(), 0)
}
