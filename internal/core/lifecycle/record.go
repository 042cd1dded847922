// Package lifecycle decides what may happen to a transaction. It has no clock, network or disk.
//
// Each transition takes a record that the caller owns, changes it, and reports whether it did. The caller
// stores it by compare-and-set, so a decision holds only for the revision that it was made on.
package lifecycle

import (
	"math/big"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Record is the truth about one transaction.
type Record = recordpb.Record

// The states, and the kinds of attempt.
const (
	Waiting   = txmeshv1.State_STATE_WAITING
	Queued    = txmeshv1.State_STATE_QUEUED
	Signed    = txmeshv1.State_STATE_SIGNED
	Pending   = txmeshv1.State_STATE_PENDING
	Mined     = txmeshv1.State_STATE_MINED
	Succeeded = txmeshv1.State_STATE_SUCCEEDED
	Failed    = txmeshv1.State_STATE_FAILED
	Cancelled = txmeshv1.State_STATE_CANCELLED
	Expired   = txmeshv1.State_STATE_EXPIRED

	Original     = txmeshv1.AttemptKind_ATTEMPT_KIND_ORIGINAL
	Replacement  = txmeshv1.AttemptKind_ATTEMPT_KIND_REPLACEMENT
	Cancellation = txmeshv1.AttemptKind_ATTEMPT_KIND_CANCELLATION
)

// The reasons of a failure.
const (
	ReasonReverted          = "REVERTED"
	ReasonEffectUnconfirmed = "EFFECT_UNCONFIRMED"
	ReasonRefused           = "REFUSED"
	ReasonPolicy            = "POLICY"
	ReasonDisplaced         = "DISPLACED"
	ReasonDependency        = "DEPENDENCY"
	ReasonReturned          = "RETURNED"
	ReasonCancelled         = "CANCELLED"
	ReasonExpired           = "EXPIRED"
)

// MeshClient owns the transactions that the mesh makes for itself. No API key can have this name.
const MeshClient = "_mesh"

// Internal reports whether a client is the mesh itself.
func Internal(client string) bool {
	return client == MeshClient || client == RelayerClient || client == PackClient
}

// maxHistory bounds a record that a flapping node moves back and forth. The last step then gives way.
const maxHistory = 500

// Stage is the work that a record waits for.
type Stage int

// The stages, in the order of a transaction's way.
const (
	ToWait Stage = iota + 1
	ToPlan
	ToSign
	ToSend
	ToWatch
	ToReplace
	ToSettle
	// InPack is the stage of a pack's members. The pack has the work.
	InPack
	Done
)

// Next derives the work that follows from the record alone, which is what repairs a crash at any point.
func Next(r *Record) Stage {
	try := r.GetTry()
	switch {
	case r.GetAliasOf() != "" || Terminal(r.GetTransaction().GetState()):
		return Done
	case r.GetMembership() != nil:
		return InPack
	case r.GetTransaction().GetState() == Waiting && !unapproved(r):
		return ToWait
	case try == nil:
		return ToPlan
	case try.GetInclusion().GetFinal() || try.Displacement != nil:
		return ToSettle
	case try.Inclusion != nil, try.Ledger.GetSpentByRound() > 0:
		return ToWatch
	case try.Order != nil:
		return ToSign
	case owesCancellation(r) || owesWithdrawal(r) || try.SpeedUp:
		return ToReplace
	case Newest(r).GetSentAt() == nil || try.Refusal != recordpb.Refusal_REFUSAL_UNSPECIFIED:
		return ToSend
	}
	return ToWatch
}

// MayBeRepeat reports whether a stored record is at its first revision. A request can be repeated just as its first
// record leaves NATS, and is then stored anew, so nothing may follow from a first revision until the archive has been
// asked. Signed bytes and fillers can be mined only once anyway, and their lanes must not wait for it.
func MayBeRepeat(r *Record) bool {
	first := len(r.StepRevisions) == 0 || r.StepRevisions[0] == 0
	return first && !r.Filler && !IsRaw(r)
}

// Terminal reports whether a state is one that never changes.
func Terminal(state txmeshv1.State) bool { return state >= Succeeded && state <= Expired }

// Name is a state in the words of logs and commands, such as "queued".
func Name(state txmeshv1.State) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "STATE_"))
}

// Entered returns the step at which a history came into its last state.
func Entered(history []*txmeshv1.Step) (first *txmeshv1.Step) {
	for _, step := range slices.Backward(history) {
		if first != nil && step.State != first.State {
			break
		}
		first = step
	}
	return first
}

// IsTransaction is false for the records that lists, totals and metrics pass over: an alias, and a pack, whose members
// have its attempts and its fee.
func IsTransaction(r *Record) bool { return r.AliasOf == "" && r.Pack == nil }

// IsRaw reports whether the client signed the transaction.
func IsRaw(r *Record) bool { return r.GetTransaction().GetRequest().GetRaw() != nil }

// MovesTokens reports whether the record's success needs Transfer events.
func MovesTokens(r *Record) bool { return r.Token != nil || r.Sequence != nil }

// Entrance reports whether a step of a history entered its state. A full history's last step has replaced one unknown.
func Entrance(history []*txmeshv1.Step, i int) bool {
	return i == 0 || i == maxHistory-1 || history[i-1].State != history[i].State
}

// Unmined reports whether the record has signed bytes that no block is known to have decided.
func Unmined(r *Record) bool {
	try := r.GetTry()
	return len(try.GetSigned()) > 0 && try.Inclusion == nil && try.Displacement == nil
}

// Attempts returns those of the current try, oldest first.
func Attempts(r *Record) []*txmeshv1.Attempt {
	all := r.GetTransaction().GetAttempts()
	first := slices.IndexFunc(all, func(a *txmeshv1.Attempt) bool { return a.Try == r.Tries })
	if first < 0 || r.Try == nil {
		return nil
	}
	return all[first:]
}

// Newest returns the current try's last attempt, or nil.
func Newest(r *Record) *txmeshv1.Attempt {
	if attempts := Attempts(r); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

func attemptOf(r *Record, hash string) *txmeshv1.Attempt {
	for _, attempt := range Attempts(r) {
		if attempt.Hash == hash {
			return attempt
		}
	}
	return nil
}

// FeesOf returns what an attempt offers.
func FeesOf(a *txmeshv1.Attempt) fees.Fees {
	return fees.Fees{Cap: units.Stored(a.GetMaxFeePerGas()), Tip: units.Stored(a.GetMaxPriorityFeePerGas())}
}

// SpeedOf returns the speed at which the record is priced.
func SpeedOf(r *Record) fees.Speed {
	if speed, named := fees.Speeds[r.Transaction.GetRequest().GetSpeed()]; named && !r.Hurried {
		return speed
	}
	return fees.Fast
}

// MaxCost is the most that the current try can take from its signer.
func MaxCost(r *Record) *big.Int {
	value := units.Stored(r.Try.Value)
	if order := r.Try.Order; order != nil {
		return fees.Cost(order.GasLimit, units.Stored(order.FeeCap), value)
	}
	return fees.Cost(Newest(r).GetGasLimit(), FeesOf(Newest(r)).Cap, value)
}

func owesCancellation(r *Record) bool { return r.Stop != nil && Newest(r).GetKind() != Cancellation }

// step moves to a state and writes it in the history. It reports false if that only repeats the last step.
func step(r *Record, state txmeshv1.State, now time.Time, detail string) bool {
	tx := r.Transaction
	if n := len(tx.History); n > 0 && tx.History[n-1].State == state && tx.History[n-1].Detail == detail {
		return false
	}
	tx.State = state
	r.StepRevisions = r.StepRevisions[:min(len(r.StepRevisions), maxHistory-1)]
	tx.History = append(tx.History[:min(len(tx.History), maxHistory-1)], &txmeshv1.Step{
		State:  state,
		At:     timestamppb.New(now),
		Detail: detail,
	})
	return true
}

// Hold says why a live transaction is not moving. The first words for one kind of hold stay, so that a
// changing balance or fee does not rewrite the record.
func Hold(r *Record, kind recordpb.Hold, why string) bool {
	if Next(r) == Done || r.Hold == kind {
		return false
	}
	r.Hold, r.Transaction.HeldBy = kind, why
	return true
}

func release(r *Record) {
	r.Hold = recordpb.Hold_HOLD_UNSPECIFIED
	r.Transaction.HeldBy = ""
}

// end makes the record terminal, and drops what only a live one needs.
func end(r *Record, state txmeshv1.State, failure *txmeshv1.Failure, certificate *txmeshv1.Certificate, now time.Time) {
	if certificate == nil {
		certificate = r.LastRevert
	}
	r.Transaction.Certificate = certificate
	r.Transaction.Failure = failure
	r.Try = nil
	r.Stop = nil
	r.NotBefore = nil
	r.TokenAwaitedSince = nil
	r.LastRevert = nil
	r.RevertedWith = nil
	r.Awaited = nil
	release(r)
	step(r, state, now, failure.GetDetail())
}

// Settled reports whether a record has ended and its dollars have stopped moving. Only the bank can change it again.
func Settled(r *Record) bool {
	task, _ := NextTask(r)
	return Next(r) == Done && task == NoTask
}
