package watcher

import (
	"time"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

const (
	// With nothing in flight, the pause between looks at the chain grows from lingerEvery to idleEvery.
	lingerEvery = 3 * time.Second
	idleEvery   = 30 * time.Second
	// longestRest is the longest pause while mined transactions wait for finality. After a look that finds no new
	// block, and so costs one call, it is stillRest.
	longestRest = 30 * time.Second
	stillRest   = 8 * time.Second
	// nearBlocks is from how many blocks before a counted finality it pays to hear of each.
	nearBlocks = 3
	// trustFor is how long announcements stand in for asking, since a subscription can fall silent.
	trustFor = 3 * time.Second
	// slowBlocks is the least time between blocks at which it pays to wait for the next.
	slowBlocks = 2 * time.Second
)

// arrivals learns when a chain's blocks come, so that the node is not asked while none can have.
type arrivals struct {
	tip point
	// seenAt is when the tip was first seen, and askedAt when the node was last asked.
	seenAt, askedAt time.Time
	// timely says that the tip was seen as it came.
	timely bool
	// gaps are the times between the last three blocks, or zero where one was not timely.
	gaps [2]time.Duration
}

// note takes in the head that the node gave, and reports whether it is new.
func (a *arrivals) note(tip point, now time.Time) bool {
	moved := tip != a.tip
	if moved {
		timely := tip.height == a.tip.height+1 && now.Sub(a.askedAt) <= slowBlocks/2
		a.gaps = [2]time.Duration{a.gaps[1], 0}
		if timely && a.timely {
			a.gaps[1] = now.Sub(a.seenAt)
		}
		a.tip, a.seenAt, a.timely = tip, now, timely
	}
	a.askedAt = now
	return moved
}

// quiet reports whether no block can have come since the last look: the subscription, which told of the tip within
// the grace, has told of no other, or blocks are steady and the next is not nearly due.
func (a *arrivals) quiet(announced chain.Announcement, grace time.Duration, now time.Time) bool {
	if announced.Hash == a.tip.hash && announced.At.Sub(a.seenAt) <= grace {
		return now.Sub(a.askedAt) < trustFor
	}
	least, most := min(a.gaps[0], a.gaps[1]), max(a.gaps[0], a.gaps[1])
	steady := least >= slowBlocks && most <= least+least/4
	return steady && now.Sub(a.seenAt) < least*2/3
}

// rest paces the watcher while all that is in flight is mined. The zero value is no rest.
type rest struct {
	// since is when it began, and head the height then.
	since time.Time
	head  uint64
	// final is the final block's height, which it has had since finalAt.
	final   uint64
	finalAt time.Time
	pause   time.Duration
	// blocksLeft is how far the final block is from the first that a record waits for.
	blocksLeft uint64
}

func (r *rest) on() bool { return !r.since.IsZero() }

// plan sets the pause until just before the awaited height can be final. Finality that comes in leaps, or late, is
// asked for less often the longer it stands still.
func (r *rest) plan(head, final, awaited uint64, headMoved bool, now time.Time) {
	if !r.on() || head < r.head {
		*r = rest{since: now, head: head, final: final, finalAt: now}
	}
	if final != r.final {
		r.final, r.finalAt = final, now
	}
	// Blocks come no faster than this. Timestamps would not do: they are whole seconds, and need not be true.
	blockTime := min(now.Sub(r.since)/time.Duration(head-r.head+1), 2*longestRest)
	r.blocksLeft = max(awaited, final+1) - final
	expected := time.Duration(min(r.blocksLeft, 1<<20)) * blockTime
	r.pause = min(max(expected-blockTime/2, now.Sub(r.finalAt)/2), longestRest)
	if !headMoved {
		r.pause = min(r.pause, stillRest)
	}
}
