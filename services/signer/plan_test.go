package signer

import (
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/testing/bustest"
)

func TestAPlanInAPromptHoldsOnlyWhileItIsCurrent(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*rig, *queue.Plan)
		want      string
	}{
		"as it was made": {func(*rig, *queue.Plan) {}, "0"},
		"after another replica has claimed a nonce": {func(r *rig, _ *queue.Plan) {
			other := r.Pay(1, "1")
			_, err := r.replica(r.Bus.Following()).step(t.Context(), []queue.Prompt{r.promptWithPlan(other.ID(), other.Revision)})
			bustest.Check(t, err)
		}, "1 0"},
		"replayed later": {func(r *rig, _ *queue.Plan) { r.Advance(time.Minute) }, "queued"},
		"for an older revision": {func(r *rig, _ *queue.Plan) {
			r.Change(0, func(record *lifecycle.Record) bool { return lifecycle.SpeedUp(record, r.Now()) })
		}, "queued"},
		"with a fee that is no number": {func(_ *rig, plan *queue.Plan) { plan.FeeCap = "much" }, "queued"},
		"with no gas":                  {func(_ *rig, plan *queue.Plan) { plan.GasLimit = 0 }, "queued"},
		"with no address":              {func(_ *rig, plan *queue.Plan) { plan.Signer = "a.>" }, "queued"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			record := r.Pay(0, "1")
			prompt := r.promptWithPlan(record.ID(), record.Revision)
			c.meanwhile(r, prompt.Plan)
			_, err := r.signer.step(t.Context(), []queue.Prompt{prompt, prompt})
			bustest.Check(t, err)
			r.nonces(c.want)
		})
	}
}

func (r *rig) promptWithPlan(id string, revision uint64) queue.Prompt {
	plan := &queue.Plan{At: r.Now(), Signer: address, GasLimit: 21_000, FeeCap: "2", Tip: "1"}
	return queue.Prompt{ID: id, Revision: revision, Plan: plan}
}
