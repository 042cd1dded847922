package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// batchBytes keeps a message far below the server's limit.
	batchBytes = 128 << 10
	// breather lets events share a disk sync. No transaction waits for them.
	breather = 20 * time.Millisecond
	// noteEvery is how far the stored position may trail the stream's.
	noteEvery = time.Minute
)

// Publisher announces each step once. Events go out in the order of the revisions that first held them, and each
// message says how far that has come, so a successor goes on exactly there. Each expects the one before it, so of
// two publishers one fails.
type Publisher struct {
	Stream
	Records *store.JetStream
	Queues  *queue.Queues
}

var errRestoring = errors.New("a backup is being copied in")

// Run returns when ctx ends, or with what it cannot go on after.
func (p Publisher) Run(ctx context.Context) error {
	if err := p.Records.Sync(ctx, p.View); err != nil {
		return err
	} else if p.Restoring() {
		return errRestoring
	}
	position, last, err := p.resume(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	ready := make(chan []*recordpb.Event, 1024)
	group.Go(func() error { return p.derive(ctx, position, ready) })
	group.Go(func() error { return p.publish(ctx, last, ready) })
	return group.Wait()
}

// resume returns the revision that the events have reached, and their stream's last sequence.
func (p Publisher) resume(ctx context.Context) (position, last uint64, err error) {
	stream, err := p.JS.Stream(ctx, bus.EventStream)
	if err != nil {
		return 0, 0, err
	}
	state := stream.CachedInfo().State
	batch := new(recordpb.Events)
	for sequence := state.LastSeq; sequence >= max(state.FirstSeq, 1); sequence-- {
		message, err := stream.GetMsg(ctx, sequence)
		if err == nil {
			err = p.decode(ctx, store.Message{Key: message.Subject, Revision: sequence, Data: message.Data}, batch)
		}
		if err == nil {
			break
		} else if errors.Is(err, store.ErrGarbage) {
			err = p.Queues.Bury(ctx, bus.EventWrite, sequence, message.Data, store.ErrGarbage.Error())
		}
		batch.Reset()
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return 0, 0, err
		}
	}
	return max(batch.Position, store.Announcements.Get(p.Store, store.Only).Value.Position), state.LastSeq, nil
}

// decode has garbage reported. A batch from beyond the records' end is that too: all events up to there would be lost.
func (p Publisher) decode(ctx context.Context, message store.Message, batch *recordpb.Events) error {
	end, err := p.Records.Length(ctx)
	if err != nil {
		return err
	}
	err = store.Decode(message, batch)
	if err == nil && batch.Position > end {
		err = fmt.Errorf("%s: %w", message.Key, store.ErrGarbage)
	}
	p.View.NoteDamage(message, err)
	return err
}

// derive hands over the events up to each revision at which no record is missing.
func (p Publisher) derive(ctx context.Context, position uint64, ready chan<- []*recordpb.Event) error {
	pending := map[string][]*recordpb.Event{}
	return p.Records.Changes(ctx, p.View, position,
		func(message store.Message, record store.Versioned, whole bool) error {
			if _, recovery, ok := store.Recoveries.Of(message); ok && recovery.Stage == store.Copying {
				return errRestoring
			}
			if record.Record != nil && !lifecycle.Internal(record.Client) {
				pending[record.ID()] = since(record, position)
			}
			if events := p.received(message); events != nil {
				pending[message.Key] = events
			}
			if !whole {
				return nil
			}
			events := slices.Concat(slices.Collect(maps.Values(pending))...)
			slices.SortStableFunc(events, func(a, b *recordpb.Event) int { return cmp.Compare(a.Revision, b.Revision) })
			position = message.Revision
			pending = map[string][]*recordpb.Event{}
			if len(events) == 0 {
				return nil
			}
			select {
			case ready <- events:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
}

// since returns a record's events that came after a revision.
func since(record store.Versioned, position uint64) (events []*recordpb.Event) {
	tx := record.Transaction
	add := func(revision uint64, step int, event *recordpb.Event) {
		revision = cmp.Or(revision, record.Revision)
		if revision > position {
			event.Revision = revision
			event.Client = record.Client
			event.TransactionId = tx.Id
			event.Chain = tx.Chain
			event.IdempotencyKey = tx.IdempotencyKey
			event.Step = uint32(step)
			events = append(events, event)
		}
	}
	for i, step := range tx.History[:min(len(tx.History), len(record.StepRevisions))] {
		state := int32(step.State)
		if step.Approval != "" {
			event := &recordpb.Event{State: state, Approval: step.Approval, At: step.At, Detail: step.Detail}
			add(record.StepRevisions[i], i, event)
		}
		if lifecycle.Entrance(tx.History, i) {
			add(record.StepRevisions[i], i, &recordpb.Event{State: state, At: step.At, Detail: step.Detail})
		}
	}
	for i, step := range tx.Bank.GetHistory()[:min(len(tx.Bank.GetHistory()), len(record.BankStepRevisions))] {
		event := &recordpb.Event{Bank: true, State: int32(step.Status), At: step.At, Detail: step.Detail}
		add(record.BankStepRevisions[i], i, event)
	}
	return events
}

func (p Publisher) publish(ctx context.Context, last uint64, ready <-chan []*recordpb.Event) error {
	var position uint64
	for ticks := time.Tick(noteEvery); ; {
		var events []*recordpb.Event
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			advance := func(a *recordpb.Announced) bool {
				behind := a.Position < position
				a.Position = position
				return behind
			}
			if _, err := store.Announcements.Update(ctx, p.Store, store.Only, advance); err != nil {
				return err
			}
		case events = <-ready:
		}
		for range len(ready) {
			events = append(events, <-ready...)
		}
		for len(events) > 0 {
			count := batchLength(events)
			data, err := store.Encode(&recordpb.Events{Position: events[count-1].Revision, Events: events[:count]})
			if err == nil {
				_, err = p.JS.Publish(ctx, bus.EventWrite, data, jetstream.WithExpectLastSequence(last))
			}
			if err != nil {
				return err
			}
			position = events[count-1].Revision
			last++
			events = events[count:]
		}
		bus.Sleep(ctx, breather)
	}
}

// batchLength keeps the events of one revision together, or no position could say how far they have come.
func batchLength(events []*recordpb.Event) int {
	size := 0
	for i := 1; i < len(events); i++ {
		if size >= batchBytes && events[i].Revision != events[i-1].Revision {
			return i
		}
		size += proto.Size(events[i])
	}
	return len(events)
}
