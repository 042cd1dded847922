package relayer

import (
	"cmp"
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/chain"
)

// manyEvents is about the most that one reading holds in memory.
const manyEvents = 2000

// reader returns all of a messenger's events in final blocks. A node that lacks blocks answers eth_getLogs as if
// they were empty, so a list counts only if it is as long as the messenger's own count of messages says. Where the
// node has no state to count by, or the two differ, the blocks' blooms and receipts decide.
type reader struct {
	chain   *chain.Client
	lineage *chain.Lineage
	logs    *chain.LogReader
	filter  chain.Filter
	counter chain.Message
	// counts remembers the count at some final heights.
	counts map[uint64]uint64
}

func newReader(s *source) *reader {
	client := s.Chains[s.Chain]
	topic, count := s.protocol.Logs()
	filter := chain.Filter{Address: common.HexToAddress(s.Messenger), Topic: topic}
	return &reader{
		chain: client, lineage: client.Lineage(), logs: client.LogReader(filter), filter: filter,
		counter: chain.Message{To: s.Messenger, Data: count}, counts: map[uint64]uint64{},
	}
}

// read returns the events from one block up to another, or up to an earlier one, and the last block that they cover.
func (r *reader) read(ctx context.Context, final *chain.Block, from, to uint64) ([]chain.Event, uint64, error) {
	to = min(to, from+chain.MaxSpan-1)
	wanted, counted := r.between(ctx, final, from, to)
	for counted && wanted > manyEvents && to > from {
		to = from + (to-from)/2
		wanted, counted = r.between(ctx, final, from, to)
	}
	if counted && wanted == 0 {
		return nil, to, nil
	}
	// Each answer is whole up to its last event, since a node lacks only its newest blocks.
	var events []chain.Event
	var tails [][2]uint64
	for next := from; next <= to; {
		part, end, err := r.logs.Read(ctx, next, to)
		if err != nil {
			return nil, 0, err
		}
		for _, event := range part {
			next = max(next, uint64(event.BlockNumber)+1)
		}
		if next <= end {
			tails = append(tails, [2]uint64{next, end})
		}
		if events, next = append(events, part...), end+1; !counted && len(events) >= manyEvents {
			to = end
		}
	}
	switch canonical, err := r.canonical(ctx, final, events); {
	case err != nil:
		return nil, 0, err
	case !canonical, counted && uint64(len(events)) != wanted:
		events, tails = nil, [][2]uint64{{from, to}}
	case counted:
		tails = nil
	}
	more, err := r.walk(ctx, final, tails)
	events = append(events, more...)
	slices.SortStableFunc(events, func(a, b chain.Event) int { return cmp.Compare(a.BlockNumber, b.BlockNumber) })
	return events, to, err
}

// between returns how many messages a range holds, if a node can tell.
func (r *reader) between(ctx context.Context, final *chain.Block, from, to uint64) (uint64, bool) {
	before, ok := r.count(ctx, final, from-1)
	after, alsoOK := r.count(ctx, final, to)
	return after - before, ok && alsoOK && after >= before
}

func (r *reader) count(ctx context.Context, final *chain.Block, height uint64) (uint64, bool) {
	if count, known := r.counts[height]; known {
		return count, true
	}
	block, err := r.lineage.At(ctx, final, height)
	if err != nil {
		return 0, false
	}
	// An empty answer is from before the contract, or from a node that has lost the state. Logs must then tell.
	word, err := r.chain.Simulate(ctx, r.counter, chain.AtHash(block.Hash))
	if err != nil || len(word) != common.HashLength {
		return 0, false
	}
	if len(r.counts) > chain.MaxSpan {
		clear(r.counts)
	}
	r.counts[height] = common.Hash(word).Big().Uint64()
	return r.counts[height], true
}

// canonical reports whether the recent events are from the final block's own ancestors, and not from a dead fork.
func (r *reader) canonical(ctx context.Context, final *chain.Block, events []chain.Event) (bool, error) {
	for _, event := range events {
		if height := uint64(event.BlockNumber); chain.Linked(final, height) {
			if block, err := r.lineage.At(ctx, final, height); err != nil || block.Hash != event.BlockHash {
				return false, err
			}
		}
	}
	return true, nil
}

// walk reads ranges, given in order, block by block.
func (r *reader) walk(ctx context.Context, final *chain.Block, ranges [][2]uint64) (events []chain.Event, err error) {
	if len(ranges) == 0 {
		return nil, nil
	}
	lowest := ranges[0][0]
	block, err := r.lineage.At(ctx, final, ranges[len(ranges)-1][1])
	for _, span := range slices.Backward(ranges) {
		for ; err == nil && block.Height() >= span[0]; block, err = r.lineage.Parent(ctx, block, lowest) {
			if block.Height() > span[1] {
				continue
			}
			found, err := r.chain.EventsIn(ctx, block, r.filter)
			if events = append(events, found...); err != nil || block.Height() == lowest {
				return events, err
			}
		}
	}
	return nil, err
}
