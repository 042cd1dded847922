package mesh

import (
	"context"
	"errors"
	"time"

	"github.com/txmesh/txmesh/internal/bus"
	"github.com/txmesh/txmesh/internal/store"
)

// siftEvery is the pause between looks for garbage in the index, which lists pass over meanwhile.
const siftEvery = 2 * time.Second

// follow feeds the view until ctx ends.
func (m *Mesh) follow(ctx context.Context) {
	passedOver := func(message store.Message, err error) {
		if errors.Is(err, store.ErrGarbage) && m.role != Command {
			err = errors.Join(m.Mend(ctx, message), m.Queues.Bury(ctx, bus.RecordWrite+message.Key, message.Revision, message.Data, store.ErrGarbage.Error()))
		}
		if err != nil && m.role != Command {
			m.Log.Error("a stored value is passed over", "error", err)
		}
	}
	for {
		err := m.Records.Follow(ctx, m.View, passedOver)
		if !bus.Sleep(ctx, retryPause) {
			return
		}
		m.Log.Debug("following the records again", "error", err)
	}
}

// siftIndex dead-letters the garbage that is published to the index after a sequence, until ctx ends.
func (m *Mesh) siftIndex(ctx context.Context, after uint64) {
	for bus.Sleep(ctx, siftEvery) {
		garbage, last, err := m.Records.IndexGarbage(ctx, after)
		for _, message := range garbage {
			err = errors.Join(err, m.Queues.Bury(ctx, message.Key, message.Revision, message.Data, store.ErrGarbage.Error()))
		}
		if err == nil {
			after = last
		}
	}
}
