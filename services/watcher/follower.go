package watcher

import (
	"cmp"
	"context"
	"fmt"
	"math"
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
	// A block with the finality tag that is distantBlocks behind is asked for only every distantEvery.
	distantBlocks = 16
	distantEvery  = 2 * time.Second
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
	// brokenSince is when the blocks before the head first could not be read.
	brokenSince time.Time
	// finalHeight is the newest final block's, also where that lies before the window. Tagged is that block, as read at
	// taggedAt, on a chain with a finality tag.
	finalHeight uint64
	tagged      *chain.Block
	taggedAt    time.Time
	// latest is the highest block with a record that is not final. Astray says that it, or another such block before
	// the window, may be gone.
	latest point
	astray bool
	// announced says that the node has told of a new head.
	announced bool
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

// finalThrough returns a block from which the final ones before the window descend, and the height up to which they
// are final.
func (f *follower) finalThrough() (*chain.Block, uint64) {
	switch {
	case f.final(f.base().Height()):
		return f.at(f.anchor.height), f.anchor.height
	case f.chain.Finality.Tag == "":
		return f.tip(), f.tip().Height() - min(f.tip().Height(), f.chain.Finality.Depth-1)
	case f.tagged != nil && f.tagged.Height() < f.base().Height():
		return f.tagged, f.tagged.Height()
	}
	return nil, 0
}

// rely makes a block before the window, which is known to be final, the anchor.
func (f *follower) rely(final point) {
	if final.height > f.anchor.height {
		f.anchor, f.anchored = final, false
	}
}

// finalAge is how far the block with the finality tag is behind the tip, by their own clock.
func (f *follower) finalAge() time.Duration {
	if f.tagged == nil || f.tagged.Time > f.tip().Time {
		return 0
	}
	return time.Duration(min(f.tip().Time-f.tagged.Time, math.MaxInt32)) * time.Second
}

// taggedWillDo reports whether finality is so distant that the last reading of it is recent enough.
func (f *follower) taggedWillDo(now time.Time) bool {
	return f.tagged != nil && f.tagged.Height()+distantBlocks <= f.tip().Height() && now.Sub(f.taggedAt) < distantEvery
}

// current reports whether only a new head can teach it anything.
func (f *follower) current(now time.Time) bool {
	return !f.empty() && (f.anchoredTip == f.tip().Hash || f.taggedWillDo(now))
}

// follow moves the window to the head. While the chain is not busy it skips the blocks in between. After an
// error nothing may be concluded from the window.
func (f *follower) follow(ctx context.Context, now time.Time, busy bool) error {
	f.receipts = nil
	if busy && !f.far && !f.announced && f.current(now) && now.Sub(f.readAt) < rereadEvery {
		if height, err := f.chain.Height(ctx); err != nil || height == f.tip().Height() {
			return err
		}
	}
	extras := chain.Extras{Final: busy && f.far && !f.taggedWillDo(now)}
	if f.eager && !f.empty() {
		extras.ReceiptsAt = f.tip().Height() + 1
	}
	view, err := f.chain.Look(ctx, extras)
	if err != nil {
		return fmt.Errorf("reading the head: %w", err)
	}
	head := view.Head
	if head.Height() < f.anchor.height {
		return fmt.Errorf("the node's head is %d, and block %d was final already", head.Height(), f.anchor.height)
	}
	f.readAt, f.receipts = now, view.Receipts
	if err := f.advance(ctx, head, now, busy); err != nil {
		return fmt.Errorf("reading blocks: %w", err)
	}
	if view.Final != nil {
		f.tagged, f.taggedAt = view.Final, now
	}
	if f.anchoredTip == f.tip().Hash && (view.Final == nil || view.Final.Height() == f.finalHeight) {
		return nil
	}
	return f.finalize(ctx, now, view.Final != nil)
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
		if err != nil && f.givesUp(err, now) {
			break
		}
		if err != nil {
			return err
		}
		run = append(run, ancestors...)
		oldest = run[len(run)-1]
	}
	if oldest.Height() == 0 || !f.has(oldest.Height()-1, oldest.Parent) {
		f.anchored = false
	}
	f.brokenSince = time.Time{}
	f.splice(run)
	return nil
}

// givesUp reports whether the window must start anew, after a block that no node gives in a form that links.
func (f *follower) givesUp(err error, now time.Time) bool {
	if class := chain.ClassOf(err); class == chain.Unreachable || class == chain.RateLimited {
		return false
	}
	f.brokenSince = cmp.Or(f.brokenSince, now)
	return now.Sub(f.brokenSince) >= lagFor
}

// finalize checks that the chain still holds the anchor, and moves that to the newest final block.
// Fresh says that the tagged block came with the head.
func (f *follower) finalize(ctx context.Context, now time.Time, fresh bool) error {
	height := f.tip().Height() - min(f.tip().Height(), f.chain.Finality.Depth-1)
	var hash common.Hash
	if tag := f.chain.Finality.Tag; tag != "" {
		if !fresh && !f.taggedWillDo(now) {
			tagged, err := f.chain.Block(ctx, tag)
			if err != nil {
				return fmt.Errorf("the %s block: %w", tag, err)
			}
			f.tagged, f.taggedAt = tagged, now
		}
		height, hash = f.tagged.Height(), f.tagged.Hash
	}
	if err := f.checkLatest(ctx); err != nil {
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
	f.finalHeight = height
	if f.tagged == nil || f.taggedAt.Equal(now) {
		f.anchoredTip = f.tip().Hash
	}
	return nil
}

// checkLatest looks for a reorg in the blocks that the window has leapt over. If the latest block with a record is
// still there, so are those before it, and the anchor. A wrong answer delays the news, and makes nothing final.
func (f *follower) checkLatest(ctx context.Context) error {
	if f.anchored || f.astray || f.latest.height <= f.anchor.height || f.latest.height >= f.base().Height() {
		return nil
	}
	hash := f.base().Parent
	if f.latest.height+1 < f.base().Height() {
		block, err := f.chain.BlockAt(ctx, f.latest.height)
		if err != nil {
			return fmt.Errorf("reading block %d: %w", f.latest.height, err)
		}
		hash = block.Hash
	}
	f.anchored = hash == f.latest.hash
	f.astray = !f.anchored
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
