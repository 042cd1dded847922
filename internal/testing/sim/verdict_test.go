package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/audit"
)

func (w *world) settled() bool {
	return w.dollarsAtRest() && w.witness.acknowledged == len(w.requests) && w.witness.live == 0 &&
		len(w.witness.repeats) == 0
}

// judge ends a seed: everything has ended, every nonce is spent, and the auditor agrees.
func (w *world) judge() {
	for _, r := range w.requests {
		if r.id == "" {
			w.fail("guarantee 1: %s is still not accepted, %s after healing", r.IdempotencyKey, settleWithin)
		}
	}
	var live []string
	for _, id := range slices.Sorted(maps.Keys(w.witness.records)) {
		if r := w.witness.records[id]; !ended(r) {
			live = append(live, fmt.Sprintf("%.6s is %s at nonce %d, held by %q", id, r.Transaction.State,
				r.Try.GetNonce(), r.Transaction.HeldBy))
		}
	}
	for _, leg := range bank.Legs.All(w.witness.store.View) {
		live = append(live, fmt.Sprintf("the dollars of %.6s have task %d, held by %q", leg.ID, leg.Task, leg.HeldBy))
	}
	for _, id := range slices.Sorted(maps.Keys(w.witness.repeats)) {
		live = append(live, fmt.Sprintf("a repeat of %.6s is not withdrawn", id))
	}
	if len(live) > 0 {
		w.fail("guarantee 5: %s after healing, %s", settleWithin, strings.Join(live, "; "))
	}
	for _, key := range w.signers {
		lane := store.Lanes.Get(w.witness.store, store.LaneName(chainName, key.hex)).Value
		claimed := lane.Next
		// A pledge that was not kept is no claim: the key's next transaction takes its nonce.
		if pledge := lane.Pledge; pledge != nil && w.witness.claims[slot{key.hex, pledge.Nonce}] == "" {
			claimed = pledge.Nonce
		}
		spent := w.chain.final.accounts[key.address].nonce
		if spent < claimed {
			w.fail("guarantee 5: %s has claimed %d nonces, and %d are spent", key.hex, claimed, spent)
		}
	}
	if err := audit.Check(w.auditCase()).Err(); err != nil {
		w.fail("the auditor finds: %v", err)
	}
}

func (w *world) auditCase() audit.Case {
	c := audit.Case{
		Tokens:    map[string]audit.Token{tokenName: {Address: tokenAddress, Decimals: tokenDecimals}},
		Unclaimed: func(mined audit.Mined) bool { return *mined.To == thief.address },
	}
	for _, key := range append([]*account{wallet}, w.signers...) {
		c.Signers = append(c.Signers, key.address)
	}
	for _, r := range w.requests {
		c.Claims = append(c.Claims, audit.Claim{
			Request: r.Request, Transaction: w.witness.records[r.id].GetTransaction(),
		})
	}
	for _, id := range slices.Sorted(maps.Keys(w.witness.records)) {
		if tx := w.witness.records[id].Transaction; tx.ParentId != "" {
			c.Claims = append(c.Claims, audit.Claim{Request: tx.Request, Transaction: tx})
		}
	}
	if w.bank != nil {
		c.Bank = w.bank.audited()
	}
	for b := w.chain.head; b != nil; b = b.parent {
		for _, r := range b.receipts {
			c.Chain = append(c.Chain, audit.Mined{
				Hash: r.hash, BlockHash: b.hash, Block: b.height, Nonce: r.nonce, From: r.from, To: &r.to,
				Value: bigOf(r.value), Data: r.data, Succeeded: r.succeeded(), Transfers: r.moved, Members: r.audited(),
			})
		}
	}
	return c
}
