package watcher

import (
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

// window is an unbroken run of blocks, each the parent of the next, that ends at the head.
type window struct {
	blocks []*chain.Block
	// heights says which block holds each transaction.
	heights map[common.Hash]uint64
	// unlisted says the same of transactions that an opaque block is known to hold.
	unlisted map[common.Hash]point
}

func (w *window) empty() bool        { return len(w.blocks) == 0 }
func (w *window) base() *chain.Block { return w.blocks[0] }
func (w *window) tip() *chain.Block  { return w.blocks[len(w.blocks)-1] }

// at returns nil for a height outside the window.
func (w *window) at(height uint64) *chain.Block {
	if w.empty() || height < w.base().Height() || height > w.tip().Height() {
		return nil
	}
	return w.blocks[height-w.base().Height()]
}

func (w *window) has(height uint64, hash common.Hash) bool {
	block := w.at(height)
	return block != nil && block.Hash == hash
}

// find returns the block that holds a transaction, or nil.
func (w *window) find(hash common.Hash) *chain.Block {
	if height, ok := w.heights[hash]; ok {
		return w.at(height)
	}
	if p, ok := w.unlisted[hash]; ok && w.has(p.height, p.hash) {
		return w.at(p.height)
	}
	return nil
}

// place notes that an opaque block holds a transaction.
func (w *window) place(hash common.Hash, block *chain.Block) {
	w.unlisted[hash] = point{block.Height(), block.Hash}
}

// replace puts a fuller reading of a block in its place.
func (w *window) replace(block *chain.Block) {
	if !w.has(block.Height(), block.Hash) {
		return
	}
	w.blocks[block.Height()-w.base().Height()] = block
	for _, hash := range block.Transactions {
		w.heights[hash] = block.Height()
	}
}

// keep drops the blocks outside a range of heights.
func (w *window) keep(from, to uint64) {
	maps.DeleteFunc(w.unlisted, func(_ common.Hash, p point) bool { return p.height < from || p.height > to })
	w.blocks = slices.DeleteFunc(w.blocks, func(block *chain.Block) bool {
		if block.Height() >= from && block.Height() <= to {
			return false
		}
		for _, hash := range block.Transactions {
			delete(w.heights, hash)
		}
		return true
	})
}

// splice makes a linked run, given newest first, the window's end. The older blocks stay only if it links to them.
func (w *window) splice(newestFirst []*chain.Block) {
	oldest := newestFirst[len(newestFirst)-1]
	if oldest.Height() > 0 && w.has(oldest.Height()-1, oldest.Parent) {
		w.keep(0, oldest.Height()-1)
	} else {
		*w = window{heights: map[common.Hash]uint64{}, unlisted: map[common.Hash]point{}}
	}
	w.insert(len(w.blocks), newestFirst)
}

func (w *window) insert(place int, newestFirst []*chain.Block) {
	run := slices.Clone(newestFirst)
	slices.Reverse(run)
	w.blocks = slices.Insert(w.blocks, place, run...)
	for _, block := range run {
		for _, hash := range block.Transactions {
			w.heights[hash] = block.Height()
		}
	}
}
