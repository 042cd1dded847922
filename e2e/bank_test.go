package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/bank/nacha"
	"github.com/txmesh/txmesh/internal/bank/simulated"
	"github.com/txmesh/txmesh/internal/state/disk"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// banked is dev with a short banking day.
type banked struct {
	*stack
	dev *rig.Dev
	t   *testing.T
	// taken has the files that the bank has processed.
	outbox, taken, inbox string
}

const bankingDay = 400 * time.Millisecond

// bankAt names the bank's folders, also to the auditor.
func (b *banked) bankAt(outbox, taken, inbox string) {
	b.outbox, b.taken, b.inbox = outbox, taken, inbox
	b.Bank = func() (*audit.Bank, error) {
		entries, err := audit.ReadBank(taken, inbox)
		return &audit.Bank{Entries: entries}, err
	}
}

func withBank(t *testing.T, test func(banked), args ...string) {
	t.Parallel()
	s, dev := devBehindProxy(t, append([]string{
		"--set", fmt.Sprint("bank.simulated-day=", bankingDay), "--set", "bank.poll-interval=100ms",
	}, args...)...)
	b, dir := banked{stack: s, dev: dev, t: t}, filepath.Join(dev.Data, "bank")
	b.bankAt(dir+"/outbox", dir+"/taken", dir+"/inbox")
	test(b)
	equal(t, "a value that is set aside", s.Alert("SET_ASIDE"), nil)
	s.Audit()
}

// answer returns the bank's file that sends back an account's debit, or else its credit.
func (b banked) answer(number string, debit bool, code string) (text []byte) {
	b.t.Helper()
	names, _ := filepath.Glob(filepath.Join(b.taken, "*.ach"))
	for i := 0; text == nil; i++ {
		sent, err := os.ReadFile(names[i])
		rig.Must(b.t, err)
		text, err = nacha.Answer(sent, func(n string, d bool) string {
			return map[bool]string{true: code}[n == number && d == debit]
		})
		rig.Must(b.t, err)
	}
	return text
}

func (b banked) receive(name string, text []byte) {
	rig.Must(b.t, disk.Write(filepath.Join(b.inbox, name), text))
}

func (b banked) sendBack(number string, debit bool, code string) {
	b.receive(number+code+".ach", b.answer(number, debit, code))
}

// cents checks by the bank's files what it has moved to us from each account.
func (b banked) cents(want map[string]int64) {
	b.t.Helper()
	got, err := audit.Dollars(b.taken, b.inbox)
	rig.Must(b.t, err)
	equal(b.t, "cents by account", fmt.Sprint(got), fmt.Sprint(want))
}

func (b banked) reconciled(lines ...string) {
	b.t.Helper()
	contains(b.t, strings.Join(strings.Fields(b.Command("reconcile")), " "), append(lines, "unexplained 0.00")...)
}

func TestDollarsBuyTokensAndTokensBuyDollars(t *testing.T) {
	withBank(t, func(b banked) {
		const number = "7351902846"
		alice, account := rig.Fresh(), b.Account("7351-902 846", "")
		ids := b.SubmitAll([]*rig.Request{
			rig.Funded(rig.Issue(alice, "12.50"), account),
			rig.Funded(rig.Issue(alice, "1"), b.Account("20002", `, "type": "Savings", "authorization": "written"`)),
			rig.Funded(rig.Issue(alice, "2"), b.Account("30003", `, "holder_type": "business"`)),
			rig.Funded(rig.Issue(alice, "4"), b.Account(simulated.NoFunds, "")),
		})
		issued := b.Succeed(ids[:3]...)
		equal(t, "the states", states(issued), "WAITING QUEUED SIGNED PENDING MINED SUCCEEDED")
		equal(t, "it was signed before the hold ended",
			issued.Attempts[0].SignedAt.AsTime().Before(issued.Bank.SettlesAt.AsTime()), false)
		bounced := b.Reach(ids[3], failed)
		contains(t, fmt.Sprint(bounced.Failure, len(bounced.Attempts)), "RETURNED", "R01, Insufficient Funds", " 0")
		sent := shell(t, "cat "+b.taken+"/*.ach")
		contains(t, sent, "WEBFUNDING", "PPDFUNDING", "CCDFUNDING",
			"627"+rig.Routing+number+"       0000001250"+ids[0][:15]+"ZOE A", "637"+rig.Routing+"20002")

		b.Node.Pause()
		redeem := b.Submit(rig.Funded(rig.Redeem(alice, "10"), account))
		b.Banked(b.Submit(rig.Funded(rig.Issue(alice, "8"), account)), "SETTLED")
		equal(t, "a credit before its burn is final", b.Get(redeem).Bank.TraceNumber, "")
		b.reconciled("in flight: debited, and not minted yet -8.00")
		b.Node.Resume()
		ended := b.Succeed(redeem)
		equal(t, "when it ended", b.Banked(redeem, "SETTLED").UpdatedAt.AsTime(), ended.UpdatedAt.AsTime())

		closed := b.Submit(rig.Funded(rig.Redeem(alice, "3"), b.Account(simulated.Closed, "")))
		equal(t, "the parent", b.Linked(closed, rig.Issue(alice, "3")).ParentId, closed)
		equal(t, "a terminal state", b.Get(closed).State, succeeded)
		tooMuch := b.Reach(b.Submit(rig.Funded(rig.Redeem(alice, "1000"), account)), failed)
		b.Banked(tooMuch.Id, "VOID")
		equal(t, "those listed as succeeded", len(b.List(&txmeshv1.ListTransactionsRequest{State: "succeeded"})), 7)

		renumbered := b.Account(simulated.Renumbered, "")
		for range 2 {
			b.Succeed(b.Submit(rig.Funded(rig.Issue(alice, "1"), renumbered)))
		}
		contains(t, b.REST(http.MethodGet, "/v1/bank-accounts/"+renumbered, "").JSON, "last_four:0102",
			"change_code:C01")
		b.cents(map[string]int64{
			number: 1050, "20002": 100, "30003": 200, simulated.NoFunds: 0, simulated.Closed: 0,
			simulated.Renumbered: 100,
			simulated.NewNumber:  100,
		})
		equal(t, "alice", b.Token.Read("balanceOf", alice), 15_500_000)
		b.Succeed(b.Submit(rig.Issue(alice, "0.001")))
		b.reconciled("dollars in 25.50 dollars out 10.00", "without a bank account 0.001")
		b.Token.Write("grantRole", contracts.OperatorRole, rig.Ask[[]common.Address](b.Node, "eth_accounts")[0])
		b.Token.Write("mint", alice, big.NewInt(demo))
		output, err := rig.Run(t, "", nil, "reconcile", "--config", b.Config)
		contains(t, fmt.Sprint(strings.Fields(output), err), "unexplained 1.00", "something other than")
		equal(t, "files that hold the number", holding(t, number, b.dev.Process.Log, b.dev.Data+"/nats"), "")
	})
}

func TestBadAccountsAndAmountsAreRefusedWithoutShowingANumber(t *testing.T) {
	withBank(t, func(b banked) {
		for body, want := range map[string]string{
			`"routing_number": "991000013", "account_number": "7351902846", "holder": "a"`:                 "routing_number: has a wrong check digit",
			`"routing_number": "21000021", "account_number": "7351902846", "holder": "a"`:                  "dropped a leading zero",
			`"routing_number": "7351902846", "account_number": "991000012", "holder": "a"`:                 "routing_number: must be 9 digits",
			`"routing_number": "991000012", "account_number": 7351902846, "holder": "a"`:                   "account_number: is not valid JSON",
			`"routing_number": "991000012", "account_number": "7.351902846E+9", "holder": "a"`:             "account_number: must be",
			`"routing_number": "991000012", "account_number": "7351902846", "holder": "李明"`:                "holder: must be",
			`"routing_number": "991000012", "account_number": "7351902846", "holder": "a", "type": "loan"`: "type: must be checking or savings",
		} {
			response := b.REST(http.MethodPost, "/v1/bank-accounts", "{"+body+"}")
			contains(t, fmt.Sprint(response.Status, strings.Contains(response.Text, "351902846"), response.Text),
				"400 false", want)
		}
		account := b.Account("10001", "")
		other := rig.Client(t, b.URL, b.Command("api-keys", "create", "--client", "other"))
		odd := rig.Funded(rig.Issue(rig.Fresh(), "1"), account)
		odd.GetIssue().Token = "ODD"
		for want, request := range map[string]*rig.Request{
			"fraction of a cent": rig.Funded(rig.Issue(rig.Fresh(), "1.001"), account),
			"one ACH entry":      rig.Funded(rig.Redeem(rig.Fresh(), "100000000"), account),
			"is not an id":       rig.Funded(rig.Issue(rig.Fresh(), "1"), "10001"), "stand for dollars": odd,
		} {
			_, err := b.API.SubmitTransaction(b.Context(), request)
			contains(t, err, want)
		}
		_, err := other.API.SubmitTransaction(other.Context(), rig.Funded(rig.Issue(rig.Fresh(), "1"), account))
		contains(t, err, "none of your bank accounts")
		equal(t, "another client's account", other.REST(http.MethodGet, "/v1/bank-accounts/"+account, "").Status,
			http.StatusNotFound)
		equal(t, "the files, without admin", other.REST(http.MethodGet, "/v1/bank-files", "").Status,
			http.StatusForbidden)
		reader := rig.Client(t, b.URL, b.Command("api-keys", "create", "--scope", "read,submit:transfer"))
		equal(t, "registering without the scope", reader.REST(http.MethodPost, "/v1/bank-accounts", "{}").Status,
			http.StatusForbidden)
	})
}

func TestNoAccountIsDebitedForWhatCannotBeMinted(t *testing.T) {
	withBank(t, func(b banked) {
		account := b.Account("10001", "")
		b.dev.Process.Kill()
		const rule = "signer.policies.all.chains.alpha.contracts.demo."
		b.dev.Start("--set", rule+"address="+b.Token.Address.Hex(), "--set", rule+"functions=mint(address,uint256)",
			"--set", rule+"decimals=6", "--set", rule+"max-amount=50", "--set", rule+"max-amount-per-day=20")
		for amount, reason := range map[string]string{"51": "max-amount:", "21": "max-amount-per-day:"} {
			contains(t, b.Banked(b.Submit(rig.Funded(rig.Issue(rig.Fresh(), amount), account)), "VOID").Failure,
				"POLICY", reason)
		}
		b.Token.Write("revokeRole", contracts.OperatorRole, b.Signers[0])
		reverted := b.Banked(b.Submit(rig.Funded(rig.Issue(rig.Fresh(), "1"), account)), "VOID")
		contains(t, fmt.Sprint(reverted.Failure.Reason, " ", states(reverted)), "REVERTED WAITING FAILED")
		b.Token.Write("grantRole", contracts.OperatorRole, b.Signers[0])

		b.Command("bank", "pause")
		b.Raised("BANK_STALLED")
		id := b.Until(b.Submit(rig.Funded(rig.Issue(rig.Fresh(), "1"), account)), "approved",
			heldFor("BANK")).Id
		b.REST(http.MethodPost, "/v1/transactions/"+id+":cancel", "")
		b.Command("bank", "resume")
		equal(t, "its state", b.Banked(id, "VOID").State, cancelled)
		b.Cleared("BANK_STALLED")
		b.cents(map[string]int64{})
	})
}

func TestReturnsThatRaceTheMintOrComeLate(t *testing.T) {
	withBank(t, func(b banked) {
		alice, bob := rig.Fresh(), rig.Fresh()
		issue := func(to common.Address, amount, number string) string {
			return b.Submit(rig.Funded(rig.Issue(to, amount), b.Account(number, "")))
		}
		b.holdBack(hasData)
		raced := b.Reach(issue(alice, "1", "10001"), pending).Id
		b.sendBack("10001", true, "R01")
		contains(t, b.Reach(raced, failed).Failure, "RETURNED", "R01")

		b.proxy.Swallow()
		won := b.Reach(issue(alice, "2", "20002"), pending)
		b.sendBack("20002", true, "R08")
		b.Until(won.Id, "being cancelled", attempts(2))
		b.leak(won.Attempts[0].Hash)
		b.Succeed(won.Id)
		b.proxy.Heal()
		burn := b.Linked(won.Id, rig.Redeem(alice, "2"))
		contains(t, b.REST(http.MethodPost, "/v1/transactions/"+burn.Id+":cancel", "").Text, "cannot be cancelled")

		disputed := issue(rig.Fresh(), "7", simulated.Disputes)
		first := issue(bob, "10", "30003")
		second := issue(bob, "10", "40004")
		b.Succeed(first, second)
		b.Succeed(b.Submit(rig.Transfer(bob, alice, "4.5")))
		b.dev.Process.Kill()
		b.sendBack("30003", true, "R10")
		b.sendBack("40004", true, "R10")
		b.dev.Start()
		b.Linked(first, rig.Redeem(bob, "10"))
		b.Linked(second, rig.Redeem(bob, "5.5"))
		contains(t, b.Raised("BANK_SHORTFALL"), second, "R10", "$4.5 of it")
		equal(t, "the shortfalls", b.Get(first).Bank.Shortfall+"/"+b.Get(second).Bank.Shortfall, "/4.5")
		b.Banked(disputed, "RETURNED")
		if tx := b.Until(disputed, "ended", rig.Ended); tx.State == succeeded {
			b.Linked(disputed, rig.Redeem(common.HexToAddress(tx.Request.GetIssue().To), "7"))
		}
		equal(t, "the supply", b.Token.Read("totalSupply"), 4_500_000)
		b.cents(map[string]int64{"10001": 0, "20002": 0, "30003": 0, "40004": 0, simulated.Disputes: 0})
		b.reconciled("returned, with a shortfall 4.50")
	})
}

func TestAHoldersBurnsGoTogetherWhileTheBalanceCoversThem(t *testing.T) {
	withBank(t, func(b banked) {
		alice, numbers := rig.Fresh(), []string{"10001", "20002", "30003"}
		var ids []string
		for _, number := range numbers {
			ids = append(ids, b.Submit(rig.Funded(rig.Issue(alice, "10"), b.Account(number, ""))))
		}
		b.Succeed(ids...)
		b.Succeed(b.Submit(rig.Transfer(alice, rig.Fresh(), "5")))
		b.Node.Pause()
		for i, id := range ids {
			b.sendBack(numbers[i], true, "R10")
			b.Banked(id, "RETURNED")
		}
		for _, id := range ids[:2] {
			b.Reach(b.Until(id, "linked", func(tx *rig.Transaction) bool {
				return tx.Bank.LinkedId != ""
			}).Bank.LinkedId, pending)
		}
		b.Node.Resume()
		for i, amount := range []string{"10", "10", "5"} {
			b.Linked(ids[i], rig.Redeem(alice, amount))
		}
		contains(t, b.Raised("BANK_SHORTFALL"), ids[2], "$5 of it")
		equal(t, "alice", b.Token.Read("balanceOf", alice), 0)
		b.reconciled("returned, with a shortfall 5.00")
	})
}

func TestDollarsGoBackWhenTheMintFailsButNeverAfterAReturn(t *testing.T) {
	withBank(t, func(b banked) {
		// With the inbox gone no hold ends, which leaves the test time.
		ids := map[string]string{}
		rig.Must(t, os.Remove(b.inbox))
		for _, number := range []string{"10001", "20002", "30003", "40004"} {
			ids[number] = b.Submit(rig.Funded(rig.Issue(rig.Fresh(), "5"), b.Account(number, "")))
		}
		for number, id := range ids {
			b.Banked(id, "SENT")
			if number != "10001" {
				b.REST(http.MethodPost, "/v1/transactions/"+id+":cancel", "")
			}
		}
		contains(t, b.Raised("BANK_STALLED").Cause, "bank.inbox")
		rig.Eventually(t, "the hold is over", func() bool {
			return time.Since(b.Get(ids["40004"]).Bank.SettlesAt.AsTime()) > time.Second
		})
		equal(t, "the state while the inbox cannot be read", b.Get(ids["10001"]).State, txmeshv1.State_STATE_WAITING)
		b.Token.Write("revokeRole", contracts.OperatorRole, b.Signers[0])
		b.dev.Process.Kill()
		b.sendBack("20002", true, "R01")
		b.dev.Start()
		for _, number := range []string{"10001", "30003", "40004"} {
			b.Banked(ids[number], "REFUNDED")
		}
		equal(t, "a failed mint", b.Get(ids["10001"]).Failure.Reason, "REVERTED")
		b.cents(map[string]int64{"10001": 0, "20002": 0, "30003": 0, "40004": 0})

		b.sendBack("30003", true, "R10")
		lost := b.Raised("BANK_SHORTFALL")
		contains(t, lost, ids["30003"], "$5.00 is lost")
		b.Command("alerts", "clear", lost.Id)
		b.sendBack("40004", false, "R02")
		contains(t, b.Raised("BANK_SHORTFALL"), ids["40004"], "still owed")
		b.reconciled("lost: returned after its refund 5.00", "owed: its refund was returned -5.00")
		equal(t, "the supply", b.Token.Read("totalSupply"), 0)
	})
}
