// Package events keeps the stream of every change of state, which derives from the records' histories.
package events

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/deposits"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Stream is the events on NATS.
type Stream struct {
	*store.Store
	JS       jetstream.JetStream
	Deposits deposits.Deposits
}

// Type is an event's, such as "transaction.succeeded".
func Type(event *recordpb.Event) string {
	if event.Deposit {
		return "deposit.received"
	}
	if event.Approval != "" {
		return "approval." + event.Approval
	}
	if event.Bank {
		return "bank." + strings.ToLower(strings.TrimPrefix(txmeshv1.BankStatus(event.State).String(), "BANK_STATUS_"))
	}
	return "transaction." + lifecycle.Name(txmeshv1.State(event.State))
}

// ID is the same whenever the event is derived.
func ID(event *recordpb.Event) string {
	return fmt.Sprintf("%s-%d-%s", event.TransactionId, event.Step, strings.ReplaceAll(Type(event), ".", "-"))
}

func hasTransaction(event *recordpb.Event) bool {
	return event.Bank || event.Approval != "" || lifecycle.Terminal(txmeshv1.State(event.State))
}

// Show returns events as clients see them.
func (s Stream) Show(ctx context.Context, events []*recordpb.Event) ([]*txmeshv1.TransactionEvent, error) {
	var shown, whole []*txmeshv1.TransactionEvent
	var refs []store.Ref
	for i, event := range events {
		shown = append(shown, &txmeshv1.TransactionEvent{
			Id:             ID(event),
			Type:           Type(event),
			At:             event.At,
			TransactionId:  event.TransactionId,
			Chain:          event.Chain,
			IdempotencyKey: event.IdempotencyKey,
			Detail:         event.Detail,
		})
		if event.Deposit {
			if err := s.addDeposit(ctx, shown[i], event.Client); err != nil {
				return nil, err
			}
		}
		if hasTransaction(event) {
			whole = append(whole, shown[i])
			refs = append(refs, store.Ref{ID: event.TransactionId, Revision: event.Revision})
		}
	}
	records, err := s.Load(ctx, refs)
	for i, record := range records {
		whole[i].Transaction = explain.Transaction(record.Record, explain.Situation{}, nil)
	}
	return shown, err
}

// Cursor is the place of the next event to read.
type Cursor struct {
	// epoch tells a cursor from one that was given before a restore.
	epoch    int64
	sequence uint64
	index    int
}

const cursorForm = "c%x-%x-%x"

func (c Cursor) String() string { return fmt.Sprintf(cursorForm, c.epoch, c.sequence, c.index) }

// Before reports whether events lie between two cursors.
func (c Cursor) Before(other Cursor) bool { return c.sequence < other.sequence }

// short is Before, but also within one message.
func (c Cursor) short(other Cursor) bool {
	return c.Before(other) || (c.sequence == other.sequence && c.index < other.index)
}

// Locate checks a client's cursor. The empty one is the stream's end, and "start" its oldest event.
func (s Stream) Locate(ctx context.Context, text string) (Cursor, error) {
	stream, err := s.JS.Stream(ctx, bus.EventStream)
	if err != nil {
		return Cursor{}, err
	}
	state := stream.CachedInfo().State
	epoch := store.Meshes.Get(s.Store, store.Only).Value.RestoredAt.GetSeconds()
	var c Cursor
	switch _, err := fmt.Sscanf(text, cursorForm, &c.epoch, &c.sequence, &c.index); {
	case text == "":
		return Cursor{epoch, state.LastSeq + 1, 0}, nil
	case text == "start":
		return Cursor{epoch, max(state.FirstSeq, 1), 0}, nil
	case err != nil || c.String() != text || c.index < 0 || (c.epoch == epoch && c.sequence > state.LastSeq+1):
		return c, fault.New(fault.Invalid, "cursor", "%s is not one that this mesh gave", units.Quote(text))
	case c.epoch != epoch || c.sequence < max(state.FirstSeq, 1):
		return c, fault.New(fault.Precondition, "cursor",
			`events after it are no longer kept; follow from "start", and list the transactions that you may have missed`)
	}
	return c, nil
}

// Follow hands over the events from a cursor on, each with the cursor after it, and none whenever it has waited for
// patience. It ends when take fails or reports false.
func (s Stream) Follow(
	ctx context.Context, from Cursor, patience time.Duration, take func([]*recordpb.Event, []Cursor) (bool, error),
) error {
	return s.read(ctx, from.sequence, patience, func(m *message) (bool, error) {
		if m == nil {
			return take(nil, nil)
		}
		events, cursors, err := m.decode(from.epoch)
		passed := min(from.index, len(events))
		from.index = 0
		if err != nil || passed == len(events) {
			return true, err
		}
		return take(events[passed:], cursors[passed:])
	})
}

// message is a batch of events as it is stored.
type message struct {
	sequence uint64
	stored   store.Message
}

// decode returns the events, each with the cursor after it.
func (m *message) decode(epoch int64) (events []*recordpb.Event, cursors []Cursor, err error) {
	batch := new(recordpb.Events)
	// A batch that is garbage is empty, and is passed over.
	if err := store.Decode(m.stored, batch); errors.Is(err, store.ErrNewerFormat) {
		return nil, nil, err
	}
	for i := range batch.Events {
		cursors = append(cursors, Cursor{epoch, m.sequence, i + 1})
	}
	if len(cursors) > 0 {
		cursors[len(cursors)-1] = Cursor{epoch, m.sequence + 1, 0}
	}
	return batch.Events, cursors, nil
}

// read hands over every message from a sequence on, and nil whenever it has waited for patience. It ends when take
// fails or reports false.
func (s Stream) read(
	ctx context.Context, sequence uint64, patience time.Duration, take func(*message) (bool, error),
) error {
	// An ordered consumer would pass over events that have aged out, and needs the right to delete consumers.
	consumer, err := s.JS.CreateConsumer(ctx, bus.EventStream, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       sequence,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: time.Minute,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(16), jetstream.PullExpiry(5*time.Second),
		jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	// Next misses a heartbeat only within one call, so it must not be cut short for patience.
	type delivery struct {
		message jetstream.Msg
		err     error
	}
	deliveries := make(chan delivery)
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			message, err := messages.Next()
			select {
			case deliveries <- delivery{message, err}:
			case <-done:
				return
			}
		}
	}()
	for more := true; more && err == nil; {
		var next delivery
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(patience):
			more, err = take(nil)
			continue
		case next = <-deliveries:
		}
		if next.err != nil {
			return next.err
		}
		if meta, err := next.message.Metadata(); err != nil || meta.Sequence.Stream != sequence {
			return errors.New("a delivery of events was lost")
		}
		more, err = take(&message{sequence, store.Message{Key: next.message.Subject(), Data: next.message.Data()}})
		sequence++
	}
	return err
}

// Reset drops the events, and has the next ones start at the records' present end. Nothing may be announcing.
func (s Stream) Reset(ctx context.Context, records *store.JetStream) error {
	stream, err := s.JS.Stream(ctx, bus.EventStream)
	if err != nil {
		return err
	}
	end, err := records.Length(ctx)
	if err == nil {
		_, err = store.Announcements.Update(ctx, s.Store, store.Only, func(a *recordpb.Announced) bool {
			a.Position = end
			return true
		})
	}
	return errors.Join(err, stream.Purge(ctx))
}
