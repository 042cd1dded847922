package watcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
)

func blockOf(record store.Versioned) point {
	certificate := record.Try.Inclusion.Certificate
	return point{certificate.BlockNumber, common.HexToHash(certificate.BlockHash)}
}

// confirmEarlier deals with the records that were mined before the window. The blocks in between are not read, unless
// a record's block seems to be gone: only the window withdraws an inclusion.
func (w *watcher) confirmEarlier(ctx context.Context, round *round) {
	f := w.follower
	if len(round.earlier) == 0 {
		f.astray = false
		return
	}
	slices.SortStableFunc(round.earlier, func(a, b store.Versioned) int {
		return cmp.Compare(blockOf(b).height, blockOf(a).height)
	})
	lowest := blockOf(round.earlier[len(round.earlier)-1]).height
	top, final := f.finalThrough()
	lineage := w.chain.Lineage()
	for _, record := range round.earlier {
		mined := blockOf(record)
		if f.astray || mined.height > final {
			round.await(mined.height)
			continue
		}
		var err error
		if top, err = descend(ctx, lineage, top, mined.height, lowest); err != nil {
			w.doubt, w.blind = fmt.Errorf("finding the final block %d: %w", mined.height, err), true
			round.await(mined.height)
			return
		}
		if top.Hash != mined.hash {
			f.astray = true
			continue
		}
		f.rely(mined)
		round.final = true
		w.prove(round, record, func(r *lifecycle.Record) bool { return lifecycle.Finalize(r, mined.hash.Hex()) })
	}
	if f.astray {
		round.need = min(round.need, lowest)
	}
}

// descend returns a block's ancestor. Where that is its parent, the blocks down to lowest will be needed too.
func descend(ctx context.Context, lineage *chain.Lineage, block *chain.Block, to, lowest uint64) (*chain.Block, error) {
	if block.Height() == to+1 {
		return lineage.Parent(ctx, block, lowest)
	}
	return lineage.Ancestor(ctx, block, to)
}
