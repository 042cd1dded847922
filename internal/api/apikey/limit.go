package apikey

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/txmesh/txmesh/internal/core/fault"
)

// Limiter holds each key to its rate, within one process. A key may run a second ahead. A batch larger than that
// is let through, and paid for by the wait after it.
type Limiter struct {
	mu    sync.Mutex
	byKey map[string]*rate.Limiter
}

// Take counts a call, unless the key is ahead of its rate.
func (l *Limiter) Take(key Key, now time.Time) error { return l.take(key, 1, 0, now) }

// TakeMore counts the further items of a batch that Take has counted as one call. It fails if another batch has put the
// key ahead of its rate since, so that many at once gain nothing.
func (l *Limiter) TakeMore(key Key, items int, now time.Time) error {
	return l.take(key, 0, items, now)
}

func (l *Limiter) take(key Key, needed, owed int, now time.Time) error {
	if key.Rate == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket := l.bucketOf(key)
	first := bucket.ReserveN(now, needed)
	if wait := first.DelayFrom(now); wait > 0 {
		first.CancelAt(now)
		cause := fmt.Sprintf("the API key may make %d requests a second", key.Rate)
		return &fault.Error{Kind: fault.Overloaded, Cause: cause, RetryAfter: wait}
	}
	// One reservation cannot be larger than the bucket.
	for ; owed > 0; owed -= bucket.Burst() {
		bucket.ReserveN(now, min(owed, bucket.Burst()))
	}
	return nil
}

func (l *Limiter) bucketOf(key Key) *rate.Limiter {
	if l.byKey == nil {
		l.byKey = map[string]*rate.Limiter{}
	}
	// An operator may change a key's rate.
	if known := l.byKey[key.ID]; known == nil || known.Burst() != int(key.Rate) {
		l.byKey[key.ID] = rate.NewLimiter(rate.Limit(key.Rate), int(key.Rate))
	}
	return l.byKey[key.ID]
}
