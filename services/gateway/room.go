package gateway

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// pool is an amount of something, of which no key can have more than its share.
type pool struct {
	share int64
	all   *semaphore.Weighted
	// byKey has an entry for each key that has called, so only an operator can make it grow.
	byKey sync.Map
}

func newPool(share, total int64) *pool { return &pool{share: share, all: semaphore.NewWeighted(total)} }

func (p *pool) shareOf(key string) *semaphore.Weighted {
	known, found := p.byKey.Load(key)
	if !found {
		known, _ = p.byKey.LoadOrStore(key, semaphore.NewWeighted(p.share))
	}
	return known.(*semaphore.Weighted)
}

// try returns how to give an amount back, or nil if that is not free.
func (p *pool) try(key string, amount int64) (release func()) {
	own := p.shareOf(key)
	if !own.TryAcquire(amount) {
		return nil
	}
	if !p.all.TryAcquire(amount) {
		own.Release(amount)
		return nil
	}
	return func() { p.all.Release(amount); own.Release(amount) }
}

// room bounds what all callers hold together. A key's first little comes from a reserve, so that it is served while
// a few others have taken all that they can.
type room struct {
	reserve, main *pool
	// outsize lets in what is larger than a key's share, one at a time.
	outsize *semaphore.Weighted
}

func newRoom(reserve, main *pool) *room {
	return &room{reserve: reserve, main: main, outsize: semaphore.NewWeighted(1)}
}

// try returns how to give an amount back, or nil if that is not free.
func (r *room) try(key string, amount int64) (release func()) {
	if release := r.reserve.try(key, amount); release != nil {
		return release
	}
	return r.main.try(key, amount)
}

// wait takes any amount in its turn, and returns nil if ctx ends first. A key queues for its own share first, so it
// never has more than that ahead of another key.
func (r *room) wait(ctx context.Context, key string, amount int64) (release func()) {
	if release := r.reserve.try(key, amount); release != nil {
		return release
	}
	own, ownAmount := r.main.shareOf(key), min(amount, r.main.share)
	common, commonAmount := r.main.all, amount
	if amount > r.main.share {
		common, commonAmount = r.outsize, 1
	}
	if own.Acquire(ctx, ownAmount) != nil {
		return nil
	}
	if common.Acquire(ctx, commonAmount) != nil {
		own.Release(ownAmount)
		return nil
	}
	return func() { common.Release(commonAmount); own.Release(ownAmount) }
}
