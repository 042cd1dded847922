package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// proceed puts a record with no try where its dependencies and its dollars allow.
func proceed(r *Record, now time.Time, detail string) {
	state, why := Waiting, ""
	if r.Hold == recordpb.Hold_HOLD_APPROVAL || r.Hold == recordpb.Hold_HOLD_SEAL {
		release(r)
	}
	switch leg := r.Leg; {
	case Debits(r) && leg.Main.GetReturnCode() != "":
		end(r, Failed, &txmeshv1.Failure{Reason: ReasonReturned, Detail: returned(r)}, nil, now)
		return
	case leg.GetRefund() != nil:
		end(r, Cancelled, &txmeshv1.Failure{
			Reason: ReasonCancelled,
			Detail: "its dollars went back after the backup that the mesh was restored from",
		}, nil, now)
		return
	case lacksApproval(r):
		r.Hold, why = recordpb.Hold_HOLD_APPROVAL, approvalAwaited(r)
	case len(r.Awaited) > 0:
		why = "it waits for transaction " + r.Awaited[0]
	case Funded(r):
		state = Queued
	case leg.Approved:
		why = debitAwaited(r)
	}
	r.Transaction.HeldBy = why
	step(r, state, now, detail)
}

// Resolve takes in how those that the record awaits stand. The map has the state of each that is known.
func Resolve(r *Record, states map[string]txmeshv1.State, now time.Time) bool {
	if Next(r) != ToWait || Doubtful(r) {
		return false
	}
	for _, id := range r.Awaited {
		if state := states[id]; Terminal(state) && state != Succeeded {
			end(r, Failed, &txmeshv1.Failure{
				Reason: ReasonDependency,
				Detail: fmt.Sprintf("it was to follow transaction %s, which ended as %s", id, Name(state)),
			}, nil, now)
			return true
		}
	}
	before := len(r.Awaited)
	r.Awaited = slices.DeleteFunc(r.Awaited, func(id string) bool { return states[id] == Succeeded })
	if len(r.Awaited) == before {
		return false
	}
	if len(r.Awaited) > 0 {
		proceed(r, now, r.Transaction.History[len(r.Transaction.History)-1].Detail)
	} else {
		proceed(r, now, "all that it was to follow have succeeded")
	}
	return true
}
