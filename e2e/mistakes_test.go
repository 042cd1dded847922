package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"google.golang.org/grpc/metadata"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestARefusedRawTransactionHoldsUpNeitherItsCorrectionNorTheNext(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		w, wrong, right := newWallet(t, s.Node), rig.Fresh(), rig.Fresh()
		s.proxy.OnSend(func(tx *types.Transaction, pass func() proxy.Reply) proxy.Reply {
			if *tx.To() == wrong {
				return proxy.Error(-32000, "intrinsic gas too low")
			}
			return pass()
		})
		refused := s.Until(s.Submit(raw(w.pay(0, wrong))), "held", heldFor("NODE_ERROR")).Id
		s.Node.Pause()
		ids := s.SubmitAll([]*rig.Request{raw(w.pay(0, right)), raw(w.pay(1, right))})
		s.Reach(ids[1], pending)
		s.Node.Resume()
		s.Succeed(ids...)
		contains(t, s.Reach(refused, failed).Failure, "DISPLACED")
	})
}

func TestRawTransactionsBehindAGapSaySoLeaveRoomAndNeedNoLongSearch(t *testing.T) {
	t.Parallel()
	s, _ := devBehindProxy(t, "--set", "api.max-backlog=4", "--set", "relayer.poll-interval=1h")
	node := s.Node
	w, payee := newWallet(t, node), rig.Fresh()
	s.holdBack(func(tx *types.Transaction) bool { return *tx.To() == payee })
	ids := s.SubmitAll([]*rig.Request{raw(w.pay(1, payee)), raw(w.pay(2, payee))})
	s.Until(ids[0], "explained", func(tx *rig.Transaction) bool {
		return strings.Contains(tx.HeldBy, "every nonce from 0")
	})
	full := s.REST(http.MethodPost, "/v1/transactions", `{"chain": "alpha", "raw": {"data": "`+w.pay(3, payee)+`"}}`)
	equal(t, "status and Retry-After", fmt.Sprint(full.Status, full.Header["Retry-After"]), "429 [1]")
	s.payOnce(t, 2)

	node.Do("anvil_mine", 1500)
	looks := s.proxy.Count("eth_getTransactionCount") + 20
	rig.Eventually(t, "the watcher has caught up", func() bool {
		return s.proxy.Count("eth_getTransactionCount") >= looks
	})
	before := s.proxy.Count("eth_getBlockByNumber")
	s.Succeed(s.Submit(raw(w.pay(0, rig.Fresh()))))
	for i, id := range ids {
		node.Do("eth_sendRawTransaction", w.pay(uint64(1+i), rig.Fresh()))
		contains(t, s.Reach(id, failed).Failure, "DISPLACED")
	}
	equal(t, "it read all the blocks of their wait", s.proxy.Count("eth_getBlockByNumber")-before >= 1500, false)
	s.Audit()
}

func TestARevertInSimulationIsRetriedWithAnotherKey(t *testing.T) {
	s := withKeys(t, "3")
	for _, holder := range s.Signers {
		s.Succeed(s.Submit(rig.Issue(holder, "1")))
		request := rig.Transfer(holder, rig.Fresh(), "1")
		request.GetTransfer().From = ""
		equal(t, "the key that signs", s.Succeed(s.Submit(request)).Attempts[0].Signer, holder.Hex())
	}
	s.Audit()
}

func TestAKeyThatATokenNeedsIsRetiredOnlyByForceAndCanBeRestored(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		key := s.Signers[0]
		retire := []string{
			"keys", "retire", key.Hex(), "--sweep-to", rig.Fresh().Hex(), "--set",
			"chains.alpha.tokens.DEMO.address=" + s.Token.Address.Hex(),
		}
		_, err := rig.Run(t, "", nil, append(retire, "--config", s.Config)...)
		contains(t, err, "--force", "last key with OPERATOR_ROLE of DEMO")
		s.Token.Write("grantRole", common.Hash{}, key)
		s.Token.Write("grantRole", contracts.OperatorRole, common.HexToAddress(s.Command("keys", "create")))
		_, err = rig.Run(t, "", nil, append(retire, "--config", s.Config)...)
		contains(t, err, "an admin of DEMO")

		large := rig.Call(&txmeshv1.Call{To: key.Hex(), Value: rig.Ether(1000).String()})
		large.Signer = key.Hex()
		id := s.Submit(large)
		s.Command(append(retire, "--force")...)
		contains(t, s.Raised("TREASURY").Cause, "sweep waits for transaction "+id)
		s.Command("keys", "restore", key.Hex())
		s.Cleared("TREASURY")
		s.REST(http.MethodPost, "/v1/transactions/"+id+":cancel", "")
		s.Succeed(s.Submit(pinned(key)))
		equal(t, "its funds are still there", s.Node.Balance(key).Cmp(big.NewInt(1e18)), 1)
	})
}

func TestClientsMistakesPayNothingTwiceAndAreNamed(t *testing.T) {
	faulty(t, func(s *stack, _ *rig.Dev) {
		request := rig.Issue(rig.Fresh(), "7")
		key, id := request.IdempotencyKey, s.Succeed(s.Submit(request)).Id
		submit := func(headers ...string) (*rig.Transaction, error) {
			ctx := s.Context()
			for _, value := range headers {
				ctx = metadata.AppendToOutgoingContext(ctx, "idempotency-key", value)
			}
			return s.API.SubmitTransaction(ctx, &rig.Request{Chain: rig.Chain, Action: request.Action})
		}
		tx, err := submit(key, key)
		rig.Must(t, err)
		equal(t, "the id with the header given twice", tx.Id, id)
		for _, headers := range [][]string{{key, "another"}, {key + ", " + key}} {
			_, err = submit(headers...)
			contains(t, err, "idempotency_key: the header has more than one value")
		}

		for body, want := range map[string][]string{
			`{"issue": {"amount": 12.5}}`: {
				"issue.amount: ", "in quotes",
			},
			"{\"chain\": \"é\",\n \"expires_at\": 1799999999}": {
				"expires_at: ", "2030-01-31T12:00:00Z",
			},
			`{"metadata": {"é": "é", "n": 1}}`: {"metadata.n: "},
			`{"chain": "alpha", "call": {"to": "` + common.Address{}.Hex() + `", "value": "1"}}`: {
				"call.to: is the zero address",
			},
			`{"chain": `: {"body: "},
		} {
			contains(t, s.REST(http.MethodPost, "/v1/transactions", body).JSON["message"], want...)
		}
		batch := s.REST(http.MethodPost, "/v1/transactions:batch",
			`{"transactions": [{"call": {"args": [[1], 2]}}, {"issue": {"amont": "1"}}]}`)
		contains(t, batch.JSON["message"], "transactions[1].issue.amont: unknown field")
		equal(t, "status of a wrong method", s.REST(http.MethodDelete, "/v1/transactions", "").Status,
			http.StatusMethodNotAllowed)
	})
}
