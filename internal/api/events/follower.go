package events

import (
	"context"
	"time"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/bus"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// freshenEvery is the longest that a stream is silent.
	freshenEvery = 15 * time.Second
	// chunkTransactions bounds the events with a whole transaction, which can be large, that are encoded together.
	chunkTransactions = 32
)

// Format is how events are written to followers. Those with the same Format share the bytes.
type Format struct {
	// Encode returns the messages for some events, or for a bare cursor if there are none.
	Encode func(events []*txmeshv1.TransactionEvent, cursor string) ([][]byte, error)
}

// chunkKey names a chunk by its first event, which decides the client and the rest.
type chunkKey struct {
	first  Cursor
	format *Format
}

type follower struct {
	stream Stream
	tail   *tail
	client string
	format *Format
	send   func([]byte) error
	// cursor is after all that it has been sent, or need not be.
	cursor Cursor
	sentAt time.Time
}

// Follow sends a bare cursor, and then a client's events from there on, until something fails. Send must not change
// the bytes.
func (f *Feed) Follow(ctx context.Context, client string, from Cursor, format *Format, send func([]byte) error) error {
	t, err := f.open(ctx, from.epoch)
	if err != nil {
		return err
	}
	defer f.close(t)
	r := &follower{stream: f.Stream, tail: t, client: client, format: format, send: send, cursor: from}
	if err := r.freshen(); err != nil {
		return err
	}
	in, err := r.catchUp(ctx)
	if err != nil {
		return err
	}
	defer t.leave(in)
	return r.keepUp(ctx, in)
}

// catchUp reads the stream at the follower's own pace, until the tail has the rest.
func (r *follower) catchUp(ctx context.Context) (in *inbox, err error) {
	if in := r.tail.join(r.client, r.cursor); in != nil {
		return in, nil
	}
	err = r.stream.read(ctx, r.cursor.sequence, time.Second, func(m *message) (bool, error) {
		if m != nil {
			b, err := r.tail.decode(m)
			if err == nil {
				err = r.sendEvents(ctx, b.byClient[r.client])
			}
			if err != nil {
				return false, err
			}
			r.cursor = b.after
		}
		if err := r.freshen(); err != nil {
			return false, err
		}
		in = r.tail.join(r.client, r.cursor)
		return in == nil, nil
	})
	return in, err
}

func (r *follower) keepUp(ctx context.Context, in *inbox) error {
	for {
		events, next, err := r.tail.take(in)
		if err == nil {
			err = r.sendEvents(ctx, events)
		}
		if err != nil {
			return err
		}
		if len(events) > 0 {
			continue
		}
		// A cursor from another gateway may be ahead of this one's tail.
		if r.cursor.Before(next) {
			r.cursor = next
		}
		if err := r.freshen(); err != nil {
			return err
		}
		select {
		case <-in.wake:
		case <-time.After(freshenEvery - time.Since(r.sentAt)):
		case <-r.tail.ctx.Done():
			return context.Cause(r.tail.ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// freshen sends a bare cursor if the stream has been quiet.
func (r *follower) freshen() error {
	if time.Since(r.sentAt) < freshenEvery {
		return nil
	}
	messages, err := r.format.Encode(nil, r.cursor.String())
	if err != nil {
		return err
	}
	return r.sendAll(messages)
}

// sendEvents sends those of a batch that are past the cursor.
func (r *follower) sendEvents(ctx context.Context, events []placed) error {
	for len(events) > 0 && !r.cursor.short(events[0].after) {
		events = events[1:]
	}
	for len(events) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		chunk := events[:chunkLength(events)]
		events = events[len(chunk):]
		messages, err := r.tail.encoded.get(chunkKey{chunk[0].after, r.format}, func() ([][]byte, int, error) {
			return r.encode(chunk)
		})
		if err == nil {
			err = r.sendAll(messages)
		}
		if err != nil {
			return err
		}
		r.cursor = chunk[len(chunk)-1].after
	}
	return nil
}

func chunkLength(events []placed) int {
	transactions := 0
	for i, event := range events {
		if hasTransaction(event.Event) {
			transactions++
		}
		if transactions > chunkTransactions {
			return i
		}
	}
	return len(events)
}

// encode works for other followers too, so it does not end with this one's context.
func (r *follower) encode(chunk []placed) (messages [][]byte, bytes int, err error) {
	ctx, cancel := context.WithTimeout(r.tail.ctx, 2*bus.Timeout)
	defer cancel()
	events := make([]*recordpb.Event, len(chunk))
	for i, event := range chunk {
		events[i] = event.Event
	}
	shown, err := r.stream.Show(ctx, events)
	if err != nil {
		return nil, 0, err
	}
	for i, event := range shown {
		event.Cursor = chunk[i].after.String()
	}
	messages, err = r.format.Encode(shown, shown[len(shown)-1].Cursor)
	for _, message := range messages {
		bytes += cap(message)
	}
	return messages, bytes, err
}

func (r *follower) sendAll(messages [][]byte) error {
	for _, message := range messages {
		if err := r.send(message); err != nil {
			return err
		}
	}
	r.sentAt = time.Now()
	return nil
}
