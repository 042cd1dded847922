package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/disk"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// teller is a dev that watches USDC at its own keys, and at the 100,000 addresses of a file.
type teller struct {
	banked
	usdc     *rig.Contract
	customer common.Address
	file     string
}

func listedAddress(n int64) common.Address { return common.BigToAddress(big.NewInt(1<<40 + n)) }

func (d teller) list(count int64) {
	text := []byte("customer,address\n")
	for n := range count {
		text = fmt.Appendf(text, "%d,0x%x\n", n, listedAddress(n))
	}
	rig.Must(d.t, disk.Write(d.file, text))
}

func (d teller) pay(to common.Address, dollars int64) string {
	return d.usdc.Write("transfer", to, big.NewInt(dollars*demo)).TransactionHash.Hex()
}

func (d teller) deposits(filter *txmeshv1.ListDepositsRequest) (all []*txmeshv1.Deposit) {
	for filter.PageSize = 2; ; {
		page, err := txmeshv1.NewDepositServiceClient(d.Conn).ListDeposits(d.Context(), filter, rig.WaitForReady)
		rig.Must(d.t, err)
		all = append(all, page.Deposits...)
		if filter.PageToken = page.NextPageToken; filter.PageToken == "" {
			return all
		}
	}
}

// found waits for a transaction's one deposit.
func (d teller) found(hash string) *txmeshv1.Deposit {
	var found []*txmeshv1.Deposit
	rig.Eventually(d.t, "the deposit is stored", func() bool {
		found = d.deposits(&txmeshv1.ListDepositsRequest{Hash: hash})
		return len(found) > 0
	})
	equal(d.t, "a transfer's deposits", len(found), 1)
	return found[0]
}

func redeemOf(deposit *txmeshv1.Deposit, amount string) *rig.Request {
	request := rig.Redeem(common.HexToAddress(deposit.To), amount)
	request.GetRedeem().Token, request.GetRedeem().Deposit = deposit.Token, deposit.Id
	return request
}

func (d teller) refuses(m *rig.Mesh, request *rig.Request, words string) {
	d.t.Helper()
	_, err := m.API.SubmitTransaction(m.Context(), request)
	contains(d.t, err, words)
}

func TestACustomersUSDCBecomesOneBurnAndOneCredit(t *testing.T) {
	t.Parallel()
	tool(t, "jq")
	s, node, sets := behindProxy(t)
	d := teller{usdc: node.USDC(), file: filepath.Join(t.TempDir(), "addresses.csv")}
	d.t, d.stack, d.customer = t, s, rig.Ask[[]common.Address](node, "eth_accounts")[0]
	d.list(100_000)
	hook := receive(t, http.StatusOK)
	token := rig.Sets("tokens.USDC.address="+d.usdc.Address.Hex(), "tokens.USDC.dollars=true",
		"tokens.USDC.functions.burn-from=burn(uint256)")
	args := append(append(sets, token...), "--rpc", "alpha="+s.proxy.URL)
	for _, set := range []string{
		"chains.alpha.finality=4", "relayer.poll-interval=100ms", "archive.after=1ms",
		fmt.Sprint("bank.simulated-day=", bankingDay), "bank.poll-interval=100ms",
		"deposits.redemptions.chain=alpha", "deposits.redemptions.tokens=usdc",
		"deposits.wallets.chain=alpha", "deposits.wallets.addresses-file=" + d.file,
		"webhooks.hook.url=" + hook.URL, "webhooks.hook.secret=" + webhookSecret, "webhooks.hook.clients=dev",
		"webhooks.hook.types=deposit",
	} {
		args = append(args, "--set", set)
	}
	d.dev = rig.StartDev(t, node, args...)
	s.Mesh = d.dev.Mesh
	dir := filepath.Join(d.dev.Data, "bank")
	d.bankAt(dir+"/outbox", dir+"/taken", dir+"/inbox")
	d.Tokens["USDC"] = audit.Token{Address: d.usdc.Address, Decimals: 6}
	d.usdc.Write("configureMinter", d.Signers[0], big.NewInt(1000*demo))
	issue := rig.Issue(d.customer, "500")
	issue.GetIssue().Token = "USDC"
	d.Succeed(d.Submit(issue))

	first := d.followsTheGuide(token)
	contains(t, sse(t, d.Mesh, "?cursor=start", "", "deposit.received"), first.Id, `"25"`)
	rig.Eventually(t, "the webhook has come", func() bool {
		hook.mu.Lock()
		defer hook.mu.Unlock()
		return len(hook.taken) > 0
	})
	d.showsInTheConsole(first)
	d.neverRedeemsMore()
	d.believesOnlyWhatIsSealed(first)
	d.marksItsOwn()
	d.missesNothing()
	d.cents(map[string]int64{"10001": -2500})
	d.Audit()
}

func (d teller) followsTheGuide(token []string) *txmeshv1.Deposit {
	deposit := d.found(d.pay(d.Signers[0], 25))
	equal(d.t, "the deposit", fmt.Sprintln(deposit.From, deposit.Amount, deposit.Remaining, deposit.Own),
		fmt.Sprintln(d.customer, 25, 25, false))
	env := []string{searchPath(d.t), "TXMESH_URL=" + d.URL, "TXMESH_API_KEY=" + d.Key, "ACCOUNT=" + d.Account("10001", "")}
	script := example(d.t, "guides/deposits", "txmesh redeem")
	contains(d.t, strings.Fields(shell(d.t, script+script, env...)), "remaining 0")
	redeem := d.Banked(d.found(deposit.Hash).RedeemIds[0], "SETTLED")
	d.Claim(redeem.Request, redeem.Id)
	d.Depart(redeem.Id)
	d.refuses(d.Mesh, redeemOf(deposit, "0.000001"), "has 0 of its 25 USDC left")
	equal(d.t, "the supply", d.usdc.Read("totalSupply"), 475*demo)
	report := strings.Fields(d.Command(append([]string{"reconcile"}, token...)...))
	shown := strings.Fields(blocks(d.t, "docs/guides/deposits.md", "console")[0])
	contains(d.t, report, "unexplained 0.00", strings.Join(shown, " "))
	return deposit
}

func (d teller) showsInTheConsole(deposit *txmeshv1.Deposit) {
	redeem := d.found(deposit.Hash).RedeemIds[0]
	b := startBrowser(d.t)
	b.do(chromedp.Navigate(regexp.MustCompile(`\S+#/sign-in/\w+`).FindString(d.dev.Process.Output())))
	b.sees("Sign out")
	b.open("deposits", deposit.Id, "25 USDC", redeem[:8])
	b.fits("deposits")
	b.open("transactions/"+redeem, "Fee paid", deposit.Id[:8])
	equal(d.t, "mishaps", b.eval("mishaps"), "")
}

func (d teller) neverRedeemsMore() {
	deposit := d.found(d.pay(d.Signers[0], 10))
	// The key has more than the deposit, so the token would let every redeem through.
	d.pay(d.Signers[0], 100)
	d.Command("chains", "pause", rig.Chain)
	whole := d.Submit(redeemOf(deposit, "10"))
	d.refuses(d.Mesh, redeemOf(deposit, "1"), "has 0 of")
	d.REST(http.MethodPost, "/v1/transactions/"+whole+":cancel", "")
	d.Reach(whole, cancelled)
	d.Command("chains", "resume", rig.Chain)
	var racers sync.WaitGroup
	var refused atomic.Int32
	for range 12 {
		racers.Go(func() {
			request := redeemOf(deposit, "3")
			if tx, err := d.API.SubmitTransaction(d.Context(), request); err == nil {
				d.Claim(request, tx.Id)
			} else if status.Code(err) == codes.FailedPrecondition {
				refused.Add(1)
			}
		})
	}
	racers.Wait()
	equal(d.t, "refusals", refused.Load(), 9)
	d.Succeed(d.found(deposit.Hash).RedeemIds...)
	equal(d.t, "the supply", d.usdc.Read("totalSupply"), 466*demo)

	elsewhere, otherToken, blank := redeemOf(deposit, "1"), redeemOf(deposit, "1"), redeemOf(deposit, "1")
	otherToken.GetRedeem().Token = "DEMO"
	elsewhere.GetRedeem().Deposit = d.found(d.pay(listedAddress(99_999), 1)).Id
	blank.GetRedeem().Deposit = " "
	d.refuses(d.Mesh, elsewhere, "arrived at "+listedAddress(99_999).Hex())
	d.refuses(d.Mesh, otherToken, "another token")
	d.refuses(d.Mesh, blank, "is not a deposit's id")
	d.refuses(d.Mesh, sequence(redeemOf(deposit, "1")), "cannot be in a sequence")
	stranger := rig.Client(d.t, d.URL, d.Command("api-keys", "create", "--client", "stranger", "--scope", "read,submit"))
	d.refuses(stranger, redeemOf(deposit, "1"), "none of your deposits")
	equal(d.t, "a stranger's get", stranger.REST(http.MethodGet, "/v1/deposits/"+deposit.Id, "").Status,
		http.StatusNotFound)
	equal(d.t, "a stranger's list", fmt.Sprint(stranger.REST(http.MethodGet, "/v1/deposits", "").JSON["deposits"]), "[]")
}

// believesOnlyWhatIsSealed writes a deposit into NATS that no relayer has found.
func (d teller) believesOnlyWhatIsSealed(model *txmeshv1.Deposit) {
	model.Id = model.Id[:4] + strings.Repeat("f", 28)
	data, err := store.Encode(&recordpb.DepositRecord{Deposit: model, Decimals: 6})
	rig.Must(d.t, err)
	conn, err := nats.Connect(d.NATSURL)
	rig.Must(d.t, err)
	defer conn.Close()
	_, err = conn.Request("txmesh.write.record.deposit."+model.Id[:4]+"."+model.Id, data, rig.Patience)
	rig.Must(d.t, err)
	d.refuses(d.Mesh, redeemOf(model, "1"), "none of your deposits")
	d.found(model.Hash)
}

func (d teller) marksItsOwn() {
	own := d.found(d.Succeed(d.Submit(rig.Issue(listedAddress(7), "2"))).Certificate.Hash)
	equal(d.t, "the mesh's own issue", fmt.Sprintln(own.Watch, own.Token, own.Own), "wallets DEMO true\n")
}

func (d teller) missesNothing() {
	late := listedAddress(100_000)
	start := d.Node.Head()
	unlisted := d.pay(late, 1)
	d.found(d.pay(listedAddress(0), 1))

	// A transfer that is reorged out before it is final is never stored.
	d.Node.Pause()
	before := rig.Ask[string](d.Node, "evm_snapshot")
	d.Node.Send(rig.Object{"to": d.usdc.Address, "data": d.usdc.Data("transfer", listedAddress(1), big.NewInt(demo))})
	d.Node.Mine(3)
	d.polled(d.t)
	d.Node.Do("evm_revert", before)
	d.Node.Do("anvil_dropAllTransactions")
	d.Node.Mine(4)
	d.Node.Resume()

	// It comes back far behind, to a node whose logs are empty.
	d.dev.Process.Kill()
	d.pay(listedAddress(2), 0)
	d.pay(listedAddress(2), 2)
	d.Node.Mine(120)
	last := d.pay(listedAddress(2), 3)
	d.proxy.On("eth_getLogs", func(proxy.Call, proxy.Node) proxy.Reply { return proxy.Result([]any{}) })
	d.dev.Start()
	d.found(last)
	d.proxy.Heal()
	count := func(to common.Address) int { return len(d.deposits(&txmeshv1.ListDepositsRequest{To: to.Hex()[2:]})) }
	equal(d.t, "what came in the downtime, and what was reorged", fmt.Sprint(count(listedAddress(2)),
		count(listedAddress(1)), count(late)), "2 0 0")

	known := len(d.deposits(new(txmeshv1.ListDepositsRequest)))
	d.list(100_001)
	d.Command("relayer", "rescan-deposits", "wallets", "--from-block", fmt.Sprint(start))
	d.found(unlisted)
	d.found(d.pay(late, 2))
	equal(d.t, "deposits after a rescan", len(d.deposits(new(txmeshv1.ListDepositsRequest))), known+2)
}

func TestARestoreForgetsNoRedeemOfADeposit(t *testing.T) {
	t.Parallel()
	wallet := rig.Fresh()
	s, dev := devBehindProxy(t, "--set", "deposits.alpha.addresses="+wallet.Hex(), "--set", "relayer.poll-interval=100ms")
	s.Unclaimed = func(mined audit.Mined) bool { return string(mined.Data) == "txmesh recover" }
	r := restored{s, dev, t, filepath.Join(t.TempDir(), "backup")}
	d := teller{banked: banked{stack: s, t: t}}
	arrive := func(amount string) *txmeshv1.Deposit {
		return d.found(d.Succeed(d.Submit(rig.Issue(wallet, amount))).Certificate.Hash)
	}
	early := arrive("10")
	r.Command("backup", r.file)
	late := arrive("100")
	d.Succeed(d.Submit(redeemOf(early, "7")))
	// A list has the archive catch up.
	d.List(new(txmeshv1.ListTransactionsRequest))

	r.loseNATS()
	r.Command("restore", r.file)
	dev.Start()
	r.Command("recover", "--fence", "2")
	r.Command("bank", "resume", "--nothing-sent")
	r.Command("chains", "resume", rig.Chain)
	equal(t, "the id of a deposit that is found again", d.found(late.Hash).Id, late.Id)
	d.refuses(d.Mesh, redeemOf(early, "4"), "has 3 of its 10 DEMO left")
	held := d.Submit(redeemOf(early, "3"))
	contains(t, d.Get(held).HeldBy, "may have been redeemed after the backup")
	r.Command("recover", "release", held)
	d.Succeed(held)
	equal(t, "the wallet", d.Token.Read("balanceOf", wallet), 100*demo)
	d.Audit()
}
