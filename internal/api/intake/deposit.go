package intake

import (
	"context"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// claimRounds bounds how often a redeem is tried against others of the same deposit.
const claimRounds = 50

func depositID(id *string) error {
	if *id == "" {
		return nil
	}
	// Spaces alone must not pass for no deposit, which would lift its limit.
	given := *id
	*id = strings.ToLower(strings.TrimSpace(given))
	if !queue.ValidID.MatchString(*id) {
		return invalid("redeem.deposit", "%s is not a deposit's id", units.Quote(given))
	}
	return nil
}

func namesDeposit(request *Request) bool { return request.GetRedeem().GetDeposit() != "" }

// admitDeposit checks a redeem against the deposit that it names, if any.
func (a *admission) admitDeposit(ctx context.Context, r *lifecycle.Record, now time.Time) error {
	request := r.Transaction.Request
	if !namesDeposit(request) {
		return nil
	}
	if _, err := a.Deposits.Claim(ctx, r); err != nil {
		return err
	}
	// A block's time need not follow our clock, so it cannot clear a deposit of having come before the restore.
	if store.Recoveries.Get(a.Flow.Store, request.Chain).Value.Stage == store.Recovering {
		lifecycle.Doubt(r, "its deposit may have been redeemed after the backup that the mesh was restored from; an "+
			"operator must say if it was", now)
	}
	return nil
}

// createRedeem stores a redeem together with its claim on a deposit. It returns the record that then has its id.
func (in *Intake) createRedeem(ctx context.Context, r *lifecycle.Record) ([]store.Versioned, error) {
	for range claimRounds {
		claim, err := in.Deposits.Claim(ctx, r)
		if err != nil {
			return nil, err
		}
		batch := in.Flow.Batch()
		batch.Create(r)
		won, twins, err := batch.Commit(ctx, claim)
		if len(won)+len(twins) > 0 || err != nil {
			return append(won, twins...), err
		}
	}
	return nil, flow.ErrContended
}
