package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/internal/state/bus"
)

const (
	causeHeader = "Txmesh-Cause"
	// originHeader has the subject that a redriven message first came from.
	originHeader = "Txmesh-Origin"
	// maxDeadBytes is more than any message of prompts.
	maxDeadBytes = 128 << 10
)

// DeadLetter is a message that could not be handled.
type DeadLetter struct {
	Sequence uint64
	At       time.Time
	// Subject is where it came from.
	Subject string
	Cause   string
	Data    []byte
}

// Queue returns the queue and the chain that it came from, and false if it came from no queue.
func (l DeadLetter) Queue() (bus.Queue, string, bool) {
	for _, queue := range bus.Queues {
		if chain, found := strings.CutPrefix(l.Subject, queue.Subject("")); found {
			return queue, chain, true
		}
	}
	return "", "", false
}

// Reject moves a delivery to the dead letters.
func (q *Queues) Reject(ctx context.Context, delivery Delivery, cause string) {
	meta, err := delivery.message.Metadata()
	if err == nil {
		message := delivery.message
		header := nats.Header{causeHeader: {cause}}
		if origin := message.Headers().Get(originHeader); sameChain(origin, message.Subject()) {
			header.Set(originHeader, origin)
		}
		err = q.bury(ctx, message.Subject(), meta.Sequence.Stream, message.Data(), header)
	}
	if err != nil {
		delivery.Later()
		return
	}
	delivery.Done()
}

// sameChain reports whether two subjects are of one chain's queues. Anyone who writes a queue can set a header.
func sameChain(a, b string) bool {
	_, first, queued := DeadLetter{Subject: a}.Queue()
	_, second, _ := DeadLetter{Subject: b}.Queue()
	return queued && first == second
}

// Bury stores a dead letter for the message with this subject and sequence.
func (q *Queues) Bury(ctx context.Context, subject string, sequence uint64, data []byte, cause string) error {
	return q.bury(ctx, subject, sequence, data, nats.Header{causeHeader: {cause}})
}

func (q *Queues) bury(ctx context.Context, subject string, sequence uint64, data []byte, header nats.Header) error {
	q.log.Warn("dead letter", "subject", subject, "sequence", sequence, "cause", header.Get(causeHeader))
	letter := &nats.Msg{
		Subject: bus.DeadSubject(subject),
		Data:    data[:min(len(data), q.maxData())],
		Header:  header,
	}
	_, err := q.js.PublishMsg(ctx, letter, jetstream.WithMsgID(fmt.Sprint(subject, " ", sequence)))
	return err
}

// DeadLetters yields those that are there at the call, oldest first.
func (q *Queues) DeadLetters(ctx context.Context) iter.Seq2[DeadLetter, error] {
	return q.DeadLettersFrom(ctx, 1)
}

// DeadLettersFrom leaves out those before a sequence.
func (q *Queues) DeadLettersFrom(ctx context.Context, first uint64) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		stream, err := q.js.Stream(ctx, bus.DeadStream)
		for next := max(first, 1); err == nil; {
			var message *jetstream.RawStreamMsg
			message, err = stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(bus.DeadPrefix+">"))
			cameLater := err == nil && message.Sequence > stream.CachedInfo().State.LastSeq
			if errors.Is(err, jetstream.ErrMsgNotFound) || cameLater {
				return
			}
			if err != nil {
				break
			}
			next = message.Sequence + 1
			subject := "txmesh." + strings.TrimPrefix(message.Subject, bus.DeadPrefix)
			if !yield(DeadLetter{
				Sequence: message.Sequence,
				At:       message.Time,
				Cause:    message.Header.Get(causeHeader),
				Data:     message.Data,
				Subject:  cmp.Or(message.Header.Get(originHeader), subject),
			}, nil) {
				return
			}
		}
		yield(DeadLetter{}, err)
	}
}

// ErrRedriven means that another caller has put a dead letter back.
var ErrRedriven = errors.New("the dead letter has been redriven already")

// Redrive puts a dead letter back on its queue, and reports false for one that came from no queue.
func (q *Queues) Redrive(ctx context.Context, letter DeadLetter) (bool, error) {
	return q.RedriveOnto(ctx, letter, letter.Subject)
}

// RedriveOnto is Redrive with another queue's subject. Of several callers at once, all but one get ErrRedriven.
func (q *Queues) RedriveOnto(ctx context.Context, letter DeadLetter, subject string) (bool, error) {
	if _, _, queued := letter.Queue(); !queued {
		return false, nil
	}
	// It is stored before it is deleted, so that a crash loses nothing. The queue drops a second copy by its id.
	message := &nats.Msg{Subject: subject, Data: letter.Data, Header: nats.Header{originHeader: {letter.Subject}}}
	id := fmt.Sprint("redrive ", letter.Sequence, " ", letter.At.UnixNano())
	ack, err := q.js.PublishMsg(ctx, message, jetstream.WithMsgID(id))
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		return false, nil
	}
	if err == nil {
		err = q.deleteDead(ctx, letter.Sequence)
	}
	if err == nil && ack.Duplicate {
		err = ErrRedriven
	}
	return err == nil, err
}

// deleteDead succeeds if the letter is gone, whoever has deleted it.
func (q *Queues) deleteDead(ctx context.Context, sequence uint64) error {
	stream, err := q.js.Stream(ctx, bus.DeadStream)
	if err != nil {
		return err
	}
	if err = stream.DeleteMsg(ctx, sequence); err == nil {
		return nil
	}
	if _, missing := stream.GetMsg(ctx, sequence); errors.Is(missing, jetstream.ErrMsgNotFound) {
		return nil
	}
	return err
}
