package lifecycle

import (
	"regexp"
	"time"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The pauses before a request whose simulation told nothing is simulated again. Each is twice the last.
const (
	firstNoAnswerPause = 125 * time.Millisecond
	maxNoAnswerPause   = 15 * time.Second
	firstErrorPause    = 2 * time.Second
	maxErrorPause      = 30 * time.Second
)

// maxSingledOut is how often an error may come again for one request, while others get answers, before it ends it.
const maxSingledOut = 3

// Simulation is the outcome of simulating a request with one key.
type Simulation struct {
	Class ErrorClass
	Words string
	// Affordable means that the key has enough free for the most that the try can cost.
	Affordable bool
	// OthersAnswered means that the nodes simulated another request at the same time.
	OthersAnswered bool
	AskedAt        time.Time
}

// Setbacks is a request's run of simulations that told nothing of it. The zero value is none.
type Setbacks struct {
	since time.Time
	count int
	// words is the gist of the last one's error, and empty if it had no answer.
	words      string
	singledOut int
}

// Unanswered reports whether the last simulation had no answer.
func (s Setbacks) Unanswered() bool { return s.count > 0 && s.words == "" }

// Errors counts the last simulations that had an error for an answer.
func (s Setbacks) Errors() int {
	if s.Unanswered() {
		return 0
	}
	return s.count
}

// PlanStep is what the planner does with a simulated request.
type PlanStep int

// The steps. Only UseRetry and GiveUp cost the request anything.
const (
	// StartTry hands it to the signer.
	StartTry PlanStep = iota
	// UseRetry counts a revert against it.
	UseRetry
	// AwaitFunds leaves it until a key can afford it.
	AwaitFunds
	// AwaitRateLimit leaves it exactly as it was, since the limit is no fault of this request.
	AwaitRateLimit
	// AwaitNode leaves it for a pause.
	AwaitNode
	// HoldForNode does too, and has its record say why.
	HoldForNode
	// GiveUp ends it, as the nodes simulate others and not this one.
	GiveUp
)

// PlanDecision is what follows from a simulation.
type PlanDecision struct {
	Step PlanStep
	// Pause and Setbacks go with AwaitNode and HoldForNode.
	Pause    time.Duration
	Setbacks Setbacks
}

// AfterSimulation decides how a request goes on, given its earlier simulations that told nothing.
func AfterSimulation(s Simulation, earlier Setbacks, failoverAfter time.Duration, now time.Time) PlanDecision {
	switch s.Class {
	case "":
		if s.Affordable {
			return PlanDecision{Step: StartTry}
		}
		return PlanDecision{Step: AwaitFunds}
	case ClassReverted, ClassGasTooLow, ClassInvalid:
		return PlanDecision{Step: UseRetry}
	case ClassInsufficientFunds:
		if !s.Affordable {
			return PlanDecision{Step: AwaitFunds}
		}
	case ClassRateLimited:
		return PlanDecision{Step: AwaitRateLimit}
	case ClassUnreachable, ClassNotReady:
		return afterNoAnswer(s, earlier, failoverAfter, now)
	default:
	}
	return afterError(s, earlier)
}

func afterNoAnswer(s Simulation, run Setbacks, failoverAfter time.Duration, now time.Time) PlanDecision {
	var pause time.Duration
	if run.Unanswered() {
		// It may be what hangs, so it waits longer than it kept the others waiting.
		pause = 2 * now.Sub(s.AskedAt)
	} else {
		run = Setbacks{since: now}
	}
	pause += doubled(firstNoAnswerPause, run.count, maxNoAnswerPause)
	run.count++
	if now.Sub(run.since) < failoverAfter {
		return PlanDecision{Step: AwaitNode, Pause: pause, Setbacks: run}
	}
	return PlanDecision{Step: HoldForNode, Pause: pause, Setbacks: run}
}

// figures are what may differ between two errors that are the same, such as a provider's id of the call.
var figures = regexp.MustCompile(`[[:xdigit:]x-]*\d[[:xdigit:]x-]*`)

func afterError(s Simulation, earlier Setbacks) PlanDecision {
	run := Setbacks{count: earlier.Errors() + 1, words: string(s.Class) + figures.ReplaceAllString(s.Words, "")}
	// Funds can come.
	if run.words == earlier.words && s.Class != ClassInsufficientFunds {
		run.singledOut = earlier.singledOut
		if s.OthersAnswered {
			run.singledOut++
		}
	}
	if run.singledOut == maxSingledOut {
		return PlanDecision{Step: GiveUp}
	}
	return PlanDecision{Step: HoldForNode, Pause: doubled(firstErrorPause, run.count-1, maxErrorPause), Setbacks: run}
}

func doubled(first time.Duration, times int, most time.Duration) time.Duration {
	return min(first<<min(times, 16), most)
}

// RefuseSimulation ends a request that has no try, and that the nodes will not simulate.
func RefuseSimulation(r *Record, words string, now time.Time) bool {
	if Next(r) != ToPlan {
		return false
	}
	detail := "the nodes simulate other requests, and keep refusing this one: " + words
	end(r, Failed, &txmeshv1.Failure{Reason: ReasonRefused, Detail: detail}, nil, now)
	return true
}
