package e2e

import (
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
)

func TestTheConsoleSaysWhyItWaitsAndWhetherMoneyMoved(t *testing.T) {
	t.Parallel()
	o := startOperator(t, append(rig.Sets("replace-after-blocks=500"), "--set", "chains.beta.pack=10",
		"--set", "relayer.retry-after=100ms", "--set", "relayer.poll-interval=100ms")...)
	o.signInAt(o.URL, o.Key)
	o.play(t, []operatorStep{
		{"a paused chain is the cause, and the pipeline counts transactions", (*operator).seesAPause},
		{"an outbid payment and the one behind it, whose speed-up helps", (*operator).seesAnOutbidLane},
		{"the members of a pack wait as their pack does, and share its fee", (*operator).seesAPack},
		{"amounts, calls, raw bytes and reverts are spelt out", (*operator).readsAmounts},
		{"the fees of reverted tries are counted", (*operator).seesRevertedTries},
		{"a cancellation that won, and one that lost", (*operator).seesCancellations},
		{"a cancelled issue is still debited", (*operator).cancelsABankIssue},
		{"a returned debit is no green success", (*operator).seesAShortfall},
		{"a dialog, a toast and a banner end with their page", (*operator).leavesPages},
		{"a refresh keeps the row under the focus", (*operator).keepsTheFocus},
		{"redrives at once put a letter back once", (*operator).redrivesAtOnce},
		{"what is shortened is copied, and a new tab is signed in", (*operator).copiesAndOpensTabs},
		{"no toast is green for what did not happen", (*operator).actsTooLate},
		{"a hung node is the cause, and its endpoint and relayer are not well", (*operator).seesAHungNode},
		{"lanes show what waits for a key without funds", (*operator).seesAnEmptyKey},
		{"a hung gateway is told, and a slow key signs in", (*operator).meetsSlowness},
		{"the key's alert has its new balance by now", (*operator).seesACurrentAlert},
	})
}

// heldFor holds for a transaction whose hold has a code.
func heldFor(code string) func(*rig.Transaction) bool {
	return func(tx *rig.Transaction) bool { return tx.Hold.GetCode() == code }
}

func (o *operator) stack() *stack { return &stack{Mesh: o.Mesh, proxy: o.route.near} }

// run returns what a client's command prints, with single spaces.
func (o *operator) run(args ...string) string {
	o.t.Helper()
	output, err := rig.Run(o.t, "", []string{"TXMESH_URL=" + o.URL, "TXMESH_API_KEY=" + o.Key}, args...)
	rig.Must(o.t, err)
	return strings.Join(strings.Fields(output), " ")
}

// badges lists the page's badges, each with its tone.
func (o *operator) badges() string {
	return o.eval(`[...document.querySelectorAll('main .badge')].map((b) => b.classList[1] + ':' + b.innerText)`)
}

func (o *operator) seesAPause() {
	o.Command("chains", "pause", rig.Chain)
	ids := o.SubmitAll(rig.Issues(rig.Fresh(), 3))
	follower := o.Submit(after(rig.Issue(rig.Fresh(), "1"), ids[0]))
	o.Until(ids[0], "paused", heldFor("PAUSED"))
	o.open("transactions/"+ids[0], "Held: alpha is paused", "Nothing moved so far")
	o.press("Speed up")
	o.press("Speed up")
	o.seesToast("warn", "The speed-up cannot help now", "alpha is paused")
	o.open("transactions/"+follower, "In front of it: "+ids[0][:8], "AFTER")
	o.open("transactions", "queued held")
	equal(o.t, "those marked as held", strings.Count(o.badges(), "warn:held"), len(ids))
	o.open("overview", "1 waiting", "3 to plan", "alpha 4 under way")
	o.Command("chains", "resume", rig.Chain)
	o.Succeed(append(ids, follower)...)
}

func (o *operator) seesAnOutbidLane() {
	s := o.stack()
	o.Node.Pause()
	s.market(gwei, swallow)
	front := o.Submit(rig.Issue(rig.Fresh(), "1"))
	first := last(o.Reach(front, pending))
	behind := o.Reach(o.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
	other := rig.Client(o.t, o.URL, o.Command("api-keys", "create", "--client", "other", "--scope", "read,submit"))
	strangers := other.Reach(other.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
	s.market(20*gwei, swallow)
	o.Node.Mine(43)
	waited := o.Node.Head() - first.SentAtBlock
	hold := o.Until(front, "outbid", func(tx *rig.Transaction) bool {
		return tx.Hold.GetCode() == "OUTBID" && tx.Hold.GetBlocksWaited() == waited
	}).Hold
	equal(o.t, "the market's tip", hold.Price.MarketTip, "20000000000")
	o.open("transactions/"+front, fmt.Sprintf("it is outbid: it has waited %d blocks", waited),
		"the market tips 20 gwei", fmt.Sprint("replaced at block ", first.SentAtBlock+501))
	o.fits("outbid")
	contains(o.t, o.run("status", front), "held by it is outbid", "hold OUTBID")
	o.open("overview", "3 to mine")

	other.Until(strangers, "behind", heldFor("BEHIND_NONCE"))
	answer := vote(other, "speed-up", strangers, "").Text
	contains(o.t, answer, fmt.Sprintf("nonce %d must be mined first, and is not this client's", first.Nonce))
	equal(o.t, "another client's id is told", strings.Contains(answer, front), false)
	equal(o.t, "attempts after a stranger's speed-up", len(o.Get(front).Attempts), 1)

	o.open("transactions/"+behind, "BEHIND_NONCE", fmt.Sprint("nonce ", first.Nonce), "In front of it: "+front[:8])
	o.fits("behind")
	o.press("Speed up")
	o.press("Speed up")
	o.seesToast("good", "also for what is in front of it")
	equal(o.t, "the one in front meets the market",
		wei(last(o.Until(front, "replaced", attempts(2))).MaxPriorityFeePerGas).Cmp(big.NewInt(20*gwei)) >= 0, true)
	s.market(20*gwei, passOn)
	o.Node.Resume()
	o.Succeed(front, behind)
	other.Succeed(strangers)
}

func (o *operator) seesAPack() {
	o.route.beta.Pause()
	o.Command("chains", "pause", "beta")
	requests := freshIssues(4)
	for _, request := range requests {
		request.Chain = "beta"
	}
	ids := o.SubmitAll(requests[:3])
	o.Command("chains", "resume", "beta")
	nonce := last(o.Reach(ids[0], pending)).Nonce
	alone := o.Submit(requests[3])
	o.Until(ids[1], "unmined", heldFor("UNMINED"))
	o.open("transactions/"+ids[1], "Waiting: it has waited", "in a pack of 3 requests")
	hold := o.Until(alone, "behind", heldFor("BEHIND_NONCE")).Hold
	equal(o.t, "the nonce in front", hold.GetNonceInFront(), nonce)
	contains(o.t, ids, hold.TransactionInFront)
	o.open("overview?chain=beta", "4 to mine", "pending 4 ")
	o.open("lanes", "It is a pack of 3 requests")
	o.route.beta.Resume()
	share := o.Succeed(alone, ids[1]).TotalFeePaid
	o.open("transactions/"+ids[1], "Its share of the fee", inEther(share))
	o.fits("member")
	contains(o.t, o.run("status", ids[1]), inEther(share)+", its share in a pack of 3 requests")
}

func (o *operator) seesAnEmptyKey() {
	o.Node.SetBalance(o.Signers[0], new(big.Int))
	ids := o.SubmitAll(rig.Issues(rig.Fresh(), 3))
	for _, id := range ids {
		o.Until(id, "unfunded", heldFor("NO_FUNDS"))
	}
	o.open("lanes", "low funds balance 0 ether", "3 queued for this key", ids[2][:8], o.Get(ids[2]).HeldBy)
	o.fits("empty-key")
	contains(o.t, o.run("lanes"), "low funds; 3 queued: "+o.Get(ids[2]).HeldBy)
	contains(o.t, o.Raised("LOW_BALANCE").Cause, "it has 0 ")
	o.Node.SetBalance(o.Signers[0], big.NewInt(gwei))
}

func (o *operator) seesACurrentAlert() {
	o.do(chromedp.Navigate(o.URL + "/console/#/overview"))
	o.sees("it has 0.000000001 ether", "updated")
	equal(o.t, "how often it was raised", o.Raised("LOW_BALANCE").Count, 1)
}

func (o *operator) seesAHungNode() {
	o.Node.Pause()
	id := o.Reach(o.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
	released := make(chan struct{})
	o.route.near.SetWire(func(http.ResponseWriter, []proxy.Call, func([]proxy.Call) []proxy.Reply) {
		<-released
		panic(http.ErrAbortHandler)
	})
	func() {
		defer close(released)
		o.Until(id, "without a node", heldFor("NODE_DOWN"))
		o.open("transactions/"+id, "Held: no endpoint of alpha answers")
	}()
	o.open("overview", "unhealthy")
	contains(o.t, o.row("unhealthy"), "alpha", "unknown unknown")
	o.fits("dead-node")
	o.open("relayer", "held")
	equal(o.t, "its relayer looks well", strings.Contains(o.row("alpha"), "running"), false)
	o.route.near.Heal()
	o.Node.Resume()
	o.Succeed(id)
}
