package sim

import (
	"context"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/state/store"
)

// recordLog is the record stream as its leader has it: a store.Log without faults.
type recordLog struct {
	w *world
	// entries holds revision n at n-1.
	entries []entry
	newest  map[string]uint64
}

type entry struct {
	store.Message
	at time.Duration
	// supersededBy is the key's next revision, or 0.
	previous, supersededBy uint64
}

func newLog(w *world) *recordLog { return &recordLog{w: w, newest: map[string]uint64{}} }

func (l *recordLog) Read(_ context.Context, keys []string, _ bool) ([]store.Message, error) {
	return l.asOf(uint64(len(l.entries)), keys), nil
}

func (l *recordLog) asOf(position uint64, keys []string) []store.Message {
	messages := make([]store.Message, len(keys))
	for i, key := range keys {
		revision := l.newest[key]
		for revision > position {
			revision = l.entries[revision-1].previous
		}
		messages[i].Key = key
		if revision > 0 {
			messages[i] = l.entries[revision-1].Message
		}
	}
	return messages
}

// Write is always atomic.
func (l *recordLog) Write(_ context.Context, messages []store.Message, _ bool) ([]uint64, error) {
	revisions := make([]uint64, len(messages))
	if slices.ContainsFunc(messages, func(m store.Message) bool { return m.Revision != l.newest[m.Key] }) {
		l.w.count(lostRace)
		return revisions, nil
	}
	for i, m := range messages {
		previous := m.Revision
		m.Revision = uint64(len(l.entries) + 1)
		if previous > 0 {
			l.entries[previous-1].supersededBy = m.Revision
		}
		l.entries = append(l.entries, entry{Message: m, at: l.w.now, previous: previous})
		l.newest[m.Key], revisions[i] = m.Revision, m.Revision
		l.w.witness.stored(m)
		if m.Expires() {
			l.expire(m)
		}
	}
	for _, p := range l.w.processes {
		p.followSoon()
	}
	return revisions, nil
}

func (l *recordLog) Append(context.Context, []store.Message) error { return nil }

// remoteLog is the store.Log of a process.
type remoteLog struct{ *process }

func (r remoteLog) Read(_ context.Context, keys []string, fresh bool) ([]store.Message, error) {
	var messages []store.Message
	if err := r.call(natsDown, reading, func() {
		position := uint64(len(r.log.entries))
		if !fresh && r.strikes(staleRead) {
			position -= r.random.Uint64N(min(position, 30) + 1)
		}
		messages = r.log.asOf(position, keys)
	}); err != nil {
		return nil, err
	}
	return messages, nil
}

// Write sends what need not be atomic one message at a time, so that it can be cut off anywhere.
func (r remoteLog) Write(ctx context.Context, messages []store.Message, atomic bool) ([]uint64, error) {
	size := 1
	if atomic {
		size = len(messages)
	}
	var all []uint64
	for batch := range slices.Chunk(slices.Clone(messages), size) {
		var revisions []uint64
		if err := r.call(natsDown, writing, func() { revisions, _ = r.log.Write(ctx, batch, true) }); err != nil {
			return nil, err
		}
		all = append(all, revisions...)
	}
	return all, nil
}

func (r remoteLog) Append(context.Context, []store.Message) error {
	return r.call(natsDown, reading, func() {})
}

// feed is how far a process's view has followed the log.
type feed struct {
	position      uint64
	lag, lagUntil time.Duration
}

func (p *process) lagFor(spell time.Duration) {
	p.lag, p.lagUntil = p.between(0, spell+1), p.now+spell
	p.after(spell, p.followSoon)
}

func (p *process) behindBy() time.Duration {
	if p.now < p.lagUntil {
		return p.lag
	}
	return 0
}

// follow feeds the view. It runs only before a task does, since nothing else can tell.
func (p *process) follow() {
	lag := p.behindBy()
	for ; !p.dead && p.position < uint64(len(p.log.entries)); p.position++ {
		next := &p.log.entries[p.position]
		if next.at+lag > p.now {
			return
		}
		// The stream keeps only a key's newest revision, so a view that lags may never see an older one.
		if next.supersededBy != 0 && (lag == 0 || p.chance(0.5)) {
			continue
		}
		if err := p.flow.View.Follow(next.Message); err != nil {
			p.fail("%s cannot follow revision %d: %v", p.name, next.Revision, err)
		}
	}
}

func (p *process) followSoon() {
	if slices.ContainsFunc(p.workers, func(wk *worker) bool { return wk.Follows && !wk.term.over }) {
		p.after(p.behindBy()+p.between(0, p.latency), func() {
			p.follow()
			p.rouseOwn()
		})
	}
}
