package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// neverRaised demands that no alert of these kinds is open, or has been.
func (s *stack) neverRaised(t *testing.T, kinds ...string) {
	t.Helper()
	all := s.REST(http.MethodGet, "/v1/alerts?include_cleared=true", "").Text
	if slices.ContainsFunc(kinds, func(kind string) bool { return strings.Contains(all, kind) }) {
		t.Fatalf("one of %v was raised: %s", kinds, all)
	}
}

const tipFloor = 25 * gwei

// wantTip has recent blocks tip 1.5 gwei, and the node suggest a tip and refuse any under the floor.
func (s *stack) wantTip(suggested uint64, words string) {
	tips := slices.Repeat([]hexutil.Uint64{1.5 * gwei}, 3)
	s.proxy.Set(func(call proxy.Call, node proxy.Node) proxy.Reply {
		switch tx := call.Transaction(); {
		case call.Method == "eth_feeHistory":
			return proxy.Result(rig.Object{
				"baseFeePerGas": []hexutil.Uint64{gwei}, "gasUsedRatio": []float64{0.5, 0.5, 0.5},
				"reward": []any{tips, tips, tips},
			})
		case call.Method == "eth_maxPriorityFeePerGas":
			return proxy.Result(hexutil.Uint64(suggested))
		case call.Method == "eth_gasPrice":
			return proxy.Result(hexutil.Uint64(suggested + gwei))
		case tx != nil && tx.GasTipCap().Int64() < tipFloor:
			return proxy.Error(-32000, words)
		}
		return node(call)
	})
}

// floors are the ways in which a node tells of its least tip, and the most that a payment may then tip.
var floors = map[string]struct {
	suggested uint64
	words     string
	most      int64
}{
	"named":     {26 * gwei, "gas price below minimum: gas tip cap 1500000000, minimum needed 25000000000", 26 * gwei},
	"suggested": {26 * gwei, "transaction underpriced", 26 * gwei},
	"untold":    {gwei, "transaction underpriced", 2 * tipFloor},
}

func TestANodesLeastTipIsLearnedOnceForTheChain(t *testing.T) {
	t.Parallel()
	for name, floor := range floors {
		t.Run(name, func(t *testing.T) {
			faulty(t, func(s *stack, _ *rig.Dev) {
				s.wantTip(floor.suggested, floor.words)
				for _, id := range s.SubmitAll(rig.Issues(rig.Fresh(), 20)) {
					tip := wei(last(s.Succeed(id)).MaxPriorityFeePerGas).Int64()
					equal(t, fmt.Sprint("a tip of ", tip, " is near the floor"), tip <= floor.most, true)
				}
				// The market is read anew for these.
				for priced := s.proxy.Count("eth_feeHistory"); s.proxy.Count("eth_feeHistory") == priced; {
					s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1")))
				}
				s.payOnce(t, 5)
				s.neverRaised(t, "SEND_REFUSED", "FEE_CEILING")
			})
		})
	}
}

// sequence has each send return at the next tick, as on Arbitrum. A batch's items run in turn, and a send whose nonce
// is ahead waits a second for those before it.
func (s *stack) sequence(tick time.Duration) {
	var mu sync.Mutex
	next := s.Node.Nonce(s.Signers[0])
	s.proxy.OnSend(func(tx *types.Transaction, pass func() proxy.Reply) proxy.Reply {
		for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			mu.Lock()
			if tx.Nonce() > next {
				mu.Unlock()
				continue
			}
			reply := pass()
			next = max(next, tx.Nonce()+1)
			mu.Unlock()
			time.Sleep(time.Until(time.Now().Truncate(tick).Add(tick)))
			return reply
		}
		return proxy.Error(-32000, "nonce too high")
	})
}

func TestANodeThatSequencesEachSendBeforeItAnswersNeverTimesOut(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.sequence(250 * time.Millisecond)
		s.payOnce(t, 200)
		s.neverRaised(t, "ENDPOINT_DOWN", "SEND_REFUSED")
	})
}

func TestANodeThatTakesOnlyTheNextSequenceGetsEachInOrderWithNoAlert(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.narrow("latest", "invalid sequence")
		s.payOnce(t, 12)
		s.neverRaised(t, "SEND_REFUSED")
	})
}

func TestATransferThatRethCallsOutOfFundsIsHeldAndPaidAfterATopUp(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.proxy.On("eth_estimateGas", func(call proxy.Call, node proxy.Node) proxy.Reply {
			var message struct{ Value hexutil.Big }
			var balance hexutil.Big
			proxy.Decode(call.Params[0], &message)
			proxy.Decode(node(proxy.NewCall("eth_getBalance", s.Signers[0], "latest")).Result, &balance)
			if message.Value.ToInt().Cmp(balance.ToInt()) > 0 {
				return proxy.Error(-32003, "EVM error: OutOfFunds")
			}
			return node(call)
		})
		id := s.Submit(rig.Call(&txmeshv1.Call{To: rig.Fresh().Hex(), Value: "150 ether"}))
		contains(t, s.Raised("NO_FUNDS").Cause, id)
		s.Node.Fund(s.Signers[0], rig.Ether(100))
		equal(t, "retries", s.Succeed(id).Retries, 0)
	})
}

func TestAProviderThatWantsPaymentOrRestIsLeftForAnother(t *testing.T) {
	t.Parallel()
	status := func(code int, body string) func(http.ResponseWriter, int) {
		return func(w http.ResponseWriter, _ int) { http.Error(w, body, code) }
	}
	for name, refuse := range map[string]func(w http.ResponseWriter, calls int){
		"402":           status(http.StatusPaymentRequired, "pay up"),
		"402 with JSON": status(http.StatusPaymentRequired, `{"id": 1, "error": {"message": "insufficient funds"}}`),
		"bare items": func(w http.ResponseWriter, calls int) {
			_, _ = w.Write(proxy.JSON(slices.Repeat([]rig.Object{{"code": -32005}}, calls)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := twoRegions(t)
			s.proxy.SetWire(func(w http.ResponseWriter, calls []proxy.Call, _ func([]proxy.Call) []proxy.Reply) {
				refuse(w, len(calls))
			})
			s.payOnce(t, 12)
			contains(t, s.Raised("ENDPOINT_DOWN").Cause, "endpoints[0]", "limiting our rate")
			s.neverRaised(t, "SEND_REFUSED", "NO_FUNDS")
			s.Audit()
		})
	}
}

func TestAnEmptyKeyPaysAndCancelsWhereGasIsFree(t *testing.T) {
	t.Parallel()
	node := rig.Anvil(t, tick, "--base-fee", "0", "--gas-price", "0", "--disable-min-priority-fee")
	s := &stack{proxy: proxy.Start(t, node.URL)}
	s.Mesh = rig.StartDev(t, node, append(rig.Sets(brisk...), "--rpc", "alpha="+s.proxy.URL)...).Mesh
	node.SetBalance(s.Signers[0], new(big.Int))
	s.payOnce(t, 5)
	contains(t, s.Command("doctor"), "gas is free")

	s.proxy.OnSend(func(tx *types.Transaction, pass func() proxy.Reply) proxy.Reply {
		if len(tx.Data()) > 0 {
			return proxy.Result(tx.Hash())
		}
		return pass()
	})
	id := s.Reach(s.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
	s.REST(http.MethodPost, "/v1/transactions/"+id+":cancel", "")
	s.Reach(id, cancelled)
	s.neverRaised(t, "LOW_BALANCE", "NO_FUNDS")
	s.Audit()
}

func TestAnOfferOverANodesCapOnTheTotalFeeIsMadeAgainWithinIt(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		// At 130 gwei the call could cost 0.65 coins, and is offered at 1.55.
		const gas = 5_000_000
		for _, words := range []string{
			"tx fee (1.55 ether) exceeds the configured cap (1.00 ether)", "Transaction fee cap exceeded",
		} {
			s.proxy.Set(func(call proxy.Call, node proxy.Node) proxy.Reply {
				switch tx := call.Transaction(); {
				case call.Method == "eth_feeHistory":
					return proxy.Result(rig.Object{"baseFeePerGas": []hexutil.Uint64{130 * gwei}})
				case tx != nil && tx.Cost().Cmp(rig.Ether(1)) > 0:
					return proxy.Error(-32000, words)
				}
				return node(call)
			})
			request := s.probe.Call("pass")
			request.GasLimit = gas
			tx := s.Succeed(s.Submit(request))
			equal(t, "attempts and retries", fmt.Sprint(len(tx.Attempts), tx.Retries), "2 0")
			equal(t, "the offer", last(tx).MaxFeePerGas, fmt.Sprint(200*gwei))
		}
		s.neverRaised(t, "SEND_REFUSED")
	})
}

func TestQuotesAndSweepsCountTheL1Fee(t *testing.T) {
	t.Parallel()
	const oracle, l1Fee = "0x420000000000000000000000000000000000000F", 1e16
	s, node, sets := behindProxy(t)
	// The oracle answers every call with that fee.
	node.Do("anvil_setCode", oracle, fmt.Sprintf("0x67%016x60005260206000f3", uint64(l1Fee)))
	s.Mesh = rig.StartDev(t, node, append(sets, "--rpc", "alpha="+s.proxy.URL, "--set", "dev.signers=2")...).Mesh
	quote := s.dryRun(t, rig.Issue(rig.Fresh(), "1"))
	gasFee := wei(quote.MaxFeePerGas).Int64() * int64(quote.GasLimit)
	equal(t, "the most that it costs", wei(quote.MaxFee).Int64(), gasFee+l1Fee)
	equal(t, "the expected fee has it", wei(quote.ExpectedFee).Int64() > l1Fee, true)

	old, vault := s.Signers[1], rig.Fresh()
	funds := node.Balance(old)
	s.proxy.OnSend(func(tx *types.Transaction, pass func() proxy.Reply) proxy.Reply {
		if new(big.Int).Add(tx.Cost(), big.NewInt(l1Fee)).Cmp(funds) > 0 {
			return proxy.Error(-32000, "insufficient funds for gas * price + value")
		}
		return pass()
	})
	s.Command("keys", "retire", old.Hex(), "--sweep-to", vault.Hex())
	rig.Eventually(t, "the coins are swept", func() bool { return node.Balance(vault).Sign() > 0 })
}

func TestBlocksAreHeardOfByWebSocketAndPolledForWithoutIt(t *testing.T) {
	t.Parallel()
	for name, polls := range map[string]string{"ws-url": "1h", "url": "1h", "dead ws-url": "100ms"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := rig.Anvil(t, tick)
			endpoint := map[string]rig.Object{
				"ws-url":      {"url": node.URL, "ws-url": node.SocketURL()},
				"url":         {"url": node.SocketURL()},
				"dead ws-url": {"url": node.URL, "ws-url": "ws" + strings.TrimPrefix(proxy.Start(t, node.URL).URL, "http")},
			}[name]
			s := &stack{Mesh: rig.StartCluster(t, rig.Shape{
				Node: node, Endpoints: []any{endpoint}, NATSNodes: 1, Replicas: 1, Keys: 1,
				Sets: rig.Sets("poll-interval=" + polls),
			}).Mesh}
			s.payOnce(t, 3)
			s.Audit()
		})
	}
}

func TestOnHardhat(t *testing.T) {
	t.Parallel()
	node := rig.Hardhat(t)
	s := &stack{proxy: proxy.Start(t, node.URL), probe: node.Deploy(node.Artifact("Probe"))}
	s.Mesh = rig.StartDev(t, node, append(rig.Sets(brisk...), "--rpc", "alpha="+s.proxy.URL)...).Mesh
	s.play(t, []scenario{
		{"tokens are issued, transferred and redeemed", tokensMove},
		{"calls take data or a signature, send value and deploy", callsAndDeployments},
		{"reverts are decoded and take no nonce", revertsAreDecoded},
		{"a backlog goes in order", func(t *testing.T, s *stack) { s.payOnce(t, 100) }},
		{"a send that answers with its revert is a mined revert", func(t *testing.T, s *stack) {
			revertIsRetried(t, s)
			s.neverRaised(t, "SEND_REFUSED")
		}},
	})
}
