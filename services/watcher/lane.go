package watcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// countAfter is how long a lane may stand still before its nonce is asked for.
	countAfter = time.Second
	// askEvery is the pause before the replacer is asked the same again. It is longer for a record that is held.
	askEvery     = 2 * time.Second
	askHeldEvery = 5 * time.Second
)

// lane is what the watcher remembers of one signer. Losing it costs time only.
type lane struct {
	signer string
	flying store.Lane
	// absent are the signed records that no block of the window holds, in nonce order.
	absent []store.Versioned
	// waitingSince is when the first of them became that.
	waitingSince time.Time
	front        firstUnmined

	// tally is the nonce at a recent tip, proof at a final block, and witness at one that is to become final.
	tally, witness, proof tally
	// rumour is a height before the search at which a receipt puts one of the lane's attempts.
	rumour uint64

	// missingSince is when each nonce that nothing holds was first seen to hold the lane up.
	missingSince map[uint64]time.Time
	asked        uint64
	askedAt      time.Time
}

// firstUnmined is the first record whose nonce is not spent. The rest of the lane shares its fate.
type firstUnmined struct {
	id, hash   string
	rechecks   int
	recheckAt  time.Time
	failoverAt time.Time
	failedOver *alert.Trouble
}

func (l *lane) update(flying store.Lane, absent []store.Versioned, now time.Time) {
	if len(absent) == 0 {
		*l = lane{signer: l.signer}
		return
	}
	if len(l.absent) == 0 || l.absent[0].ID() != absent[0].ID() {
		l.waitingSince = now
	}
	l.flying, l.absent = flying, absent
}

// explainGap says which nonce a client's own transactions wait for. The mesh cannot fill it.
func (w *watcher) explainGap(round *round, l *lane) {
	first := l.absent[0]
	if !lifecycle.IsRaw(first.Record) || first.Hold != recordpb.Hold_HOLD_UNSPECIFIED {
		return
	}
	nonce, current := l.tally.nonce, l.tally.hash == w.follower.tip().Hash
	if current && nonce < first.Try.GetNonce() && !l.flying.Holds(nonce) {
		why := fmt.Sprintf("it waits until %s has used every nonce from %d up to its own", l.signer, nonce)
		round.batch.Decide(first, func(r *lifecycle.Record) bool { return lifecycle.Hold(r, recordpb.Hold_HOLD_GAP, why) })
	}
}

// nudge asks the sender and the replacer for what the waiting lanes need.
func (w *watcher) nudge(ctx context.Context, lanes []*lane) error {
	var resend, replace []queue.Prompt
	var rechecked []*lane
	var hashes []string
	var fronts []store.Versioned
	// counts has how many of the hashes are each rechecked lane's.
	var counts []int
	for _, l := range lanes {
		counted := w.follower.has(l.tally.height, l.tally.hash)
		open := slices.DeleteFunc(slices.Clone(l.absent), func(record store.Versioned) bool {
			return counted && record.Try.GetNonce() < l.tally.nonce
		})
		// What a pause keeps from being sent is no endpoint's fault.
		if len(open) == 0 || !w.MayTransact(w.chain.Name, l.signer) {
			l.front = firstUnmined{}
			continue
		}
		first, newest := open[0], lifecycle.Newest(open[0].Record)
		blocked := l.tally.hash == w.follower.tip().Hash && l.tally.nonce < newest.Nonce
		replace = append(replace, w.replacements(l, open, blocked)...)
		replace = append(replace, w.gaps(l, open, blocked)...)

		now := w.Now()
		if l.front.id != first.ID() || newest.Endpoint == "" && l.front.hash == "" {
			l.front = firstUnmined{id: first.ID(), failoverAt: now.Add(w.chain.FailoverAfter)}
		}
		switch {
		case newest.SentAt == nil:
			// The sender has not let go of it.
		case l.front.hash != newest.Hash:
			l.front.hash = newest.Hash
			l.front.rechecks = 0
			l.front.recheckAt = now.Add(w.chain.Recheck[0])
		case !blocked && !now.Before(l.front.failoverAt):
			cause := fmt.Sprintf("%s took transaction %s, and it was not mined within %s", newest.Endpoint, first.ID(),
				w.chain.FailoverAfter)
			if l.front.failedOver == nil {
				l.front.failedOver = &alert.Trouble{Kind: alert.Failover, Subject: newest.Endpoint, Cause: cause}
			}
			l.front.failoverAt = now.Add(w.chain.FailoverAfter)
			w.chain.Demote(newest.Endpoint)
			resend = append(resend, flow.PromptFor(first, queue.Failover))
		case !now.Before(l.front.recheckAt):
			rechecked = append(rechecked, l)
			fronts = append(fronts, first)
			own := toRecheck(open)
			hashes, counts = append(hashes, own...), append(counts, len(own))
		}
	}
	answers := w.chain.Has(ctx, hashes)
	for i, l := range rechecked {
		front := &l.front
		front.rechecks++
		dropped := slices.ContainsFunc(answers[:counts[i]], func(a chain.Answer[bool]) bool { return !a.Value })
		answers = answers[counts[i]:]
		if dropped {
			// Sending again is harmless, so a node that cannot say gets the bytes too.
			front.rechecks = 0
			resend = append(resend, flow.PromptFor(fronts[i], queue.Resend))
		}
		front.recheckAt = w.Now().Add(w.chain.Recheck[min(front.rechecks, len(w.chain.Recheck)-1)])
	}
	return errors.Join(w.Queues.Publish(ctx, bus.Send, w.chain.Name, resend),
		w.Queues.Publish(ctx, bus.Replace, w.chain.Name, replace))
}

// toRecheck returns the hashes to ask a node about: the first, and those of the packs behind it. A builder that has no
// room for a large pack may drop a smaller one after it, and the next block would go nearly empty.
func toRecheck(open []store.Versioned) (hashes []string) {
	for i, record := range open {
		if newest := lifecycle.Newest(record.Record); i == 0 || (record.Pack != nil && newest.SentAt != nil) {
			hashes = append(hashes, newest.Hash)
		}
	}
	return hashes
}

// replacements prompts for the records that are due another attempt. No fee helps a lane that a gap blocks.
func (w *watcher) replacements(l *lane, open []store.Versioned, blocked bool) []queue.Prompt {
	var prompts []queue.Prompt
	var revisions uint64
	pause, rules := askHeldEvery, w.chain.Rules()
	for i, record := range open {
		first := i == 0 && !blocked
		cause := lifecycle.Due(record.Record, rules, first, w.follower.tip().Height(), w.Now())
		if cause != lifecycle.NoCause {
			prompts = append(prompts, flow.PromptFor(record, ""))
			revisions += record.Revision
			if record.Hold == recordpb.Hold_HOLD_UNSPECIFIED {
				pause = askEvery
			}
		}
	}
	if revisions == l.asked && w.Now().Sub(l.askedAt) < pause {
		return nil
	}
	l.asked, l.askedAt = revisions, w.Now()
	return prompts
}

// gaps prompts for the nonces that have held the lane up for long enough that their own try is not coming.
func (w *watcher) gaps(l *lane, open []store.Versioned, blocked bool) []queue.Prompt {
	if !blocked || lifecycle.IsRaw(open[0].Record) {
		if l.tally.hash == w.follower.tip().Hash {
			l.missingSince = nil
		}
		return nil
	}
	var prompts []queue.Prompt
	missing, now := map[uint64]time.Time{}, w.Now()
	for nonce := l.tally.nonce; nonce < open[len(open)-1].Try.GetNonce() && len(missing) < queue.MaxBatch; nonce++ {
		if l.flying.Holds(nonce) {
			continue
		}
		since, known := l.missingSince[nonce]
		switch {
		case !known:
			since = now
		case now.Sub(since) >= w.chain.FillGapAfter:
			since = since.Add(askEvery)
			prompts = append(prompts, queue.Prompt{
				ID:       open[0].ID(),
				Revision: open[0].Revision,
				Nonce:    &nonce,
				Reason:   queue.Gap,
			})
		}
		missing[nonce] = since
	}
	l.missingSince = missing
	return prompts
}
