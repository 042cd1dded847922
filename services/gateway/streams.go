package gateway

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/state/bus"
)

const (
	// maxStreams bounds a key's streams of events and watches together, of which reservedStreams are from the reserve.
	maxStreams      = 1000
	reservedStreams = 20
	// recheckKeyEvery is how long a stream may outlive the revocation of its key.
	recheckKeyEvery = time.Second
)

var (
	errTooManyStreams = fault.New(fault.Overloaded, "",
		"too many streams are open; an API key may have %d at a gateway that has room", maxStreams)
	errStopping = status.Error(codes.Unavailable,
		"this gateway is stopping; watch again, or follow again from your cursor")
)

// streams are those that are open, by key.
type streams struct {
	room  *room
	mu    sync.Mutex
	byKey map[string]*keyStreams
}

// keyStreams has one goroutine look at the key for all its streams, so that a quiet stream does nothing.
type keyStreams struct {
	open int
	// valid ends with the reason that the streams must.
	valid context.Context
	end   context.CancelCauseFunc
}

func newStreams() *streams {
	return &streams{
		room:  newRoom(newPool(reservedStreams, 4000), newPool(maxStreams-reservedStreams, 6000)),
		byKey: map[string]*keyStreams{},
	}
}

// stream runs serve until it ends, the caller's key is revoked or the gateway stops.
func (a *api) stream(ctx context.Context, serve func(context.Context) error) error {
	id := keyOf(ctx).ID
	release := a.streams.room.try(id, 1)
	if release == nil {
		return errTooManyStreams
	}
	defer release()
	group := a.joinStreams(id, authorization(ctx))
	defer a.leaveStreams(id, group)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(group.valid, cancel)()
	err := serve(ctx)
	switch {
	case err == nil:
		return nil
	case group.valid.Err() != nil:
		return context.Cause(group.valid)
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	}
	return err
}

func (a *api) joinStreams(id, credentials string) *keyStreams {
	a.streams.mu.Lock()
	defer a.streams.mu.Unlock()
	group := a.streams.byKey[id]
	if group == nil || group.valid.Err() != nil {
		group = new(keyStreams)
		group.valid, group.end = context.WithCancelCause(context.Background())
		a.streams.byKey[id] = group
		go a.recheck(group, credentials)
	}
	group.open++
	return group
}

func (a *api) leaveStreams(id string, group *keyStreams) {
	a.streams.mu.Lock()
	defer a.streams.mu.Unlock()
	group.open--
	if group.open > 0 {
		return
	}
	group.end(nil)
	if a.streams.byKey[id] == group {
		delete(a.streams.byKey, id)
	}
}

func (a *api) recheck(group *keyStreams, credentials string) {
	defer context.AfterFunc(a.running, func() { group.end(errStopping) })()
	for bus.Sleep(group.valid, recheckKeyEvery) {
		if _, err := a.authenticate(group.valid, credentials); err != nil {
			group.end(err)
		}
	}
}
