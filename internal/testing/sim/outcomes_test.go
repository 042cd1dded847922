package sim

import (
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// What the models count for themselves.
const (
	lostRace       = "lost compare-and-set"
	redelivered    = "redelivery after AckWait"
	repeatedSubmit = "repeated submit"
	refusedAccount = "request for a closed account"
	sharedProcess  = "all services in one process"
)

// change is one write to a record. Its old is nil for the first.
type change struct{ old, now *recordpb.Record }

func (c change) signs(kind txmeshv1.AttemptKind) bool {
	return len(c.now.Transaction.Attempts) > len(c.old.GetTransaction().GetAttempts()) &&
		lifecycle.Newest(c.now).GetKind() == kind
}

func (c change) holds(kind recordpb.Hold) bool { return c.now.Hold == kind && c.old.GetHold() != kind }
func (c change) fails(reason string) bool      { return c.now.Transaction.Failure.GetReason() == reason }
func (c change) succeeds() bool                { return c.now.Transaction.State == lifecycle.Succeeded }
func (c change) wasSigned() bool               { return len(c.old.GetTry().GetSigned()) > 0 }
func (c change) requeued() bool                { return c.wasSigned() && c.now.Transaction.State == lifecycle.Queued }

func (c change) leavesPack() bool { return c.old.GetMembership() != nil && c.now.Membership == nil }

func (c change) wonByNewest() bool {
	return c.wasSigned() && c.now.Transaction.Certificate.GetHash() == lifecycle.Newest(c.old).Hash
}

// outcomes are the paths that the seeds must reach for a pass to mean anything.
var outcomes = []struct {
	name string
	is   func(change) bool
}{
	{"success", change.succeeds},
	{"replacement", func(c change) bool { return c.signs(lifecycle.Replacement) }},
	{
		"replacement that wins", func(c change) bool {
			return c.succeeds() && c.wonByNewest() && len(lifecycle.Attempts(c.old)) > 1
		},
	},
	{"replacement that loses", func(c change) bool { return c.succeeds() && !c.wonByNewest() && c.old.Stop == nil }},
	{"speed-up", func(c change) bool {
		return c.old.GetTry().GetSpeedUp() && !c.now.Try.GetSpeedUp() && c.now.Try.GetOrder() != nil
	}},
	{"lower offer that wins", func(c change) bool {
		return c.succeeds() && c.wonByNewest() && c.old.Try.FeeLimit != ""
	}},
	{"held for proof", func(c change) bool { return c.holds(recordpb.Hold_HOLD_NO_PROOF) }},
	{"paid in a pack", func(c change) bool { return c.leavesPack() && c.succeeds() }},
	{"reverted in a pack", func(c change) bool { return c.leavesPack() && c.now.Transaction.Retries > c.old.Transaction.Retries }},
	{"freed by its pack", func(c change) bool { return c.leavesPack() && !ended(c.now) && c.now.LastRevert == nil }},
	{"stopped in a pack", func(c change) bool { return c.leavesPack() && c.old.Stop != nil && !c.succeeds() }},
	{"paid in a pack before it could stop", func(c change) bool { return c.leavesPack() && c.old.Stop != nil && c.succeeds() }},
	{"pack replaced without a member", func(c change) bool { return c.old.GetTry().GetReduced() && c.signs(lifecycle.Replacement) }},
	{"pack dissolved", func(c change) bool { return c.now.Pack != nil && ended(c.now) && !c.wasSigned() }},
	{"minted for dollars in a pack", func(c change) bool { return c.leavesPack() && lifecycle.Debits(c.now) && c.succeeds() }},
	{"filler", func(c change) bool { return c.now.Filler && c.succeeds() }},
	{"displacement", func(c change) bool { return c.requeued() && c.old.Try.Displacement != nil }},
	{"retry after a revert on chain", func(c change) bool { return c.requeued() && c.old.Try.Inclusion != nil }},
	{"retry after running out of gas", func(c change) bool { return c.requeued() && c.now.MinGas > c.old.MinGas }},
	{"retry after a revert in simulation", func(c change) bool {
		return !c.wasSigned() && c.now.Transaction.Retries > c.old.GetTransaction().GetRetries()
	}},
	{
		"mined, then reorged out",
		func(c change) bool { return c.old.GetTry().GetInclusion() != nil && lifecycle.Unmined(c.now) },
	},
	{"held for its token", func(c change) bool { return c.holds(recordpb.Hold_HOLD_TOKEN) }},
	{"held for tokens in flight", func(c change) bool { return c.holds(recordpb.Hold_HOLD_TOKENS_IN_FLIGHT) }},
	{"planned after waiting for its token", func(c change) bool {
		return c.old.GetTokenAwaitedSince() != nil && c.now.Try != nil
	}},
	{"failed after waiting for its token", func(c change) bool {
		return c.old.GetTokenAwaitedSince() != nil && c.fails(lifecycle.ReasonReverted)
	}},
	{"cancelled before signing", func(c change) bool { return c.fails(lifecycle.ReasonCancelled) && !c.wasSigned() }},
	{"cancellation that wins", func(c change) bool {
		return c.fails(lifecycle.ReasonCancelled) && c.wonByNewest() &&
			lifecycle.Newest(c.old).Kind == lifecycle.Cancellation
	}},
	{"cancellation that loses", func(c change) bool {
		return c.succeeds() && lifecycle.Newest(c.old).GetKind() == lifecycle.Cancellation
	}},
	{"cancellation above the ceiling", func(c change) bool {
		return c.signs(lifecycle.Cancellation) && lifecycle.FeesOf(lifecycle.Newest(c.now)).Cap.Int64() > maxFee
	}},
	{"expired before signing", func(c change) bool { return c.fails(lifecycle.ReasonExpired) && !c.wasSigned() }},
	{"expired after signing", func(c change) bool { return c.fails(lifecycle.ReasonExpired) && c.wasSigned() }},
	{"failed as reverted", func(c change) bool { return c.fails(lifecycle.ReasonReverted) }},
	{"failed as refused", func(c change) bool { return c.fails(lifecycle.ReasonRefused) }},
	{"failed as not simulated", func(c change) bool { return c.fails(lifecycle.ReasonRefused) && !c.wasSigned() }},
	{"failed as unconfirmed", func(c change) bool { return c.fails(lifecycle.ReasonEffectUnconfirmed) }},
	{"raw success", func(c change) bool { return lifecycle.IsRaw(c.now) && c.succeeds() }},
	{"raw displacement", func(c change) bool { return lifecycle.IsRaw(c.now) && c.fails(lifecycle.ReasonDisplaced) }},
	{"held for funds", func(c change) bool { return c.holds(recordpb.Hold_HOLD_NO_FUNDS) }},
	{"held at the fee ceiling", func(c change) bool { return c.holds(recordpb.Hold_HOLD_FEE_CEILING) }},
	{"held by a node's error", func(c change) bool { return c.holds(recordpb.Hold_HOLD_NODE_ERROR) }},
	{"failed by the policy", func(c change) bool { return c.fails(lifecycle.ReasonPolicy) }},
	{
		"cancellation held by the policy",
		func(c change) bool { return c.holds(recordpb.Hold_HOLD_POLICY) && c.now.Stop != nil },
	},
	{"minted for dollars", func(c change) bool { return lifecycle.Debits(c.now) && c.succeeds() }},
	{"failed as returned", func(c change) bool { return c.fails(lifecycle.ReasonReturned) }},
	{"failed for a closed account", func(c change) bool { return c.fails(lifecycle.ReasonAccountClosed) }},
	{"credit withheld", func(c change) bool { return c.now.Leg.GetWithheld() }},
	{"debit repeated after a bounce", func(c change) bool { return c.now.Leg.GetRetry() != nil }},
	{"refund", func(c change) bool { return c.now.Leg.GetRefund().GetSettled() }},
	{"return undone on chain", func(c change) bool { return c.now.Transaction.ParentId != "" && c.succeeds() }},
	{"shortfall", func(c change) bool { return c.now.Transaction.Bank.GetShortfall() != "" }},
	{
		"entry taken back from its file",
		func(c change) bool { return c.old.GetLeg().GetMain() != nil && c.now.Leg.Main == nil },
	},
	{
		"debit taken back after its hold",
		func(c change) bool { return c.old.GetLeg().GetMain().GetSettled() && c.now.Leg.Main == nil },
	},
	{
		"refund taken back from its file",
		func(c change) bool { return c.old.GetLeg().GetRefund() != nil && c.now.Leg.Refund == nil },
	},
	{
		"entry of a rejected file failed",
		func(c change) bool { return c.now.Transaction.Bank.GetReturnCode() == lifecycle.CodeRejected },
	},
}

func (w *world) countOutcomes(old, now *recordpb.Record) {
	for _, outcome := range outcomes {
		if w.failure == nil && outcome.is(change{old, now}) {
			w.count(outcome.name)
		}
	}
}

// expected names all that is counted.
func expected() []string {
	names := []string{lostRace, redelivered, repeatedSubmit, refusedAccount, sharedProcess, rushed}
	names = append(names, string(archiveDown), leftTheLog, cameBack, repeatStored)
	for _, kind := range faults {
		names = append(names, string(kind))
	}
	for _, outcome := range outcomes {
		names = append(names, outcome.name)
	}
	return names
}
