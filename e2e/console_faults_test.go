package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func (o *operator) leavesPages() {
	o.Command("chains", "pause", rig.Chain)
	defer o.Command("chains", "resume", rig.Chain)
	ids := o.SubmitAll(rig.Issues(rig.Fresh(), 2))
	o.open("transactions/"+ids[0], ids[0])
	o.open("transactions/"+ids[1], ids[1])
	o.press("Speed up")
	o.press("Speed up")
	o.seesToast("warn", "cannot help")
	o.press("Cancel transaction")
	o.sees("This cannot be undone")
	o.eval("history.back()")
	o.sees(ids[0])
	equal(o.t, "dialogs and toasts", o.eval("document.querySelectorAll('dialog, #toast *').length"), "0")
	o.do(chromedp.KeyEvent("\r"))
	equal(o.t, "the other one", o.Get(ids[1]).State, queued)

	o.eval("window.online = fetch, window.fetch = () => Promise.reject(), dispatchEvent(new Event('refresh'))")
	o.sees("The gateway does not answer. This is as of")
	o.open("lanes", "Trying again")
	equal(o.t, "the banner", o.eval("document.querySelector('#stale').innerText"), "")
	o.eval("window.fetch = online")
}

// bury makes dead letters of the signer's queue, and returns the sequences of all.
func (o *operator) bury(count int) []uint64 {
	want, desk := len(o.deadLetters())+count, openDesk(o.t, o.Dev)
	for i := range count {
		_, err := desk.js.Publish(o.t.Context(), "txmesh.issue.alpha", fmt.Append(nil, "unreadable ", i))
		rig.Must(o.t, err)
	}
	rig.Eventually(o.t, "the letters are dead", func() bool { return len(o.deadLetters()) == want })
	var sequences []uint64
	for _, letter := range o.deadLetters() {
		sequences = append(sequences, letter.Sequence)
	}
	return sequences
}

func (o *operator) deadLetters() []*txmeshv1.DeadLetter {
	page, err := txmeshv1.NewConsoleServiceClient(o.Conn).ListDeadLetters(o.Context(),
		new(txmeshv1.ListDeadLettersRequest))
	rig.Must(o.t, err)
	return page.DeadLetters
}

func (o *operator) redrive(sequence uint64) int {
	return o.REST(http.MethodPost, fmt.Sprintf("/v1/dead-letters/%d:redrive", sequence), "").Status
}

func (o *operator) keepsTheFocus() {
	const refresh = "dispatchEvent(new Event('refresh'))"
	focused := o.Submit(rig.Issue(rig.Fresh(), "1"))
	o.open("transactions", focused[:8])
	o.eval("document.querySelector('tbody a').focus()")
	newer := o.Submit(rig.Issue(rig.Fresh(), "1"))
	o.eval(refresh)
	o.sees(newer[:8])
	o.do(chromedp.KeyEvent("\r"))
	o.sees("Timeline", focused)

	letters := o.bury(3)
	o.open("dead-letters", "3, oldest first")
	o.eval("document.querySelectorAll('tbody button')[1].focus()")
	o.redrive(letters[0])
	o.eval(refresh)
	o.sees(fmt.Sprint(letters[2]+1, " txmesh.issue.alpha"))
	o.do(chromedp.KeyEvent("\r"))
	o.sees(fmt.Sprintf("Have dead letter %d handled again", letters[1]))
	o.press("Go back")
}

func (o *operator) redrivesAtOnce() {
	letters := o.bury(1)
	newest := letters[len(letters)-1]
	statuses := make([]int, 3)
	var callers sync.WaitGroup
	for i := range statuses {
		callers.Go(func() { statuses[i] = o.redrive(newest) })
	}
	callers.Wait()
	slices.Sort(statuses)
	equal(o.t, "the answers", fmt.Sprint(statuses), "[200 404 404]")
	o.open("dead-letters")
	o.sees(fmt.Sprint(newest+1, " txmesh.issue.alpha"), fmt.Sprint(len(letters), ", oldest first"))
	// A letter that follows it through the same queue shows that no second copy came between.
	o.redrive(letters[0])
	o.sees(fmt.Sprint(newest+2, " txmesh.issue.alpha"), fmt.Sprint(len(letters), ", oldest first"))
}

func (o *operator) copiesAndOpensTabs() {
	_, err := chromedp.Call(o.ctx, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{
		Permission: &cdpbrowser.PermissionDescriptor{Name: "clipboard-read"},
		Setting:    cdpbrowser.PermissionSettingGranted,
	})
	rig.Must(o.t, err)
	tx := o.Succeed(o.Submit(rig.Issue(rig.Fresh(), "1")))
	for path, value := range map[string]string{"transactions": tx.Id, "transactions/" + tx.Id: tx.Certificate.Hash} {
		o.open(path)
		o.eval(`document.querySelector('[aria-label="Copy %s"]').focus()`, value)
		o.do(chromedp.KeyEvent("\r"))
		o.seesToast("good", "Copied "+value)
		equal(o.t, "the clipboard", o.eval("navigator.clipboard.readText()"), value)
	}

	ctx, closeTab := chromedp.NewContext(o.ctx)
	defer closeTab()
	rig.Must(o.t, chromedp.Do(ctx, chromedp.Navigate(o.URL+"/console/#/transactions/"+tx.Id)))
	tab := &browser{o.t, ctx}
	tab.sees("Timeline", tx.Id)
	tab.press("Sign out")
	closeTab()
	o.signIn(o.Key)
	o.sees("Sign out")
}

func (o *operator) actsTooLate() {
	r := o.route
	o.Node.Pause()
	id := o.Reach(o.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
	o.open("transactions/" + id)
	o.press("Speed up")
	o.Node.Resume()
	o.Succeed(id)
	o.press("Speed up")
	o.seesToast("warn", "Nothing was sped up")

	r.tally.Store(closedSlot, 1)
	sent := r.send(r.senders[0])
	message := r.reach(sent, parked)
	o.open("relayer", "alpha → beta")
	o.press("Retry")
	r.tally.Store(closedSlot, 0)
	o.Command("messages", "retry", message.Id)
	r.reach(sent, delivered)
	o.press("Retry")
	o.seesToast("warn", "Nothing was retried: it is delivered")

	stop(o.Process)
	o.Node.Pass(2)
	r.beta.Pass(2)
	o.Start("--set", "relayer.process-missed-blocks=false")
	o.open("relayer", "Backfill")
	o.press("Backfill")
	for _, chain := range []string{"alpha", "beta"} {
		o.Command("relayer", "backfill", "--chain", chain)
	}
	rig.Eventually(o.t, "nothing is skipped", func() bool {
		return !strings.Contains(o.REST(http.MethodGet, "/v1/relayers", "").Text, "from_block")
	})
	o.press("Backfill")
	o.seesToast("warn", "Nothing was backfilled")
}

func (o *operator) meetsSlowness() {
	target, err := url.Parse(o.URL)
	rig.Must(o.t, err)
	var hung atomic.Bool
	pass := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hung.Load() {
			<-r.Context().Done()
			return
		}
		pass.ServeHTTP(w, r)
	}))
	defer front.Close()
	defer front.CloseClientConnections()
	o.signInAt(front.URL, o.Command("api-keys", "create", "--client", "dev", "--scope", "read", "--rate", "1"))
	o.sees("Idempotency key")
	hung.Store(true)
	o.eval("window.hungAt = Date.now(), dispatchEvent(new Event('refresh'))")
	o.sees("The gateway is not answering. This is as of", "Idempotency key")
	equal(o.t, "it is told before the call is given up", o.eval("Date.now() - hungAt < 30000"), "true")
}
