package relayer

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

// mayBeCut is the fewest logs at which a provider may have cut its answer short without a word.
const mayBeCut = 1000

var transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))

// transferReader returns all of a token's transfers in final blocks. A token does not count them, so a list of logs is
// held against the blocks' blooms, and receipts decide where the two disagree.
type transferReader struct {
	chain  *chain.Client
	logs   *chain.LogReader
	filter chain.Filter
}

func newTransferReader(client *chain.Client, contract string) *transferReader {
	filter := chain.Filter{Address: common.HexToAddress(contract), Topic: transferTopic}
	return &transferReader{chain: client, logs: client.LogReader(filter), filter: filter}
}

// read takes an unbroken run of blocks, oldest first.
func (r *transferReader) read(ctx context.Context, blocks []*chain.Block) ([]chain.Event, error) {
	blocks = slices.DeleteFunc(slices.Clone(blocks), r.filter.Excludes)
	if len(blocks) == 0 {
		return nil, nil
	}
	listed, doubted, err := r.list(ctx, blocks[0].Height(), blocks[len(blocks)-1].Height())
	if err != nil {
		return nil, err
	}
	var all []chain.Event
	for _, block := range blocks {
		events := listed[block.Hash]
		if len(events) == 0 || doubted[block.Hash] {
			if events, err = r.chain.EventsIn(ctx, block, r.filter); err != nil {
				return nil, err
			}
		}
		slices.SortStableFunc(events, func(a, b chain.Event) int { return int(a.Index) - int(b.Index) })
		all = append(all, events...)
	}
	return all, nil
}

// list returns the logs by their blocks' hashes, and the blocks in which a long answer has ended.
func (r *transferReader) list(
	ctx context.Context, from, to uint64,
) (listed map[common.Hash][]chain.Event, doubted map[common.Hash]bool, err error) {
	listed, doubted = map[common.Hash][]chain.Event{}, map[common.Hash]bool{}
	type place struct {
		block, transaction common.Hash
		index              uint64
	}
	seen := map[place]bool{}
	for from <= to {
		events, end, err := r.logs.Read(ctx, from, to)
		if err != nil {
			return nil, nil, err
		}
		for _, event := range events {
			// A log that a node gives twice would be two deposits.
			if at := (place{event.BlockHash, event.Transaction, uint64(event.Index)}); !seen[at] {
				seen[at] = true
				listed[event.BlockHash] = append(listed[event.BlockHash], event)
			}
		}
		if len(events) >= mayBeCut {
			doubted[events[len(events)-1].BlockHash] = true
		}
		from = end + 1
	}
	return listed, doubted, nil
}
