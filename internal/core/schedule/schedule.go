// Package schedule decides which waiting request a lane takes next. It has no clock, network or disk.
//
// Each lane serves the clients in turn, and each client's requests by their rank. Requests that wait for the same
// things stand in one line, and only the first of each line is ever looked at, so the work of a step does not grow with
// the backlog.
package schedule

import (
	"cmp"
	"container/heap"
	"iter"
	"maps"
	"math/big"
	"time"
)

// maxPassed is how often in a row a lane passes over a client's oldest request, for ones of a better rank.
const maxPassed = 15

// Line names requests of which none can go unless the first can.
type Line struct {
	Client string
	// Rank orders a client's lines, the lowest first.
	Rank int
	// Terms tells apart the lines that differ in anything else. It must be comparable.
	Terms any
}

// Request is one that waits. Change it only while it is taken out, or right before a Put.
type Request[T any] struct {
	ID string
	// NotBefore keeps it out of its line until then.
	NotBefore time.Time
	Value     T

	size *big.Int
	// arrival orders what is otherwise equal.
	arrival uint64
	// in is the queue that holds it, and index its place there.
	in    *queue[T]
	index int
}

// Scheduler holds one chain's waiting requests. Its choices never depend on the order of a map.
type Scheduler[T any] struct {
	place    func(T) (Line, *big.Int)
	requests map[string]*Request[T]
	clients  map[string]*client[T]
	asleep   *queue[T]
	// clock ticks at each arrival and each turn.
	clock uint64
}

type client[T any] struct {
	lines map[Line]*queue[T]
	// turns is by lane. On one that has not served it yet, it is as if it had been served when it joined.
	turns  map[string]turn
	joined uint64
}

type turn struct {
	servedAt uint64
	passed   int
}

// New returns an empty scheduler. Place gives a request's line, and its size if that line has the smallest first.
// Other lines are in order of arrival.
func New[T any](place func(T) (Line, *big.Int)) *Scheduler[T] {
	return &Scheduler[T]{
		place:    place,
		requests: map[string]*Request[T]{},
		clients:  map[string]*client[T]{},
		asleep:   &queue[T]{compare: byWaking[T]},
	}
}

func (s *Scheduler[T]) tick() uint64 {
	s.clock++
	return s.clock
}

// Len counts the requests, also those that are taken out.
func (s *Scheduler[T]) Len() int { return len(s.requests) }

// Get returns nil for an unknown id.
func (s *Scheduler[T]) Get(id string) *Request[T] { return s.requests[id] }

// Put adds a request, or puts a known one where it now belongs. A known one keeps its age.
func (s *Scheduler[T]) Put(r *Request[T]) {
	s.takeOut(r)
	s.requests[r.ID] = r
	if !r.NotBefore.IsZero() {
		heap.Push(s.asleep, r)
		return
	}
	if r.arrival == 0 {
		r.arrival = s.tick()
	}
	line, size := s.place(r.Value)
	r.size = size
	c := s.clients[line.Client]
	if c == nil {
		c = &client[T]{lines: map[Line]*queue[T]{}, turns: map[string]turn{}, joined: s.tick()}
		s.clients[line.Client] = c
	}
	if c.lines[line] == nil {
		c.lines[line] = &queue[T]{line: line, compare: bySize[T]}
	}
	heap.Push(c.lines[line], r)
}

// LosePlace has a request that is taken out count as new when it is next in a line.
func (r *Request[T]) LosePlace() { r.arrival = 0 }

// Remove forgets a request.
func (s *Scheduler[T]) Remove(r *Request[T]) {
	s.takeOut(r)
	delete(s.requests, r.ID)
}

// Keep forgets the requests that do not match.
func (s *Scheduler[T]) Keep(match func(id string) bool) {
	for id, r := range s.requests {
		if !match(id) {
			s.Remove(r)
		}
	}
}

func (s *Scheduler[T]) takeOut(r *Request[T]) {
	q := r.in
	if q == nil {
		return
	}
	heap.Remove(q, r.index)
	if q != s.asleep && q.Len() == 0 {
		delete(s.clients[q.line.Client].lines, q.line)
	}
}

// Advance begins a step: the requests whose time has come join their lines. It returns when the next one's will, or
// zero if none sleeps.
func (s *Scheduler[T]) Advance(now time.Time) time.Time {
	for name, c := range s.clients {
		if len(c.lines) == 0 {
			delete(s.clients, name)
		}
	}
	for s.asleep.Len() > 0 {
		first := s.asleep.first()
		if now.Before(first.NotBefore) {
			return first.NotBefore
		}
		s.takeOut(first)
		first.NotBefore = time.Time{}
		s.Put(first)
	}
	return time.Time{}
}

// Firsts yields the first request of each line, in no particular order.
func (s *Scheduler[T]) Firsts() iter.Seq[*Request[T]] {
	return func(yield func(*Request[T]) bool) {
		for _, c := range s.clients {
			for _, q := range c.lines {
				if !yield(q.first()) {
					return
				}
			}
		}
	}
}

// Take takes out the request whose turn it is on a lane, of those that fit. It returns nil if none does. The caller
// must Put it back or Remove it.
func (s *Scheduler[T]) Take(lane string, fits func(*Request[T]) bool) *Request[T] {
	var next *client[T]
	var best, oldest *Request[T]
	for _, c := range s.clients {
		if next != nil && c.turnOn(lane).servedAt > next.turnOn(lane).servedAt {
			continue
		}
		if ownBest, ownOldest := c.candidates(fits); ownBest != nil {
			next, best, oldest = c, ownBest, ownOldest
		}
	}
	if next == nil {
		return nil
	}
	passed := next.turnOn(lane).passed + 1
	if best == oldest || passed > maxPassed {
		best, passed = oldest, 0
	}
	next.turns[lane] = turn{servedAt: s.tick(), passed: passed}
	s.takeOut(best)
	return best
}

// Foresee undoes the Takes that take makes, whose requests it must return.
func (s *Scheduler[T]) Foresee(take func() []*Request[T]) {
	turns := map[*client[T]]map[string]turn{}
	for _, c := range s.clients {
		turns[c] = maps.Clone(c.turns)
	}
	for _, r := range take() {
		s.Put(r)
	}
	for c, before := range turns {
		c.turns = before
	}
}

func (c *client[T]) turnOn(lane string) turn { return cmp.Or(c.turns[lane], turn{servedAt: c.joined}) }

// candidates returns the client's request with the best rank, and its oldest one, of the firsts that fit.
func (c *client[T]) candidates(fits func(*Request[T]) bool) (best, oldest *Request[T]) {
	for _, q := range c.lines {
		first := q.first()
		if !fits(first) {
			continue
		}
		if best == nil || byRank(first, best) < 0 {
			best = first
		}
		if oldest == nil || first.arrival < oldest.arrival {
			oldest = first
		}
	}
	return best, oldest
}
