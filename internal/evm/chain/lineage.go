package chain

import (
	"context"
	"fmt"
	"maps"

	"github.com/ethereum/go-ethereum/common"
)

// linkedBlocks is how far before the final block a height is reached through parents' hashes. An earlier one is
// asked for by its number: only a node that has been stuck on a dead fork for that long could answer wrongly.
const linkedBlocks = 256

const (
	// worthJumping is the least distance at which asking the EVM for an ancestor costs fewer calls than the blocks.
	worthJumping = 4
	// freeJumps is how many short ones are made for one final block. More suggest that most blocks will be needed.
	freeJumps = 8
)

// Lineage finds final blocks by their hashes, so that a node on a dead fork cannot put in one of its own.
// It is for one goroutine.
type Lineage struct {
	chain  *Client
	blocks map[common.Hash]*Block
	// top is the highest block that is kept.
	top uint64
	// jumps holds the ancestors that were reached without the blocks in between.
	jumps map[jump]*Block
	// shallow says that the EVM was last found to see no further back than BLOCKHASH does.
	shallow bool
}

type jump struct {
	from common.Hash
	to   uint64
}

// Lineage starts one.
func (c *Client) Lineage() *Lineage {
	return &Lineage{chain: c, blocks: map[common.Hash]*Block{}, jumps: map[jump]*Block{}}
}

// Final returns the newest final block.
func (l *Lineage) Final(ctx context.Context) (*Block, error) {
	tag, depth := l.chain.Finality.Tag, l.chain.Finality.Depth
	if tag != "" {
		depth = 1
	} else {
		tag = Latest
	}
	head, err := l.chain.Block(ctx, tag)
	if err != nil {
		return nil, fmt.Errorf("reading the %s block: %w", tag, err)
	}
	maps.DeleteFunc(l.jumps, func(j jump, _ *Block) bool { return j.from != head.Hash })
	final, err := l.Ancestor(ctx, head, head.Height()-min(head.Height(), depth-1))
	if err != nil {
		return nil, err
	}
	l.blocks[head.Hash], l.top = head, head.Height()
	maps.DeleteFunc(l.blocks, func(_ common.Hash, block *Block) bool {
		return block.Height()+linkedBlocks < final.Height()
	})
	return final, nil
}

// Linked reports whether At reaches a height through hashes.
func Linked(final *Block, height uint64) bool { return height+linkedBlocks >= final.Height() }

// At returns the canonical block at a height, which must not be above a final block's.
func (l *Lineage) At(ctx context.Context, final *Block, height uint64) (*Block, error) {
	if Linked(final, height) {
		return l.Ancestor(ctx, final, height)
	}
	block, err := l.chain.BlockAt(ctx, height)
	if err != nil {
		return nil, fmt.Errorf("reading block %d: %w", height, err)
	}
	return block, nil
}

// Ancestor returns a block's own ancestor at a height.
func (l *Lineage) Ancestor(ctx context.Context, block *Block, height uint64) (_ *Block, err error) {
	mayJump := true
	for err == nil && block.Height() > height {
		if mayJump && l.blocks[block.Parent] == nil {
			if ancestor := l.jump(ctx, block, height); ancestor != nil {
				block = ancestor
				continue
			}
			mayJump = false
		}
		block, err = l.Parent(ctx, block, height)
	}
	return block, err
}

// jump returns the ancestor at a height or one on the way there, without the blocks in between, or else nil.
func (l *Lineage) jump(ctx context.Context, block *Block, height uint64) *Block {
	wanted, distance := jump{block.Hash, height}, block.Height()-height
	if known := l.jumps[wanted]; known != nil {
		return known
	}
	if distance < worthJumping || (len(l.jumps) >= freeJumps && distance < maxBatch) {
		return nil
	}
	// The head's state is the one that every node has, but BLOCKHASH may not reach from there.
	var hash common.Hash
	var found bool
	if !l.shallow {
		hash, found = l.chain.ancestorHash(ctx, block, height, Latest)
	}
	if !found {
		height = block.Height() - min(distance, blockhashReach)
		hash, found = l.chain.ancestorHash(ctx, block, height, AtHash(block.Hash))
		l.shallow = found
	}
	if !found {
		return nil
	}
	ancestor := l.blocks[hash]
	if ancestor == nil {
		ancestor, _ = l.chain.BlockByHash(ctx, hash)
	}
	if ancestor == nil || ancestor.Height() != height {
		return nil
	}
	l.blocks[hash], l.jumps[wanted] = ancestor, ancestor
	return ancestor
}

// Parent returns a block's parent. If it must ask for that, it asks for some before it too, down to a height.
func (l *Lineage) Parent(ctx context.Context, block *Block, downTo uint64) (*Block, error) {
	if l.blocks[block.Parent] == nil {
		if block.Height() > l.top+1 {
			downTo = max(downTo, l.top+1)
		}
		run, err := l.chain.Ancestors(ctx, block.Height(), block.Parent, min(block.Height()-downTo, maxBatch))
		if err != nil {
			return nil, err
		}
		for _, ancestor := range run {
			l.blocks[ancestor.Hash] = ancestor
		}
	}
	return l.blocks[block.Parent], nil
}
