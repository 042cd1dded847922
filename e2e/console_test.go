package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/bank/simulated"
	"github.com/txmesh/txmesh/internal/testing/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// hostile would leave an element of the class "planted", and a mishap, if it became markup.
const hostile = `"'><img class=planted src=x onerror=mishaps.push(1)></script>`

// operator is a person at the console of a dev with two chains.
type operator struct {
	*browser
	*rig.Dev
	route *route
	// elsewhere is another site, which also stands for the explorer.
	elsewhere string
	alice     common.Address
	first     *rig.Transaction
}

func TestTheConsoleInChromium(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<html><body>elsewhere")
	}))
	defer site.Close()
	elsewhere := strings.Replace(site.URL, "127.0.0.1", "localhost", 1)
	o := startOperator(t, rig.Sets("explorer="+elsewhere+"/", "replace-after-blocks=100000",
		"abis="+rig.ArtifactPath("Probe"))...)
	o.elsewhere = elsewhere
	o.play(t, []operatorStep{
		{"dev's link signs in once", (*operator).signsIn},
		{"empty pages help", (*operator).seesEmptyPages},
		{"the overview counts", (*operator).seesTheOverview},
		{"hostile text stays text", (*operator).seesHostileText},
		{"a transaction shows its steps, dependencies and dollars", (*operator).seesDetails},
		{"the relayer shows what is parked", (*operator).seesTheRelayer},
		{"a blocked lane is seen and cleared", (*operator).clearsALane},
		{"search finds what is old, and an export is saved", (*operator).searches},
		{"other sites and lesser keys can do nothing", (*operator).isGuarded},
		{"any replica serves, and an outage is told", (*operator).usesReplicas},
	})
}

func startOperator(t *testing.T, args ...string) *operator {
	route := startRoute(t, append(args, "--set", "bank.simulated-day=400ms", "--set", "bank.poll-interval=100ms")...)
	return &operator{browser: startBrowser(t), Dev: route.dev, route: route, alice: rig.Fresh()}
}

type operatorStep struct {
	name string
	run  func(*operator)
}

// play has each step go on from where the one before has left the tab.
func (o *operator) play(t *testing.T, steps []operatorStep) {
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) {
			o.t = t
			o.With(t)
			defer o.route.near.Heal()
			step.run(o)
			equal(t, "mishaps", o.eval("mishaps"), "")
		}) {
			return
		}
	}
}

func (o *operator) signIn(key string) {
	o.t.Helper()
	o.sees("API key")
	o.do(chromedp.KeyEvent(key + "\r"))
}

func (o *operator) signInAt(gateway, key string) {
	o.t.Helper()
	o.do(chromedp.Navigate(gateway))
	o.signIn(key)
	o.sees("Sign out")
}

func (o *operator) signsIn() {
	rig.Must(o.t, o.Process.AwaitOutput("#/sign-in/"))
	link := regexp.MustCompile(`\S+#/sign-in/\w+`).FindString(o.Process.Output())
	o.do(chromedp.Navigate(link))
	o.sees("Overview", "Sign out")
	equal(o.t, "the address", o.eval("location.href"), o.URL+"/console/#/")
	equal(o.t, "the key is shown",
		strings.Contains(o.Process.Output()+o.eval("document.documentElement.outerHTML"), o.Key), false)

	o.press("Sign out")
	equal(o.t, "what the tab keeps", o.eval("sessionStorage.length + document.cookie"), "0")
	o.eval("location.href = %q", link)
	o.sees("That link is used or has expired")
	o.fits("sign-in")
	o.signIn("txm_wrong")
	o.sees("unknown or revoked")
	o.signIn(o.Key)
	o.sees("Throughput")
	o.do(chromedp.Navigate(o.URL))
	o.sees("Throughput")
}

func (o *operator) seesEmptyPages() {
	o.open("transactions", "No transactions yet")
	o.open("bank", "No bank files")
	o.open("deposits", "No deposits")
	o.eval(
		`history.pushState(null, '', '#/dead-letters'), dispatchEvent(new Event('hashchange')), document.querySelector('#theme').focus()`)
	o.sees("No dead letters")
	equal(o.t, "the focus, moved while the page loads", o.eval("document.activeElement.id"), "theme")
	o.open("lanes", "Nothing in flight", o.Signers[0].Hex())
	o.open("constructor", "no such page")
	o.open("transactions/"+strings.Repeat("0", 32), "none of your transactions has it")
	o.open("overview?chain=gamma", "gamma")
	o.open("api", "/v1/transactions:search", "/v1/dead-letters/{sequence}:redrive")
	o.press("POST /v1/transactions:batch Submits")
	o.press("transactions list of SubmitTransactionRequest")
	o.sees("idempotency_key string Makes the request safe to repeat")
	o.fits("api")

	background := func() string { return o.eval("getComputedStyle(document.body).backgroundColor") }
	light := background()
	o.press("Theme: auto")
	dark := background()
	o.press("Theme: dark")
	o.prefer("dark")
	equal(o.t, "light, chosen on a dark system", background(), light)
	o.press("Theme: light")
	equal(o.t, "the system's dark", fmt.Sprint(background(), dark != light), fmt.Sprint(dark, true))
}

func (o *operator) seesTheOverview() {
	o.open("overview", "healthy", "Pipeline on alpha")
	o.first = o.Succeed(o.Submit(rig.Issue(o.alice, "12.5")))
	o.Succeed(o.SubmitAll(rig.Issues(rig.Fresh(), 40))...)
	overview, err := txmeshv1.NewConsoleServiceClient(o.Conn).GetOverview(o.Context(), new(txmeshv1.GetOverviewRequest))
	rig.Must(o.t, err)
	var accepted, paid uint32
	var fees []string
	for _, tx := range o.List(new(txmeshv1.ListTransactionsRequest)) {
		fees = append(fees, tx.Certificate.FeePaid)
	}
	for _, i := range overview.Intervals {
		accepted, paid = accepted+i.Accepted, paid+i.Succeeded
		if i.Sampled > 0 {
			equal(o.t, fmt.Sprint("the figures are those of transactions: ", i), slices.Contains(fees, i.MedianFee) &&
				i.MedianSeconds > 0 && i.Sampled <= 32, true)
		}
	}
	equal(o.t, "accepted", accepted, 41)
	// A settlement that loses a race is counted again.
	equal(o.t, fmt.Sprint("succeeded: ", paid), paid >= 41 && paid < 2*41, true)
	o.sees(fmt.Sprint(paid, " succeeded in 10 min, 0 did not"), "median of")
	o.fits("overview")
	o.press("beta")
	o.sees("Pipeline on beta", " 0 succeeded in 10 min")
}

func (o *operator) seesHostileText() {
	probe := o.Node.Deploy(o.Node.Artifact("Probe"))
	noted := probe.Call("note", hostile, []*big.Int{})
	noted.GetCall().AccessList = listing(probe.Address, 2).GetCall().AccessList
	// This code reverts with what follows it.
	reason := slices.Concat([]byte{0x08, 0xc3, 0x79, 0xa0}, number(32), number(int64(len(hostile))),
		common.RightPadBytes([]byte(hostile), 64))
	reverting := rig.Call(&txmeshv1.Call{
		Data: fmt.Sprintf("0x61%04[1]x600e60003961%04[1]x6000fd%[2]x", len(reason), reason),
	})
	reverting.IdempotencyKey = "key" + hostile
	reverting.MaxRetries = proto.Uint32(0)
	reverting.Metadata = map[string]string{"<b class=planted>": "value" + hostile, "flip": "a\u202eb"}
	id := o.Reach(o.Submit(reverting), failed).Id
	check := func(path string, parts ...string) {
		o.t.Helper()
		o.open(path, parts...)
		equal(o.t, "planted elements in "+path, o.eval("document.querySelectorAll('.planted').length"), "0")
	}
	check("transactions/"+id, "key"+hostile, "<b class=planted> value"+hostile, `a\u202eb`, "REVERTED")
	contains(o.t, o.eval("document.querySelector('.note.bad').innerText"), "<img class=planted")
	o.fits("reverted")
	check("transactions?q="+url.QueryEscape("key"+hostile), "key"+hostile, id[:8])
	check("transactions?state="+url.QueryEscape(hostile), "<img class=planted")
	check("transactions/"+o.Succeed(o.Submit(noted)).Id, "Noted", "note "+hostile, "Access list", "2 keys")

	desk := openDesk(o.t, o.Dev)
	for i, subject := range []string{"txmesh.dead.write.record.x", "txmesh.issue.alpha"} {
		_, err := desk.js.Publish(o.t.Context(), subject, fmt.Append(nil, i, hostile, "\xff\x1b"))
		rig.Must(o.t, err)
	}
	check("dead-letters", "from no queue", "txmesh.issue.alpha it is not JSON prompts 1"+hostile+"\ufffd\\u001b")
	o.fits("dead-letters")
	o.press("Redrive")
	o.press("Redrive")
	o.sees("Dead letter 2 is put on txmesh.accepted.alpha")
	o.sees("3 txmesh.issue.alpha it is not JSON prompts", "2, oldest first")
	contains(o.t, strings.Join(strings.Fields(o.Command("audit")), " "), "of dev dead-letters redrive")
	contains(o.t, o.REST(http.MethodPost, "/v1/dead-letters/1:redrive", "").Text, "came from no queue")
	equal(o.t, "status of a second redrive", o.REST(http.MethodPost, "/v1/dead-letters/2:redrive", "").Status,
		http.StatusNotFound)

	// Were text ever handed over as markup, the policy would refuse it.
	contains(o.t, o.eval(`(() => { try { document.body.innerHTML = '<i>' } catch (e) { return e } })()`), "TrustedHTML")
	o.do(chromedp.Reload())
}

func (o *operator) seesDetails() {
	o.open("transactions/"+o.first.Id, "issue 12.5 DEMO to "+o.alice.Hex(), "queued", "try 1: original", "Transfer",
		"value 12500000", "Fee paid", o.first.Certificate.BlockHash)
	contains(o.t, o.eval("[...document.links].map((a) => a.href)"), o.elsewhere+"/tx/"+o.first.Certificate.Hash,
		o.elsewhere+"/address/"+o.alice.Hex(), o.elsewhere+"/block/")
	funded := o.Submit(rig.Funded(rig.Issue(rig.Fresh(), "1250"), o.Account(accountSecret, "")))
	bounced := o.Submit(rig.Funded(rig.Issue(rig.Fresh(), "1"), o.Account(simulated.NoFunds, "")))
	steps := o.Succeed(o.Submit(after(sequence(rig.Issue(o.alice, "2"), rig.Redeem(o.alice, "1")), o.first.Id))).Id
	o.open("transactions/"+steps, "sequence of 2 steps", "issue 2 DEMO", "redeem 1 DEMO", "Comes after",
		"succeeded moved issue 12.5 DEMO")
	o.fits("sequence")
	o.Reach(bounced, failed)
	o.open("transactions/"+bounced, "Bank leg returned", "R01")
	o.open("transactions/"+o.Succeed(funded).Id, "bank: sent", o.Get(funded).Bank.TraceNumber)
	equal(o.t, "the account's number is shown", strings.Contains(o.text(), accountSecret), false)
	o.fits("funded")
	o.open("bank", ".ach delivered", "$1,25")
	o.fits("bank")
}

func (o *operator) seesTheRelayer() {
	message := o.route.reach(o.route.sendAs(o.route.senders[0], []byte("nobody"), nil), parked)
	o.open("relayer?state=parked", "running", message.Id[:8], "malformed: its recipient")
	o.fits("relayer")
	o.Raised("MESSAGE_PARKED")
	o.open("overview", "message parked", "txmesh messages retry ID", "2 dead letters")
	o.fits("alerts")
	o.open("relayer")
	o.press("Retry")
	o.press("Retry")
	o.sees("The message has new tries")
	contains(o.t, o.Command("audit"), "messages retry")
}

func (o *operator) clearsALane() {
	o.Node.Pause()
	nonce, head := o.Node.Nonce(o.Signers[0]), o.Until(o.Submit(rig.Issue(rig.Fresh(), "1")), "sent", attempts(1)).Id
	ids := o.SubmitAll(rig.Issues(rig.Fresh(), 11))
	for _, id := range ids {
		o.Reach(id, pending)
	}
	o.open("lanes", fmt.Sprintf("Nonce %d has been pending", nonce), "with 11 behind it")
	equal(o.t, "the strip",
		o.eval("[document.querySelectorAll('.nonce').length, document.querySelector('.nonce.head').innerText]"),
		fmt.Sprint("12,", nonce))
	o.fits("lanes")
	o.press(head[:8])
	o.press("Cancel transaction")
	o.press("Go back")
	o.press("Speed up")
	o.press("Speed up")
	equal(o.t, "cancelled after going back", o.Until(head, "replaced", attempts(2)).CancelRequested, false)
	o.open("transactions/"+head, "try 1: replacement")
	o.fits("pending")
	o.open("transactions/" + ids[0])
	o.press("Cancel transaction")
	o.press("Cancel transaction")
	o.Until(ids[0], "raced", attempts(2))
	o.Node.Resume()
	o.sees("CANCELLED", "cancellation mined")
	o.Succeed(append(ids[1:], head)...)
	contains(o.t, strings.Join(strings.Fields(o.Command("audit")), " "), "of dev speed-up "+head,
		"of dev cancel "+ids[0])
	// The attempt that lost is found too.
	o.open("transactions?q="+o.Get(head).Attempts[0].Hash, head[:8])
	o.open("transactions", "cancelled")
	o.fits("transactions")
}

func (o *operator) searches() {
	// A paused chain keeps these from costing anything.
	o.Command("chains", "pause", "beta")
	many := rig.Issues(rig.Fresh(), 2000)
	for _, request := range many {
		request.Chain = "beta"
	}
	o.SubmitAll(many)
	o.route.far.On("eth_blockNumber", func(proxy.Call, proxy.Node) proxy.Reply {
		return proxy.Error(-32000, "closed today")
	})
	o.open("overview?chain=beta", "queued 2,000", "unhealthy")
	o.route.far.Heal()
	o.open("lanes", "Stopped: beta is paused")
	o.do(chromedp.KeyEvent("/"))
	rig.Eventually(o.t, "the search has the focus", func() bool { return o.eval("document.activeElement.id") == "q" })
	o.do(chromedp.KeyEvent(o.first.Certificate.Hash[2:] + "\r"))
	o.sees(o.first.Id[:8])
	saved := o.t.TempDir()
	_, err := chromedp.Call(o.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: saved,
	})
	rig.Must(o.t, err)
	o.press("Export")
	rig.Eventually(o.t, "the export is saved", func() bool {
		text, _ := os.ReadFile(filepath.Join(saved, "txmesh-movements.csv"))
		return strings.Contains(string(text), o.first.Certificate.Hash)
	})
	rows := func(query string) string {
		o.open("transactions?" + query)
		return o.eval("document.querySelectorAll('tbody tr').length")
	}
	equal(o.t, "by address", rows("chain=alpha&q="+strings.ToLower(o.alice.Hex())), "2")
	equal(o.t, "by id", rows("q="+o.first.Id), "1")
	equal(o.t, "by state", rows("state=failed"), "2")
	equal(o.t, "a page", rows("chain=beta"), "50")
	o.open("transactions?q=0x12", "neither an address")
	o.open("transactions?q="+strings.Repeat("k", 1025), "longer than 1024 bytes")
	o.open("transactions?page=x", "not a token")
}

func (o *operator) isGuarded() {
	waiting := rig.Issue(o.alice, "1")
	waiting.Chain = "beta"
	id, log := o.Submit(waiting), o.Command("audit")
	cancel := o.URL + "/v1/transactions/" + id + ":cancel"
	o.do(chromedp.Navigate(o.elsewhere))
	equal(o.t, "a blind request",
		o.eval(`fetch(%q, {method: 'POST', mode: 'no-cors', credentials: 'include', body: '{}'}).then((r) => r.type)`,
			cancel), "opaque")
	contains(o.t, o.eval(`fetch(%q, {method: 'POST', headers: {Authorization: 'Bearer %s'}}).catch(String)`, cancel,
		o.Key), "Failed to fetch")
	o.do(chromedp.Navigate(o.URL + "/console/#/transactions/" + id))
	o.sees("Cancel transaction")
	contains(o.t, o.REST(http.MethodGet, "/console/", "").Header.Get("Content-Security-Policy"), "default-src 'none'",
		"frame-ancestors 'none'")
	equal(o.t, "the audit log", o.Command("audit"), log)

	as := func(client, scope string) *rig.Mesh {
		key := o.Command("api-keys", "create", "--client", client, "--scope", scope)
		o.press("Sign out")
		o.signIn(key)
		o.sees("Sign out")
		return rig.Client(o.t, o.URL, key)
	}
	reader := as("dev", "read")
	o.sees("need the scope submit")
	equal(o.t, "the reader's pages", o.eval("[...document.querySelectorAll('nav a')].map((a) => a.innerText)"),
		"Transactions,Deposits,API")
	o.open("dead-letters", "This page needs the scope admin")
	for path, method := range map[string]string{
		"overview": http.MethodGet, "dead-letters": http.MethodGet, "dead-letters/3:redrive": http.MethodPost,
	} {
		equal(o.t, path, reader.REST(method, "/v1/"+path, "").Status, http.StatusForbidden)
	}
	equal(o.t, "a search without read", as("dev", "submit:redeem,admin").REST(http.MethodGet, "/v1/transactions:search",
		"").Status, http.StatusForbidden)
	redeemer := as("dev", "read,submit:redeem")
	o.open("transactions/"+id, "need the scope submit:issue:beta")
	equal(o.t, "buttons that would be refused", o.eval("document.querySelectorAll('.heading button').length"), "0")
	contains(o.t, vote(redeemer, "cancel", id, "").Text, "lacks the scope")
	equal(o.t, "cancelled", o.Get(id).CancelRequested || rig.Ended(o.Get(id)), false)
	as("dev", "read,submit:issue:beta")
	o.open("transactions/"+id, "Cancel transaction")
	as("dev", "admin")
	o.open("relayer", "Checkpoints", "The messages need the scope read")

	as("shop", "read,admin")
	o.open("transactions/"+id, "none of your transactions has it")
	for _, query := range []string{o.first.Id, o.first.IdempotencyKey, o.alice.Hex()} {
		o.open("transactions?q="+query, "No match")
	}
}

func (o *operator) usesReplicas() {
	hosts := []string{strings.TrimPrefix(o.URL, "http://"), testtool.FreeAddress()}
	second := rig.Start(o.t, o.t.TempDir(), "gateway", rig.Binary(o.t), nil, "run", "gateway", "--config", o.Config,
		"--set", "nats.url="+o.NATSURL, "--set", "api.listen="+hosts[1])
	rig.Must(o.t, second.Await(rig.Ready("http://"+hosts[1])))
	var calls atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: hosts[calls.Add(1)%2]}) },
	})
	defer balancer.Close()
	o.signInAt(balancer.URL, o.Key)
	o.sees("Throughput")
	o.open("transactions/"+o.first.Id, "Certificate")
	balancer.Close()
	o.sees("The gateway does not answer. This is as of", "Certificate")
}
