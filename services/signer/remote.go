package signer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// retryPauses follow the failures of a remote key, while it signs nothing in between. After the last, it is out of use.
var retryPauses = []time.Duration{100 * time.Millisecond, 400 * time.Millisecond, 1600 * time.Millisecond}

// remoteLanes has the records that wait for each remote key which is at work.
type remoteLanes struct {
	mu      sync.Mutex
	waiting map[string][]store.Versioned
}

// add reports whether the lane was idle.
func (r *remoteLanes) add(address string, records []store.Versioned) (idle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = map[string][]store.Versioned{}
	}
	waiting, busy := r.waiting[address]
	places := map[string]int{}
	for place, record := range waiting {
		places[record.ID()] = place
	}
	for _, record := range records {
		if place, listed := places[record.ID()]; listed {
			waiting[place] = record
		} else {
			waiting = append(waiting, record)
		}
	}
	r.waiting[address] = waiting
	return !busy
}

// take returns what waits. If nothing does, the lane is idle from then on.
func (r *remoteLanes) take(address string) []store.Versioned {
	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := r.waiting[address]
	r.waiting[address] = nil
	if len(waiting) == 0 {
		delete(r.waiting, address)
	}
	return waiting
}

func refsOf(records []store.Versioned) []store.Ref {
	refs := make([]store.Ref, len(records))
	for i, record := range records {
		refs[i] = record.Ref()
	}
	return refs
}

// signApart signs a remote key's records on a goroutine of that key's, so that its custodian holds up no other lane.
// Their prompts are acknowledged meanwhile: the orchestrator prompts again for whatever stays unsigned.
func (s *signer) signApart(ctx context.Context, address string, records []store.Versioned) {
	if !s.remote.add(address, records) {
		return
	}
	go func() {
		for taken := s.remote.take(address); len(taken) > 0; taken = s.remote.take(address) {
			if err := s.signRemotely(ctx, address, taken); err != nil && ctx.Err() == nil {
				s.Log.Warn("signing is tried again", "chain", s.chain.Name, "key", address, "error", err)
			}
		}
	}()
}

// signRemotely goes on for as long as a key that fails still signs some, as one does that is throttled.
func (s *signer) signRemotely(ctx context.Context, address string, taken []store.Versioned) error {
	for failures, left := 0, len(taken); ; failures++ {
		records, err := s.Load(ctx, refsOf(taken))
		if err != nil {
			return err
		}
		records = slices.DeleteFunc(flow.KeepPlans(records, taken), func(record store.Versioned) bool {
			return record.Record == nil || !s.wanted(record) || record.Try.Signer != address
		})
		if len(records) == 0 {
			return nil
		}
		if len(records) < left {
			failures, left = 0, len(records)
		}
		err = s.signLane(ctx, address, records)
		failure, ofTheKey := errors.AsType[signingError](err)
		switch {
		case !ofTheKey:
			return err
		case failures == len(retryPauses):
			return s.hold(ctx, address, records, s.ring.fail(address, "does not sign", failure))
		case !bus.Sleep(ctx, retryPauses[failures]):
			return ctx.Err()
		}
	}
}
