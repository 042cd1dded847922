package store_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
)

func live(s *store.Store) []store.Ref {
	return store.Refs(s.View.Select(func(*store.Entry) bool { return true }))
}

func numbered(numbers ...int) (ids []string) {
	for _, n := range numbers {
		ids = append(ids, bustest.ID(n))
	}
	return ids
}

func TestAViewShowsTheBacklogAndLanesThatOthersWriteInOrder(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	reader, writer := b.Following(), b.Store()
	var r []store.Versioned
	for n := range 8 {
		r = append(r, commit(t, writer, accepted(n, n))...)
	}
	b.Sync(reader)
	moved := reader.View.Changed("alpha")
	_, before := reader.View.Backlog("alpha", 0)
	commit(t, writer, slices.Concat(
		changed(lifecycle.SpeedUp, r[0]), changed(lifecycle.Cancel, r[1]), changed(planned(keyA), r[2]),
		changed(signed(keyA, 7), r[3]), changed(signed(keyA, 5), r[4]), changed(signed(keyB, 6), r[5]),
		[]store.Versioned{bustest.Accepted(8, "shop", "beta")},
	))
	bustest.Receive(t, moved)
	b.Sync(reader)

	for cursor, want := range map[uint64][]string{0: numbered(6, 7, 0), before: numbered(0)} {
		var backlog []string
		entries, _ := reader.View.Backlog("alpha", cursor)
		for _, entry := range entries {
			backlog = append(backlog, entry.ID)
		}
		if !slices.Equal(backlog, want) {
			t.Errorf("the backlog since %d is %v", cursor, backlog)
		}
	}
	lane := reader.View.Lane("alpha", keyA)
	if !slices.Equal(ids(lane.Records), numbered(4, 3, 2)) || !slices.Equal(ids(lane.Unmined()), numbered(4, 3)) ||
		!lane.Holds(7) || lane.Holds(6) {
		t.Errorf("the lane is %v", ids(lane.Records))
	}
	if alpha, beta := reader.View.Count("alpha"), reader.View.Count("beta"); alpha != 7 || beta != 1 {
		t.Errorf("%d and %d are live", alpha, beta)
	}
}

func TestALaggingLogDoesNotReviveARecordThatHasEnded(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	s := b.Store()
	first := commit(t, s, accepted(1, 1))
	old, err := s.Log.Read(t.Context(), []string{"tx." + bustest.ID(1)}, true)
	bustest.Check(t, err)
	commit(t, s, changed(lifecycle.Cancel, first...))
	bustest.Check(t, s.View.Follow(old[0]))
	if got := live(s); len(got) != 0 {
		t.Errorf("live: %v", got)
	}
}

func TestAStartAfterACheckpointFindsEveryLiveRecordAndDocument(t *testing.T) {
	t.Parallel()
	for name, waiting := range map[string]int{"a few old records": 3, "more than a checkpoint names": 2100} {
		t.Run(name, func(t *testing.T) {
			b := bustest.Start(t)
			s := b.Following()
			_, err := store.Chains.Update(t.Context(), s, "alpha", func(c *recordpb.Chain) bool {
				c.Halted = "deep reorg"
				return true
			})
			bustest.Check(t, err)
			old := commit(t, s, accepted(1, waiting))
			commit(t, s, changed(lifecycle.Cancel, accepted(3000, 4999)...))
			b.Sync(s)
			bustest.Check(t, s.Checkpoint(t.Context()))

			commit(t, s, slices.Concat(changed(lifecycle.Cancel, old[0]), changed(planned(keyA), old[1]),
				accepted(5000, 5000)))
			primed := b.Store()
			bustest.Check(t, b.Records.Prime(t.Context(), primed))
			if got := primed.View.Position(); got < 2000 {
				t.Errorf("a start reads the log from %d, as if there were no checkpoint", got)
			}
			started := b.Following()
			if got, want := live(started), live(s); len(want) != waiting || !slices.Equal(got, want) {
				t.Errorf("it finds %d live records and the writer has %d; want the same %d", len(got), len(want),
					waiting)
			}
			if !started.Halted("alpha") || started.Halted("beta") {
				t.Error("it missed a document from before the checkpoint")
			}
		})
	}
}

func TestAWatcherGetsItsRecordsUntilItFallsBehind(t *testing.T) {
	t.Parallel()
	s := bustest.Start(t).Store()
	const client = "shop"
	watcher, one := s.View.Watch(store.Topic{Client: client}, 2), s.View.Watch(store.Topic{ID: bustest.ID(4)}, 2)
	others := []*store.Watcher{
		s.View.Watch(store.Topic{Client: "other"}, 2), s.View.Watch(store.Topic{Client: client, EndedOnly: true}, 2),
	}
	commit(t, s, accepted(1, 5))
	for _, want := range numbered(1, 2) {
		if got, err := watcher.Next(t.Context()); got.ID() != want {
			t.Errorf("got %q and %v, want %q", got.ID(), err, want)
		}
	}
	if _, err := watcher.Next(t.Context()); !errors.Is(err, store.ErrBehind) {
		t.Errorf("past its limit, got %v", err)
	}
	if got, err := one.Next(t.Context()); got.ID() != bustest.ID(4) {
		t.Errorf("by its id, got %q and %v", got.ID(), err)
	}
	for _, other := range append(others, one) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		if got, err := other.Next(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a watch of something else got %q and %v", got.ID(), err)
		}
		cancel()
		other.Stop()
	}
}

func TestAStopThatIsDamagedStaysInForceUntilItIsWrittenAgain(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	var junk []store.Message
	for _, key := range []string{"pause.alpha", "chain.alpha", "recovery.alpha", "bank.only", "pause._bank"} {
		junk = append(junk, store.Message{Key: "doc." + key, Data: []byte("junk")})
	}
	_, err := b.Records.Write(t.Context(), junk, false)
	bustest.Check(t, err)
	s := b.Following()
	ofTheBank := lifecycle.BankRestored | lifecycle.BankPaused
	all := ofTheBank | lifecycle.ChainPaused | lifecycle.ChainHalted | lifecycle.ChainRestored
	if alpha, beta := s.Stops("alpha", ""), s.Stops("beta", ""); alpha != all || beta != ofTheBank {
		t.Errorf("the stops are %b and %b", alpha, beta)
	}
	_, err = store.Pauses.Update(t.Context(), s, "alpha", func(p *recordpb.Pause) bool {
		was := p.Paused
		p.Paused = false
		return was
	})
	if err != nil || s.Paused("alpha") {
		t.Errorf("it is not resumed: %v", err)
	}
}

func TestAViewHandsOverWhatEndedOnlyWhereItHasSeenAllOfIt(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	reader, writer := b.Following(), b.Store()
	r := commit(t, writer, slices.Concat(accepted(0, 0), accepted(1, 1), accepted(2, 2)))
	commit(t, writer, changed(lifecycle.Cancel, r[0]))
	b.Sync(reader)
	if messages, through := reader.View.EndedAfter(0); len(messages) > 0 || through != 0 {
		t.Fatalf("it tells of what came before it was asked: %d messages through %d", len(messages), through)
	}
	start := reader.View.Position()
	ended := commit(t, writer, changed(lifecycle.Cancel, r[1]))
	last := commit(t, writer, changed(lifecycle.SpeedUp, r[2]))
	b.Sync(reader)

	messages, through := reader.View.EndedAfter(start)
	if len(messages) != 1 || messages[0].Revision != ended[0].Revision || through != last[0].Revision {
		t.Errorf("it gives %v through %d", messages, through)
	}
	if _, through := reader.View.EndedAfter(start); through != start {
		t.Errorf("it claims to have through %d what it has given away", through)
	}
}

type unreadable struct{ store.Log }

func (unreadable) Read(context.Context, []string, bool) ([]store.Message, error) {
	return nil, errors.New("it was read")
}

func TestALongBacklogIsLoadedWithoutARead(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	reader := b.Following()
	written := commit(t, b.Store(), accepted(0, 199))
	b.Sync(reader)
	offline := &store.Store{Log: unreadable{}, View: reader.View}
	loaded, err := offline.Load(t.Context(), live(reader))
	bustest.Check(t, err)
	if len(loaded) != 200 || !slices.Equal(ids(loaded), ids(written)) {
		t.Errorf("it loads %v", ids(loaded))
	}
}
