package relayer

import (
	"cmp"
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/protocol"
)

const (
	// maxFloors is far more than the cursors that a source has at once.
	maxFloors = 64
	// A search for a range's neighbours may cost as many calls as the range has blocks, within these bounds.
	minSearchCalls = 4
	maxSearchCalls = 200
	// Where events repeat, so many more pages are read beyond the next event, unless there are so many events sooner.
	confirmingPages  = 4
	confirmingEvents = 100
)

// numbering shows a list of events to be complete without the state of its blocks, which a pruned node lacks.
// Messages are numbered without gaps. An earlier message gives a floor for the count before a range, and a later one,
// or the counter at the head, a ceiling for the count after it. A list with every number in between is complete. What
// a node leaves out can only move those bounds apart.
type numbering struct {
	*reader
	// page returns the events from one block up to another or an earlier one, and the last block that they cover.
	page   func(ctx context.Context, from, to uint64) ([]chain.Event, uint64, error)
	floors []floor
	// head is a reading of the counter that becomes a floor once the scan has passed its block.
	head *floor
	// newest is the counter's last reading.
	newest uint64
	// behind and ahead are where the searches have got to, so that they go on from there.
	behind, ahead stretch
}

// floor says that there were at least so many messages as of a block.
type floor struct {
	height, count uint64
	hash          common.Hash
}

// stretch is the blocks between two others, in which a search has found no event.
type stretch struct{ after, before uint64 }

// numbered reports whether events are the messages after one count and up to another.
func numbered(p protocol.Protocol, events []chain.Event, before, after uint64) bool {
	repeats := p.Logs().Repeats
	for _, event := range events {
		if _, next := p.Serial(event.Log, before+1, before+1); next {
			before++
			continue
		}
		if !repeats {
			return false
		}
		if _, old := p.Serial(event.Log, 1, before); !old {
			return false
		}
	}
	return before == after
}

// complete reports whether events are all that a range has. If it cannot tell, the blocks must.
func (n *numbering) complete(ctx context.Context, final *chain.Block, from, to uint64, events []chain.Event) bool {
	head, ceiling, ok := n.readHead(ctx, final, to)
	if !ok {
		return false
	}
	calls := min(max(to-from+1, minSearchCalls), maxSearchCalls)
	least := n.floor(ctx, final, from)
	proven := func() bool { return numbered(n.protocol, events, least.count, ceiling) }
	if !proven() {
		ceiling = n.searchAhead(ctx, to, head, max(least.count, n.highest(events)), ceiling, calls)
	}
	if !proven() && least.height+1 < from {
		n.searchBehind(ctx, from, to, calls)
		least = n.floor(ctx, final, from)
	}
	if !proven() {
		return false
	}
	if canonical, _ := n.canonical(ctx, final, events); !canonical {
		return false
	}
	if last, err := n.lineage.At(ctx, final, to); err == nil {
		n.add(floor{height: to, count: ceiling, hash: last.Hash})
	}
	return true
}

// readHead returns the height and the count of a head that is no older than a block.
func (n *numbering) readHead(ctx context.Context, final *chain.Block, since uint64) (height, count uint64, ok bool) {
	head, err := n.chain.Block(ctx, chain.Latest)
	if err != nil || head.Height() < since || !n.mayFollow(ctx, final, head) {
		return 0, 0, false
	}
	count, ok = n.countAt(ctx, head)
	if !ok {
		return 0, 0, false
	}
	n.newest = count
	if n.head == nil {
		n.head = &floor{height: head.Height(), count: count, hash: head.Hash}
	}
	return head.Height(), count, true
}

// mayFollow is false for the head of a node that is stuck on a dead fork, whose count and logs agree on too little.
func (n *numbering) mayFollow(ctx context.Context, final, head *chain.Block) bool {
	if head.Height() > final.Height() {
		return true
	}
	block, err := n.lineage.At(ctx, final, head.Height())
	return err == nil && block.Hash == head.Hash
}

func (n *numbering) add(f floor) {
	n.floors = append(n.floors, f)
	n.floors = n.floors[max(len(n.floors)-maxFloors, 0):]
}

// floor returns the best that is known from before a block, and is of the final block's own chain.
func (n *numbering) floor(ctx context.Context, final *chain.Block, from uint64) floor {
	if n.head != nil && n.head.height < from {
		n.add(*n.head)
		n.head = nil
	}
	var best floor
	for _, f := range n.floors {
		if f.height < from && cmp.Or(cmp.Compare(f.count, best.count), cmp.Compare(f.height, best.height)) > 0 {
			best = f
		}
	}
	if best == (floor{}) {
		return best
	}
	block, err := n.lineage.At(ctx, final, best.height)
	if err != nil {
		return floor{}
	}
	if block.Hash != best.hash {
		n.floors = slices.DeleteFunc(n.floors, func(f floor) bool { return f == best })
		return n.floor(ctx, final, from)
	}
	return best
}

// searchAhead lowers a ceiling for the count at a block to the number before the next message's. The messages
// up to known are not after that block, so a later event of one is a repeat.
func (n *numbering) searchAhead(ctx context.Context, to, head, known, ceiling, calls uint64) uint64 {
	repeats := n.protocol.Logs().Repeats
	if to < n.ahead.after || to >= n.ahead.before {
		n.ahead = stretch{after: to, before: to + 1}
	}
	for ; calls > 0 && n.ahead.before <= head; calls-- {
		events, end, err := n.page(ctx, n.ahead.before, head)
		if err != nil {
			break
		}
		if repeats {
			events = slices.DeleteFunc(events, func(event chain.Event) bool {
				_, old := n.protocol.Serial(event.Log, 1, known)
				return old
			})
		}
		if len(events) == 0 {
			n.ahead.before = end + 1
			continue
		}
		n.ahead.before = uint64(events[0].BlockNumber)
		if repeats {
			return n.beforeRun(ctx, events, end, head, ceiling)
		}
		if serial, ok := n.protocol.Serial(events[0].Log, 1, ceiling); ok {
			return serial - 1
		}
		break
	}
	return ceiling
}

// beforeRun returns the number before the last unbroken run of numbers in the events that follow a range, given their
// first page. The first event alone proves nothing: it may repeat a message that a node left out of the range.
func (n *numbering) beforeRun(ctx context.Context, events []chain.Event, end, head, ceiling uint64) uint64 {
	for pages := confirmingPages; pages > 0 && end < head && len(events) < confirmingEvents; pages-- {
		more, covered, err := n.page(ctx, end+1, head)
		if err != nil {
			return ceiling
		}
		events = append(events, more...)
		end = covered
	}
	var before, last uint64
	for _, event := range events {
		serial, ok := n.protocol.Serial(event.Log, 1, ceiling)
		if !ok {
			return ceiling
		}
		if serial > last+1 {
			before = serial - 1
		}
		last = max(last, serial)
	}
	if end == head && last < ceiling {
		return ceiling
	}
	return before
}

// searchBehind adds the last message before a range to the floors.
func (n *numbering) searchBehind(ctx context.Context, from, to, calls uint64) {
	if from <= n.behind.after || from > n.behind.before {
		n.behind.after = from - 1
	}
	// If this finds nothing, the range is read block by block, and its messages become floors.
	n.behind.before = to + 1
	for span := uint64(chain.MaxSpan); calls > 0 && n.behind.after > 0; calls-- {
		last := n.behind.after
		first := last - min(span, last) + 1
		events, end, err := n.page(ctx, first, last)
		switch {
		case err != nil:
			return
		case end < last:
			span = end - first + 1
		case len(events) == 0:
			n.behind.after = first - 1
		default:
			n.learn(events)
			n.behind = stretch{}
			return
		}
	}
}

// learn makes a floor of the last of some events.
func (n *numbering) learn(events []chain.Event) {
	if count := n.highest(events); count > 0 {
		last := events[len(events)-1]
		n.add(floor{height: uint64(last.BlockNumber), count: count, hash: last.BlockHash})
	}
}

// highest returns the highest number among events, or 0. It is the last one's, unless that may be a repeat.
func (n *numbering) highest(events []chain.Event) (highest uint64) {
	if !n.protocol.Logs().Repeats {
		events = events[max(len(events)-1, 0):]
	}
	for _, event := range events {
		if serial, ok := n.protocol.Serial(event.Log, 1, n.newest); ok {
			highest = max(highest, serial)
		}
	}
	return highest
}
