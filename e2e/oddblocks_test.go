package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/audit"
)

// editingBlocks is a rule that changes every block that the node gives.
func editingBlocks(change func(block rig.Object)) proxy.Rule {
	return func(call proxy.Call, node proxy.Node) proxy.Reply {
		if strings.HasPrefix(call.Method, "eth_getBlockBy") {
			return proxy.Edit(node(call), change)
		}
		return node(call)
	}
}

func heightOf(block rig.Object) uint64 { return hexutil.MustDecodeUint64(block["number"].(string)) }

// countsOtherGas is how a Cosmos chain shows a block that holds only its own kind of transaction.
func countsOtherGas(block rig.Object) {
	if len(block["transactions"].([]any)) == 0 {
		block["gasUsed"] = hexutil.Uint64(120_000)
	}
}

func hidesItsTransactions(block rig.Object) { block["transactions"] = []any{} }

// oddBlocks are the ways in which a block is not as Ethereum's are.
var oddBlocks = map[string]func(rig.Object){
	"gas and no transactions": countsOtherGas,
	"transactions left out":   hidesItsTransactions,
	"null for its list":       func(block rig.Object) { block["transactions"] = nil },
	"numbers in other spelling": func(block rig.Object) {
		block["number"], block["timestamp"] = fmt.Sprintf("0x%016x", heightOf(block)), 1_700_000_000
	},
	"fields that mean nothing": func(block rig.Object) {
		block["logsBloom"], block["gasLimit"], block["transactionsRoot"] = "0x0", "0xffffffffffffffffff", 7
	},
}

func TestBlocksThatAreNotAsEthereumsStopNoPayment(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		for name, change := range oddBlocks {
			t.Log(name)
			s.proxy.Set(editingBlocks(change))
			s.payOnce(t, 5)
		}
		s.neverRaised(t, "NO_PROOF", "KEY_USED_ELSEWHERE")
	}, "finality=3")
}

func TestBlocksThatAreNotAsEthereumsStopNoMessage(t *testing.T) {
	r := ownRoute(t)
	r.instance(nil)
	for name, change := range oddBlocks {
		t.Log(name)
		// Without a count of messages, the relayer must go through the blocks.
		r.near.Set(func(call proxy.Call, node proxy.Node) proxy.Reply {
			if call.Method == "eth_call" && string(call.Params[1]) != `"latest"` {
				return proxy.Error(-32000, "missing trie node")
			}
			return editingBlocks(change)(call, node)
		})
		r.alpha.Pass(2)
		r.send(r.senders[0])
		r.settled(r.sent)
	}
}

func TestAPaymentInABlockThatHidesItIsNeverTakenForAStrangers(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		var ignoresBlocks atomic.Bool
		hide := func(call proxy.Call, node proxy.Node) proxy.Reply {
			switch {
			case strings.Contains(call.Method, "Receipt"):
				return proxy.Result(nil)
			case call.Method == "eth_getTransactionCount" && ignoresBlocks.Load():
				call.Params[1] = proxy.JSON("latest")
			}
			return editingBlocks(hidesItsTransactions)(call, node)
		}
		for _, ignores := range []bool{false, true} {
			ignoresBlocks.Store(ignores)
			s.proxy.Set(hide)
			s.waitsForProof(t)
		}
	}, "failover-after=2s")
}

func TestAStrangerIsProvenAmongBlocksThatCountOtherGas(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		key, thief := s.Signers[0], rig.Fresh()
		s.Unclaimed = func(mined audit.Mined) bool { return mined.To != nil && *mined.To == thief }
		s.Node.Do("anvil_impersonateAccount", key)
		s.proxy.Swallow()
		id := s.Reach(s.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
		s.proxy.Set(func(call proxy.Call, node proxy.Node) proxy.Reply {
			if tx := call.Transaction(); tx != nil && tx.Nonce() == 0 {
				return proxy.Result(tx.Hash())
			}
			return editingBlocks(countsOtherGas)(call, node)
		})
		s.Node.Pass(3)
		s.Node.Mined(s.Node.Send(rig.Object{"from": key, "to": thief, "value": "0x1"}))
		equal(t, "the nonce", last(s.Succeed(id)).Nonce, 1)
	}, "finality=3")
}

func TestAChainThatCannotBeFollowedSaysSoInAnAlertAndInHeldBy(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.Node.Pause()
		id := s.Reach(s.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
		s.proxy.Set(editingBlocks(func(block rig.Object) { delete(block, "hash") }))
		s.Node.Resume()
		contains(t, s.Raised("NO_PROOF").Cause, "without its hash")
		contains(t, s.Get(id).HeldBy, "cannot be followed", "without its hash")
		s.proxy.Heal()
		equal(t, "what holds it at its end", s.Succeed(id).HeldBy, "")
		s.Cleared("NO_PROOF")
	}, "failover-after=2s")
}

func TestAReorgIsSeenThoughTheWatcherLeapsOverBlocks(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.Node.Pause()
		id := s.Reach(s.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
		s.Node.Mine(1)
		s.Reach(id, mined)
		s.Node.Mine(10)
		s.polled(t)
		s.Node.Reorg(11)
		s.Node.Mine(5)
		s.Reach(id, pending)
		rig.Eventually(t, "the node has it again", func() bool { return s.Node.Knows(s.Get(id).Attempts[0].Hash) })
		s.Node.Mine(1)
		s.Reach(id, mined)
		s.Node.Mine(40)
		equal(t, "history", states(s.Succeed(id)), "QUEUED SIGNED PENDING MINED PENDING MINED SUCCEEDED")
	}, "finality=20")
}
