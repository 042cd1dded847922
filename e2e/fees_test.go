package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const gwei = 1_000_000_000

// market makes the node report a flat base fee of 1 gwei and one tip, and has a rule answer the sends.
func (s *stack) market(tip uint64, send func(tx *types.Transaction, pass func() proxy.Reply) proxy.Reply) {
	tips := []hexutil.Uint64{hexutil.Uint64(tip), hexutil.Uint64(tip), hexutil.Uint64(tip)}
	s.proxy.Set(func(call proxy.Call, node proxy.Node) proxy.Reply {
		switch call.Method {
		case "eth_feeHistory":
			return proxy.Result(rig.Object{
				"baseFeePerGas": []hexutil.Uint64{gwei}, "gasUsedRatio": []float64{0.5, 0.5, 0.5},
				"reward": []any{tips, tips, tips},
			})
		case "eth_maxPriorityFeePerGas":
			return proxy.Result(tips[0])
		case "eth_sendRawTransaction":
			return send(call.Transaction(), func() proxy.Reply { return node(call) })
		}
		return node(call)
	})
}

func swallow(tx *types.Transaction, _ func() proxy.Reply) proxy.Reply { return proxy.Result(tx.Hash()) }

func passOn(_ *types.Transaction, pass func() proxy.Reply) proxy.Reply { return pass() }

func last(tx *rig.Transaction) *txmeshv1.Attempt { return tx.Attempts[len(tx.Attempts)-1] }

func TestANodeThatWantsMoreThanOurBumpGetsBothFieldsRaisedUntilItTakesOne(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.market(0, swallow)
		id := s.Reach(s.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
		first := s.proxy.Sent()[0]
		equal(t, "the tip in a market of zero", first.GasTipCap().Int64(), 1)
		s.market(0, func(tx *types.Transaction, pass func() proxy.Reply) proxy.Reply {
			if tx.GasFeeCap().Int64() < 2*first.GasFeeCap().Int64() || tx.GasTipCap().Int64() < 4 {
				return proxy.Error(-32000, "replacement transaction underpriced")
			}
			return pass()
		})
		s.REST(http.MethodPost, "/v1/transactions/"+id+":speed-up", "")
		tx := s.Succeed(id)
		equal(t, "it escalated from refused attempts", len(tx.Attempts) >= 3, true)
		for i, attempt := range tx.Attempts[1:] {
			equal(t, "the cap rose", wei(attempt.MaxFeePerGas).Cmp(wei(tx.Attempts[i].MaxFeePerGas)), 1)
			equal(t, "the tip rose", wei(attempt.MaxPriorityFeePerGas).Cmp(wei(tx.Attempts[i].MaxPriorityFeePerGas)), 1)
		}
	})
}

func TestANodeThatNeverIncludesDrawsFeesOnlyToAMultipleOfTheMarket(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.market(gwei, swallow)
		id := s.Submit(rig.Issue(rig.Fresh(), "1"))
		contains(t, s.Raised("FEE_CEILING").Cause, "max-market-multiple")
		tx := s.Get(id)
		equal(t, "it was replaced", len(tx.Attempts) > 2, true)
		equal(t, "within twice the market's 3 gwei", wei(last(tx).MaxFeePerGas).Int64() <= 6*gwei, true)
		for i, attempt := range tx.Attempts[1:] {
			equal(t, "it waited replace-after-blocks", attempt.SentAtBlock > tx.Attempts[i].SentAtBlock+3, true)
		}
		s.market(gwei, passOn)
		s.Succeed(id)
		s.Cleared("FEE_CEILING")
	}, "replace-after-blocks=3", "max-market-multiple=2")
}

func TestFollowersOfAStuckHeadAreRepricedOnlyBelowTheMarketAndThenTogether(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.Node.Pause()
		s.market(gwei, swallow)
		head := s.Reach(s.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
		followers := s.SubmitAll(rig.Issues(rig.Fresh(), 20))
		for _, id := range followers {
			s.Reach(id, pending)
		}
		for round, tip := range []uint64{gwei, 20 * gwei} {
			s.market(tip, swallow)
			s.Node.Mine(11)
			s.Until(head, "replaced", attempts(round+2))
			for _, id := range followers {
				equal(t, "a follower's attempts", len(s.Until(id, "as priced", attempts(round+1)).Attempts), round+1)
			}
		}
		s.proxy.Heal()
		s.Node.Resume()
		s.Succeed(append(followers, head)...)
	}, "replace-after-blocks=10")
}

func TestTheAttemptAtTheCeilingIsSentAgainWhenThePoolDropsIt(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.Node.Pause()
		id := s.Submit(rig.Issue(rig.Fresh(), "1"))
		contains(t, s.Raised("FEE_CEILING").Cause, "max-fee, 4 gwei")
		highest := last(s.Get(id))
		equal(t, "under the ceiling", wei(highest.MaxFeePerGas).Int64() <= 4*gwei, true)
		s.Node.Do("anvil_dropAllTransactions")
		rig.Eventually(t, "the node has it again", func() bool { return s.Node.Knows(highest.Hash) })
		s.Node.Resume()
		equal(t, "the mined attempt", s.Succeed(id).Certificate.Hash, highest.Hash)
	}, "replace-after=200ms", "max-fee=4 gwei")
}

func TestAKeyWithoutFundsHoldsAlertsAndGoesOnAfterATopUp(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		key, payee := s.Signers[0], rig.Fresh()
		large := s.Submit(rig.Call(&txmeshv1.Call{To: payee.Hex(), Value: "150 ether"}))
		contains(t, s.Raised("NO_FUNDS").Cause, large, "it needs 150")
		s.payOnce(t, 3)

		s.Node.SetBalance(key, new(big.Int))
		small := s.Submit(rig.Issue(payee, "1"))
		s.Until(small, "held", heldFor("NO_FUNDS"))
		equal(t, "the key that is low", s.Raised("LOW_BALANCE").Subject, key.Hex())
		s.Node.Fund(key, rig.Ether(200))
		equal(t, "retries", s.Succeed(large).Retries+s.Succeed(small).Retries, 0)
		equal(t, "the payee", s.Node.Balance(payee).Cmp(rig.Ether(150)), 0)
		s.Cleared("NO_FUNDS")
		s.Cleared("LOW_BALANCE")
	})
}

func TestStateThatChangesAfterTheEstimateIsMetByTheMarginOrARetryWithMoreGas(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		// One more slot costs 22,100 gas, which is above the margin's percentage and below its floor.
		for slots, retries := range map[int64]uint32{1: 0, 8: 1} {
			s.probe.Store(slotsSlot, 0)
			s.Node.Pause()
			id := s.Reach(s.Submit(s.probe.Call("pass")), pending).Id
			s.probe.Store(slotsSlot, slots)
			s.Node.Resume()
			tx := s.Succeed(id)
			equal(t, "retries", tx.Retries, retries)
			if retries > 0 {
				contains(t, tx.History, "out of gas")
				equal(t, "it got more gas", last(tx).GasLimit >= 2*tx.Attempts[0].GasLimit, true)
			}
		}
		equal(t, "calls that took effect", s.probe.Read("count"), 2)
	})
}

func TestStatusOneWithoutTheTransferEventFailsAndIsNeverRetried(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.Tokens["ODD"] = audit.Token{Address: s.odd.Address, Decimals: 2}
		issue := func() *rig.Request {
			request := rig.Issue(rig.Fresh(), "1")
			request.GetIssue().Token = "ODD"
			return request
		}
		s.Succeed(s.Submit(issue()))
		for _, spoil := range []func(){
			func() { s.odd.Write("setHabit", uint8(1)) },
			func() { s.odd.Write("setHabit", uint8(2)) },
			func() { s.Node.Do("anvil_setCode", s.odd.Address, "0x") },
		} {
			spoil()
			tx := s.Reach(s.Submit(issue()), failed)
			equal(t, "outcome", fmt.Sprint(tx.Failure.Reason, tx.Certificate.Status, len(tx.Attempts)),
				"EFFECT_UNCONFIRMED1 1")
			contains(t, s.Raised("EFFECT_UNCONFIRMED").Cause, tx.Id)
		}
		refusal := s.REST(http.MethodPost, "/v1/transactions",
			`{"chain": "alpha", "idempotency_key": "k", "issue": {"token": "NONE", "to": "`+rig.Fresh().Hex()+
				`", "amount": "1"}}`)
		equal(t, "status for an address that never had code", refusal.Status, http.StatusBadRequest)
		contains(t, refusal.Text, "issue.token", "no ERC-20 contract")
	}, "tokens.NONE.address="+common.Address{1}.Hex())
}

// narrow refuses each send whose nonce is above the signer's count at a tag.
func (s *stack) narrow(tag, words string) {
	s.proxy.On("eth_sendRawTransaction", func(call proxy.Call, node proxy.Node) proxy.Reply {
		var next hexutil.Uint64
		proxy.Decode(node(proxy.NewCall("eth_getTransactionCount", s.Signers[0], tag)).Result, &next)
		if call.Transaction().Nonce() > uint64(next) {
			return proxy.Error(-32000, words)
		}
		return node(call)
	})
}

func TestASequencerWithoutAPoolGetsTheBacklogInOrder(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.narrow("pending", "nonce too high: address 0x1, tx: 5 state: 3")
		// One send in twenty is lost, so that the ones behind it are refused.
		lost := oneIn(20)
		s.proxy.SetWire(func(w http.ResponseWriter, calls []proxy.Call, answer func([]proxy.Call) []proxy.Reply) {
			var replies []proxy.Reply
			for _, call := range calls {
				if call.Transaction() != nil && lost() {
					replies = append(replies, proxy.Reply{
						ID: call.ID, Error: proxy.Error(-32000, "sequencer internal error").Error,
					})
				} else {
					replies = append(replies, answer([]proxy.Call{call})...)
				}
			}
			proxy.Write(w, replies)
		})
		s.payOnce(t, 100)
	})
}

func TestANodeThatTakesOneInFlightGetsOneAtATimeAndNoBump(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		s.narrow("latest", "in-flight transaction limit reached for delegated accounts")
		s.payOnce(t, 15)
	})
}

func TestIntrinsicGasThatRoseIsSignedAgainAtTheSameNonceAndTheL1FeeIsCounted(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		var risen atomic.Bool
		s.proxy.Set(func(call proxy.Call, node proxy.Node) proxy.Reply {
			switch tx := call.Transaction(); {
			case tx != nil && tx.Gas() < 500_000:
				risen.Store(true)
				return proxy.Error(-32000, "intrinsic gas too low")
			case call.Method == "eth_estimateGas" && risen.Load():
				return proxy.Result(hexutil.Uint64(500_000))
			case call.Method == "eth_getTransactionReceipt":
				return proxy.Edit(node(call), func(receipt rig.Object) { receipt["l1Fee"] = "0x3e8" })
			}
			return node(call)
		})
		tx := s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1")))
		equal(t, "attempts, nonce and retries", fmt.Sprint(len(tx.Attempts), last(tx).Nonce, tx.Retries), "2 0 0")
		certificate := tx.Certificate
		equal(t, "the fee", wei(certificate.FeePaid).Int64(),
			wei(certificate.EffectiveGasPrice).Int64()*int64(certificate.GasUsed)+1000)
	})
}
