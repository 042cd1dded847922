package gateway

import (
	"cmp"
	"context"
	"fmt"

	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// SpeedUpTransaction answers with a hold at once, which says if the higher price is in vain.
func (a *api) SpeedUpTransaction(
	ctx context.Context, request *txmeshv1.SpeedUpTransactionRequest,
) (*txmeshv1.Transaction, error) {
	record, err := a.change(ctx, request.Id, "speed-up", lifecycle.SpeedUp)
	if err != nil {
		return nil, err
	}
	snapshot := a.situation.Snapshot()
	around := snapshot.Around(ctx, record.Record, true)
	tx := snapshot.Explain(record.Record, around)
	if code := tx.Hold.GetCode(); code != explain.BehindNonce && code != explain.LaneFull {
		return tx, nil
	}
	// Those that hold it up are the first of its lane, and any that the market outbids.
	for i, ahead := range snapshot.Ahead(cmp.Or(around.Pack, record.Record)) {
		if i > 0 && !explain.IsOutbid(ahead.Record, around) {
			continue
		}
		futile, err := a.speedUpAhead(ctx, snapshot.OwnID(record.Client, ahead.Record))
		if err != nil {
			return nil, err
		}
		if futile != "" && tx.Hold.SpeedUpFutile == "" {
			tx.Hold.SpeedUpFutile = fmt.Sprintf("nonce %d must be mined first, and %s", ahead.Try.GetNonce(), futile)
		}
	}
	return tx, nil
}

// speedUpAhead speeds up one of the caller's transactions, or says why it may not. Another client's has no id.
func (a *api) speedUpAhead(ctx context.Context, id string) (futile string, err error) {
	if id == "" {
		return "is not this client's to speed up", nil
	}
	_, err = a.change(ctx, id, "speed-up", lifecycle.SpeedUp)
	if fault.Is(err, fault.Forbidden) || fault.Is(err, fault.Precondition) {
		return "cannot be sped up: " + err.Error(), nil
	}
	return "", err
}
