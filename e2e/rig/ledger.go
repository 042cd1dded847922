package rig

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	txmesh "github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// LedgerName is the chain of a simulated Universal Ledger.
const LedgerName = "ledger"

// Ledger is one with the currency USD. The mesh holds the keys of all but the outsider.
type Ledger struct {
	Endpoints []string `json:"endpoints"`
	Manager   string   `json:"manager"`
	Accounts  []string `json:"accounts"`
	Outsider  string   `json:"outsider"`
}

// Cents asks the ledger itself for the balances of the accounts and the outsider.
func (l Ledger) Cents(t testing.TB) (cents [3]int64) {
	t.Helper()
	host, endpoint, _ := strings.Cut(strings.TrimPrefix(l.Endpoints[0], "http://"), "/")
	api := ledgerpb.NewUniversalLedgerClient(Connect(t, host))
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-goog-request-params", "endpoint="+url.QueryEscape(endpoint))
	for i, id := range []string{l.Accounts[0], l.Accounts[1], l.Outsider} {
		answer, err := api.QueryAccount(ctx, &ledgerpb.QueryAccountRequest{Endpoint: endpoint, AccountId: id})
		Must(t, err)
		cents[i] = answer.Account.GetUserDetails().GetBalance().GetValue()
	}
	return cents
}

// OnLedger asks for an action on the ledger.
func OnLedger[A txmesh.Action](action A) *Request {
	return txmesh.NewRequest(LedgerName, request().IdempotencyKey, action)
}

// IssueUSD asks for dollars to be issued on the ledger.
func IssueUSD(to, amount string) *Request {
	return OnLedger(&txmeshv1.Issue{Token: "USD", To: to, Amount: amount})
}

// RedeemUSD asks for them to be redeemed.
func RedeemUSD(from, amount string) *Request {
	return OnLedger(&txmeshv1.Redeem{Token: "USD", From: from, Amount: amount})
}

// TransferUSD asks for them to be moved.
func TransferUSD(from, to, amount string) *Request {
	return OnLedger(&txmeshv1.Transfer{Token: "USD", From: from, To: to, Amount: amount})
}

// SubmitToLedger is Submit, for a request that the chain's auditor must not look for.
func (m *Mesh) SubmitToLedger(request *Request) string {
	m.t.Helper()
	id := m.Submit(request)
	m.Disclaim(id)
	return id
}

// openLedger serves a ledger, and opens its accounts with keys that the mesh makes in Vault.
func (c *Cluster) openLedger(dir string, network *devledger.Ledger) {
	c.t.Helper()
	server, err := devledger.Serve(network, filepath.Join(dir, "rounds"))
	Must(c.t, err)
	c.t.Cleanup(func() { _ = server.Close() })
	c.Ledger = Ledger{
		Endpoints: server.URLs, Manager: "1:TKM:USD:manager", Accounts: []string{"1:USR:USD:a", "1:USR:USD:b"},
		Outsider: "1:USR:USD:outsider",
	}
	file := filepath.Join(dir, "ledger.yaml")
	settings := fmt.Sprintf("chains:\n  ledger:\n    ledger: universal-ledger\n    endpoints: [%s]\n"+
		"    recheck: [20ms, 100ms, 300ms]\n    failover-after: 2s\n", strings.Join(server.URLs, ", "))
	Must(c.t, os.WriteFile(file, []byte(settings), 0o600))
	main, err := os.ReadFile(c.Config)
	Must(c.t, err)
	Must(c.t, os.WriteFile(c.Config, append(main, "include: [ledger.yaml]\n"...), 0o600))

	var held []any
	for _, id := range append([]string{c.Ledger.Manager}, c.Ledger.Accounts...) {
		reference, public, _ := strings.Cut(c.Command("keys", "create", "--chain", LedgerName), "\n")
		account := devledger.User([]byte(public), c.Ledger.Manager)
		if id == c.Ledger.Manager {
			account = devledger.Manager([]byte(public), 1e12)
		}
		Must(c.t, network.Put(id, account))
		held = append(held, fmt.Sprintf("{id: %q, key: %q}", id, reference))
	}
	Must(c.t, network.Put(c.Ledger.Outsider, devledger.User(nil, c.Ledger.Manager)))
	settings += fmt.Sprintf("    tokens: {USD: {manager: %s, accounts: [%s, %s]}}\n", held...)
	Must(c.t, os.WriteFile(file, []byte(settings), 0o600))
}
