package e2e

import (
	"context"
	"fmt"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/state/disk"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// controlled is a mesh under controls. Above 100 DEMO, two approvers are needed.
type controlled struct {
	banked
	denyFile    string
	risk, legal *rig.Mesh
}

func withControls(t *testing.T, test func(controlled), settings ...string) {
	c := controlled{denyFile: filepath.Join(t.TempDir(), "deny.csv")}
	rig.Must(t, os.WriteFile(c.denyFile, nil, 0o600))
	var args []string
	for _, setting := range append([]string{
		"deny-file=" + c.denyFile, "approvals.large.token=DEMO", "approvals.large.above=100", "approvals.large.approvers=2",
	}, settings...) {
		args = append(args, "--set", "controls."+setting)
	}
	withBank(t, func(b banked) {
		c.banked = b
		c.risk = clientOf(t, b.Mesh, "risk", "--scope", "approve")
		c.legal = clientOf(t, b.Mesh, "legal", "--scope", "approve")
		test(c)
	}, args...)
}

func vote(m *rig.Mesh, verb, id, body string) rig.Response {
	return m.REST(http.MethodPost, "/v1/transactions/"+id+":"+verb, body)
}

func (c controlled) approve(id string) {
	c.t.Helper()
	equal(c.t, "risk approves", vote(c.risk, "approve", id, "").Status, http.StatusOK)
	equal(c.t, "legal approves", vote(c.legal, "approve", id, "").Status, http.StatusOK)
}

// cli runs a client command with a client's key.
func (c controlled) cli(m *rig.Mesh, args ...string) (string, error) {
	return rig.Run(c.t, "", []string{"TXMESH_URL=" + c.URL, "TXMESH_API_KEY=" + m.Key}, args...)
}

// forbidden checks that a client is told at once, also by a dry run.
func (c controlled) forbidden(m *rig.Mesh, request *rig.Request, words string) {
	c.t.Helper()
	_, err := m.API.SubmitTransaction(m.Context(), request)
	equal(c.t, words, status.Code(err), codes.PermissionDenied)
	contains(c.t, err, words)
	contains(c.t, dryRunError(m, request), words)
}

func dryRunError(m *rig.Mesh, request *rig.Request) error {
	_, err := txmeshv1.NewInspectServiceClient(m.Conn).DryRunTransaction(m.Context(), request)
	return err
}

// deny replaces the list, and waits until it is in force.
func (c controlled) deny(address common.Address) {
	c.t.Helper()
	rig.Must(c.t, disk.Write(c.denyFile, []byte("Address;Why\r\n"+strings.ToLower(address.Hex())+";test\r\n")))
	rig.Eventually(c.t, "the list is read", func() bool { return dryRunError(c.Mesh, rig.Issue(address, "1")) != nil })
}

// approvesAndWaits checks that an approver who may also pay does not submit what it waits for as its own.
func (c controlled) approvesAndWaits(id string) {
	c.t.Helper()
	key := clientOf(c.t, c.Mesh, "risk", "--scope", "approve,read,submit").Key
	approver, err := client.New(c.t.Context(), client.Config{Gateways: []client.Gateway{{URL: c.URL}}, APIKey: key})
	rig.Must(c.t, err)
	defer approver.Close()
	approved, err := approver.Approve(c.t.Context(), &txmeshv1.ApproveTransactionRequest{Id: id})
	rig.Must(c.t, err)
	equal(c.t, "whose it is", approved.Client, "dev")
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	_, err = approver.Wait(ctx, approved, nil)
	contains(c.t, err, "cannot be followed")
	_, err = approver.Lookup(c.t.Context(), approved.IdempotencyKey)
	contains(c.t, err, "idempotency_key")
}

func TestALargePaymentWaitsForItsApprovers(t *testing.T) {
	withControls(t, func(c controlled) {
		alice, nonce := rig.Fresh(), c.Node.Nonce(c.Signers[0])
		funded := c.Submit(rig.Funded(rig.Issue(alice, "100.01"), c.Account("10001", "")))
		byCall := c.Submit(c.Token.Call("approve", alice, big.NewInt(101*demo)))
		summed := c.Submit(sequence(rig.Issue(alice, "60"), rig.Issue(alice, "60")))
		withdrawn := c.Submit(rig.Issue(alice, "500"))
		brief := c.Submit(rig.Call(&txmeshv1.Call{To: alice.Hex(), Value: "2 ether"}))
		small := c.Submit(rig.Funded(rig.Issue(alice, "100"), c.Account("20002", "")))
		c.Succeed(small)
		c.cents(map[string]int64{"20002": 10000})
		equal(t, "the key's nonce", c.Node.Nonce(c.Signers[0]), nonce+1)
		contains(t, c.Reach(brief, expired).Failure, "not approved in time")

		equal(t, "the submitter", vote(c.Mesh, "approve", funded, "").Status, http.StatusForbidden)
		equal(t, "no scope", vote(anotherClient(t, c.Mesh, "shop"), "approve", funded, "").Status, http.StatusForbidden)
		equal(t, "another request", vote(c.risk, "approve", funded, `{"digest": "00"}`).Status, http.StatusConflict)
		equal(t, "what needed none", vote(c.risk, "approve", small, "").Status, http.StatusNotFound)
		for _, approver := range []*rig.Mesh{c.risk, c.risk, clientOf(t, c.Mesh, "risk", "--scope", "approve")} {
			equal(t, "risk approves", vote(approver, "approve", funded, "").Status, http.StatusOK)
		}
		c.dev.Process.Kill()
		c.dev.Start()
		contains(t, c.Get(funded).HeldBy, "the rule large, and has 1 of 2")

		inbox, err := c.cli(c.legal, "approvals")
		rig.Must(t, err)
		contains(t, inbox, funded, "1 of 2, by risk", byCall, "grant an allowance of 101 DEMO", summed)
		_, err = c.cli(c.legal, "approve", funded, "--digest", c.Get(funded).Approval.Digest)
		rig.Must(t, err)
		_, err = c.cli(c.legal, "reject", byCall, "--reason", "no such vendor")
		rig.Must(t, err)
		contains(t, c.Reach(byCall, failed).Failure, "REJECTED", "rejected by legal: no such vendor")
		equal(t, "after a rejection", vote(c.risk, "approve", byCall, "").Status, http.StatusBadRequest)
		vote(c.Mesh, "cancel", withdrawn, "")
		c.Reach(withdrawn, cancelled)

		c.approvesAndWaits(summed)
		o := &operator{browser: startBrowser(t)}
		o.do(chromedp.Navigate(c.URL + "/console/"))
		o.signIn(c.legal.Key)
		o.sees(summed, "issue 60 DEMO to "+alice.Hex(), "1 of 2, by risk")
		o.fits("approvals")
		o.press("Approve")
		o.sees("With the last approval it is paid")
		o.press("Approve")
		o.sees("Nothing waits for approval")
		equal(t, "mishaps", o.eval("mishaps"), "")

		c.Succeed(funded, summed)
		equal(t, "alice", c.Token.Read("balanceOf", alice), 320_010_000)
		c.cents(map[string]int64{"10001": 10001, "20002": 10000})
		contains(t, sse(t, c.Mesh, "?cursor=start", "", "approval.rejected"), "approval.requested", "approval.given")
		contains(t, c.Command("audit"), "approve", "of risk", "reject", "no such vendor", "bank-accounts", "rules change")
	}, "approvals.coins.token=coin", "approvals.coins.above=1 ether", "approvals.coins.expire-after=1s")
}

func TestScreeningIsCheckedAgainJustBeforeSigning(t *testing.T) {
	oracle := rig.Fresh()
	withControls(t, func(c controlled) {
		// With no code yet, the oracle gives no answer.
		alice, listed, denied := rig.Fresh(), rig.Fresh(), rig.Fresh()
		held := c.Submit(rig.Issue(alice, "1"))
		c.Until(held, "held", heldBy("oracle"))
		c.Raised("ORACLE_DOWN")
		// It answers with the storage at its argument.
		c.Node.Do("anvil_setCode", oracle, "0x6004355460005260206000f3")
		c.Succeed(held)
		c.Cleared("ORACLE_DOWN")

		account := c.Account("10001", "")
		late := c.SubmitAll([]*rig.Request{
			rig.Funded(rig.Issue(listed, "101"), account), rig.Funded(rig.Issue(denied, "101"), account),
		})
		bought := c.Succeed(c.Submit(rig.Funded(rig.Issue(denied, "3"), c.Account("20002", "")))).Id
		c.Node.Do("anvil_setStorageAt", oracle, word(listed), common.BigToHash(big.NewInt(1)))
		c.holdBack(hasData)
		stuck := c.Reach(c.Submit(rig.Issue(denied, "1")), pending).Id
		c.deny(denied)
		contains(t, c.Reach(stuck, failed).Failure, "POLICY", "controls.deny")
		c.proxy.Heal()
		c.approve(late[0])
		c.approve(late[1])
		contains(t, c.Reach(late[0], failed).Failure, "POLICY", "controls.oracles.alpha: lists "+listed.Hex())
		contains(t, c.Reach(late[1], failed).Failure, "POLICY", "controls.deny: has "+denied.Hex())
		c.cents(map[string]int64{"20002": 300})
		contains(t, dryRunError(c.Mesh, rig.Issue(listed, "1")), "controls.oracles.alpha")
		for _, request := range []*rig.Request{
			rig.Issue(denied, "1"), rig.Redeem(denied, "1"), c.Token.Call("mint", denied, big.NewInt(1)),
			sequence(rig.Issue(alice, "1"), rig.Issue(denied, "1")), weiTo(denied, 1, "")[0],
		} {
			c.forbidden(c.Mesh, request, "controls.deny: has "+denied.Hex())
		}
		c.Raised("POLICY_REFUSAL")

		c.sendBack("20002", true, "R10")
		c.Linked(bought, rig.Redeem(denied, "3"))
		equal(t, "their tokens", c.Token.Read("balanceOf", denied)+c.Token.Read("balanceOf", listed), 0)

		rig.Must(t, disk.Write(c.denyFile, []byte(alice.Hex()+"\n0x12345678\n")))
		contains(t, c.Raised("RULES_INVALID").Cause, "deny.csv", "line 2")
		c.forbidden(c.Mesh, rig.Issue(denied, "1"), "controls.deny")
		c.Succeed(c.Submit(rig.Issue(alice, "1")))
		c.deny(alice)
		c.Cleared("RULES_INVALID")
		c.Succeed(c.Submit(rig.Issue(denied, "1")))
	}, "oracles.alpha.address="+oracle.Hex())
}

func TestAClientStaysWithinItsLimits(t *testing.T) {
	own, vendor := rig.Fresh(), rig.Fresh()
	withControls(t, func(c controlled) {
		avoidMidnight()
		shop := anotherClient(t, c.Mesh, "shop")
		c.Unclaimed = paying(vendor)
		c.Succeed(c.SubmitAll([]*rig.Request{rig.Issue(own, "50"), rig.Issue(c.Signers[0], "50")})...)
		c.forbidden(shop, rig.Funded(rig.Redeem(c.Signers[0], "1"), shop.Account("10001", "")), "shop.from")
		c.forbidden(shop, c.Token.Call("transfer", vendor, big.NewInt(1)), "shop.from")
		c.forbidden(shop, rig.Transfer(own, rig.Fresh(), "1"), "shop.allow")
		c.forbidden(shop, rig.Transfer(own, vendor, "5.000001"), "max-amount: it moves 5.000001")

		file := filepath.Join(t.TempDir(), "payout.csv")
		rig.Must(t, os.WriteFile(file, fmt.Appendf(nil, "address,amount,reference\n%s,1,a\n", rig.Fresh()), 0o600))
		output, err := c.cli(shop, "payout", file, "--token", "DEMO", "--action", "issue", "--chain", "alpha", "--yes")
		contains(t, fmt.Sprint(output, err), "controls.clients.shop.allow")

		// Each fits the day when it is accepted, so only the signer can tell.
		for _, id := range shop.SubmitAll(repeated(6, func() *rig.Request { return rig.Transfer(own, vendor, "5") })) {
			if tx := shop.Until(id, "ended", rig.Ended); tx.State != succeeded {
				contains(t, tx.Failure, "POLICY", "controls.clients.shop.tokens.DEMO.max-amount-per-day")
			}
		}
		equal(t, "the vendor", c.Token.Read("balanceOf", vendor), 20*demo)
		c.forbidden(shop, rig.Transfer(own, vendor, "3"), "it would make 23 today, and the limit is 22")
	}, "clients.shop.from="+own.Hex(), "clients.shop.allow="+vendor.Hex(), "clients.shop.tokens.DEMO.max-amount=5",
		"clients.shop.tokens.DEMO.max-amount-per-day=22")
}
