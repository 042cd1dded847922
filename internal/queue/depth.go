package queue

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/internal/bus"
)

// Depth returns how many of a chain's messages in a queue are not acknowledged, and when the oldest was stored.
func (q *Queues) Depth(ctx context.Context, queue bus.Queue, chain string) (count uint64, oldest time.Time, err error) {
	stream, err := q.js.Stream(ctx, queue.Stream())
	if err != nil {
		return 0, oldest, err
	}
	var floor uint64
	if consumer, err := stream.Consumer(ctx, chain); err == nil {
		info := consumer.CachedInfo()
		count, floor = info.NumPending+uint64(info.NumAckPending), info.AckFloor.Stream
	} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return 0, oldest, err
	} else if info, err := stream.Info(ctx, jetstream.WithSubjectFilter(queue.Subject(chain))); err != nil {
		return 0, oldest, err
	} else {
		// Its service has never run.
		count = info.State.Subjects[queue.Subject(chain)]
	}
	if count == 0 {
		return 0, oldest, nil
	}
	first, err := stream.GetMsg(ctx, floor+1, jetstream.WithGetMsgSubject(queue.Subject(chain)))
	if err != nil {
		return 0, oldest, err
	}
	return count, first.Time, nil
}

// DeadCount returns how many dead letters there are.
func (q *Queues) DeadCount(ctx context.Context) (uint64, error) {
	stream, err := q.js.Stream(ctx, bus.DeadStream)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.Msgs, nil
}
