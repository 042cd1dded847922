package replacer

import (
	"context"
	"math/big"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
)

// wantedTip returns the floor that a lane's refusals show, or nil if they show none that the market lacks.
func (r replacer) wantedTip(ctx context.Context, unmined []store.Versioned, state reading) *big.Int {
	var highest *fees.Underbid
	for _, record := range unmined {
		newest := lifecycle.Newest(record.Record)
		offer := lifecycle.FeesOf(newest)
		// What loses to another transaction at its nonce says nothing of the chain.
		cause := lifecycle.Due(record.Record, r.chain.Rules(), false, state.head.Height(), r.Now())
		underbid := cause == lifecycle.Underpriced && chain.Classify(0, newest.Refusal) == chain.Underpriced
		if underbid && (highest == nil || offer.Tip.Cmp(highest.Offer.Tip) > 0) {
			highest = &fees.Underbid{Offer: offer, Gas: newest.GasLimit, Words: newest.Refusal}
		}
	}
	if highest == nil {
		return nil
	}
	highest.Suggested = r.chain.SuggestedTips(ctx, state.Market.Base)
	return state.Market.WantedTip(*highest, r.chain.MaxFee)
}

// shareFloor stores a floor for every process. If another replica comes first, its floor will do.
func (r replacer) shareFloor(ctx context.Context, tip *big.Int) error {
	document := store.Floors.Get(r.Store, r.chain.Name)
	floor := chain.FloorOf(document.Value).Raised(tip, r.Now())
	document.Value = &recordpb.Floor{
		Tip: tip.String(), LearnedAt: timestamppb.New(floor.LearnedAt), Confirmations: floor.Confirmations,
	}
	won, err := store.Floors.Put(ctx, r.Store, document)
	if won {
		r.Log.Info("the nodes want a higher tip than recent blocks paid", "chain", r.chain.Name, "wei", tip)
	}
	return err
}
