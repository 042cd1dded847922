package signer

import (
	"errors"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
)

func TestAPlanInAPromptHoldsOnlyWhileItIsCurrent(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*rig, *queue.Plan)
		want      string
	}{
		"as it was made": {func(*rig, *queue.Plan) {}, "0"},
		"after another replica has claimed a nonce": {func(r *rig, _ *queue.Plan) {
			other := r.Pay(1, "1")
			prompts := []queue.Prompt{r.promptWithPlan(other.ID(), other.Revision)}
			_, err := r.replica(r.Bus.Following()).step(t.Context(), prompts)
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

func TestAPlanInAPromptEndsNoHold(t *testing.T) {
	t.Parallel()
	r := start(t)
	held := r.Pay(0, "1", func(record *lifecycle.Record) bool {
		return lifecycle.Hold(record, recordpb.Hold_HOLD_TOKEN, "its token is paused")
	})
	_, err := r.signer.step(t.Context(), []queue.Prompt{r.promptWithPlan(held.ID(), held.Revision)})
	bustest.Check(t, err)
	r.nonces("queued")
}

func TestAPlanThatLosesToOneForAnotherKeyLeavesNoGap(t *testing.T) {
	t.Parallel()
	r := start(t)
	record := r.Pay(0, "1")
	_, err := r.replica(r.Bus.Store()).Apply(t.Context(), []store.Versioned{record}, r.Signed(bustest.Address(9), 7))
	bustest.Check(t, err)
	_, err = r.signer.step(t.Context(), []queue.Prompt{r.promptWithPlan(record.ID(), record.Revision)})
	bustest.Check(t, err)

	r.Pay(1, "1", servicetest.Planned(address))
	bustest.Check(t, r.sign(1))
	r.lane("next=1 holes=[] today=1")
}

func TestAPlanThatWaitsForTheArchiveLeavesNoGap(t *testing.T) {
	t.Parallel()
	r := start(t)
	first := r.Pay(0, "1")
	r.Pay(1, "1")
	r.Change(1, servicetest.Planned(address))
	bustest.Check(t, r.Mark(t.Context()))
	prompts := append([]queue.Prompt{r.promptWithPlan(first.ID(), first.Revision)}, r.Prompts("", 1)...)
	if _, err := r.signer.step(t.Context(), prompts); !errors.Is(err, store.ErrNoArchive) {
		t.Fatalf("the step's error is %v", err)
	}
	r.nonces("queued 0")
}

func (r *rig) promptWithPlan(id string, revision uint64) queue.Prompt {
	plan := &queue.Plan{At: r.Now(), Signer: address, GasLimit: 21_000, FeeCap: "2", Tip: "1"}
	return queue.Prompt{ID: id, Revision: revision, Plan: plan}
}
