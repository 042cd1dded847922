package sim

import (
	"fmt"
	"time"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	rushed = "rush of one client's requests"
	// otherClient has one request in a rush, and no other.
	otherClient = "other"
	payrollSize = 36
)

// rush ends some seeds, once nothing else could make a request wait. One client queues a payroll. It then wants one
// payment fast, and another client wants one at all.
func (w *world) rush() {
	w.count(rushed)
	pay := func(owner, key, speed string) {
		r := &request{owner: owner, then: func() {}, Request: &intake.Request{
			Chain: chainName, IdempotencyKey: key, Speed: speed,
			Action: &txmeshv1.SubmitTransactionRequest_Call{Call: &txmeshv1.Call{To: holders[0].hex, Value: "1"}},
		}}
		w.requests = append(w.requests, r)
		w.submit(r)
	}
	w.witness.overtaken = map[string]int{}
	for i := range payrollSize {
		pay(client, fmt.Sprint("payroll-", i), "slow")
	}
	w.runUntil(func() bool { return w.witness.acknowledged == len(w.requests) })
	pay(client, urgentKey, "fast")
	pay(otherClient, urgentKey, "slow")
	end := w.now + settleWithin
	w.runUntil(func() bool { return w.settled() || w.now > end+time.Minute })
}

const urgentKey = "urgent"

// checkFairness bounds how much of a payroll is planned while an urgent request waits: what the lanes had room for
// before the planner's view showed it, and a turn on each lane.
func (wt *witness) checkFairness(old, r *recordpb.Record) {
	planned := old != nil && r.Tries > old.Tries
	switch urgent := r.Transaction.IdempotencyKey == urgentKey; {
	case urgent && old == nil:
		wt.overtaken[r.Client] = 0
	case urgent && planned:
		delete(wt.overtaken, r.Client)
	case planned:
		for _, owner := range []string{client, otherClient} {
			count, waits := wt.overtaken[owner]
			if !waits {
				continue
			}
			wt.overtaken[owner]++
			if count == len(wt.w.signers)*(wt.w.settings.MaxInFlight+2) {
				wt.w.fail("guarantee 11: the urgent request of %s still waits after %d of a payroll", owner, count)
			}
		}
	}
}
