package sender

import (
	"context"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// ledgerPatience is how long submissions may fail before the record says so. A validator that lags refuses a number
// for a moment.
const ledgerPatience = 2 * time.Second

func ledgerJobs(deps Deps) (jobs []flow.Job) {
	for _, name := range deps.Ledgers.Names() {
		jobs = append(jobs, flow.Job{Chain: name, Lease: "sender", Start: func() []flow.Worker {
			s := &ledgerSender{Flow: deps.Flow, ledger: deps.Ledgers[name]}
			return []flow.Worker{{Name: "ledger sender", Queues: []bus.Queue{bus.Send}, Follows: true, Step: s.step}}
		}})
	}
	return jobs
}

// ledgerSender submits stored bytes to a Universal Ledger, until an endpoint has taken them once.
type ledgerSender struct {
	*flow.Flow
	ledger *ledger.Client
	// submitted has the attempts that are still to be sent after a submission, by hash.
	submitted map[string]submissions
}

type submissions struct {
	count       int
	first, next time.Time
}

func (s *ledgerSender) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	pause := flow.WhenPrompted
	earlier := s.submitted
	s.submitted = map[string]submissions{}
	for _, lane := range s.View.Lanes(s.ledger.Name) {
		for _, record := range lane.Records {
			if !record.Ledger || lifecycle.Next(record.Record) != lifecycle.ToSend {
				continue
			}
			hash := lifecycle.Newest(record.Record).Hash
			s.submitted[hash] = earlier[hash]
			if !s.MayTransact(s.ledger.Name, lane.Signer) {
				continue
			}
			if !s.Now().Before(earlier[hash].next) {
				if err := s.submit(ctx, record, hash); err != nil {
					return 0, err
				}
			}
			pause = min(pause, s.submitted[hash].next.Sub(s.Now()))
		}
	}
	return pause, nil
}

func (s *ledgerSender) submit(ctx context.Context, record store.Versioned, hash string) error {
	sofar := s.submitted[hash]
	if sofar.count == 0 {
		sofar.first = s.Now()
	}
	endpoint, failure := s.ledger.Submit(ctx, 0, record.Try.Signed)
	now := s.Now()
	sofar.next = now.Add(s.ledger.Recheck[min(sofar.count, len(s.ledger.Recheck)-1)])
	sofar.count++
	s.submitted[hash] = sofar

	answer := lifecycle.Answer{Hash: hash, Head: record.Try.FromBlock, Endpoint: endpoint}
	switch {
	case failure == nil:
	case now.Sub(sofar.first) < ledgerPatience:
		return nil
	case ledger.Refused(failure):
		answer.Refusal, answer.Words = recordpb.Refusal_REFUSAL_INVALID, failure.Error()
	default:
		answer.Refusal, answer.Words = recordpb.Refusal_REFUSAL_UNKNOWN, failure.Error()
	}
	send := func(r *lifecycle.Record) bool { return lifecycle.Send(r, answer, now) }
	_, err := s.Apply(ctx, []store.Versioned{record}, send)
	return err
}
