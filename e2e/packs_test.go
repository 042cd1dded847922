package e2e

import (
	"bytes"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// together submits requests while the chain is paused, so that they become ready at once.
func together(m *rig.Mesh, requests ...*rig.Request) []string {
	m.Command("chains", "pause", rig.Chain)
	defer m.Command("chains", "resume", rig.Chain)
	return m.SubmitAll(requests)
}

func freshIssues(count int) []*rig.Request {
	return repeated(count, func() *rig.Request { return rig.Issue(rig.Fresh(), "1") })
}

// packsOf waits until transactions have succeeded, and counts them by the size of their packs.
func packsOf(m *rig.Mesh, ids []string) string {
	sizes := map[uint32]int{}
	for _, id := range ids {
		sizes[last(m.Succeed(id)).PackSize]++
	}
	return fmt.Sprint(sizes)
}

func TestRequestsThatAreReadyTogetherShareATransaction(t *testing.T) {
	t.Parallel()
	s, dev := devBehindProxy(t, rig.Sets("pack=40", "replace-after-blocks=100000", "finality=3")...)
	packer := dev.Info.Chains[rig.Chain].Packer
	s.play(t, []scenario{
		{"each member has its own events, certificate and share of the fee", membersAreWhole},
		{"reconcile counts the members that are paid and not final", membersAreReconciled},
		{"what would differ in a pack goes alone", func(t *testing.T, s *stack) { othersGoAlone(t, s, packer) }},
		{"one that the packer refuses goes alone, and uses no retry", func(t *testing.T, s *stack) {
			packerRefuses(t, s, packer)
		}},
		{"a member that reverts fails alone", memberReverts},
		{"a member is cancelled, expires or is sped up, and the others are paid", membersChange},
	})
}

func membersAreWhole(t *testing.T, s *stack) {
	key, alice := s.Signers[0], rig.Fresh()
	s.Succeed(s.SubmitAll([]*rig.Request{rig.Issue(key, "100"), rig.Issue(alice, "100")})...)
	lone := s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1")))
	equal(t, "a lone request's pack", last(lone).PackSize, 0)

	before := s.Node.Balance(key)
	ids := together(s.Mesh, slices.Concat(freshIssues(77), []*rig.Request{
		rig.Transfer(key, alice, "2"), rig.Transfer(alice, key, "3"), rig.Redeem(alice, "4"),
	})...)
	equal(t, "packs", packsOf(s.Mesh, ids), "map[40:80]")
	paid, mintGas := new(big.Int), uint64(0)
	for i, id := range ids {
		tx := s.Get(id)
		equal(t, "the states", states(tx), "QUEUED SIGNED PENDING MINED SUCCEEDED")
		equal(t, "its events", fmt.Sprint(len(tx.Certificate.Events), tx.Certificate.Events[0].Name), "1Transfer")
		equal(t, "its total fee", tx.TotalFeePaid, tx.Certificate.FeePaid)
		paid.Add(paid, wei(tx.TotalFeePaid))
		if i < 40 {
			equal(t, "its recipient", tx.Certificate.Events[0].Args["to"], tx.Request.GetIssue().To)
			mintGas += tx.Certificate.GasUsed
		}
	}
	equal(t, "the shares", paid.String(), before.Sub(before, s.Node.Balance(key)).String())
	equal(t, "alice", s.Token.Read("balanceOf", alice), 95*demo)
	t.Logf("a packed mint takes %d gas, and one alone %d", mintGas/40, lone.Certificate.GasUsed)
	equal(t, "it takes under 0.65 of the gas", mintGas/40 < lone.Certificate.GasUsed*65/100, true)
	exported := new(big.Int)
	everyone, err := rig.Run(t, "", []string{"TXMESH_URL=" + s.URL, "TXMESH_API_KEY=" + s.Key},
		"export", "--client", "*", "--since", "2000-01-01")
	rig.Must(t, err)
	for _, row := range readCSV(t, everyone) {
		equal(t, "a pack has a row of its own", row["client"] == "_packs", false)
		if slices.Contains(ids, row["id"]) {
			exported.Add(exported, wei(row["total_fee_paid"]))
		}
	}
	equal(t, "the export's fees", exported.String(), paid.String())
	for _, tx := range s.proxy.Sent() {
		equal(t, "an id is on chain", bytes.Contains(tx.Data(), common.FromHex(ids[0])[:8]), false)
	}
}

func othersGoAlone(t *testing.T, s *stack, packer common.Address) {
	alice := rig.Fresh()
	declined, limited := rig.Issue(alice, "1"), rig.Issue(alice, "1")
	declined.Pack, limited.GasLimit = new(false), 200_000
	ids := together(s.Mesh, declined, limited, s.Token.Call("mint", alice, big.NewInt(1)),
		sequence(rig.Issue(alice, "1")), in("ODD", rig.Issue(alice, "1")), rig.Issue(alice, "1"), rig.Issue(alice, "2"))
	s.Tokens["ODD"] = audit.Token{Address: s.odd.Address, Decimals: int32(s.odd.Read("decimals"))}
	equal(t, "packs", packsOf(s.Mesh, ids), "map[0:5 2:2]")

	call := rig.Call(&txmeshv1.Call{To: packer.Hex(), Data: "0x00"})
	for _, request := range []*rig.Request{call, sequence(call)} {
		_, err := s.API.SubmitTransaction(s.Context(), request)
		contains(t, err, "call.to: is the mesh's packer")
	}
}

func membersAreReconciled(t *testing.T, s *stack) {
	bob := rig.Fresh()
	s.Succeed(s.Submit(rig.Issue(bob, "5")))
	once := rig.Redeem(bob, "5")
	once.MaxRetries = new(uint32(0))
	s.Node.Pause()
	ids := together(s.Mesh, append(freshIssues(2), once)...)
	s.Reach(ids[2], pending)
	// Bob's tokens are gone while the pack is mined, and the supply stays as it is.
	balance := crypto.Keccak256Hash(common.LeftPadBytes(bob[:], 32), make([]byte, 32))
	held := rig.Ask[common.Hash](s.Node, "eth_getStorageAt", s.Token.Address, balance, "latest")
	s.Node.Do("anvil_setStorageAt", s.Token.Address, balance, common.Hash{})
	s.Node.Mine(1)
	s.Node.Do("anvil_setStorageAt", s.Token.Address, balance, held)
	for i, status := range []string{"status 1", "status 1", "status 0"} {
		history := s.Reach(ids[i], mined).History
		contains(t, history[len(history)-1].Detail, status)
	}
	banked{stack: s, t: t}.reconciled()
	s.Node.Resume()
	equal(t, "packs", packsOf(s.Mesh, ids[:2]), "map[3:2]")
	s.Reach(ids[2], failed)
}

// packerRefuses has a holder give the packer an allowance, which keeps it from using its role on that holder.
func packerRefuses(t *testing.T, s *stack, packer common.Address) {
	holder := rig.Ask[[]common.Address](s.Node, "eth_accounts")[0]
	s.Succeed(s.Submit(rig.Issue(holder, "1")))
	s.Token.Write("approve", packer, big.NewInt(1))
	redeem := rig.Redeem(holder, "1")
	redeem.MaxRetries = new(uint32(0))
	tx := s.Succeed(together(s.Mesh, freshIssues(1)[0], redeem)...)
	equal(t, "its packs", fmt.Sprint(tx.Attempts[0].PackSize, last(tx).PackSize), "2 0")
}

func memberReverts(t *testing.T, s *stack) {
	bob, carol := rig.Fresh(), rig.Fresh()
	s.Succeed(s.SubmitAll([]*rig.Request{rig.Issue(bob, "5"), rig.Issue(carol, "5")})...)
	once := rig.Redeem(bob, "5")
	once.MaxRetries = new(uint32(0))
	s.holdBack(hasData)
	ids := together(s.Mesh, append(freshIssues(3), once, rig.Redeem(carol, "5"), rig.Redeem(rig.Fresh(), "1"))...)
	s.Reach(ids[4], pending)
	admin := rig.Ask[[]common.Address](s.Node, "eth_accounts")[0]
	s.Token.Write("grantRole", contracts.OperatorRole, admin)
	s.Token.Write("burnFrom", bob, big.NewInt(1))
	s.Token.Write("burnFrom", carol, big.NewInt(1))
	s.proxy.Heal()

	equal(t, "the others", packsOf(s.Mesh, ids[:3]), "map[5:3]")
	reverted := s.Reach(ids[3], failed)
	s.Token.Write("mint", carol, big.NewInt(1))
	contains(t, reverted.Failure, "REVERTED", "reverted on chain: ERC20InsufficientBalance")
	equal(t, "its status, and that it paid",
		fmt.Sprint(reverted.Certificate.Status, wei(reverted.TotalFeePaid).Sign()), "0 1")
	if retried := s.Until(ids[4], "ended", rig.Ended); retried.State == succeeded {
		equal(t, "its retry's pack", last(retried).PackSize, 0)
	} else {
		contains(t, retried.Failure, "reverted in simulation")
	}
	equal(t, "attempts of one that failed its simulation", len(s.Reach(ids[5], failed).Attempts), 0)
}

func membersChange(t *testing.T, s *stack) {
	requests := freshIssues(5)
	s.holdBack(hasData)
	s.Command("chains", "pause", rig.Chain)
	requests[1].ExpiresAt = timestamppb.New(time.Now().Add(4 * time.Second))
	ids := s.SubmitAll(requests)
	s.Command("chains", "resume", rig.Chain)
	first := last(s.Reach(ids[0], pending))
	vote(s.Mesh, "cancel", ids[0], "")
	s.Until(ids[0], "left out", attempts(2))
	vote(s.Mesh, "speed-up", ids[2], "")
	s.Until(ids[2], "replaced", attempts(3))
	s.Until(ids[1], "left out", func(tx *rig.Transaction) bool {
		return rig.Ended(tx) || last(tx).Kind == txmeshv1.AttemptKind_ATTEMPT_KIND_CANCELLATION
	})
	s.proxy.Heal()
	for _, id := range ids[2:] {
		tx := s.Succeed(id)
		equal(t, "its nonce and retries", fmt.Sprint(last(tx).Nonce, tx.Retries), fmt.Sprint(first.Nonce, 0))
	}
	equal(t, "the fee of one that was left out", s.Reach(ids[0], cancelled).TotalFeePaid, "0")
	s.Reach(ids[1], expired)

	// With all of its members stopped, a pack is cancelled.
	s.holdBack(hasData)
	ids = together(s.Mesh, freshIssues(2)...)
	for _, id := range ids {
		s.Reach(id, pending)
	}
	for _, id := range ids {
		equal(t, "cancelling", vote(s.Mesh, "cancel", id, "").Status, http.StatusOK)
	}
	for _, id := range ids {
		equal(t, "it shares the fee", wei(s.Reach(id, cancelled).TotalFeePaid).Sign(), 1)
	}
}

func TestUSDCIsPackedOnceThePackerHasItsAllowances(t *testing.T) {
	withTokens(t, 1, nil, func(r realTokens) {
		r.dev.Process.Kill()
		mute := r.Node.Deploy(r.Node.Artifact("FalseToken"))
		plain := r.Node.Deploy(contracts.Token(), "T", "T", uint8(6), r.owner, []common.Address{r.key})
		more := rig.Sets("tokens.FALSE.address="+mute.Address.Hex(), "tokens.PLAIN.address="+plain.Address.Hex())
		r.sets = append(r.sets, more...)
		r.Tokens["FALSE"] = audit.Token{Address: mute.Address, Decimals: 6}
		r.dev.Start(append(more, rig.Sets("pack=50")...)...)
		packer := r.dev.Info.Chains[rig.Chain].Packer
		doctor := func() string {
			report, _ := rig.Run(t, "", nil, append([]string{"doctor", "--config", r.Config}, r.sets...)...)
			return report
		}
		r.give(r.key, 100)
		r.usdc.Write("configureMinter", r.key, dollars(100))
		contains(t, doctor(), "packs of USDC on alpha", r.key.Hex()+" gives the packer no allowance",
			"the packer, "+packer.Hex()+", cannot issue it", "it does not revert when a transfer fails",
			"the packer, "+packer.Hex()+", cannot burn from a holder")
		mute.Write("mint", r.key, dollars(2))
		unallowed := together(r.Mesh, pay("FALSE", rig.Fresh(), "1"), pay("FALSE", rig.Fresh(), "1"))
		equal(t, "on a token that answers false", packsOf(r.Mesh, unallowed), "map[0:2]")
		payments := func(count int) []*rig.Request {
			return repeated(count, func() *rig.Request { return pay("USDC", rig.Fresh(), "1") })
		}
		equal(t, "with no allowance", packsOf(r.Mesh, together(r.Mesh, payments(3)...)), "map[0:3]")

		r.Succeed(r.Submit(r.usdc.Call("approve", packer, dollars(10))))
		r.usdc.Write("configureMinter", packer, dollars(4))
		// The planner forgets that the packer had none.
		r.dev.Process.Kill()
		r.dev.Start()
		mints := repeated(6, func() *rig.Request { return in("USDC", rig.Issue(rig.Fresh(), "1")) })
		equal(t, "within the allowances", packsOf(r.Mesh, together(r.Mesh, append(payments(12), mints...)...)),
			"map[0:4 14:14]")
		equal(t, "the key's USDC", r.usdc.Read("balanceOf", r.key), 85*demo)
	})
}

func TestThePackerTakesOnlyItsCallersAllowanceAndNoMembersGas(t *testing.T) {
	t.Parallel()
	node := rig.Anvil(t, tick)
	accounts := rig.Ask[[]common.Address](node, "eth_accounts")
	caller, other, alice, glutton := accounts[0], accounts[1], rig.Fresh(), rig.Fresh()
	packer := node.Deploy(contracts.Packer(), caller, []common.Address{caller})
	token := node.Deploy(contracts.Token(), "T", "T", uint8(6), caller, []common.Address{caller})
	for _, holder := range accounts[:2] {
		token.Write("mint", holder, big.NewInt(9))
		node.Mined(node.Send(rig.Object{"from": holder, "to": token.Address,
			"data": token.Data("approve", packer.Address, big.NewInt(9))}))
	}
	// It loops for ever.
	node.Do("anvil_setCode", glutton, "0x5b600056")
	type move struct {
		Tag             [16]byte
		Token, From, To common.Address
		Amount          *big.Int
		Gas             uint32
	}
	one := big.NewInt(1)
	data := packer.Data("pack", []move{
		{Token: glutton, From: caller, To: alice, Amount: one, Gas: 60_000},
		{Token: glutton, From: other, To: alice, Amount: one, Gas: 60_000},
		{Token: token.Address, From: other, To: alice, Amount: one, Gas: 60_000},
		{Token: token.Address, From: caller, To: alice, Amount: one, Gas: 60_000},
		{Token: token.Address, From: caller, To: alice, Amount: one, Gas: 600_000},
	})
	node.Mined(node.Send(rig.Object{"from": caller, "to": packer.Address, "data": data, "gas": "0x55730"}))
	chain := node.Chain()
	var outcomes []bool
	for _, member := range chain[len(chain)-1].Members {
		outcomes = append(outcomes, member.Succeeded)
	}
	equal(t, "the members that ran", fmt.Sprint(outcomes), "[false false false true]")
	equal(t, "the balances", fmt.Sprint(token.Read("balanceOf", other), token.Read("balanceOf", alice)), "9 1")
	contains(t, node.RPC.Call(nil, "eth_call", rig.Object{"from": other, "to": packer.Address, "data": data}), "revert")
}

func TestThePolicyAndTheControlsHoldForEachMember(t *testing.T) {
	t.Parallel()
	denied := rig.Fresh()
	s, dev := devBehindProxy(t, append(rig.Sets("pack=50"),
		"--set", "controls.clients.dev.tokens.DEMO.max-amount-per-day=12",
		"--set", "controls.approvals.large.token=DEMO", "--set", "controls.approvals.large.above=8")...)
	avoidMidnight()
	s.Command("chains", "pause", rig.Chain)
	ids := s.SubmitAll(append([]*rig.Request{rig.Issue(denied, "1"), rig.Issue(rig.Fresh(), "6"),
		rig.Issue(rig.Fresh(), "9")},
		freshIssues(14)...))
	dev.Process.Kill()
	args := []string{"--set", "controls.deny=" + denied.Hex()}
	for _, rule := range []string{"address=" + s.Token.Address.Hex(), "functions=mint(address,uint256)",
		"decimals=6", "max-amount=5"} {
		args = append(args, "--set", "signer.policies.all.chains.alpha.contracts.demo."+rule)
	}
	dev.Start(args...)
	s.Command("chains", "resume", rig.Chain)
	contains(t, s.Reach(ids[0], failed).Failure, "controls.deny")
	contains(t, s.Reach(ids[1], failed).Failure, "contracts.demo.max-amount")
	equal(t, "within the day's limit", packsOf(s.Mesh, ids[3:15]), "map[12:12]")
	for _, id := range ids[15:] {
		contains(t, s.Reach(id, failed).Failure, "max-amount-per-day")
	}
	contains(t, s.Get(ids[2]).HeldBy, "waits for approval")
	vote(s.Mesh, "cancel", ids[2], "")
	s.Audit()
}

func TestARecoveryFindsEachMemberByItsTag(t *testing.T) {
	withBackup(t, 4, func(r restored) {
		r.dev.Process.Kill()
		r.dev.Start(rig.Sets("pack=10")...)
		// All are equal, so only their tags tell them apart.
		alice := rig.Fresh()
		requests := rig.Issues(alice, 30)
		r.holdBack(hasData)
		signedBefore := together(r.Mesh, requests[:5]...)
		r.Reach(signedBefore[4], pending)
		dropped := together(r.Mesh, freshIssues(2)...)
		droppedNonce := last(r.Reach(dropped[1], pending)).Nonce
		r.Command("chains", "pause", rig.Chain)
		queuedBefore := r.SubmitAll(requests[5:15])
		r.Command("backup", r.file)
		r.Command("chains", "resume", rig.Chain)
		vote(r.Mesh, "cancel", signedBefore[0], "")
		r.Until(signedBefore[0], "left out", attempts(2))
		for _, id := range dropped {
			vote(r.Mesh, "cancel", id, "")
		}
		r.holdBack(func(tx *types.Transaction) bool { return hasData(tx) && tx.Nonce() == droppedNonce })
		r.Reach(dropped[0], cancelled)
		r.proxy.Heal()
		r.Succeed(slices.Concat(signedBefore[1:], queuedBefore, together(r.Mesh, requests[15:25]...))...)
		r.lose()

		r.Command("restore", r.file)
		contains(t, r.recover(), "alpha: 10 transactions", "alpha: 2 doubtful")
		r.dev.Start()
		r.Command("recover", "release", "--all")
		for _, id := range dropped {
			contains(t, r.Get(id).History, "its pack was cancelled after the backup")
			vote(r.Mesh, "cancel", id, "")
		}
		r.Command("bank", "resume", "--nothing-sent")
		r.Command("chains", "resume", rig.Chain)
		r.Succeed(r.SubmitAll(requests)[1:]...)
		r.Reach(signedBefore[0], cancelled)
		r.Command("recover", "close")
		equal(t, "alice", r.Token.Read("balanceOf", alice), 29*demo)
	})
}

func TestTokenActionsAreSimulatedInBulkWhereTheNodeCan(t *testing.T) {
	t.Parallel()
	s, _ := devBehindProxy(t)
	// A token's first issue takes more gas than any later one.
	s.Succeed(s.Submit(freshIssues(1)[0]))
	before := s.proxy.Count("eth_estimateGas")
	ids := together(s.Mesh, append(freshIssues(40), rig.Redeem(rig.Fresh(), "1"))...)
	s.Succeed(ids[:40]...)
	contains(t, s.Reach(ids[40], failed).Failure, "ERC20InsufficientBalance")
	equal(t, "few are simulated alone", s.proxy.Count("eth_estimateGas")-before < 10, true)
	alone := last(s.Succeed(s.Submit(freshIssues(1)[0]))).GasLimit
	inBulk := last(s.Get(ids[20])).GasLimit
	equal(t, fmt.Sprint("the gas limits are near: ", alone, inBulk), max(alone, inBulk)-min(alone, inBulk) < 500, true)
	s.Audit()
}
