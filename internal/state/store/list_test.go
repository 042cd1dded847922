package store_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func listAll(
	t *testing.T, b *bustest.Bus, s *store.Store, filter books.Filter, size int, token string,
) (listed []string) {
	t.Helper()
	for range 1000 {
		page, err := b.Records.List(t.Context(), s, filter, size, token)
		bustest.Check(t, err)
		bytes := 0
		for _, record := range page.Records {
			tx := record.Transaction
			listed, bytes = append(listed, tx.Id), bytes+proto.Size(tx)
		}
		if len(page.Records) > size || bytes >= 4<<20 {
			t.Fatalf("a page of %d has %d transactions and %d bytes", size, len(page.Records), bytes)
		}
		token = page.Next
		if token == "" {
			return listed
		}
	}
	t.Fatal("the pages do not end")
	return nil
}

func newestFirst(records []store.Versioned) []string {
	listed := ids(records)
	slices.Reverse(listed)
	return listed
}

func TestAListHasEachMatchOnceNewestFirstAtAnyPageSize(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	s, start := b.Following(), time.Now()
	at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
	var all []store.Versioned
	for second := range 80 {
		var batch []store.Versioned
		for range 1 + second%3 {
			batch = append(batch, bustest.Accepted(len(all)+len(batch),
				[]string{"shop", "shop", "shop", "shop", "bank"}[second%5], []string{"alpha", "beta"}[second%2]))
		}
		all = append(all, commitAt(t, s, at(second), batch)...)
	}
	for n := 0; n+1 < len(all); n += 4 {
		copy(all[n:], commitAt(t, s, at(100+n),
			slices.Concat(changed(lifecycle.Cancel, all[n]), changed(signed(keyA, uint64(n)), all[n+1]))))
	}

	for _, state := range []txmeshv1.State{
		0, lifecycle.Queued, lifecycle.Signed, lifecycle.Cancelled, lifecycle.Failed,
	} {
		for _, filter := range []books.Filter{
			{Client: "shop"}, {Client: "bank"}, {Client: "nobody"}, {Client: "shop", Chain: "beta"},
			{Client: "shop", After: at(70)}, {Client: "shop", Before: at(10)},
			{Client: "shop", Chain: "alpha", After: at(20), Before: at(40)},
			{Client: "shop", Before: at(-3600)}, {Client: "shop", After: at(3600)},
		} {
			filter.State = state
			want := newestFirst(slices.DeleteFunc(slices.Clone(all), func(record store.Versioned) bool {
				tx, created := record.Transaction, record.Transaction.CreatedAt.AsTime()
				return record.Client != filter.Client || (filter.Chain != "" && tx.Chain != filter.Chain) ||
					(state != 0 && tx.State != state) ||
					created.Before(filter.After) || (!filter.Before.IsZero() && !created.Before(filter.Before))
			}))
			for _, size := range []int{2, 7, 1000} {
				if got := listAll(t, b, s, filter, size, ""); !slices.Equal(got, want) {
					t.Errorf("%+v in pages of %d: got %d transactions, want %d in order", filter, size, len(got),
						len(want))
				}
			}
		}
	}
}

func TestArrivalsBetweenPagesShiftNothing(t *testing.T) {
	t.Parallel()
	for _, state := range []txmeshv1.State{0, lifecycle.Queued} {
		b := bustest.Start(t)
		s, filter := b.Following(), books.Filter{Client: "shop", State: state}
		want := newestFirst(commit(t, s, accepted(1, 10)))
		page, err := b.Records.List(t.Context(), s, filter, 4, "")
		bustest.Check(t, err)
		commitAt(t, s, time.Now().Add(time.Second), accepted(11, 15))
		if got := listAll(t, b, s, filter, 4, page.Next); !slices.Equal(got, want[4:]) {
			t.Errorf("%v: got %v", state, got)
		}
	}
}

func TestWritesThatLostAndAliasesAreNotListed(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	s, later := b.Store(), time.Now().Add(time.Second)
	first := commit(t, s, accepted(1, 1))
	commit(t, s, changed(lifecycle.SpeedUp, first...))
	alias := bustest.Accepted(2, "shop", "alpha")
	alias.AliasOf = bustest.ID(1)
	commitAt(t, s, later, append(accepted(1, 1), alias))
	commitAt(t, s, later, changed(lifecycle.Cancel, first...))
	commitAt(t, s, later, []store.Versioned{bustest.Accepted(1, "bank", "alpha")})
	for filter, want := range map[*books.Filter][]string{
		{Client: "shop"}: numbered(1), {Client: "shop", State: lifecycle.Cancelled}: nil, {Client: "bank"}: nil,
	} {
		if got := listAll(t, b, s, *filter, 10, ""); !slices.Equal(got, want) {
			t.Errorf("%+v: got %v", filter, got)
		}
	}
}

func TestAnEndThatThisProcessHasNotSeenIsListed(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	lagging := b.Store()
	commit(t, b.Store(), changed(lifecycle.Cancel, commit(t, lagging, changed(planned(keyA), accepted(1, 1)...))...))
	if got := listAll(t, b, lagging, books.Filter{Client: "shop", State: lifecycle.Cancelled}, 10,
		""); !slices.Equal(got, numbered(1)) {
		t.Errorf("got %v", got)
	}
}

func TestAPageOfLargeTransactionsFitsOneReply(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	s, records := b.Following(), accepted(1, 20)
	for _, record := range records {
		record.Transaction.Request.Metadata = map[string]string{"padding": strings.Repeat("x", 300<<10)}
	}
	want := newestFirst(commit(t, s, records))
	for _, state := range []txmeshv1.State{0, lifecycle.Queued} {
		if got := listAll(t, b, s, books.Filter{Client: "shop", State: state}, 100, ""); !slices.Equal(got, want) {
			t.Errorf("%v: got %v", state, got)
		}
	}
}

func TestAListReachesPastALongStretchOfTheIndexWithNoMatch(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	s := b.Store()
	oldest := commit(t, s, accepted(1, 2))
	bustest.Check(t, s.Log.Append(t.Context(), slices.Repeat([]store.Message{
		{Key: "shop.alpha.accepted", Data: []byte("garbage")},
	}, 1500)))
	want := newestFirst(append(oldest, commit(t, s, accepted(3, 4))...))
	if got := listAll(t, b, s, books.Filter{Client: "shop"}, 3, ""); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestATokenThatNoListGaveIsRefused(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	s := b.Following()
	for state, tokens := range map[txmeshv1.State][]string{
		0:                {"x", "index-", "index--1-0", "live-1-" + bustest.ID(1)},
		lifecycle.Queued: {"x", "live-", "index-1-0"},
	} {
		for _, token := range tokens {
			if _, err := b.Records.List(t.Context(), s, books.Filter{Client: "shop", State: state}, 10,
				token); !errors.Is(err, store.ErrPageToken) {
				t.Errorf("%v with %q: got %v", state, token, err)
			}
		}
	}
}

func TestATokenFarPastTheIndexCostsFewRequests(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	before := b.JS.Conn().Stats().OutMsgs
	bustest.Go(t, func(context.Context) {
		for bus.Sleep(ctx, time.Millisecond) {
			if b.JS.Conn().Stats().OutMsgs >= before+1000 {
				cancel()
			}
		}
	})
	_, err := b.Records.List(ctx, b.Store(), books.Filter{Client: "shop"}, 10, fmt.Sprintf("index-%d-0", uint64(1)<<63))
	if err != nil && !errors.Is(err, store.ErrPageToken) {
		t.Errorf("after %d requests: %v", b.JS.Conn().Stats().OutMsgs-before, err)
	}
}
