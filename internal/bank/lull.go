package bank

import (
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// maxLull is the longest that the legs are not gone through, whatever is known.
const maxLull = 10 * time.Second

// causes is all that can give a leg work, apart from the end of its hold and a failure.
type causes struct {
	// position moves with every write, of a leg, a file, a stop or a question.
	position  uint64
	cutoff    int64
	lingering int
}

// lull spares the worker going through legs that only wait. The zero value is none.
type lull struct {
	causes
	until time.Time
}

func (b *worker) causes() causes {
	return causes{position: b.View.Position(), cutoff: b.calendar.Cutoff(b.Now()).UnixNano(), lingering: len(b.lingering)}
}

func (l lull) holds(now causes, at time.Time) bool { return l.causes == now && at.Before(l.until) }

// lullAfter returns the lull that follows a pass over the legs, which knew the bank's folders as of heardAt.
func lullAfter(before causes, legs []*Leg, heardAt, now time.Time) lull {
	if heardAt.UnixNano() < before.cutoff {
		return lull{}
	}
	until := now.Add(maxLull)
	for _, leg := range legs {
		switch {
		case leg.Task == lifecycle.ToUndo:
			// It may wait for a node.
			return lull{}
		case leg.Task == lifecycle.ToClear && leg.Since.After(heardAt) && leg.Since.Before(until):
			until = leg.Since
		}
	}
	return lull{causes: before, until: until}
}
