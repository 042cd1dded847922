package e2e

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// chaosLedger is the Universal Ledger of the chaos run. One call in twenty meets each of its faults.
type chaosLedger struct {
	*devledger.Ledger
	healed atomic.Bool
	// cents is what the requests so far add up to, in the order of rig.Ledger.Cents.
	cents    [3]int64
	requests int
}

// start takes the answers to the ledger's open questions from a seed's lowest bits.
func (l *chaosLedger) start(seed uint64) *devledger.Ledger {
	l.Ledger = devledger.New(devledger.Rules{
		FailureSpends: seed&1 != 0, AcceptsAhead: seed&2 != 0, HashesHex: seed&4 != 0,
	})
	l.Chance = func(devledger.Fault) bool { return !l.healed.Load() && rand.IntN(20) == 0 }
	return l.Ledger
}

func (c *chaos) fundLedger() {
	c.Succeed(c.SubmitToLedger(rig.IssueUSD(c.Ledger.Accounts[0], "1000000")))
	c.ledger.cents[0], c.ledger.requests = 100_000_000, 1
}

func (c *chaos) loadLedger(count int, over time.Duration) {
	payer, cents := c.Ledger.Accounts[0], &c.ledger.cents
	for i := range count {
		var request *rig.Request
		switch c.ledger.requests++; c.ledger.requests % 3 {
		case 0:
			request, cents[2] = rig.IssueUSD(c.Ledger.Outsider, "0.01"), cents[2]+1
		case 1:
			request, cents[0] = rig.RedeemUSD(payer, "100"), cents[0]-10_000
		default:
			request, cents[0], cents[1] = rig.TransferUSD(payer, c.Ledger.Accounts[1], "1"), cents[0]-100, cents[1]+100
		}
		c.clients.Go(func() {
			time.Sleep(over * time.Duration(i) / time.Duration(count))
			c.Disclaim(c.submit(request))
		})
	}
}

func (c *chaos) ailLedger() (string, func()) {
	set := func(first, second devledger.Fault) {
		c.ledger.Set(devledger.Regions[0], devledger.Condition{Always: first})
		c.ledger.Set(devledger.Regions[1], devledger.Condition{Always: second})
	}
	set(devledger.Lose, devledger.OnlyDuplicates)
	return "lose all, or hide successes", func() { set("", "") }
}

// auditLedger needs every request to have ended.
func (c *chaos) auditLedger() {
	c.ledger.healed.Store(true)
	paid := c.List(&txmeshv1.ListTransactionsRequest{Chain: rig.LedgerName, State: "succeeded", PageSize: 1000})
	equal(c.t, "succeeded on the ledger", len(paid), c.ledger.requests)
	equal(c.t, "the ledger's balances", c.Ledger.Cents(c.t), c.ledger.cents)
	c.t.Logf("%d more requests were for the ledger, whose balances are what they add up to", len(paid))
}
