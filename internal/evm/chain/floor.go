package chain

import (
	"context"
	"math/big"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/store"
)

// FloorOf reads a stored floor.
func FloorOf(stored *recordpb.Floor) fees.Floor {
	return fees.Floor{
		Tip: units.Stored(stored.Tip), LearnedAt: stored.LearnedAt.AsTime(), Confirmations: stored.Confirmations,
	}
}

// UseFloors has each chain's market apply the floor that any process has stored. It must come before any use.
func (s Set) UseFloors(records *store.Store, now func() time.Time) {
	for name, client := range s {
		client.floor = func() *big.Int { return FloorOf(store.Floors.Get(records, name).Value).At(now()) }
	}
}

// SuggestedTips returns those that the node gives of its two suggestions: a tip, and a price less the base fee.
func (c *Client) SuggestedTips(ctx context.Context, base *big.Int) (tips []*big.Int) {
	var b batch
	var p prices
	p.askSuggestion(&b)
	b.send(ctx, c)
	if tip, err := p.tip.get(); err == nil {
		tips = append(tips, tip.ToInt())
	}
	if price, err := p.price.get(); err == nil {
		tips = append(tips, new(big.Int).Sub(price.ToInt(), base))
	}
	return tips
}
