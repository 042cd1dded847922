package e2e

import (
	"math/big"
	"path/filepath"
	"strings"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func inEther(amount string) string {
	return decimal.NewFromBigInt(wei(amount), -18).String() + " ether"
}

func (o *operator) seesNothingGreen() {
	o.t.Helper()
	equal(o.t, "a green badge among "+o.badges(), strings.Contains(o.badges(), "good:"), false)
}

func (o *operator) readsAmounts() {
	to := rig.Fresh()
	paid := o.Succeed(o.Submit(rig.Call(&txmeshv1.Call{To: to.Hex(), Value: "1.234567000000000001 ether"})))
	day := paid.CreatedAt.AsTime().Format("2006-01-02")
	o.open("transactions/"+paid.Id, "send 1.234567000000000001 ether to",
		"1.234567000000000001 ether was paid to "+to.Hex())
	contains(o.t, o.eval("document.querySelector('.timeline time').innerText"), day)
	contains(o.t, o.badges(), "good:succeeded,good:moved", "good:mined")

	signed := o.Succeed(o.Submit(raw(newWallet(o.t, o.Node).pay(0, to)))).Id
	o.open("transactions/"+signed, "send 0.000000000000000005 ether to "+to.Hex()+", signed by the client")

	// The address has no code, so the call succeeds and pays nothing.
	idle := o.Token.Call("transfer", to, big.NewInt(1))
	idle.GetCall().To = to.Hex()
	o.open("transactions/"+o.Succeed(o.Submit(idle)).Id, "succeeded called", "only its events show")

	// No ABI of the mesh has this function.
	call := rig.Call(&txmeshv1.Call{
		To: o.Token.Address.Hex(), Function: "settle( uint )", Args: []*structpb.Value{structpb.NewNumberValue(7)},
	})
	call.MaxRetries = proto.Uint32(0)
	o.open("transactions/"+o.Reach(o.Submit(call), failed).Id, "call settle(uint256) at "+o.Token.Address.Hex())

	steps := sequence(rig.Issue(to, "1.5"), rig.Redeem(to, "2.25"))
	steps.MaxRetries = proto.Uint32(0)
	o.open("transactions/"+o.Reach(o.Submit(steps), failed).Id, "Nothing moved: its step 2 reverted",
		"balance 1.5 DEMO, needed 2.25 DEMO")
	contains(o.t, o.eval("document.querySelector('.steps li:has(.badge.bad)').innerText"), "redeem 2.25 DEMO")
	o.fits("failing-step")
	o.open("transactions", "send 1.234567000000000001 ether", "call settle(uint256)", "failed not moved", day)
}

func (o *operator) seesRevertedTries() {
	o.route.near.On("eth_estimateGas", func(proxy.Call, proxy.Node) proxy.Reply { return proxy.Result("0x20000") })
	request := o.Node.Deploy(o.Node.Artifact("Probe")).Call("fail", big.NewInt(0))
	request.MaxRetries = proto.Uint32(1)
	before := o.Node.Balance(o.Signers[0])
	tx := o.Reach(o.Submit(request), failed)
	spent := before.Sub(before, o.Node.Balance(o.Signers[0])).String()
	o.open("transactions/"+tx.Id, "Fee paid "+inEther(spent), inEther(tx.Attempts[0].FeePaid),
		inEther(tx.Attempts[1].FeePaid))
	equal(o.t, "reverted attempts", strings.Count(o.badges(), "bad:reverted"), 2)
	o.seesNothingGreen()
	o.fits("tries")
}

func (o *operator) seesCancellations() {
	s := o.stack()
	won := s.stick(rig.Issue(rig.Fresh(), "1")).Id
	vote(o.Mesh, "cancel", won, "")
	o.Reach(won, cancelled)
	o.open("transactions/"+won, "Nothing moved: it was cancelled", "Certificate of the cancellation",
		"cancellation mined in its place")
	o.seesNothingGreen()
	o.fits("cancelled")

	s.proxy.Swallow()
	lost := o.Reach(o.Submit(rig.Issue(rig.Fresh(), "1")), pending)
	vote(o.Mesh, "cancel", lost.Id, "")
	o.Until(lost.Id, "raced", attempts(2))
	s.leak(lost.Attempts[0].Hash)
	o.open("transactions/"+o.Succeed(lost.Id).Id, "1 DEMO was issued", "it was mined before its cancellation")
}

func (o *operator) cancelsABankIssue() {
	// The mint must not come before the cancellation, however soon the debit settles.
	o.stack().holdBack(hasData)
	id := o.Submit(rig.Funded(rig.Issue(rig.Fresh(), "20"), o.Account("70007", "")))
	o.Banked(id, "BATCHED")
	o.Command("bank", "pause")
	o.open("bank", "Stopped: the bank is paused")
	o.open("transactions/" + id)
	o.press("Cancel transaction")
	o.sees("the customer is still debited, and is refunded only after")
	o.press("Cancel transaction")
	o.sees("cancelled refund due", "debited $20.00")
	o.fits("refund-due")
	o.Command("bank", "resume")
}

func (o *operator) seesAShortfall() {
	holder := rig.Fresh()
	id := o.Succeed(o.Submit(rig.Funded(rig.Issue(holder, "100"), o.Account("80008", "")))).Id
	o.Succeed(o.Submit(rig.Transfer(holder, rig.Fresh(), "45")))
	dir := filepath.Join(o.Data, "bank")
	bank := banked{t: o.t, taken: dir + "/taken", inbox: dir + "/inbox"}
	o.Node.Pause()
	bank.sendBack("80008", true, "R10")
	rig.Eventually(o.t, "a burn is asked for", func() bool { return o.Get(id).Bank.LinkedId != "" })
	o.open("transactions/"+id, "came back (R10), and the tokens are not burnt yet", "Being undone by")
	o.seesNothingGreen()
	o.Node.Resume()
	rig.Eventually(o.t, "the burn has ended", func() bool { return o.Get(id).Outcome.Code == "SHORTFALL" })
	o.open("transactions/"+id, "only a part of the tokens was burnt, so $45.00 is short", "Partly undone by")
	contains(o.t, o.badges(), "bad:succeeded,bad:shortfall")
	o.fits("shortfall")
	contains(o.t, o.run("status", id), "so $45.00 is short", "partly undone by")
	contains(o.t, o.run("list"), "bank returned, shortfall")
	o.open("transactions/"+o.Get(id).Bank.LinkedId, "undoes a return", "its purpose is to undo transaction "+id)
	o.open("transactions", "succeeded shortfall", "succeeded moved undoes a return")
	contains(o.t, o.eval("[...document.querySelectorAll('td div.muted:not(.clip)')].map((d) => d.innerText)"),
		"so $45.00 is short")
	o.fits("outcomes")
	o.open("bank", "Returns")
	contains(o.t, o.row("R10"), id[:8], "shortfall $100.00", ".ach", o.Get(id).Bank.TraceNumber)
	o.fits("returns")
}
