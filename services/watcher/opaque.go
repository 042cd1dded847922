package watcher

import (
	"context"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
)

// searchOpaque looks for records whose nonce is spent in the blocks that do not list their transactions. A receipt
// that names such a block stands in for its list.
func (w *watcher) searchOpaque(ctx context.Context, spent []store.Versioned) {
	if len(spent) == 0 || !slices.ContainsFunc(w.follower.blocks, (*chain.Block).Opaque) {
		return
	}
	var hashes []common.Hash
	for _, record := range spent {
		for _, attempt := range lifecycle.Attempts(record.Record) {
			hashes = append(hashes, common.HexToHash(attempt.Hash))
		}
	}
	for i, answer := range w.chain.Receipts(ctx, hashes) {
		block := w.follower.at(uint64(answer.Value.BlockNumber))
		if answer.Err == nil && block != nil && block.Hash == answer.Value.BlockHash && block.Opaque() {
			w.follower.place(hashes[i], block)
		}
	}
}

// outsideOpaque reports whether a record's nonce is known to have been spent in none of those blocks. The signer's
// nonce before and after each decides. It goes from the newest, since nodes keep only recent state.
func (w *watcher) outsideOpaque(ctx context.Context, record store.Versioned) bool {
	nonce := record.Try.GetNonce()
	for _, block := range slices.Backward(w.follower.blocks) {
		if !block.Opaque() {
			continue
		}
		before, after := w.chain.NoncesAround(ctx, record.Try.Signer, block)
		if after.Err == nil && uint64(after.Value) <= nonce {
			return true
		}
		if before.Err == nil && uint64(before.Value) > nonce {
			continue
		}
		if again, err := w.chain.BlockByHash(ctx, block.Hash); err == nil && !again.Opaque() {
			w.follower.replace(again)
			return false
		}
		const format = "the nonce of transaction %s is spent, perhaps in block %d, which lists no transactions"
		w.doubt = &chain.Error{Class: chain.NotReady, Message: fmt.Sprintf(format, record.ID(), block.Height())}
		return false
	}
	return true
}
