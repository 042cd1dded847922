// Package sender broadcasts signed attempts, in nonce order for each lane.
package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Deps is what the sender uses.
type Deps struct {
	Flow    *flow.Flow
	Runner  *flow.Runner
	Chains  chain.Set
	Ledgers ledger.Set
}

// Run returns when ctx ends.
func Run(ctx context.Context, deps Deps) error { return deps.Runner.Run(ctx, Jobs(deps)) }

// Jobs returns the sender's work. Each chain has one owner, since replicas could not keep the nonces in order.
func Jobs(deps Deps) []flow.Job {
	jobs := ledgerJobs(deps)
	for _, name := range deps.Chains.Names() {
		jobs = append(jobs, flow.Job{Chain: name, Lease: "sender", Start: func() []flow.Worker {
			s := &sender{Flow: deps.Flow, chain: deps.Chains[name]}
			return []flow.Worker{{Name: "sender", Queues: []bus.Queue{bus.Send}, Follows: true, Step: s.step}}
		}})
	}
	return jobs
}

type sender struct {
	*flow.Flow
	chain     *chain.Client
	lanes     map[string]*lane
	kept      keptBack
	gathering flow.Gathering
}

// laneBatch is what one lane sends in one step.
type laneBatch struct {
	lane    *lane
	records []store.Versioned
}

func (s *sender) step(ctx context.Context, prompts []queue.Prompt) (time.Duration, error) {
	if !s.May(lifecycle.Transact, s.chain.Name) {
		s.kept.restart()
		return flow.WhenPrompted, nil
	}
	s.kept.begin(ctx, s.chain, s.Now())
	batches, pause := s.due(resendPrompts(prompts))
	if len(batches) == 0 {
		return min(pause, s.kept.pause()), nil
	}
	if wait := s.gathering.Wait(s.Now()); wait > 0 {
		return wait, nil
	}
	var signed [][]byte
	for _, batch := range batches {
		for _, record := range batch.records {
			signed = append(signed, record.Try.Signed)
		}
	}
	started := s.Now()
	head, calls, err := s.chain.Send(ctx, signed)
	s.gathering.RoundTrip = s.Now().Sub(started)
	if err != nil {
		return 0, fmt.Errorf("sending: %w", err)
	}
	s.acquit(ctx, batches, calls)
	return 0, s.note(ctx, batches, head, calls)
}

// acquit drops the errors of bytes that the node has all the same. One that mines at once answers a send with the
// transaction's own revert, and a sequencer may refuse a transaction in the same words.
func (s *sender) acquit(ctx context.Context, batches []laneBatch, calls []*chain.Call) {
	var doubtful []*chain.Call
	var hashes []string
	for _, batch := range batches {
		for i, record := range batch.records {
			class := chain.ClassOf(calls[i].Err)
			if class == chain.Reverted || class == chain.Unknown {
				doubtful = append(doubtful, calls[i])
				hashes = append(hashes, lifecycle.Newest(record.Record).Hash)
			}
		}
		calls = calls[len(batch.records):]
	}
	for i, known := range s.chain.Has(ctx, hashes) {
		if known.Value {
			doubtful[i].Err = nil
		}
	}
}

// resendPrompts returns the prompts that ask for bytes to be sent again, by their record. A failover outranks a resend.
func resendPrompts(prompts []queue.Prompt) map[string]queue.Prompt {
	resend := map[string]queue.Prompt{}
	for _, prompt := range prompts {
		_, asked := resend[prompt.ID]
		if prompt.Reason == queue.Failover || (prompt.Reason == queue.Resend && !asked) {
			resend[prompt.ID] = prompt
		}
	}
	return resend
}

// due returns what each lane sends now, and the shortest pause that a lane asks for.
func (s *sender) due(resend map[string]queue.Prompt) (batches []laneBatch, pause time.Duration) {
	pause = flow.WhenPrompted
	lanes := map[string]*lane{}
	for _, flying := range s.View.Lanes(s.chain.Name) {
		if !s.MayTransact(s.chain.Name, flying.Signer) {
			continue
		}
		l := s.lanes[flying.Signer]
		if l == nil {
			l = newLane(s.chain.Recheck[0])
		}
		lanes[flying.Signer] = l
		unmined := flying.Unmined()
		for _, record := range unmined {
			prompt, asked := resend[record.ID()]
			if !asked {
				continue
			}
			// A replayed prompt names an endpoint that may have been made to wait already.
			if prompt.Reason == queue.Failover && prompt.Revision == record.Revision {
				s.chain.Demote(lifecycle.Newest(record.Record).Endpoint)
			}
			l.resend(unmined)
		}
		holes := store.Lanes.Get(s.Store, store.LaneName(s.chain.Name, flying.Signer)).Value.Holes
		due, wait := l.due(unmined, holes, &s.kept, s.Now())
		pause = min(pause, wait)
		if len(due) > 0 {
			batches = append(batches, laneBatch{l, due})
		}
	}
	s.lanes = lanes
	return batches, pause
}

// note stores the node's answers.
func (s *sender) note(ctx context.Context, batches []laneBatch, head uint64, calls []*chain.Call) error {
	var outage error
	for _, call := range calls {
		if chain.ClassOf(call.Err) == chain.Unreachable {
			outage = fmt.Errorf("sending: %w", call.Err)
		}
	}
	answers := map[string]lifecycle.Answer{}
	var answered []store.Versioned
	for _, batch := range batches {
		count := len(batch.records)
		s.readAnswers(batch, head, calls[:count], answers)
		calls = calls[count:]
		for _, record := range batch.records {
			if _, told := answers[record.ID()]; told {
				answered = append(answered, record)
			}
		}
	}
	_, err := s.Apply(ctx, answered, func(r *lifecycle.Record) bool {
		return lifecycle.Send(r, answers[r.Transaction.Id], s.Now())
	})
	return errors.Join(outage, err)
}

// readAnswers adds one lane's answers to the map, and slows the lane if the node refused it.
func (s *sender) readAnswers(batch laneBatch, head uint64, calls []*chain.Call, answers map[string]lifecycle.Answer) {
	interpret := func(i int, lasting bool) (lifecycle.Answer, bool) {
		call, record := calls[i], batch.records[i]
		sent := lifecycle.Broadcast{Endpoint: call.Endpoint, Head: head, Class: chain.ClassOf(call.Err), Lasting: lasting}
		if call.Err != nil {
			sent.Words = call.Err.Error()
		}
		answer, told := lifecycle.Interpret(record.Record, sent, s.chain.FailoverAfter, s.Now())
		if told {
			answers[record.ID()] = answer
		}
		return answer, told
	}
	taken := len(calls)
	for i, record := range batch.records {
		answer, told := interpret(i, false)
		if told {
			delete(batch.lane.again, record.ID())
		}
		if !told || answer.Refusal != recordpb.Refusal_REFUSAL_UNSPECIFIED {
			taken = min(taken, i)
		}
	}
	// An answer that cannot be noted leaves its attempt due, which must not make the lane spin.
	tooLarge := func(record store.Versioned) bool { return !s.FitsToItsEnd(record.Record) }
	if slices.ContainsFunc(batch.records, tooLarge) {
		batch.lane.notBefore = s.Now().Add(s.chain.Recheck[0])
		return
	}
	lasting := batch.lane.pace(taken, len(calls), s.chain.FailoverAfter, s.Now())
	if lasting {
		s.chain.Demote(calls[taken].Endpoint)
		interpret(taken, true)
	}
}
