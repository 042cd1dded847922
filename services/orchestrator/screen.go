package orchestrator

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/flow"
)

// oraclePause is how long a request waits after the oracle has given no answer about it.
const oraclePause = 2 * time.Second

// screen gives each candidate's try the sealed answer of the chain's oracle, for the signer to act on. It returns the
// candidates that have their answer or need none. The others wait.
func (p *planner) screen(ctx context.Context, batch *flow.Batch, candidates []*candidate) []*candidate {
	rules := p.Rules.Get().Controls
	oracle := rules.Chains[p.chain.Name].Oracle
	if oracle == "" {
		return candidates
	}
	parties := map[*candidate][]string{}
	var all []string
	for _, c := range candidates {
		if !c.ahead && rules.OracleOf(c.record.Record) != "" {
			parties[c] = rules.EffectOf(c.record.Record, c.try.Signer).Parties()
			all = append(all, parties[c]...)
		}
	}
	askedAt := timestamppb.New(p.Now())
	screened := p.chain.Screen(ctx, oracle, all)
	return slices.DeleteFunc(candidates, func(c *candidate) bool {
		own, asked := parties[c]
		listed, err := screened.Among(own)
		if err != nil {
			c.NotBefore = p.Now().Add(oraclePause)
			batch.Decide(c.record, func(r *lifecycle.Record) bool {
				return lifecycle.Hold(r, recordpb.Hold_HOLD_ORACLE, err.Error())
			})
		} else if asked {
			c.try.Screening = &recordpb.Screening{Oracle: oracle, At: askedAt, Listed: listed}
			p.Seals.SealScreening(c.record.Record, c.try)
		}
		return err != nil
	})
}
