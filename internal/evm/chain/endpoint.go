package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/config"
)

const (
	// verifyEvery is how long a chain id, and a lowered batch size, are believed.
	verifyEvery = time.Minute
	// lightUse is how many calls an endpoint serves before it is worth more to check on it, unless a transaction
	// depends on it, or quietFor has passed. Checks must not be most of the calls of a mesh that only waits.
	lightUse = 40
	quietFor = 10 * time.Minute
	// throttlePause is the rest that a rate limit earns, doubled for each one in a row up to maxThrottlePause.
	throttlePause    = 250 * time.Millisecond
	maxThrottlePause = 8 * time.Second
	// briefRest is the longest that a call waits for an endpoint, where no other takes it.
	briefRest = time.Second
	// shunFor is how long an endpoint comes last after a time-out, doubled for each one within demoteFor of the
	// last. It may answer the probes, and hang on other calls.
	shunFor = 15 * time.Second
)

// endpoint is one node's URL and what is known of its health.
type endpoint struct {
	config.Endpoint
	chain *config.Chain
	wire  wire

	mu sync.Mutex
	// batch is the most calls that it may take in one request.
	batch      int
	sends      sendPace
	roundTrips roundTrips
	verifiedAt time.Time
	// used is the weight of the calls since then.
	used int
	// down, wrongChain and ailing say what is wrong, and are empty while nothing is.
	down, wrongChain, ailing string
	// throttled means that the last that was heard of it is a rate limit.
	throttled      bool
	throttlePauses backoff.ExponentialBackOff
	throttledSince time.Time
	throttledUntil time.Time
	demotedAt      time.Time
	shunPauses     backoff.ExponentialBackOff
	shunnedUntil   time.Time
	// final is its block with the finality tag, and finalAt when that last moved or was first seen to lag.
	final     uint64
	finalLags bool
	finalAt   time.Time
	// lag is how far its head was behind the best at the last probe that it answered.
	lag uint64
	// waiting ends the calls that are under way, once a probe has found the endpoint silent.
	waiting context.Context
	giveUp  context.CancelFunc
}

// do makes calls in as many requests as the node needs, and returns those worth asking elsewhere.
func (e *endpoint) do(ctx context.Context, calls []*Call) []*Call {
	failure := e.verify(ctx, weight(calls))
	e.mu.Lock()
	batch := e.batch
	e.mu.Unlock()
	// Elsewhere holds the calls to pass on, and unheard those of them that this endpoint did not answer.
	elsewhere := map[*Call]bool{}
	var unheard []*Call
	left := calls
	for len(left) > 0 && failure == nil {
		wave := e.nextWave(left)
		var again []*Call
		for i, refusal := range e.exchangeWave(ctx, wave) {
			chunk := wave[i]
			left = left[len(chunk):]
			if refusal = e.blame(chunk, refusal, batch); refusal != nil {
				failure, unheard = refusal, append(unheard, chunk...)
				continue
			}
			tooLarge, limited := e.sift(chunk, elsewhere)
			again, failure = append(again, tooLarge...), cmp.Or(failure, limited)
		}
		left = append(again, left...)
	}
	if ctx.Err() == nil {
		e.note(failure)
	}
	for _, call := range append(unheard, left...) {
		elsewhere[call] = true
		// Another endpoint's answer says more than this one's silence.
		if call.Endpoint == "" || ClassOf(call.Err) == TooLarge {
			call.Err = e.silence(failure)
		}
	}
	return slices.DeleteFunc(slices.Clone(calls), func(call *Call) bool { return !elsewhere[call] })
}

// silence is the outcome of a call that a failure of the endpoint kept from being answered.
func (e *endpoint) silence(failure *Error) *Error {
	if failure.Class == RateLimited {
		return &Error{Class: RateLimited, Message: e.Name + ": " + failure.Message}
	}
	return &Error{Class: Unreachable, Message: e.Name + ": " + failure.Message}
}

// blame gives a request's failure to its calls if they are its cause, and else returns it as the endpoint's.
// Batch is the limit as it was before these calls lowered it.
func (e *endpoint) blame(chunk []*Call, failure *Error, batch int) *Error {
	if failure == nil || failure.Class != TooLarge || (len(chunk) == 1 && !chunk[0].hasPayload()) {
		return failure
	}
	if len(chunk) == 1 {
		// It was this call, and not the size of the batches, that the endpoint refused.
		failure = &Error{Class: Blocked, Message: failure.Message}
		e.mu.Lock()
		e.batch = batch
		e.mu.Unlock()
	}
	for _, call := range chunk {
		call.Err = failure
	}
	return nil
}

// sift goes through a request's outcomes, and marks the calls that another endpoint may answer better. It returns
// those to repeat in a smaller batch, and a rate limit if any met one.
func (e *endpoint) sift(chunk []*Call, elsewhere map[*Call]bool) (again []*Call, limited *Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, call := range chunk {
		call.Endpoint = e.Name
		switch class := ClassOf(call.Err); {
		case class == TooLarge && len(chunk) > 1:
			again = append(again, call)
			e.batch = min(e.batch, len(chunk)/2)
		case class == RateLimited:
			limited, _ = errors.AsType[*Error](call.Err)
			elsewhere[call] = true
		case class == TooLarge, class == NotReady, class == Unknown, class == Unsupported, class == Blocked, call.local():
			elsewhere[call] = !call.Optional
		}
		if call.Err == nil {
			// A limit that lets some of a batch through earns no longer rest than the first.
			e.throttled = false
		}
	}
	return again, limited
}

// verify keeps every call from an endpoint that is resting, or is not known to serve the chain.
func (e *endpoint) verify(ctx context.Context, use int) *Error {
	e.mu.Lock()
	resting := time.Now().Before(e.throttledUntil)
	e.used += use
	age := time.Since(e.verifiedAt)
	verified := age < verifyEvery || (age < quietFor && e.used < lightUse)
	e.mu.Unlock()
	if resting {
		return errResting
	}
	if verified {
		return nil
	}
	started := time.Now()
	id, failure := e.chainID(ctx)
	if failure != nil {
		return failure
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.roundTrips.add(time.Since(started))
	if id != e.chain.ID {
		e.wrongChain = fmt.Sprintf("serves chain %d, but chains.%s.id is %d", id, e.chain.Name, e.chain.ID)
		return &Error{Class: Unreachable, Message: e.wrongChain}
	}
	e.wrongChain = ""
	e.verifiedAt, e.used = time.Now(), 0
	e.batch = maxSendBatch
	return nil
}

// weight counts calls. One that simulates or sends a transaction is worth a check by itself.
func weight(calls []*Call) int {
	if slices.ContainsFunc(calls, func(c *Call) bool { return c.Method == methodSend || c.Method == "eth_estimateGas" }) {
		return lightUse
	}
	return len(calls)
}

var errResting = &Error{Class: RateLimited, Message: "is limiting our rate"}

func (e *endpoint) chainID(ctx context.Context) (uint64, *Error) {
	var id *hexutil.Uint64
	call := &Call{Method: "eth_chainId", Result: &id}
	if failure := e.wire.exchange(ctx, []*Call{call}); failure != nil {
		return 0, failure
	}
	if id == nil {
		return 0, &Error{
			Class:   ClassOf(orMissing(call.Err)),
			Message: "does not tell its chain id: " + orMissing(call.Err).Error(),
		}
	}
	return uint64(*id), nil
}

func (e *endpoint) note(failure *Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case failure == nil:
		e.down, e.throttled = "", false
	case failure == errResting:
	case failure.Class == RateLimited:
		if !e.throttled {
			e.throttlePauses = doubling(throttlePause, maxThrottlePause)
			e.throttledSince = time.Now()
		}
		e.throttled = true
		e.throttledUntil = time.Now().Add(max(e.throttlePauses.NextBackOff(), failure.rest))
	default:
		// What comes back at this URL may be another node.
		e.down, e.verifiedAt = failure.Message, time.Time{}
		if failure.Message == timedOut && !e.shunned() {
			if time.Since(e.shunnedUntil) > demoteFor {
				e.shunPauses = doubling(shunFor, demoteFor)
			}
			e.shunnedUntil = time.Now().Add(e.shunPauses.NextBackOff())
		}
	}
}

func doubling(first, longest time.Duration) backoff.ExponentialBackOff {
	return backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, MaxInterval: longest}
}

func (e *endpoint) shunned() bool { return time.Now().Before(e.shunnedUntil) }

// doUnlessSilent is do, which ends early if a probe finds the endpoint silent while another answers.
func (e *endpoint) doUnlessSilent(ctx context.Context, calls []*Call) []*Call {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.mu.Lock()
	if e.waiting == nil || e.waiting.Err() != nil {
		e.waiting, e.giveUp = context.WithCancel(context.Background())
	}
	defer context.AfterFunc(e.waiting, cancel)()
	e.mu.Unlock()
	return e.do(ctx, calls)
}
