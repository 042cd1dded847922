package lifecycle_test

import (
	"fmt"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/testing/scenario"
)

const failoverAfter = time.Minute

var planSteps = map[lifecycle.PlanStep]string{
	lifecycle.StartTry: "start-try", lifecycle.UseRetry: "use-retry", lifecycle.AwaitFunds: "await-funds",
	lifecycle.AwaitRateLimit: "await-rate-limit", lifecycle.AwaitNode: "await-node",
	lifecycle.HoldForNode: "hold-for-node", lifecycle.GiveUp: "give-up",
}

// simulate gives the planner a node's answer, which took a while to come.
func (w *world) simulate(o scenario.Options) {
	simulation := lifecycle.Simulation{
		Class: lifecycle.ErrorClass(o.Text("error", "")), Affordable: !o.Flag("poor"), AskedAt: w.now,
		Words: o.Text("words", ""), OthersAnswered: o.Flag("others"),
	}
	w.now = w.now.Add(o.Duration("took", 0))
	decision := lifecycle.AfterSimulation(simulation, w.setbacks, failoverAfter, w.now)
	if decision.Step != lifecycle.AwaitRateLimit {
		w.setbacks = decision.Setbacks
	}
	w.outcome = fmt.Sprintf("%s pause=%s apart=%t", planSteps[decision.Step], decision.Pause, w.setbacks.Unanswered())
}

// broadcast signs what is ordered, and gives the sender a node's answer to it.
func (w *world) broadcast(o scenario.Options) {
	w.plan()
	w.sign(w.nextNonce())
	class := o.Text("error", "")
	sent := lifecycle.Broadcast{
		Endpoint: "eu", Head: w.head, Class: lifecycle.ErrorClass(class), Words: class, Lasting: o.Flag("lasting"),
	}
	if o.Flag("no-endpoint") {
		sent.Endpoint = ""
	}
	answer, told := lifecycle.Interpret(w.record, sent, failoverAfter, w.now)
	if !told {
		w.outcome = "send-again"
		return
	}
	w.outcome = "refusal=" + word(answer.Refusal, "REFUSAL_")
	w.decide(func(r *lifecycle.Record) bool { return lifecycle.Send(r, answer, w.now) })
}
