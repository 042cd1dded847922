package watcher

import (
	"context"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

const (
	// fetchBlocks is how many blocks one call for ancestors asks for.
	fetchBlocks = 64
	// maxLeap is the most blocks that are fetched to join a new head to the window. After a longer leap the
	// window starts anew, and grows back only as far as a transaction needs.
	maxLeap = 256
	// spareBlocks are kept before the final one, for attempts that were mined before the view showed them.
	spareBlocks = 8
	// rereadEvery is how often the head is read although its number is the same, to see a reorg of equal length.
	rereadEvery = time.Second
	// lagFor is how long a head that stepped back is put down to a lagging node, before it is believed.
	lagFor = 5 * time.Second
)

// point names a block.
type point struct {
	height uint64
	hash   common.Hash
}

// deepReorg means that a block which was final is no longer on the chain.
type deepReorg struct{ lost point }

func (d deepReorg) Error() string {
	return fmt.Sprintf("block %d (%s) was final, and the chain now has another in its place", d.lost.height,
		d.lost.hash)
}

// follower keeps a window of canonical blocks, and knows which of them are final.
type follower struct {
	window
	chain *chain.Client
	// anchor is the newest block known to be final. Its hash is zero before there is one.
	anchor point
	// anchored says that the window is known to descend from the anchor, where that lies before it.
	anchored bool
	// anchoredTip is the tip for which the anchor was last brought up to date.
	anchoredTip         common.Hash
	readAt, behindSince time.Time
	// eager has the next block's receipts asked for with the head, and far skips asking for the head's number first.
	// Each saves a round trip, and costs calls or bytes.
	eager, far bool
	// receipts are those that came with the head.
	receipts []chain.Receipt
}

func resume(client *chain.Client, handover *recordpb.Chain) *follower {
	return &follower{chain: client, anchor: point{handover.FinalNumber, common.HexToHash(handover.FinalHash)}}
}

// final reports whether a block of the window is final.
func (f *follower) final(height uint64) bool {
	return height <= f.anchor.height && f.has(f.anchor.height, f.anchor.hash)
}

// keepFrom is the first height that is worth keeping, whatever is in flight. The window never grows for it.
func (f *follower) keepFrom() uint64 {
	return max(f.anchor.height-min(f.anchor.height, spareBlocks), f.base().Height())
}

// follow moves the window to the head. While the chain is not busy it skips the blocks in between. After an
// error nothing may be concluded from the window.
func (f *follower) follow(ctx context.Context, now time.Time, busy bool) error {
	f.receipts = nil
	if busy && !f.far && !f.empty() && f.anchoredTip == f.tip().Hash && now.Sub(f.readAt) < rereadEvery {
		if height, err := f.chain.Height(ctx); err != nil || height == f.tip().Height() {
			return err
		}
	}
	extras := chain.Extras{Final: f.far}
	if f.eager && !f.empty() {
		extras.ReceiptsAt = f.tip().Height() + 1
	}
	view, err := f.chain.Look(ctx, extras)
	if err != nil {
		return fmt.Errorf("reading the head: %w", err)
	}
	head := view.Head
	f.receipts = view.Receipts
	if head.Height() < f.anchor.height {
		return fmt.Errorf("the node's head is %d, and block %d was final already", head.Height(), f.anchor.height)
	}
	f.readAt = now
	if err := f.advance(ctx, head, now, busy); err != nil {
		return fmt.Errorf("reading blocks: %w", err)
	}
	if f.anchoredTip == f.tip().Hash {
		return nil
	}
	return f.finalize(ctx, view.Final)
}

func (f *follower) advance(ctx context.Context, head *chain.Block, now time.Time, busy bool) error {
	behind := !f.empty() && head.Hash != f.tip().Hash &&
		(head.Height() < f.base().Height() || f.has(head.Height(), head.Hash))
	if !behind {
		f.behindSince = now
	} else if now.Sub(f.behindSince) < lagFor {
		return nil
	}
	if f.has(head.Height(), head.Hash) {
		f.keep(0, head.Height())
		return nil
	}
	run := []*chain.Block{head}
	join := !f.empty() && (head.Height() <= f.tip().Height()+1 || (busy && head.Height() <= f.tip().Height()+maxLeap))
	oldest := head
	for join && oldest.Height() > f.base().Height() && !f.has(oldest.Height()-1, oldest.Parent) {
		missing := oldest.Height() - 1 - min(oldest.Height()-1, f.tip().Height())
		ancestors, err := f.chain.Ancestors(ctx, oldest.Height(), oldest.Parent, min(max(missing, 1), fetchBlocks))
		if err != nil {
			return err
		}
		run = append(run, ancestors...)
		oldest = run[len(run)-1]
	}
	if oldest.Height() == 0 || !f.has(oldest.Height()-1, oldest.Parent) {
		f.anchored = false
	}
	f.splice(run)
	return nil
}

// finalize checks that the chain still holds the anchor, and moves that to the newest final block.
// Tagged is that block, if it is at hand.
func (f *follower) finalize(ctx context.Context, tagged *chain.Block) (err error) {
	var height uint64
	var hash common.Hash
	if tagged != nil {
		height, hash = tagged.Height(), tagged.Hash
	} else if height, hash, err = f.chain.Final(ctx, f.tip().Height()); err != nil {
		return err
	}
	holds, err := f.holdsAnchor(ctx)
	lost := err == nil && !holds && height >= f.anchor.height
	if lost {
		from := point{height, hash}
		if hash == (common.Hash{}) {
			from = point{f.tip().Height(), f.tip().Hash}
		}
		lost, err = f.forksBeforeAnchor(ctx, from)
	}
	switch {
	case err != nil:
		return err
	case lost:
		return deepReorg{f.anchor}
	case !holds:
		// Until the other block is final too, this may be one node that is stuck on a dead fork.
		return fmt.Errorf("the node's chain lacks block %d (%s), which was final", f.anchor.height, f.anchor.hash)
	}
	block := f.at(height)
	if hash != (common.Hash{}) && height >= f.base().Height() && !f.has(height, hash) {
		// The tag came from a node that is ahead of the window, or on another fork. The next poll asks again.
		return nil
	}
	if block != nil && height >= f.anchor.height {
		f.anchor = point{height, block.Hash}
	}
	f.anchoredTip = f.tip().Hash
	return nil
}

// forksBeforeAnchor follows a block's own parents, since an answer by tag or by height may be from a node on a dead
// fork.
func (f *follower) forksBeforeAnchor(ctx context.Context, block point) (bool, error) {
	for block.height > f.anchor.height {
		run, err := f.chain.Ancestors(ctx, block.height+1, block.hash, min(block.height-f.anchor.height, fetchBlocks))
		if err != nil {
			return false, err
		}
		block = point{block.height - uint64(len(run)), run[len(run)-1].Parent}
	}
	return block != f.anchor, nil
}

func (f *follower) holdsAnchor(ctx context.Context) (bool, error) {
	switch {
	case f.anchor.hash == (common.Hash{}):
		return true, nil
	case f.anchor.height >= f.base().Height():
		f.anchored = f.has(f.anchor.height, f.anchor.hash)
	case f.anchor.height+1 == f.base().Height():
		f.anchored = f.base().Parent == f.anchor.hash
	case !f.anchored:
		block, err := f.chain.BlockAt(ctx, f.anchor.height)
		if err != nil {
			return false, fmt.Errorf("reading block %d: %w", f.anchor.height, err)
		}
		f.anchored = block.Hash == f.anchor.hash
	}
	return f.anchored, nil
}

// cover makes the window start at a height, or takes one step towards that, and reports whether it grew.
func (f *follower) cover(ctx context.Context, from uint64) (bool, error) {
	base := f.base()
	if from >= base.Height() {
		f.keep(min(from, f.tip().Height()), f.tip().Height())
		return false, nil
	}
	ancestors, err := f.chain.Ancestors(ctx, base.Height(), base.Parent, min(base.Height()-from, fetchBlocks))
	if err != nil {
		return false, fmt.Errorf("reading earlier blocks: %w", err)
	}
	// The final block, or the anchor, may be among them.
	f.insert(0, ancestors)
	f.anchoredTip = common.Hash{}
	return true, nil
}
