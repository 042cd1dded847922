package doctor

import (
	"context"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/mesh"
)

func (r *Report) seals(ctx context.Context, m *mesh.Mesh) {
	if err := m.CheckSeals(); err != nil {
		r.fail("seals", err.Error(), "give these settings the keys that the services have")
		return
	}
	if m.Seals == nil {
		r.warn("seals", "they are off, so whoever can write to NATS can have anything signed that the policy allows",
			"stop the services, run: txmesh seals on, and start them again; unfinished work goes on")
		return
	}
	if _, err := m.Marks.Revoked(ctx); err != nil {
		r.fail("seals", err.Error(), "check data-dir, or seals.vault-mount and what this login may read in it")
		return
	}
	r.ok("seals", "they are on")
}

// rules returns the controls, as far as they can be read.
func (r *Report) rules(cfg *config.Config) *controls.Rules {
	rules, err := cfg.ReadRules()
	if err != nil {
		r.fail("controls", err.Error(), "mend it; a running mesh keeps its earlier rules, and a stopped one does not start")
		return new(controls.Rules)
	}
	if rules.Summary != "" {
		r.ok("rules", rules.Summary)
	}
	return rules.Controls
}

func (r *Report) oracle(ctx context.Context, client *chain.Client, oracle string) {
	if oracle == "" {
		return
	}
	anyone := []string{oracle}
	if _, err := client.Screen(ctx, oracle, anyone).Among(anyone); err != nil {
		r.fail("controls.oracles."+client.Name, err.Error(), "correct its address; payments wait until it answers")
		return
	}
	r.ok("controls.oracles."+client.Name, "it answers")
}
