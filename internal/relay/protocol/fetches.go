package protocol

import (
	"maps"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

const (
	// fetchWait is the longest that one message's fetch keeps its batch waiting.
	fetchWait = 500 * time.Millisecond
	// A fetch that failed is made again after a pause that doubles.
	firstFetchPause   = 500 * time.Millisecond
	longestFetchPause = 10 * time.Second
	// keepFor is how long an outcome waits for the next look at its message.
	keepFor = 30 * time.Second
	// Messages that keep failing have room of their own, so that they leave some for the new ones.
	maxFirstFetches    = 128
	maxRepeatedFetches = 32
)

const errFetching = NotReady("it waits for the validators' signatures")

// fetches gets messages' signatures in the background, so that a slow one holds up no other.
type fetches struct {
	mu      sync.Mutex
	byID    map[common.Hash]*fetch
	sweptAt time.Time
	// first and repeated count those that are running.
	first, repeated int
}

type fetch struct {
	running bool
	endedAt time.Time
	signed  []byte
	// err is from the last run that has ended.
	err   error
	pause time.Duration
}

func newFetches() *fetches { return &fetches{byID: map[common.Hash]*fetch{}} }

// get returns what run gives if that comes soon, or has come since the last call, and otherwise why there is nothing
// yet. A signature is handed out once, so each delivery gets a new one.
func (all *fetches) get(id common.Hash, run func() ([]byte, error)) ([]byte, error) {
	if ended := all.start(id, run); ended != nil {
		select {
		case <-ended:
		case <-time.After(fetchWait):
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	f := all.byID[id]
	if f == nil {
		return nil, errFetching
	}
	if f.err == nil {
		delete(all.byID, id)
	}
	return f.signed, f.err
}

// start returns nil unless a fetch is due, and there is room for it.
func (all *fetches) start(id common.Hash, run func() ([]byte, error)) <-chan struct{} {
	all.mu.Lock()
	defer all.mu.Unlock()
	if time.Since(all.sweptAt) > time.Second {
		maps.DeleteFunc(all.byID, func(_ common.Hash, f *fetch) bool {
			return !f.running && time.Since(f.endedAt) > keepFor
		})
		all.sweptAt = time.Now()
	}
	f, running, most := all.byID[id], &all.repeated, maxRepeatedFetches
	if f == nil {
		f, running, most = &fetch{err: errFetching}, &all.first, maxFirstFetches
	}
	if f.running || f.err == nil || time.Since(f.endedAt) < f.pause || *running == most {
		return nil
	}
	all.byID[id] = f
	f.running = true
	*running++
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		signed, err := run()
		all.mu.Lock()
		defer all.mu.Unlock()
		*running--
		pause := min(max(2*f.pause, firstFetchPause), longestFetchPause)
		*f = fetch{endedAt: time.Now(), signed: signed, err: err, pause: pause}
	}()
	return ended
}
