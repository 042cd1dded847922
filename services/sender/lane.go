package sender

import (
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	firstBackoff = 100 * time.Millisecond
	// maxWindow is the most that a lane sends in one step, which takes a round trip at least.
	maxWindow = 2048
	// orderWait is how long an attempt waits for a lower nonce that another signer may be about to store.
	// Pools keep few transactions behind a gap.
	orderWait = 500 * time.Millisecond
)

// lane is the pace of one signer's sends. Nothing behind a refused nonce can be mined, so the whole lane waits with it.
type lane struct {
	// window is how many attempts go in one step. A refusal narrows it to what the node took.
	window int
	// again holds the records that a node once took and must be given again.
	again map[string]bool
	// front names the lane's first unmined and first due attempts. A change is the lane moving.
	front        string
	backoff      backoff.ExponentialBackOff
	notBefore    time.Time
	refusedSince time.Time
}

func newLane(maxBackoff time.Duration) *lane {
	return &lane{
		window: maxWindow,
		again:  map[string]bool{},
		backoff: backoff.ExponentialBackOff{
			InitialInterval: min(firstBackoff, maxBackoff),
			Multiplier:      2,
			MaxInterval:     maxBackoff,
		},
	}
}

func (l *lane) resend(unmined []store.Versioned) {
	clear(l.again)
	for _, record := range unmined {
		l.again[record.ID()] = true
	}
	l.notBefore = time.Time{}
}

// due returns what to send now, or else how long to wait.
func (l *lane) due(
	unmined []store.Versioned, holes []uint64, kept *keptBack, now time.Time,
) ([]store.Versioned, time.Duration) {
	var due []store.Versioned
	wait := flow.WhenPrompted
	for i, record := range unmined {
		// An attempt that is about to be replaced goes all the same.
		unsent := lifecycle.Newest(record.Record).SentAt == nil
		wanted := unsent || l.again[record.ID()] || lifecycle.Next(record.Record) == lifecycle.ToSend
		if !wanted || kept.holds(record, now) {
			continue
		}
		nonce := record.Try.GetNonce()
		behindGap := (len(holes) > 0 && holes[0] < nonce) || (i > 0 && unmined[i-1].Try.GetNonce()+1 < nonce)
		raw := lifecycle.IsRaw(record.Record)
		justSigned := now.Sub(lifecycle.Attempts(record.Record)[0].SignedAt.AsTime()).Abs() < orderWait
		if behindGap && justSigned && !raw {
			wait = orderWait / 10
			break
		}
		// A client's bytes that are refused stay for good, and must not keep back the ones that correct them.
		if raw && len(due) >= l.window && lifecycle.Newest(record.Record).Refusal != "" {
			continue
		}
		due = append(due, record)
		if len(due) == maxWindow || (len(due) == l.window && !raw) {
			break
		}
	}
	if len(due) == 0 {
		return nil, wait
	}
	front := unmined[0].ID() + lifecycle.Newest(due[0].Record).Hash
	if front != l.front {
		l.front = front
		l.backoff.Reset()
		l.notBefore = time.Time{}
		l.refusedSince = time.Time{}
	}
	if now.Before(l.notBefore) {
		return nil, l.notBefore.Sub(now)
	}
	return due, 0
}

// pace takes in that a node took the first so many of what was sent. It reports whether the lane has been
// refused for so long that another region should be tried.
func (l *lane) pace(taken, sent int, failoverAfter time.Duration, now time.Time) bool {
	if taken == sent {
		l.window = min(2*l.window, maxWindow)
		l.front = ""
		return false
	}
	l.window = max(taken, 1)
	l.notBefore = now.Add(l.backoff.NextBackOff())
	if l.refusedSince.IsZero() {
		l.refusedSince = now
	}
	if now.Sub(l.refusedSince) < failoverAfter {
		return false
	}
	l.refusedSince = now
	return true
}
