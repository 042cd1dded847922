package e2e

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// realTokens is dev with a bank, USDC's own contract, and two other tokens.
type realTokens struct {
	banked
	usdc, burnable, silent *rig.Contract
	owner, key             common.Address
	// sets are the flags that name the tokens.
	sets []string
}

// withTokens takes the settings of tokens, such as "USDC.wait-for=1h".
func withTokens(t *testing.T, keys int, settings []string, test func(realTokens)) {
	t.Parallel()
	node := rig.Anvil(t, tick)
	r := realTokens{
		usdc:     node.USDC(),
		burnable: node.Deploy(node.Artifact("BurnableToken")),
		silent:   node.Deploy(node.Artifact("SilentToken")),
		owner:    rig.Ask[[]common.Address](node, "eth_accounts")[0],
	}
	tokens := map[string]*rig.Contract{"USDC": r.usdc, "BURN": r.burnable, "SILENT": r.silent}
	settings = append(settings, "USDC.dollars=true", "USDC.functions.burn-from=burn(uint256)", "BURN.dollars=true")
	for name, contract := range tokens {
		settings = append(settings, name+".address="+contract.Address.Hex())
	}
	args := []string{
		"--rpc", "alpha=" + node.URL, "--set", fmt.Sprint("dev.signers=", keys),
		"--set", fmt.Sprint("bank.simulated-day=", bankingDay), "--set", "bank.poll-interval=100ms",
	}
	for _, setting := range settings {
		r.sets = append(r.sets, rig.Sets("tokens."+setting)...)
	}
	dev := rig.StartDev(t, node, append(args, r.sets...)...)
	for name, contract := range tokens {
		dev.Tokens[name] = audit.Token{Address: contract.Address, Decimals: 6}
	}
	r.banked, r.key = banked{stack: &stack{Mesh: dev.Mesh}, dev: dev, t: t}, dev.Signers[0]
	dir := filepath.Join(dev.Data, "bank")
	r.bankAt(dir+"/outbox", dir+"/taken", dir+"/inbox")
	test(r)
	equal(t, "a transaction reverted on chain", slices.ContainsFunc(node.Chain(), func(tx audit.Mined) bool {
		return !tx.Succeeded
	}), false)
	dev.Audit()
}

func dollars(count int64) *big.Int { return big.NewInt(count * demo) }

// in has a request move another token than DEMO.
func in(name string, request *rig.Request) *rig.Request {
	for _, part := range token.Parts(request) {
		_, field := lifecycle.TokenOf(part)
		*field = name
	}
	return request
}

// pay is a transfer from whichever key signs.
func pay(name string, to common.Address, amount string) *rig.Request {
	request := in(name, rig.Transfer(to, to, amount))
	request.GetTransfer().From = ""
	return request
}

func (r realTokens) give(holder common.Address, count int64) {
	r.usdc.Write("configureMinter", r.owner, dollars(count))
	r.usdc.Write("mint", holder, dollars(count))
}

// held waits until a transaction is held for a cause. It must have taken no nonce.
func (r realTokens) held(id, cause string) *rig.Transaction {
	r.t.Helper()
	tx := r.Until(id, "held as "+cause, func(tx *rig.Transaction) bool { return strings.Contains(tx.HeldBy, cause) })
	equal(r.t, "its attempts", len(tx.Attempts), 0)
	return tx
}

// outcomes waits until some transactions have ended, and counts them by state and kind.
func (r realTokens) outcomes(ids []string) string {
	counts := map[string]int{}
	for _, id := range ids {
		tx := r.Until(id, "ended", rig.Ended)
		counts[strings.TrimSpace(lifecycle.Name(tx.State)+" "+tx.Failure.GetKind())]++
	}
	return fmt.Sprint(counts)
}

func (r realTokens) cli(args ...string) string {
	line := "'" + strings.Join(append([]string{rig.Binary(r.t)}, args...), "' '") + "' 2>&1 || echo exit $?"
	return shell(r.t, line, "TXMESH_URL="+r.URL, "TXMESH_API_KEY="+r.Key)
}

func TestWithWaitForARequestWaitsForItsTokenAndGoesWhenItCan(t *testing.T) {
	withTokens(t, 1, []string{"USDC.wait-for=1h", "SILENT.wait-for=1h"}, func(r realTokens) {
		alice := rig.Fresh()
		r.give(r.key, 10)
		r.usdc.Write("configureMinter", r.key, dollars(1))
		r.usdc.Write("pause")
		covered := r.SubmitAll(repeated(5, func() *rig.Request { return pay("USDC", alice, "2") }))
		large, mint := r.Submit(pay("USDC", alice, "50")), r.Submit(in("USDC", rig.Issue(alice, "3")))
		dropped := r.Submit(pay("USDC", alice, "1"))
		for _, id := range append(covered, large, mint, dropped) {
			equal(t, "its retries", r.held(id, "USDC is paused").Retries, 0)
		}
		contains(t, r.Raised("TOKEN_WAIT"), "USDC is paused")
		contains(t, r.cli("transfer", "1", "USDC", "--to", alice.Hex(), "--dry-run"), "wait for up to 1h")
		file := filepath.Join(t.TempDir(), "pay.csv")
		rig.Must(t, os.WriteFile(file, []byte("address,amount\n"+alice.Hex()+",1\n"), 0o600))
		contains(t, r.cli("payout", file, "--token", "USDC", "--action", "transfer", "--dry-run"), "wait for up to 1h")
		r.Succeed(r.Submit(rig.Issue(alice, "1")))
		_, err := r.API.CancelTransaction(r.Context(), &txmeshv1.CancelTransactionRequest{Id: dropped})
		rig.Must(t, err)
		r.dev.Process.Kill()
		r.dev.Start()

		r.usdc.Write("unpause")
		r.Succeed(covered...)
		r.held(large, "has too little USDC")
		r.held(mint, "to mint USDC is too low")
		r.give(r.key, 50)
		r.usdc.Write("configureMinter", r.key, dollars(3))
		equal(t, "its retries", r.Succeed(mint, large).Retries, 0)
		equal(t, "alice", r.usdc.Read("balanceOf", alice), 63*demo)

		r.silent.Write("setPaused", true)
		unexplained := r.Submit(pay("SILENT", alice, "1"))
		r.held(unexplained, "SILENT is paused")
		r.silent.Write("setPaused", false)
		r.held(unexplained, "has too little SILENT")
		r.silent.Write("mint", r.key, dollars(1))
		r.Succeed(unexplained)
		r.Cleared("TOKEN_WAIT")
	})
}

func TestAFailureHasItsKindAndOnlyWhatWaitingCanMendWaits(t *testing.T) {
	withTokens(t, 1, []string{"USDC.wait-for=2s"}, func(r realTokens) {
		blocked, poor := rig.Fresh(), rig.Fresh()
		r.give(r.key, 10)
		r.usdc.Write("blacklist", blocked)
		requests := []*rig.Request{
			pay("USDC", poor, "11"),
			in("USDC", rig.Transfer(poor, r.key, "1")),
			pay("USDC", blocked, "1"),
			in("USDC", rig.Issue(poor, "1")),
			rig.Redeem(poor, "1"),
			pay("SILENT", poor, "1"),
		}
		var got []string
		ids := r.SubmitAll(requests)
		for _, id := range ids {
			tx := r.Reach(id, failed)
			got = append(got, fmt.Sprint(tx.Failure.Reason, " ", tx.Failure.Kind, " ", tx.Failure.ErrorName, " ", tx.Retries))
		}
		equal(t, "the failures", strings.Join(got, "\n"), strings.Join([]string{
			"REVERTED balance Error 0",
			"REVERTED allowance Error 0",
			"REVERTED blocked Error 3",
			"REVERTED role Error 3",
			"REVERTED balance ERC20InsufficientBalance 3",
			"REVERTED balance  3",
		}, "\n"))
		contains(t, r.Get(ids[0]).Failure.Detail, "still did after 2s")
		equal(t, "the message", r.Get(ids[2]).Failure.ErrorArgs["message"], "Blacklistable: account is blacklisted")
		equal(t, "the arguments", fmt.Sprint(r.Get(ids[4]).Failure.ErrorArgs),
			"map[balance:0 needed:1000000 sender:"+poor.Hex()+"]")
	})
}

func TestWhatOutrunsItsTokensIsNotSent(t *testing.T) {
	withTokens(t, 1, nil, func(r realTokens) {
		alice, bob := rig.Fresh(), rig.Fresh()
		r.give(r.key, 100)
		r.give(r.owner, 1000)
		r.usdc.Write("approve", r.key, dollars(12))
		r.usdc.Write("configureMinter", r.key, dollars(7))
		r.Succeed(r.Submit(rig.Issue(bob, "9")))
		r.Node.Pause()
		own := r.SubmitAll(repeated(40, func() *rig.Request { return pay("USDC", alice, "5") }))
		allowed := r.SubmitAll(repeated(6, func() *rig.Request { return in("USDC", rig.Transfer(r.owner, alice, "3")) }))
		minted := r.SubmitAll(repeated(5, func() *rig.Request { return in("USDC", rig.Issue(alice, "2")) }))
		// An operator needs no allowance, so only the balance counts.
		burnt := r.SubmitAll(repeated(5, func() *rig.Request { return rig.Redeem(bob, "2") }))
		for _, ids := range [][]string{own, allowed, minted, burnt} {
			equal(t, "its retries", r.held(ids[len(ids)-1], "beside the transactions in flight").Retries, 0)
		}
		r.Reach(burnt[3], pending)
		r.Node.Resume()
		equal(t, "the key's own", r.outcomes(own), "map[failed balance:20 succeeded:20]")
		equal(t, "those by allowance", r.outcomes(allowed), "map[failed allowance:2 succeeded:4]")
		equal(t, "the mints", r.outcomes(minted), "map[failed allowance:2 succeeded:3]")
		equal(t, "the burns", r.outcomes(burnt), "map[failed balance:1 succeeded:4]")
		equal(t, "alice", r.usdc.Read("balanceOf", alice), 118*demo)
	})
}

func TestAPayrollFindsTheKeysThatHaveTokensAndWaitsForTheRest(t *testing.T) {
	withTokens(t, 6, []string{"USDC.wait-for=1h"}, func(r realTokens) {
		alice := rig.Fresh()
		r.give(r.Signers[4], 50)
		ids := r.SubmitAll(repeated(30, func() *rig.Request { return pay("USDC", alice, "5") }))
		rig.Eventually(t, "ten are paid", func() bool { return r.usdc.Read("balanceOf", alice) == 50*demo })
		contains(t, r.Raised("TOKEN_WAIT"), "each signing key has too little USDC")
		r.give(r.Signers[1], 60)
		r.give(r.Signers[2], 40)
		equal(t, "the outcomes", r.outcomes(ids), "map[succeeded:30]")
	})
}

func TestADebitGoesOutOnlyWithinTheMintersAllowance(t *testing.T) {
	withTokens(t, 3, nil, func(r realTokens) {
		alice := rig.Fresh()
		for _, key := range r.Signers {
			r.usdc.Write("configureMinter", key, dollars(0))
		}
		r.usdc.Write("configureMinter", r.Signers[1], dollars(1_000_000))
		r.Command("bank", "pause")
		funded := func(number string) *rig.Request {
			return rig.Funded(in("USDC", rig.Issue(alice, "600000")), r.Account(number, ""))
		}
		ids := r.SubmitAll([]*rig.Request{funded("10001"), funded("10001")})
		rig.Eventually(t, "one has failed", func() bool { return rig.Ended(r.Get(ids[0])) || rig.Ended(r.Get(ids[1])) })
		r.dev.Process.Kill()
		r.dev.Start()
		// What is kept for a debit is not for an issue without one, also after a restart.
		later := r.SubmitAll([]*rig.Request{funded("20002"), in("USDC", rig.Issue(alice, "400001"))})
		equal(t, "the later ones", r.outcomes(later), "map[failed allowance:2]")
		r.Succeed(r.Submit(in("USDC", rig.Issue(alice, "400000"))))
		r.Command("bank", "resume")
		equal(t, "the first two", r.outcomes(ids), "map[failed allowance:1 succeeded:1]")
		r.cents(map[string]int64{"10001": 60_000_000})
		equal(t, "alice", r.usdc.Read("balanceOf", alice), 1_000_000*demo)
	})
}

func TestALateReturnBurnsOurOwnTokensOrSaysWhyItCannot(t *testing.T) {
	withTokens(t, 2, nil, func(r realTokens) {
		alice := rig.Fresh()
		for _, key := range r.Signers {
			r.usdc.Write("configureMinter", key, dollars(100))
			r.give(key, 20)
		}
		issue := func(name string, to common.Address, number string) string {
			return r.Submit(rig.Funded(in(name, rig.Issue(to, "10")), r.Account(number, "")))
		}
		ours, hers := issue("USDC", r.Signers[1], "10001"), issue("USDC", alice, "20002")
		unallowed := issue("BURN", alice, "30003")
		r.Succeed(ours, hers, unallowed)
		for _, number := range []string{"10001", "20002", "30003"} {
			r.sendBack(number, true, "R10")
		}
		r.Linked(ours, in("USDC", rig.Redeem(r.Signers[1], "10")))
		contains(t, r.RaisedAbout("BANK_SHORTFALL", hers), "cannot burn from a holder", "burn(uint256)")
		contains(t, r.RaisedAbout("BANK_SHORTFALL", unallowed), "only within an allowance from the holder")
		for _, key := range r.Signers {
			equal(t, "a key's tokens", r.usdc.Read("balanceOf", key), 20*demo)
		}
		equal(t, "the shortfall of our own", r.Get(ours).Bank.Shortfall, "")
	})
}

func TestCommandsSayBeforehandWhatATokenWillNotDo(t *testing.T) {
	withTokens(t, 2, nil, func(r realTokens) {
		alice, file := rig.Fresh().Hex(), filepath.Join(t.TempDir(), "pay.csv")
		payout := func(action, rows string, more ...string) string {
			rig.Must(t, os.WriteFile(file, []byte("address,amount\n"+rows), 0o600))
			return r.cli(append([]string{"payout", file, "--token", "USDC", "--action", action}, more...)...)
		}
		usdc, executor := r.usdc.Address.Hex(), r.dev.Info.Chains[rig.Chain].Executor.Hex()
		contains(t, payout("transfer", alice+",1\n"+strings.ToLower(usdc)+",1\n"+executor+",1\n", "--yes"),
			"line 3: address: is the contract of USDC", "line 4: address: is the mesh's executor", "nothing was sent")
		contains(t, r.cli("issue", "1", "DEMO", "--to", executor, "--dry-run"), "Warning: "+executor)
		contains(t, r.cli("transfer", "1", "usdc", "--to", strings.ToLower(usdc), "--max-retries", "0"),
			"Warning: "+usdc+" is the contract of USDC")

		r.give(r.key, 4)
		r.give(r.Signers[1], 6)
		r.usdc.Write("configureMinter", r.key, dollars(8))
		rows := alice + ",3\n" + alice + ",4\n" + alice + ",3.5\n"
		contains(t, payout("transfer", rows, "--dry-run"), "total exceeds the balance", "hold only 10 USDC")
		contains(t, payout("transfer", rows, "--from", r.key.Hex()), "holds only 4 USDC", "not confirmed")
		contains(t, payout("issue", rows, "--dry-run"), "exceeds the allowance to mint", "only 8 USDC")
		equal(t, "a warning of what is covered", strings.Contains(payout("transfer", alice+",6\n", "--dry-run"), "Warning"),
			false)

		doctor := append([]string{"doctor", "--config", r.Config}, r.sets...)
		report, err := rig.Run(t, "", nil, append(doctor, rig.Sets("tokens.SILENT.functions.transfer=send")...)...)
		contains(t, err, "checks that failed")
		contains(t, report,
			"token USDC on alpha: it cannot be clawed back after a late return: burn(uint256) burns only",
			"token BURN on alpha: it cannot be clawed back after a late return: burnFrom(address,uint256) needs an allow",
			"FAIL  token SILENT on alpha: it has no function send(address,uint256)",
			"warn  token SILENT on alpha: it has no function burnFrom(address,uint256)")
		for _, unfounded := range []string{"USDC on alpha: it has no", "DEMO on alpha: it", "BURN on alpha: it has no"} {
			equal(t, unfounded, strings.Contains(report, unfounded), false)
		}
	})
}
