// Package explain says why a transaction waits, and whether its money moved. Nothing that it works out is stored.
package explain

import (
	"cmp"
	"fmt"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The codes of a hold.
const (
	Approval       = "APPROVAL"
	After          = "AFTER"
	Bank           = "BANK"
	Doubtful       = "DOUBTFUL"
	Unsealed       = "UNSEALED"
	Paused         = "PAUSED"
	Halted         = "HALTED"
	Restored       = "RESTORED"
	NoFunds        = "NO_FUNDS"
	FeeCeiling     = "FEE_CEILING"
	Token          = "TOKEN"
	TokensInFlight = "TOKENS_IN_FLIGHT"
	Policy         = "POLICY"
	Oracle         = "ORACLE"
	Marks          = "MARKS"
	KeyUnavailable = "KEY_UNAVAILABLE"
	TooLarge       = "TOO_LARGE"
	ArchiveDown    = "ARCHIVE_DOWN"
	NodeDown       = "NODE_DOWN"
	NodeError      = "NODE_ERROR"
	NoProof        = "NO_PROOF"
	NonceGap       = "NONCE_GAP"
	BehindNonce    = "BEHIND_NONCE"
	Outbid         = "OUTBID"
	LaneFull       = "LANE_FULL"
	Retry          = "RETRY"
	Service        = "SERVICE"
	Unmined        = "UNMINED"
	Finality       = "FINALITY"
)

var storedCodes = map[recordpb.Hold]string{
	recordpb.Hold_HOLD_NO_FUNDS:         NoFunds,
	recordpb.Hold_HOLD_FEE_CEILING:      FeeCeiling,
	recordpb.Hold_HOLD_NODE_ERROR:       NodeError,
	recordpb.Hold_HOLD_GAP:              NonceGap,
	recordpb.Hold_HOLD_DOUBT:            Doubtful,
	recordpb.Hold_HOLD_POLICY:           Policy,
	recordpb.Hold_HOLD_KEY:              KeyUnavailable,
	recordpb.Hold_HOLD_TOO_LARGE:        TooLarge,
	recordpb.Hold_HOLD_TOKEN:            Token,
	recordpb.Hold_HOLD_TOKENS_IN_FLIGHT: TokensInFlight,
	recordpb.Hold_HOLD_NO_PROOF:         NoProof,
	recordpb.Hold_HOLD_APPROVAL:         Approval,
	recordpb.Hold_HOLD_SEAL:             Unsealed,
	recordpb.Hold_HOLD_ORACLE:           Oracle,
	recordpb.Hold_HOLD_MARKS:            Marks,
}

// stillAfter is how long a transaction may stay in a state and still count as moving.
const stillAfter = 2 * time.Second

// Still reports whether a live record has been in its state for long enough to be owed a reason.
func Still(r *lifecycle.Record, now time.Time) bool {
	entered := lifecycle.Entered(r.Transaction.History).GetAt().AsTime()
	return lifecycle.Next(r) != lifecycle.Done && now.Sub(entered) >= stillAfter
}

// Situation is what is known around a live record. The zero value of a part means that nothing is.
type Situation struct {
	Now   time.Time
	Stops lifecycle.Stops
	// Still asks for a reason even if nothing stops the record.
	Still bool
	Rules lifecycle.Rules
	// Outage says why no endpoint of the chain can be used, and KeyFault why its key cannot sign.
	Outage, KeyFault string
	// ArchiveDown has no cause, since a database's errors name its host and login, which are not for clients.
	ArchiveDown bool
	// Market is nil unless the chain was read. Head is then its height.
	Market *fees.Market
	Head   uint64
	// Front is the nonce that the record waits for: a lower one of its key, or the lowest of a full lane.
	Front *Front
	// Pack is the one that has the record, or is about to. The front is then the pack's.
	Pack *lifecycle.Record
	// Backlog is how many of the chain's transactions wait to be planned.
	Backlog int
}

// Front is the lowest unmined nonce of a lane.
type Front struct {
	Signer string
	Nonce  uint64
	// Record holds the nonce. It is nil at a gap.
	Record *lifecycle.Record
	// OwnID is its transaction, if that is of the same client as the one that waits.
	OwnID string
}

// reason is a hold before its details.
type reason struct {
	code, words string
	routine     bool
}

// Hold returns why a record is not moving, for a program and for a person. It is nil for one that moves or has ended.
func Hold(r *lifecycle.Record, s Situation) (*txmeshv1.Hold, string) {
	if lifecycle.Next(r) == lifecycle.Done {
		return nil, ""
	}
	r = cmp.Or(s.Pack, r)
	why := cause(r, s)
	if why.code == "" {
		return nil, ""
	}
	hold := &txmeshv1.Hold{Code: why.code, Routine: why.routine, SpeedUpFutile: futility(r, why, s)}
	if why.code == After {
		hold.TransactionInFront = r.Awaited[0]
	}
	if s.Front != nil {
		hold.NonceInFront, hold.TransactionInFront = &s.Front.Nonce, s.Front.OwnID
	}
	addMarket(hold, r, s)
	return hold, why.words
}

func cause(r *lifecycle.Record, s Situation) reason {
	own, stop := stored(r), stopped(r, s)
	switch {
	case own.code != "" && (r.Transaction.State == lifecycle.Waiting || stop.code == ""):
		return own
	case own.code != "":
		stop.words += "; also, " + own.words
		return stop
	case stop.code != "" || !s.Still:
		return stop
	}
	return cmp.Or(outage(r, s), nextStep(r, s))
}

// stored is what a service has written in the record.
func stored(r *lifecycle.Record) reason {
	tx := r.Transaction
	switch {
	case tx.HeldBy == "":
		return reason{}
	case r.Hold != recordpb.Hold_HOLD_UNSPECIFIED:
		return reason{code: cmp.Or(storedCodes[r.Hold], Service), words: tx.HeldBy}
	case len(r.Awaited) > 0:
		return reason{code: After, words: tx.HeldBy, routine: true}
	}
	return reason{code: Bank, words: tx.HeldBy, routine: tx.Bank.GetHeldBy() == ""}
}

func stopped(r *lifecycle.Record, s Situation) reason {
	action := lifecycle.Transact
	if r.Transaction.State == lifecycle.Mined {
		action = lifecycle.FollowBlocks
	}
	words := s.Stops.Why(action, r.Transaction.Chain)
	switch {
	case words == "":
		return reason{}
	case s.Stops&lifecycle.ChainRestored != 0:
		return reason{code: Restored, words: words}
	case s.Stops&lifecycle.ChainHalted != 0:
		return reason{code: Halted, words: words}
	}
	return reason{code: Paused, words: words}
}

// outage names what the record's next step needs, and cannot reach.
func outage(r *lifecycle.Record, s Situation) reason {
	stage := lifecycle.Next(r)
	switch {
	case s.ArchiveDown && (stage <= lifecycle.ToPlan || (stage == lifecycle.ToSign && lifecycle.MayBeRepeat(r))):
		return reason{code: ArchiveDown, words: "it may be a repeat, and the archive, which would know, cannot be used"}
	case s.KeyFault != "" && (stage == lifecycle.ToPlan || stage == lifecycle.ToSign):
		return reason{code: KeyUnavailable, words: s.KeyFault}
	case s.Outage != "" && stage != lifecycle.ToSign && stage != lifecycle.ToSettle:
		return reason{code: NodeDown, words: fmt.Sprintf("no endpoint of %s answers: %s", r.Transaction.Chain, s.Outage)}
	}
	return reason{}
}

// nextStep always has a reason.
func nextStep(r *lifecycle.Record, s Situation) reason {
	service := func(words string) reason { return reason{code: Service, words: words} }
	switch stage := lifecycle.Next(r); {
	case stage <= lifecycle.ToPlan:
		return unplanned(r, s)
	case stage == lifecycle.InPack:
		return reason{code: Unmined, words: "it waits for its pack", routine: true}
	case stage == lifecycle.ToSettle:
		return service("it is final, and waits for the orchestrator to settle it")
	case r.Try.GetInclusion() != nil:
		block := r.Try.Inclusion.Certificate.BlockNumber
		return reason{code: Finality, words: fmt.Sprintf("it waits until block %d is final", block), routine: true}
	case s.Front != nil:
		return behind(r, s)
	case stage == lifecycle.ToSign:
		return service("it waits for the signer")
	case stage == lifecycle.ToReplace:
		return service("it waits for the replacer to order its next attempt")
	case r.Try.GetRefusal() != recordpb.Refusal_REFUSAL_UNSPECIFIED:
		return reason{code: NodeError, words: "a node refused it: " + lifecycle.Newest(r).GetRefusal()}
	case stage == lifecycle.ToSend:
		return service("it waits for the sender, and no node has taken it yet")
	}
	return unmined(r, s)
}

func unplanned(r *lifecycle.Record, s Situation) reason {
	switch {
	case r.NotBefore.AsTime().After(s.Now):
		return reason{code: Retry, words: "it is tried again at " + moment(r.NotBefore.AsTime()), routine: true}
	case s.Front != nil:
		words := "no key that may sign it has room for another nonce; " + s.Front.words(s)
		return reason{code: LaneFull, words: words, routine: s.Front.routine(s)}
	}
	words := "it waits for the orchestrator to simulate and price it"
	if s.Backlog > 1 {
		words += fmt.Sprintf(", as one of %d", s.Backlog)
	}
	return reason{code: Service, words: words}
}

func moment(at time.Time) string { return at.UTC().Format(time.DateTime) + " UTC" }

// futility says why a higher price would not get the record mined sooner.
func futility(r *lifecycle.Record, why reason, s Situation) string {
	switch {
	case lifecycle.IsRaw(r):
		return "only its own signer can replace it"
	case r.Ledger:
		return "a Universal Ledger has no fees"
	case r.Transaction.State == lifecycle.Mined:
		return "it is mined already"
	case why.code == After:
		return "it cannot start before transaction " + r.Awaited[0] + " has succeeded; speed that up instead"
	case why.code == BehindNonce || why.code == LaneFull:
		return s.Front.futility()
	case why.code == Outbid || why.code == Unmined || why.code == Service:
		return ""
	}
	return "a speed-up does not end its wait: " + why.words
}
