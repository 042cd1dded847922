package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestALedgerWhoseRegionsFailWithKeysInVault(t *testing.T) {
	t.Parallel()
	node, network := rig.Anvil(t, tick), devledger.New(devledger.Rules{})
	c := rig.StartCluster(t, rig.Shape{
		Node: node, Endpoints: []any{node.URL}, NATSNodes: 1, Replicas: 1, Keys: 1, Ledger: network,
	})
	alice := c.Ledger.Accounts[0]
	ail := func(faults ...devledger.Fault) {
		for i, fault := range faults {
			network.Set(devledger.Regions[i], devledger.Condition{Always: fault})
		}
	}
	c.Succeed(c.Submit(rig.IssueUSD(alice, "10")))

	// All regions lose it, until the alert says what to report. Then only another region takes it.
	ail(devledger.Lose, devledger.Lose, devledger.Lose)
	id := c.Submit(rig.IssueUSD(alice, "1"))
	stalled := c.Raised("LEDGER_STALLED")
	contains(t, stalled.Cause, id, c.Get(id).Attempts[0].Hash[2:], c.Ledger.Manager, "sequence number 1", "NOT_FOUND")
	ail(devledger.Lose, "", "")
	equal(t, "its attempts", len(c.Succeed(id).Attempts), 1)
	c.Cleared("LEDGER_STALLED")

	// Signed bytes are given up only once something else has spent their number.
	ail(devledger.Lose, devledger.Lose, devledger.Lose)
	late := rig.TransferUSD(alice, c.Ledger.Outsider, "2")
	late.ExpiresAt = timestamppb.New(time.Now().Add(2 * time.Second))
	unwanted, expiring := c.Submit(rig.IssueUSD(alice, "4")), c.Submit(late)
	c.Until(unwanted, "sent", attempts(1))
	c.REST(http.MethodPost, "/v1/transactions/"+unwanted+":cancel", "")
	c.Until(unwanted, "raced", attempts(2))
	c.Until(expiring, "raced, or was never signed", func(tx *rig.Transaction) bool {
		return attempts(2)(tx) || (rig.Ended(tx) && len(tx.Attempts) == 0)
	})
	ail("", "", "")
	c.Reach(unwanted, cancelled)
	c.Reach(expiring, txmeshv1.State_STATE_EXPIRED)

	// No validator shows a success that the balances do. It is held, and neither failed nor paid again.
	ail(devledger.OnlyDuplicates, devledger.OnlyDuplicates, devledger.OnlyDuplicates)
	id = c.Submit(rig.IssueUSD(alice, "8"))
	contains(t, c.Raised("LEDGER_UNPROVEN").Cause, id)
	ail(devledger.Down, devledger.OnlyDuplicates, "")
	equal(t, "its attempts", len(c.Succeed(id).Attempts), 1)
	c.Raised("ENDPOINT_DOWN")
	ail("", "", "")
	equal(t, "the ledger's balances", c.Ledger.Cents(t), [3]int64{1900, 0, 0})
	contains(t, strings.Fields(c.Command("keys", "list")), alice+" vault ledger")
}
