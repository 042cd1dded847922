package events_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// feed numbers each client's events from 0, and counts those that it encodes.
type feed struct {
	*events.Feed
	t         *testing.T
	format    *events.Format
	published map[string]int
	encoded   atomic.Int64
}

func start(t *testing.T) *feed {
	t.Parallel()
	b := bustest.Start(t)
	f := &feed{t: t, published: map[string]int{}}
	f.Feed = &events.Feed{Stream: events.Stream{Store: b.Store(), JS: b.Connect()}}
	f.format = &events.Format{Encode: func(shown []*txmeshv1.TransactionEvent, cursor string) ([][]byte, error) {
		f.encoded.Add(int64(len(shown)))
		if len(shown) == 0 {
			return [][]byte{[]byte(" " + cursor)}, nil
		}
		var messages [][]byte
		for _, event := range shown {
			messages = append(messages, []byte(event.Detail+" "+event.Cursor))
		}
		return messages, nil
	}}
	return f
}

// publish stores batches, each with so many events of each client.
func (f *feed) publish(batches, each int, clients ...string) {
	for range batches {
		batch := new(recordpb.Events)
		for range each {
			for _, client := range clients {
				batch.Events = append(batch.Events, &recordpb.Event{
					Client: client, TransactionId: bustest.ID(1), State: int32(lifecycle.Queued),
					Detail: fmt.Sprint(client, f.published[client]),
				})
				f.published[client]++
			}
		}
		data, err := store.Encode(batch)
		bustest.Check(f.t, err)
		_, err = f.Stream.JS.Publish(f.t.Context(), bus.EventWrite, data)
		bustest.Check(f.t, err)
	}
}

type reader struct {
	*feed
	client, cursor string
	next           int
	messages       chan string
	ended          chan error
}

// follow starts a reader, for which so many messages can wait. It expects the event with the number next.
func (f *feed) follow(client, cursor string, next, buffer int) *reader {
	from, err := f.Stream.Locate(f.t.Context(), cursor)
	bustest.Check(f.t, err)
	r := &reader{feed: f, client: client, next: next, messages: make(chan string, buffer), ended: make(chan error, 1)}
	bustest.Go(f.t, func(ctx context.Context) {
		defer close(r.messages)
		r.ended <- f.Follow(ctx, client, from, f.format, func(message []byte) error {
			select {
			case r.messages <- string(message):
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	})
	r.cursor = strings.TrimSpace(bustest.Receive(f.t, r.messages))
	return r
}

// read takes events, each once and in order, until it has had so many. It reports false if the stream ends first.
func (r *reader) read(until int) bool {
	r.t.Helper()
	for r.next < until {
		detail, cursor, open := strings.Cut(bustest.Receive(r.t, r.messages), " ")
		if !open {
			return false
		}
		r.cursor = cursor
		if detail == "" {
			continue
		}
		if want := fmt.Sprint(r.client, r.next); detail != want {
			r.t.Fatalf("got %s, want %s", detail, want)
		}
		r.next++
	}
	return true
}

func (r *reader) readAll() {
	r.t.Helper()
	if !r.read(r.published[r.client]) {
		r.t.Fatal(<-r.ended)
	}
}

func TestFollowersShareOneConsumerAndOneEncoding(t *testing.T) {
	f := start(t)
	var readers []*reader
	for range 50 {
		readers = append(readers, f.follow("shop", "", 0, 100), f.follow("idle", "", 0, 100))
	}
	f.publish(5, 4, "shop", "unfollowed")
	for _, r := range readers {
		r.readAll()
	}
	stream, err := f.Stream.JS.Stream(t.Context(), bus.EventStream)
	bustest.Check(t, err)
	if consumers, encoded := stream.CachedInfo().State.Consumers, f.encoded.Load(); consumers != 1 || encoded != 20 {
		t.Errorf("20 events took %d consumers and %d encodings", consumers, encoded)
	}
}

func TestAFollowerGoesOnFromAnyCursorWhileEventsCome(t *testing.T) {
	f := start(t)
	f.publish(3, 3, "shop", "other")
	first := f.follow("shop", "start", 0, 100)
	readers := []*reader{first}
	// The first cursors are from before the shared reading began, and most are within a batch.
	for n := range 20 {
		readers = append(readers, f.follow("shop", first.cursor, n, 100))
		f.publish(1, 3, "other", "shop")
		first.read(n + 1)
	}
	for _, r := range readers {
		r.readAll()
	}
}

func TestAFollowerThatFallsBehindIsDroppedAloneAndResumesWithNothingLost(t *testing.T) {
	f := start(t)
	slow, quick, other := f.follow("shop", "", 0, 0), f.follow("shop", "", 0, 1000), f.follow("other", "", 0, 0)
	f.publish(1, 2, "other")
	for range 53 {
		f.publish(1, 1000, "shop")
		quick.readAll()
	}
	if slow.read(f.published["shop"]) || !errors.Is(<-slow.ended, events.ErrBehind) {
		t.Fatal("it was not dropped")
	}
	resumed := f.follow("shop", slow.cursor, slow.next, 1000)
	f.publish(1, 1, "shop", "other")
	for _, r := range []*reader{resumed, quick, other} {
		r.readAll()
	}
}
