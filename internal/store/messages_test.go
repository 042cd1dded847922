package store_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/bustest"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func messages(from, to int) (records []*lifecycle.MessageRecord) {
	for n := from; n < to; n++ {
		records = append(records, &lifecycle.MessageRecord{Message: &txmeshv1.Message{
			Id: fmt.Sprint("0x", n), Chain: "alpha", Messenger: "0xM", SourceTransaction: fmt.Sprint("0xT", n/2), State: lifecycle.MessageWaiting,
		}})
	}
	return records
}

func openKeys(s *store.Store) (keys []string) {
	for _, open := range s.View.OpenMessages(func(*store.OpenMessage) bool { return true }) {
		keys = append(keys, open.Key)
	}
	return keys
}

func TestAMessageIsStoredOnceAndEveryOpenOneOutlivesACheckpoint(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	s := b.Following()
	bustest.Check(t, s.AddMessages(t.Context(), time.Now(), messages(0, 2100)))
	keys, err := b.Records.MessagesOf(t.Context(), "0xT1")
	bustest.Check(t, err)
	held, err := s.ReadMessages(t.Context(), keys, true)
	if err != nil || !slices.Equal(keys, []string{"msg.0x2.alpha.0xM", "msg.0x3.alpha.0xM"}) {
		t.Fatalf("got %v, %v", keys, err)
	}
	lifecycle.Deliver(held[0].MessageRecord, nil)
	lifecycle.Park(held[1].MessageRecord, "why")
	bustest.Check(t, s.PutMessages(t.Context(), time.Now(), held))
	bustest.Check(t, s.AddMessages(t.Context(), time.Now(), messages(0, 2101)))

	b.Sync(s)
	bustest.Check(t, s.Checkpoint(t.Context()))
	if open, next := openKeys(s), b.Following(); len(open) != 2100 || slices.Contains(open, keys[0]) {
		t.Errorf("%d are open", len(open))
	} else if b.Sync(next); !slices.Equal(openKeys(next), open) {
		t.Errorf("the next start has %d of them", len(openKeys(next)))
	}
}

func TestAMessageOfFormatOneIsRead(t *testing.T) {
	t.Parallel()
	b, want := bustest.Start(t), new(lifecycle.MessageRecord)
	put(t, b, "msg.0x01.alpha.0x02", pinned(t, "message-1", want))
	held, err := b.Store().ReadMessages(t.Context(), []string{"msg.0x01.alpha.0x02"}, true)
	if err != nil || len(held) != 1 || !proto.Equal(held[0].MessageRecord, want) {
		t.Fatalf("got %v, %v", held, err)
	}
	if key := lifecycle.DeliveryKey(want.Message); key != "0x01 alpha 0x02 2" {
		t.Errorf("its delivery's key is %q", key)
	}
}
