package relayer

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/protocol"
)

// fewBlocks is how many headers cost no more than asking for a count and for logs.
const fewBlocks = 3

// manyEvents is about the most that one reading holds in memory.
const manyEvents = 2000

// reader returns all of a messenger's events in final blocks. A node that lacks blocks answers eth_getLogs as if
// they were empty, so a list counts only if it is as long as the messenger's own count of messages says. Where the
// node has no state to count by, the messages' own numbers tell. If neither agrees, blooms and receipts decide.
type reader struct {
	protocol protocol.Protocol
	numbers  *numbering
	chain    *chain.Client
	lineage  *chain.Lineage
	logs     *chain.LogReader
	filter   chain.Filter
	counter  chain.Message
	// counts remembers the count at some final blocks.
	counts map[common.Hash]uint64
}

func newReader(s *source) *reader {
	client := s.Chains[s.Chain]
	logs := s.protocol.Logs()
	filter := chain.Filter{Address: common.HexToAddress(s.Messenger), Topic: logs.Topic}
	r := &reader{
		protocol: s.protocol,
		chain:    client,
		lineage:  client.Lineage(),
		logs:     client.LogReader(filter),
		filter:   filter,
		counter:  chain.Message{To: s.Messenger, Data: logs.Count},
		counts:   map[common.Hash]uint64{},
	}
	r.numbers = &numbering{reader: r, page: r.logs.Read}
	return r
}

// read returns the events from one block up to another, or up to an earlier one, and the last block that they cover.
func (r *reader) read(ctx context.Context, final *chain.Block, from, to uint64) ([]chain.Event, uint64, error) {
	to = min(to, from+chain.MaxSpan-1)
	if r.quiet(ctx, final, from, to) {
		return nil, to, nil
	}
	before, after, counted := r.between(ctx, final, from, to)
	for counted && after-before > manyEvents && to > from {
		to = from + (to-from)/2
		before, after, counted = r.between(ctx, final, from, to)
	}
	var events []chain.Event
	for next := from; next <= to; {
		part, end, err := r.logs.Read(ctx, next, to)
		if err != nil {
			return nil, 0, err
		}
		events, next = append(events, part...), end+1
		if len(events) >= manyEvents && end < to {
			to = end
			before, after, counted = r.between(ctx, final, from, to)
		}
	}
	var complete bool
	switch {
	case !counted:
		complete = r.numbers.complete(ctx, final, from, to, events)
	case r.protocol.Logs().Repeats:
		complete = numbered(r.protocol, events, before, after)
	default:
		complete = uint64(len(events)) == after-before
	}
	if complete {
		if canonical, err := r.canonical(ctx, final, events); err != nil || canonical {
			return events, to, err
		}
	}
	events, err := r.walk(ctx, final, from, to)
	if !counted {
		r.numbers.learn(events)
	}
	return events, to, err
}

// quiet reports whether a range is the last few blocks, and their headers show that they hold no message.
func (r *reader) quiet(ctx context.Context, final *chain.Block, from, to uint64) bool {
	for height := from; height <= to; height++ {
		if from+fewBlocks <= final.Height() {
			return false
		}
		if block, err := r.lineage.At(ctx, final, height); err != nil || !r.filter.Excludes(block) {
			return false
		}
	}
	return true
}

// between returns how many messages there were before a range and after it, if a node can tell.
func (r *reader) between(ctx context.Context, final *chain.Block, from, to uint64) (before, after uint64, ok bool) {
	if before, ok = r.count(ctx, final, from-1); ok {
		after, ok = r.count(ctx, final, to)
	}
	return before, after, ok && after >= before
}

func (r *reader) count(ctx context.Context, final *chain.Block, height uint64) (uint64, bool) {
	block, err := r.lineage.At(ctx, final, height)
	if err != nil {
		return 0, false
	}
	return r.countAt(ctx, block)
}

func (r *reader) countAt(ctx context.Context, block *chain.Block) (uint64, bool) {
	if count, known := r.counts[block.Hash]; known {
		return count, true
	}
	// An empty answer is from before the contract, or from a node that has lost the state. Logs must then tell.
	word, err := r.chain.Simulate(ctx, r.counter, chain.AtHash(block.Hash))
	if err != nil || len(word) != common.HashLength {
		return 0, false
	}
	if len(r.counts) > chain.MaxSpan {
		clear(r.counts)
	}
	r.counts[block.Hash] = common.Hash(word).Big().Uint64()
	return r.counts[block.Hash], true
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

// walk reads a range block by block.
func (r *reader) walk(ctx context.Context, final *chain.Block, from, to uint64) ([]chain.Event, error) {
	var newestFirst [][]chain.Event
	block, err := r.lineage.At(ctx, final, to)
	for ; err == nil; block, err = r.lineage.Parent(ctx, block, from) {
		var found []chain.Event
		if found, err = r.chain.EventsIn(ctx, block, r.filter); err != nil {
			break
		}
		newestFirst = append(newestFirst, found)
		if block.Height() == from {
			slices.Reverse(newestFirst)
			return slices.Concat(newestFirst...), nil
		}
	}
	return nil, err
}
