package chain

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxBatch is what the strictest common node takes, and maxSendBatch what go-ethereum does. Reads go side by
	// side in small batches. Sends must keep their order, so only a larger batch saves them round trips.
	maxBatch     = 100
	maxSendBatch = 1000
	// firstSendBatch is few enough to be answered in time by a node that sequences each send before it returns.
	firstSendBatch = 5
	// sendBatchTime is about the longest that a node should spend on one batch of sends.
	sendBatchTime = 2 * time.Second
	// A node that spends slowSend on each send of a batch, and slowBatch on all, is taken to sequence them.
	slowSend  = 25 * time.Millisecond
	slowBatch = 200 * time.Millisecond
	// That is believed for firstBelief, since a busy node looks the same for a moment. A small batch then tests it
	// again, and each time that it holds, it is believed four times as long, up to longestBelief.
	firstBelief   = time.Second
	longestBelief = time.Minute
	// stagger parts the sends that overlap, so that they arrive in order.
	stagger = 2 * time.Millisecond

	readsAtOnce = 12
	sendsAtOnce = 64
	// gentleFor is how long reads do not overlap after a rate limit.
	gentleFor = time.Minute
)

// sendPace is what is known of how an endpoint takes sends.
type sendPace struct {
	// batch is the most calls in one request with sends. Zero stands for firstSendBatch.
	batch          int
	sequencesUntil time.Time
	// believedFor is zero once a batch has been quick.
	believedFor time.Duration
}

// learn takes in how long a node spent on a batch of sends, beyond the round trip.
func (p *sendPace) learn(sends int, spent time.Duration, now time.Time) {
	each := max(spent/time.Duration(sends), 1)
	switch {
	case sends > 1 && each >= slowSend && spent >= slowBatch:
		belief := min(max(4*p.believedFor, firstBelief), longestBelief)
		*p = sendPace{sequencesUntil: now.Add(belief), believedFor: belief}
	case sends >= maxBatch-1:
		*p = sendPace{batch: int(min(maxSendBatch, sendBatchTime/each))}
	case sends >= firstSendBatch-1:
		*p = sendPace{batch: max(p.batch, maxBatch)}
	}
}

// roundTrips are the times of an endpoint's last small reads. Older ones do not count, since its distance can change.
type roundTrips []time.Duration

func (r *roundTrips) add(took time.Duration) {
	const kept = 5
	*r = append((*r)[max(len(*r)+1-kept, 0):], took)
}

func (r *roundTrips) least() time.Duration {
	if len(*r) == 0 {
		return 0
	}
	return slices.Min(*r)
}

func countSends(calls []*Call) (count int) {
	for _, call := range calls {
		if call.Method == methodSend {
			count++
		}
	}
	return count
}

// nextWave returns the first of the calls, as the requests that go out together.
func (e *endpoint) nextWave(calls []*Call) [][]*Call {
	e.mu.Lock()
	defer e.mu.Unlock()
	size, requests := maxBatch, readsAtOnce
	switch sending := countSends(calls) > 0; {
	case sending && time.Now().Before(e.sends.sequencesUntil):
		// A batch's items run in turn, so each would wait for a block of its own.
		size, requests = 1, sendsAtOnce
	case sending:
		size, requests = max(e.sends.batch, firstSendBatch), 1
	case time.Since(e.throttledUntil) < gentleFor:
		requests = 1
	}
	size = min(size, e.batch)
	return slices.Collect(slices.Chunk(calls[:min(len(calls), size*requests)], size))
}

// exchangeWave makes the requests side by side, and returns the failure of each.
func (e *endpoint) exchangeWave(ctx context.Context, wave [][]*Call) []*Error {
	failures := make([]*Error, len(wave))
	last := len(wave) - 1
	var others sync.WaitGroup
	for i, calls := range wave[:last] {
		others.Go(func() { failures[i] = e.exchange(ctx, calls) })
		if countSends(calls) > 0 {
			time.Sleep(stagger)
		}
	}
	failures[last] = e.exchange(ctx, wave[last])
	others.Wait()
	return failures
}

// exchange makes one request, and learns from how long it took.
func (e *endpoint) exchange(ctx context.Context, calls []*Call) *Error {
	started := time.Now()
	failure := e.wire.exchange(ctx, calls)
	took := time.Since(started)
	e.mu.Lock()
	defer e.mu.Unlock()
	if failure == nil && len(calls) <= firstSendBatch && countSends(calls) == 0 {
		e.roundTrips.add(took)
	}
	// A refusal comes at once, also from a node that sequences.
	taken := countSends(slices.DeleteFunc(slices.Clone(calls), func(call *Call) bool { return call.Err != nil }))
	switch {
	case failure == nil && taken > 0:
		e.sends.learn(taken, took-e.roundTrips.least(), time.Now())
	case failure != nil && failure.Message == timedOut && taken > 0:
		e.sends.batch = 0
	}
	return failure
}
