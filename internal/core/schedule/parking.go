package schedule

import (
	"cmp"
	"container/heap"
	"math/big"
	"slices"
	"time"
)

const (
	// The pause between two probes of one cause grows from the first to the second, with the time that it has lasted.
	minProbePause = time.Second
	maxProbePause = 10 * time.Second
	// maxProbes is how many causes are probed in a second, however many there are.
	maxProbes = 16
)

// Parking keeps requests asleep that wait for a cause which only trying one can show to have ended. Of each cause it
// wakes the smallest request now and then, as a probe. So waiting costs the same for one as for thousands.
type Parking[Cause comparable, T any] struct {
	scheduler *Scheduler[T]
	live      func(id string) bool
	lots      map[Cause]*lot[T]
	probeAt   time.Time
}

// lot has one cause's requests. Each stands there as a ticket, which is void once its request has woken or left.
type lot[T any] struct {
	tickets        queue[*Request[T]]
	number         uint64
	since, probeAt time.Time
}

// NewParking returns an empty one. Live reports whether a request still waits to be planned.
func NewParking[Cause comparable, T any](scheduler *Scheduler[T], live func(id string) bool) *Parking[Cause, T] {
	return &Parking[Cause, T]{scheduler: scheduler, live: live, lots: map[Cause]*lot[T]{}}
}

// Park has a request that is taken out sleep until a time, unless it is woken for its cause before.
func (p *Parking[Cause, T]) Park(r *Request[T], cause Cause, size *big.Int, until, now time.Time) {
	l := p.lots[cause]
	if l == nil {
		l = &lot[T]{number: p.scheduler.tick(), since: now, probeAt: now.Add(minProbePause)}
		l.tickets.compare = bySize[*Request[T]]
		p.lots[cause] = l
	}
	if p.probeAt.IsZero() || p.probeAt.After(now.Add(minProbePause)) {
		p.probeAt = now.Add(minProbePause)
	}
	r.NotBefore = until
	heap.Push(&l.tickets, &Request[*Request[T]]{NotBefore: until, Value: r, size: size, arrival: r.arrival})
}

// Holds reports whether a request of at most this size waits for a cause.
func (p *Parking[Cause, T]) Holds(cause Cause, size *big.Int) bool {
	l := p.lots[cause]
	return l != nil && p.dropVoid(l) && l.tickets.first().size.Cmp(size) <= 0
}

// Relent notes that a cause no longer holds a request that it did. Two more wake in its place, so a cause that has
// ended is soon rid of all, and one that has let only a few go costs only a few more tries.
func (p *Parking[Cause, T]) Relent(cause Cause, now time.Time) {
	if l := p.lots[cause]; l != nil {
		l.since = now
		p.wake(l)
		p.wake(l)
	}
}

// Probe wakes a request of each cause that is due. It returns when to call it again, or zero if nothing is parked.
func (p *Parking[Cause, T]) Probe(now time.Time) time.Time {
	if now.Before(p.probeAt) {
		return p.probeAt
	}
	var due []*lot[T]
	for cause, l := range p.lots {
		switch {
		case now.Before(l.probeAt):
		case p.dropVoid(l):
			due = append(due, l)
		default:
			delete(p.lots, cause)
		}
	}
	slices.SortFunc(due, func(a, b *lot[T]) int {
		return cmp.Or(a.probeAt.Compare(b.probeAt), cmp.Compare(a.number, b.number))
	})
	for _, l := range due[:min(len(due), maxProbes)] {
		l.probeAt = now.Add(min(max(now.Sub(l.since)/4, minProbePause), maxProbePause))
		p.wake(l)
	}
	p.probeAt = time.Time{}
	if len(p.lots) > 0 {
		p.probeAt = now.Add(minProbePause)
	}
	return p.probeAt
}

// dropVoid removes the void tickets at the front, and reports whether any is left.
func (p *Parking[Cause, T]) dropVoid(l *lot[T]) bool {
	for l.tickets.Len() > 0 {
		ticket := l.tickets.first()
		r := ticket.Value
		parked := r.NotBefore.Equal(ticket.NotBefore) && p.scheduler.Get(r.ID) == r
		if parked && p.live(r.ID) {
			return true
		}
		if parked {
			// If it came back to the backlog, it would sleep on with no ticket.
			p.scheduler.Remove(r)
		}
		heap.Pop(&l.tickets)
	}
	return false
}

func (p *Parking[Cause, T]) wake(l *lot[T]) {
	if !p.dropVoid(l) {
		return
	}
	r := heap.Pop(&l.tickets).(*Request[*Request[T]]).Value
	p.scheduler.takeOut(r)
	r.NotBefore = time.Time{}
	p.scheduler.Put(r)
}
