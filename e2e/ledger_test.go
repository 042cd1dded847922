package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// onLedger is a dev with a simulated Universal Ledger. The mesh holds the keys of alice and bob.
type onLedger struct {
	*rig.Dev
	t                    *testing.T
	alice, bob, outsider string
	hook                 *receiver
	// cents are the balances that were last checked.
	cents [3]int64
}

func startLedgerDev(t *testing.T, args ...string) *onLedger {
	dev := rig.StartDev(t, nil, append(args, "--ledger")...)
	l := dev.Info.Ledger
	return &onLedger{Dev: dev, t: t, alice: l.Accounts[0], bob: l.Accounts[1], outsider: l.Outsider}
}

// gained asks the ledger for the cents that each has gained since the last time.
func (l *onLedger) gained(alice, bob, outsider int64) {
	l.t.Helper()
	l.cents = [3]int64{l.cents[0] + alice, l.cents[1] + bob, l.cents[2] + outsider}
	equal(l.t, "the ledger's balances", l.Info.Ledger.Cents(l.t), l.cents)
}

func (l *onLedger) pay(request *rig.Request) *rig.Transaction {
	l.t.Helper()
	return l.Succeed(l.Submit(request))
}

func (l *onLedger) refuses(request *rig.Request, words ...string) {
	l.t.Helper()
	_, err := l.API.SubmitTransaction(l.Context(), request, rig.WaitForReady)
	contains(l.t, err, words...)
}

func (l *onLedger) shell(script string) string {
	l.t.Helper()
	return shell(l.t, script, searchPath(l.t), "TXMESH_URL="+l.URL, "TXMESH_API_KEY="+l.Key, "ALICE="+l.alice,
		"BOB="+l.bob)
}

func ledgerSequence(parts ...*rig.Request) *rig.Request {
	sequence := new(txmeshv1.Sequence)
	for _, part := range parts {
		step := &txmeshv1.SequenceStep{Action: &txmeshv1.SequenceStep_Transfer{Transfer: part.GetTransfer()}}
		if part.GetIssue() != nil {
			step.Action = &txmeshv1.SequenceStep_Issue{Issue: part.GetIssue()}
		} else if part.GetRedeem() != nil {
			step.Action = &txmeshv1.SequenceStep_Redeem{Redeem: part.GetRedeem()}
		}
		sequence.Steps = append(sequence.Steps, step)
	}
	return rig.OnLedger(sequence)
}

func TestAUniversalLedgerOnDev(t *testing.T) {
	t.Parallel()
	hook := receive(t, http.StatusOK)
	l := startLedgerDev(t, "--set", "bank.simulated-day=200ms", "--set", "bank.poll-interval=50ms",
		"--set", "webhooks.all.url="+hook.URL, "--set", "webhooks.all.secret="+webhookSecret,
		"--set", "webhooks.all.clients=dev")
	l.hook = hook
	// Each goes on with the balances that the one before has left.
	for _, step := range []struct {
		name string
		run  func(*onLedger)
	}{
		{"every action is paid once, and certified", (*onLedger).paysOnce},
		{"what has no meaning is refused by name", (*onLedger).refusesByName},
		{"requests wait for a chain, expire and are cancelled", (*onLedger).waits},
		{"dollars move with it", (*onLedger).movesDollars},
		{"the commands work", (*onLedger).servesCommands},
		{"the console shows it", (*onLedger).showsInTheConsole},
		{"the books have it", (*onLedger).isInTheBooks},
		{"a kill loses nothing", (*onLedger).survivesKills},
		{"seals and controls hold", (*onLedger).heedsControls},
	} {
		t.Run(step.name, func(t *testing.T) {
			l.t, l.cents = t, l.Info.Ledger.Cents(t)
			l.With(t)
			step.run(l)
			equal(t, "a value that is set aside", l.Alert("SET_ASIDE"), nil)
		})
	}
}

func (l *onLedger) paysOnce() {
	events := follow(l.t, l.Mesh, l.Conn)
	request := rig.IssueUSD(" "+l.alice, "100.50")
	issued := l.pay(request)
	l.gained(10050, 0, 0)
	proof := issued.Certificate.Ledger
	equal(l.t, "the certificate", fmt.Sprint(proof.Status, " ", issued.Certificate.Events[0].Name), "OK mint")
	equal(l.t, "it has a proof", len(proof.PathToRoundRoot) > 0, true)
	request.GetIssue().Token, request.GetIssue().Amount = "usd", "100.5"
	equal(l.t, "a repeat", l.Submit(request), issued.Id)
	request.GetIssue().Amount = "100"
	l.refuses(request, "AlreadyExists")

	l.pay(rig.TransferUSD(l.alice, l.bob, "10"))
	l.pay(rig.RedeemUSD(l.bob, "1"))
	l.gained(-1000, 900, 0)
	l.pay(ledgerSequence(rig.IssueUSD(l.bob, "20"), rig.TransferUSD(l.bob, l.outsider, "25"), rig.RedeemUSD(l.alice, "2")))
	l.gained(-200, -500, 2500)
	tooMuch := ledgerSequence(rig.IssueUSD(l.bob, "1"), rig.RedeemUSD(l.bob, "6"))
	tooMuch.MaxRetries = new(uint32(0))
	equal(l.t, "the step that fails", l.Reach(l.Submit(tooMuch), failed).Failure.GetStep(), 1)
	l.gained(0, 0, 0)

	balance := func(round any) string {
		return l.REST(http.MethodGet, fmt.Sprint("/v1/chains/ledger/accounts/", l.alice, "/balances?block=", round), "").Text
	}
	contains(l.t, balance(proof.RoundId), `"100.5"`)
	contains(l.t, balance(proof.RoundId-1), `"0"`)
	contains(l.t, balance("latest"), `"88.5"`)
	contains(l.t, balance(1_000_000), "has round 1000000")
	events.matches(l.t, l.List(&txmeshv1.ListTransactionsRequest{Chain: rig.LedgerName}))
	rig.Eventually(l.t, "the webhook has the certificate", func() bool {
		l.hook.mu.Lock()
		defer l.hook.mu.Unlock()
		return strings.Contains(l.hook.bodies, proof.RootDigestHex)
	})
}

func (l *onLedger) refusesByName() {
	with := func(change func(*rig.Request)) *rig.Request {
		request := rig.IssueUSD(l.alice, "1")
		change(request)
		return request
	}
	for words, request := range map[string]*rig.Request{
		"call: has no meaning":        rig.OnLedger(&txmeshv1.Call{To: rig.Fresh().Hex()}),
		"gas_limit: has no meaning":   with(func(r *rig.Request) { r.GasLimit = 100_000 }),
		"speed: has no meaning":       with(func(r *rig.Request) { r.Speed = "fast" }),
		"issue.to: is 0x hex":         rig.IssueUSD(rig.Fresh().Hex(), "1"),
		"is not an account id":        rig.IssueUSD("1:USR:USD:a.>", "1"),
		"USD has 2":                   rig.IssueUSD(l.alice, "0.001"),
		"more than the ledger can":    rig.IssueUSD(l.alice, "92233720368547758.08"),
		"must sign for its own token": rig.RedeemUSD(l.outsider, "1"),
		"the mesh holds no key":       rig.TransferUSD(l.outsider, l.alice, "1"),
		"transfer.from: is missing":   rig.TransferUSD("", l.alice, "1"),
	} {
		l.refuses(request, words)
	}
	nobody := rig.IssueUSD("1:USR:USD:nobody", "1")
	nobody.MaxRetries = new(uint32(0))
	contains(l.t, l.Reach(l.Submit(nobody), failed).Failure, "has no account 1:USR:USD:nobody")
	l.gained(0, 0, 0)
}

func (l *onLedger) waits() {
	l.Command("chains", "pause", rig.Chain)
	first := l.Submit(rig.Issue(rig.Fresh(), "1"))
	after := func(request *rig.Request, id string) *rig.Request {
		request.After = []string{id}
		return request
	}
	second := l.Submit(after(rig.IssueUSD(l.bob, "3"), first))
	third := l.Submit(after(rig.Issue(rig.Fresh(), "1"), second))
	contains(l.t, l.REST(http.MethodPost, "/v1/transactions/"+second+":speed-up", "").Text, "speed-up has no meaning")

	unwanted := l.Submit(after(rig.IssueUSD(l.bob, "5"), first))
	l.REST(http.MethodPost, "/v1/transactions/"+unwanted+":cancel", "")
	l.Reach(unwanted, cancelled)
	late := after(rig.IssueUSD(l.bob, "7"), first)
	late.ExpiresAt = timestamppb.New(time.Now().Add(100 * time.Millisecond))
	l.Reach(l.Submit(late), txmeshv1.State_STATE_EXPIRED)
	l.gained(0, 0, 0)
	l.Command("chains", "resume", rig.Chain)
	l.Succeed(third)
	l.gained(0, 300, 0)
}

func (l *onLedger) movesDollars() {
	b := banked{stack: &stack{Mesh: l.Mesh}, t: l.t}
	b.outbox, b.taken, b.inbox = l.Data+"/bank/outbox", l.Data+"/bank/taken", l.Data+"/bank/inbox"
	ours := l.Submit(rig.Funded(rig.IssueUSD(l.bob, "12.50"), l.Account("10001", "")))
	theirs := l.Submit(rig.Funded(rig.IssueUSD(l.outsider, "4"), l.Account("20002", "")))
	redeem := l.Submit(rig.Funded(rig.RedeemUSD(l.alice, "3"), l.Account("30003", "")))
	l.Succeed(ours, theirs, redeem)
	l.Banked(redeem, "SETTLED")
	b.cents(map[string]int64{"10001": 1250, "20002": 400, "30003": -300})
	l.gained(-300, 1250, 400)
	b.reconciled("USD on ledger")

	b.sendBack("10001", true, "R10")
	b.sendBack("20002", true, "R10")
	b.sendBack("30003", false, "R02")
	l.Linked(ours, nil)
	l.Linked(redeem, nil)
	contains(l.t, l.Raised("BANK_SHORTFALL").Cause, "the mesh holds no key")
	l.gained(300, -1250, 0)
}

func (l *onLedger) servesCommands() {
	output := l.shell(`txmesh issue 2 USD --chain ledger --to $BOB --dry-run
		txmesh transfer 0.25 USD --chain ledger --from $ALICE --to $BOB
		txmesh balance $BOB --chain ledger
		txmesh lanes
		printf 'Address;Amount\r\n%s;1,50\r\n%s;2\r\n' $ALICE $BOB >pay.csv
		txmesh payout pay.csv --chain ledger --token USD --action issue --yes
		txmesh payout pay.csv --chain ledger --token USD --action issue --yes 2>&1`)
	contains(l.t, output, "would succeed", "round", l.Info.Ledger.Manager, "Paid: 2 rows, 3.5 USD", "ALREADY PAID")
	l.gained(125, 225, 0)
	contains(l.t, l.Command("keys", "list"), "token manager of USD")
	contains(l.t, l.Command("chains", "list"), "universal-ledger")
	report, _ := rig.Run(l.t, "", nil, "doctor", "--config", l.Config)
	equal(l.t, "the accounts that doctor passes", strings.Count(report, "its key is the ledger's"), 3)

	spelling := l.shell(`jq -c '[.ledger, .chains.ledger.token, .chains.ledger.accounts]' ` + l.Data + "/dev.json")
	equal(l.t, "dev.json", strings.TrimSpace(spelling), fmt.Sprintf(`[null,"USD",[%q,%q]]`, l.alice, l.bob))
	home := l.t.TempDir()
	rig.Must(l.t, os.Mkdir(filepath.Join(home, ".txmesh"), 0o700))
	rig.Must(l.t, os.Symlink(l.Data, filepath.Join(home, ".txmesh", "dev")))
	shell(l.t, example(l.t, "guides/ledger", "dev.json"), searchPath(l.t), "HOME="+home)
	l.gained(1000, 250, 0)
}

func (l *onLedger) showsInTheConsole() {
	tx := l.pay(rig.IssueUSD(l.alice, "1"))
	b := startBrowser(l.t)
	b.do(chromedp.Navigate(regexp.MustCompile(`\S+#/sign-in/\w+`).FindString(l.Process.Output())))
	b.sees("Overview", "Sign out", rig.LedgerName)
	b.open("lanes", rig.LedgerName)
	b.open("transactions", "USD")
	b.open("transactions/"+tx.Id, "sequence number", "Proof of inclusion", tx.Certificate.Ledger.RootDigestHex)
	b.fits("ledger")
	equal(l.t, "mishaps", b.eval("mishaps"), "")
}

func (l *onLedger) isInTheBooks() {
	since := time.Now().UTC().Format(time.RFC3339Nano)
	tx := l.pay(rig.TransferUSD(l.alice, l.bob, "0.01"))
	l.gained(-1, 1, 0)
	finds(l.t, l.Mesh, ":search?query="+tx.Certificate.Hash[2:], tx.Id)
	finds(l.t, l.Mesh, "?page_size=1&token=usd&action=transfer&address="+l.bob, tx.Id)
	row := readCSV(l.t, l.shell("txmesh export --chain "+rig.LedgerName+" --since "+since))[0]
	equal(l.t, "its row", fmt.Sprintln(row["id"], row["from"], row["to"], row["amount"], row["total_fee_paid"]),
		fmt.Sprintln(tx.Id, l.alice, l.bob, "0.01", 0))
}

func (l *onLedger) survivesKills() {
	var ids []string
	for range 2 {
		for range 10 {
			ids = append(ids, l.Submit(rig.IssueUSD(l.outsider, "1")), l.Submit(rig.TransferUSD(l.alice, l.bob, "1")))
		}
		l.Succeed(ids[len(ids)-20])
		l.Process.Kill()
		l.Start()
	}
	l.Succeed(ids...)
	l.gained(-2000, 2000, 2000)
}

func (l *onLedger) heedsControls() {
	// With its keys lost, dev turns seals on anew, and must adopt what waits.
	l.Command("chains", "pause", rig.LedgerName)
	adopted := l.Submit(rig.IssueUSD(l.bob, "1"))
	l.Process.Kill()
	rig.Must(l.t, os.Remove(filepath.Join(l.Data, "seals.yaml")))
	var sets []string
	for _, set := range []string{
		"deny=" + l.outsider, "clients.shop.from=" + l.alice, "clients.shop.allow=" + l.bob,
		"clients.shop.tokens.USD.max-amount-per-day=10", "approvals.large.token=USD", "approvals.large.above=100",
	} {
		sets = append(sets, "--set", "controls."+set)
	}
	l.Start(sets...)
	l.Command("chains", "resume", rig.LedgerName)
	l.Succeed(adopted)
	l.refuses(ledgerSequence(rig.IssueUSD(l.bob, "1"), rig.IssueUSD(l.outsider, "1")), "controls.deny")

	shop := &onLedger{t: l.t, Dev: &rig.Dev{
		Mesh: rig.Client(l.t, l.URL, l.Command("api-keys", "create", "--client", "shop")),
	}}
	shop.refuses(rig.RedeemUSD(l.bob, "1"), "from: does not have "+l.bob)
	shop.refuses(rig.IssueUSD(l.alice, "1"), "allow: does not have "+l.alice)
	// The step's payer counts, and not the manager that sends the chain.
	implied := ledgerSequence(rig.TransferUSD("", l.bob, "6"))
	implied.Signer = l.alice
	shop.pay(implied)
	shop.refuses(rig.TransferUSD(l.alice, l.bob, "6"), "max-amount-per-day")

	large := l.Submit(rig.IssueUSD(l.alice, "101"))
	contains(l.t, l.Get(large).HeldBy, "approv")
	l.gained(-600, 700, 0)
	approver := rig.Client(l.t, l.URL, l.Command("api-keys", "create", "--client", "boss", "--scope", "approve"))
	_, err := txmeshv1.NewApprovalServiceClient(approver.Conn).ApproveTransaction(approver.Context(),
		&txmeshv1.ApproveTransactionRequest{Id: large})
	rig.Must(l.t, err)
	l.Succeed(large)
	l.gained(10100, 0, 0)
}

func TestARestoredLedgerDoubtsTheAccountsThatHaveSentMore(t *testing.T) {
	t.Parallel()
	l := startLedgerDev(t)
	r := restored{&stack{Mesh: l.Mesh}, l.Dev, t, filepath.Join(t.TempDir(), "backup")}
	l.pay(rig.IssueUSD(l.alice, "100"))
	l.Command("chains", "pause", rig.LedgerName)
	l.Command("keys", "pause", l.alice)
	unfinished, untouched := l.Submit(rig.IssueUSD(l.bob, "1")), l.Submit(rig.TransferUSD(l.alice, l.bob, "2"))
	l.Command("backup", r.file)
	l.Command("chains", "resume", rig.LedgerName)
	lost := rig.IssueUSD(l.bob, "4")
	l.Succeed(unfinished, l.Submit(lost))
	r.lose()

	l.Command("restore", r.file)
	l.Start()
	l.refuses(lost, "being recovered")
	contains(t, l.Command("recover", "--fence", "1"), "ledger: 1 doubtful", unfinished,
		l.Info.Ledger.Manager+" has sent more")
	l.Command("bank", "resume", "--nothing-sent")
	l.Command("chains", "resume", rig.LedgerName)
	l.Command("keys", "resume", l.alice)
	repeated, fresh := l.Submit(lost), l.Submit(rig.IssueUSD(l.bob, "8"))
	l.Succeed(untouched)
	contains(t, l.Get(repeated).HeldBy, "after the backup")
	l.gained(9800, 700, 0)

	l.Command("recover", "settle", unfinished, repeated)
	l.Command("recover", "release", fresh)
	l.Command("recover", "close")
	l.Succeed(unfinished, repeated, fresh, l.Submit(rig.IssueUSD(l.bob, "16")))
	l.gained(0, 2400, 0)
}

func TestTheDemoRedeemsOnAChainAndIssuesOnTheLedger(t *testing.T) {
	t.Parallel()
	l := startLedgerDev(t, "--demo")
	rig.Must(t, l.Process.AwaitOutput("The account has 5 USD at round"))
	l.gained(500, 0, 0)
}
