package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/internal/state/bus"
)

const (
	// ackWait is how long a dead consumer's messages stay hidden from the others.
	ackWait = 10 * time.Second
	// retryPause is the wait before a message whose handling met an outage comes again.
	retryPause = time.Second
	prefetch   = 128
)

// Queues are the prompt streams and the dead letters.
type Queues struct {
	js  jetstream.JetStream
	log *slog.Logger
}

// New uses the streams that bus.Provision makes.
func New(js jetstream.JetStream, log *slog.Logger) *Queues { return &Queues{js: js, log: log} }

// Publish stores prompts.
func (q *Queues) Publish(ctx context.Context, queue bus.Queue, chain string, prompts []Prompt) error {
	ctx, cancel := context.WithTimeout(ctx, bus.Timeout)
	defer cancel()
	for batch := range slices.Chunk(prompts, MaxBatch) {
		if err := q.publish(ctx, queue.Subject(chain), batch); err != nil {
			return fmt.Errorf("publishing to the %s queue: %w", queue, err)
		}
	}
	return nil
}

func (q *Queues) publish(ctx context.Context, subject string, prompts []Prompt) error {
	data, err := encode(prompts)
	if err != nil {
		return err
	}
	if half := len(prompts) / 2; half > 0 && len(data) > q.maxData() {
		return errors.Join(q.publish(ctx, subject, prompts[:half]), q.publish(ctx, subject, prompts[half:]))
	}
	_, err = q.js.Publish(ctx, subject, data)
	return err
}

// maxData is the most bytes of a message that still fit in a dead letter, with its headers.
func (q *Queues) maxData() int {
	const headerBytes = 1 << 10
	if room := int(q.js.Conn().MaxPayload()) - headerBytes; room > 0 {
		return min(room, maxDeadBytes)
	}
	// NATS has not said yet.
	return maxDeadBytes
}

// Delivery is one message's prompts.
type Delivery struct {
	Prompts []Prompt
	message jetstream.Msg
}

// Done acknowledges the message. If that is lost, it comes again.
func (d Delivery) Done() { _ = d.message.Ack() }

// Later has the message come again, however often it takes.
func (d Delivery) Later() { _ = d.message.NakWithDelay(retryPause) }

// Return has the message come again at once, to any replica.
func (d Delivery) Return() { _ = d.message.Nak() }

// Consume feeds a chain's part of a queue to out until ctx ends. Replicas share the messages. What is not
// prompts is dead-lettered here.
func (q *Queues) Consume(ctx context.Context, queue bus.Queue, chain string, out chan<- Delivery) {
	for {
		err := q.consume(ctx, queue, chain, out)
		if !bus.Sleep(ctx, retryPause/2) {
			return
		}
		q.log.Debug("consuming again", "queue", queue, "chain", chain, "error", err)
	}
}

func (q *Queues) consume(ctx context.Context, queue bus.Queue, chain string, out chan<- Delivery) error {
	consumer, err := q.js.CreateOrUpdateConsumer(ctx, queue.Stream(), jetstream.ConsumerConfig{
		Durable:       chain,
		FilterSubject: queue.Subject(chain),
		AckWait:       ackWait,
		MaxDeliver:    -1,
		MaxAckPending: 4096,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(prefetch), jetstream.PullExpiry(5*time.Second),
		jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	// What was fetched ahead is given back, or it would stay hidden for ackWait.
	defer context.AfterFunc(ctx, func() { messages.Drain(); time.AfterFunc(retryPause, messages.Stop) })()
	for {
		message, err := messages.Next()
		if err != nil {
			return err
		}
		delivery := Delivery{message: message}
		if delivery.Prompts, err = decode(message.Data()); err != nil {
			q.Reject(ctx, delivery, err.Error())
			continue
		}
		select {
		case out <- delivery:
		case <-ctx.Done():
			delivery.Return()
		}
	}
}
