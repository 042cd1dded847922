package events

import (
	"context"
	"errors"
	"sync"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/recordpb"
)

const (
	// maxLag is how many of its events may wait for a follower.
	maxLag = 50_000
	// recentEvents is how far from the stream's end a follower can start without reading the stream itself.
	recentEvents = 20_000
	// eventBytes is about the memory of a decoded event.
	eventBytes = 500
)

// ErrBehind ends a follower that has left too many events waiting.
var ErrBehind = fault.New(fault.Overloaded, "", "this stream fell too far behind; follow again from your cursor")

// Feed serves all the followers of a process. While there are any, it reads the stream once, and wakes only those
// whose client has an event.
type Feed struct {
	Stream Stream

	mu   sync.Mutex
	tail *tail
}

// placed is an event, and the cursor after it.
type placed struct {
	*recordpb.Event
	after Cursor
}

// batch is the events of one of the stream's messages, by client.
type batch struct {
	byClient map[string][]placed
	// size counts an empty batch too.
	size int
	// after is the start of the next message.
	after Cursor
}

// tail is one reading of the stream's end. If that fails, all its followers do, and they resume on a new one.
type tail struct {
	// ctx ends with the reason.
	ctx context.Context
	end context.CancelCauseFunc
	// epoch is that of its cursors.
	epoch int64
	// users is guarded by the feed's lock.
	users   int
	decoded cache[uint64, *batch]
	encoded cache[chunkKey, [][]byte]

	mu sync.Mutex
	// recent has the last batches before next, and recentSize is their size.
	recent     []*batch
	recentSize int
	next       Cursor
	inboxes    map[string]map[*inbox]struct{}
}

// inbox has what waits for one follower. The tail's lock guards it.
type inbox struct {
	client  string
	wake    chan struct{}
	waiting [][]placed
	// lag counts the events that wait.
	lag    int
	behind bool
}

// open returns the running tail, or starts one. The caller must close it.
func (f *Feed) open(ctx context.Context, epoch int64) (*tail, error) {
	if t := f.use(epoch, nil); t != nil {
		return t, nil
	}
	end, err := f.Stream.Locate(ctx, "")
	if err != nil {
		return nil, err
	}
	if end.epoch != epoch {
		return nil, errRestored
	}
	return f.use(epoch, &end), nil
}

var errRestored = errors.New("the mesh was restored")

// use returns nil if no tail is running, and it is not told where to start one.
func (f *Feed) use(epoch int64, start *Cursor) *tail {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tail == nil || f.tail.ctx.Err() != nil || f.tail.epoch != epoch {
		if start == nil {
			return nil
		}
		if f.tail != nil {
			f.tail.end(errRestored)
		}
		f.tail = startTail(f.Stream, *start)
	}
	f.tail.users++
	return f.tail
}

func (f *Feed) close(t *tail) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t.users--
	if t.users > 0 {
		return
	}
	t.end(nil)
	if f.tail == t {
		f.tail = nil
	}
}

func startTail(stream Stream, start Cursor) *tail {
	t := &tail{epoch: start.epoch, next: start, inboxes: map[string]map[*inbox]struct{}{}}
	t.decoded.limitBytes = 16 << 20
	t.encoded.limitBytes = 32 << 20
	t.ctx, t.end = context.WithCancelCause(context.Background())
	go func() {
		t.end(stream.read(t.ctx, start.sequence, freshenEvery, func(m *message) (bool, error) {
			if m == nil {
				return true, nil
			}
			b, err := t.decode(m)
			if err == nil {
				t.deliver(b)
			}
			return true, err
		}))
	}()
	return t
}

func (t *tail) decode(m *message) (*batch, error) {
	return t.decoded.get(m.sequence, func() (*batch, int, error) {
		events, cursors, err := m.decode(t.epoch)
		b := &batch{byClient: map[string][]placed{}, size: len(events) + 1, after: Cursor{t.epoch, m.sequence + 1, 0}}
		for i, event := range events {
			b.byClient[event.Client] = append(b.byClient[event.Client], placed{event, cursors[i]})
		}
		return b, b.size * eventBytes, err
	})
}

func (t *tail) deliver(b *batch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next = b.after
	t.recent = append(t.recent, b)
	t.recentSize += b.size
	for t.recentSize > recentEvents {
		t.recentSize -= t.recent[0].size
		t.recent[0] = nil
		t.recent = t.recent[1:]
	}
	for client, events := range b.byClient {
		for in := range t.inboxes[client] {
			in.add(events)
		}
	}
}

func (in *inbox) add(events []placed) {
	if len(events) == 0 || in.behind {
		return
	}
	in.waiting = append(in.waiting, events)
	in.lag += len(events)
	if in.lag > maxLag {
		in.behind, in.waiting = true, nil
	}
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// join returns an inbox that gets all of a client's events from a cursor's message on, or nil if that is too old.
func (t *tail) join(client string, from Cursor) *inbox {
	t.mu.Lock()
	defer t.mu.Unlock()
	missed := int(t.next.sequence - min(from.sequence, t.next.sequence))
	if missed > len(t.recent) {
		return nil
	}
	in := &inbox{client: client, wake: make(chan struct{}, 1)}
	for _, b := range t.recent[len(t.recent)-missed:] {
		in.add(b.byClient[client])
	}
	if t.inboxes[client] == nil {
		t.inboxes[client] = map[*inbox]struct{}{}
	}
	t.inboxes[client][in] = struct{}{}
	return in
}

func (t *tail) leave(in *inbox) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.inboxes[in.client], in)
}

// take returns a client's events of the next batch that has any. If none waits, it returns the cursor up to which
// there are none.
func (t *tail) take(in *inbox) (events []placed, next Cursor, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case in.behind:
		return nil, next, ErrBehind
	case len(in.waiting) == 0:
		return nil, t.next, nil
	}
	events, in.waiting[0] = in.waiting[0], nil
	in.waiting = in.waiting[1:]
	in.lag -= len(events)
	return events, next, nil
}
