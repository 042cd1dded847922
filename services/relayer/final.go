package relayer

import (
	"context"
	"time"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

const (
	// distantBlocks is how far behind the head finality must be for a message to be in no hurry.
	distantBlocks = 16
	// longestRest is the longest that the final block of such a chain goes unread.
	longestRest = time.Minute
)

// finalReader reads a source's final block. Where a message waits long for finality anyway, one reading serves for
// half of that time.
type finalReader struct {
	chain   *chain.Client
	lineage *chain.Lineage
	block   *chain.Block
	until   time.Time
	// head is the chain's height at headAt, when the final block was so many behind.
	head, behind uint64
	headAt       time.Time
}

func (r *finalReader) read(ctx context.Context) (*chain.Block, error) {
	now := time.Now()
	if now.Before(r.until) {
		return r.block, nil
	}
	final, err := r.lineage.Final(ctx)
	if err != nil {
		return nil, err
	}
	r.block = final
	if r.behind < distantBlocks && now.Sub(r.headAt) < longestRest/4 {
		return final, nil
	}
	head := final.Height() + r.chain.Finality.Depth - 1
	if r.chain.Finality.Tag != "" {
		if head, err = r.chain.Height(ctx); err != nil {
			return nil, err
		}
	}
	r.behind = head - min(head, final.Height())
	if r.behind >= distantBlocks && !r.headAt.IsZero() && head >= r.head {
		// Blocks come no faster than this.
		blockTime := min(now.Sub(r.headAt)/time.Duration(head-r.head+1), longestRest)
		r.until = now.Add(min(blockTime*time.Duration(min(r.behind, 1<<20))/2, longestRest))
	}
	r.head, r.headAt = head, now
	return final, nil
}
