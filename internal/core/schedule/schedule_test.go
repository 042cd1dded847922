package schedule_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/schedule"
)

type payment struct {
	client, pin string
	rank        int
	size        *big.Int
}

type request = schedule.Request[payment]

type backlog struct {
	*schedule.Scheduler[payment]
	looks int
}

func newBacklog() *backlog {
	return &backlog{Scheduler: schedule.New(func(p payment) (schedule.Line, *big.Int) {
		return schedule.Line{Client: p.client, Rank: p.rank, Terms: p.pin}, p.size
	})}
}

func (b *backlog) add(name string, count int, p payment) {
	for i := range count {
		b.Put(&request{ID: fmt.Sprint(name, i), Value: p})
	}
}

func (b *backlog) take(lane string, count int) (taken []*request) {
	for range count {
		r := b.Take(lane, func(r *request) bool {
			b.looks++
			return r.Value.pin == "" || r.Value.pin == lane
		})
		if r != nil {
			taken = append(taken, r)
		}
	}
	return taken
}

func want(t *testing.T, taken []*request, ids string) {
	t.Helper()
	var got []string
	for _, r := range taken {
		got = append(got, r.ID)
	}
	if strings.Join(got, " ") != ids {
		t.Errorf("got %v, want %s", got, ids)
	}
}

func TestClientsTakeTurnsWhateverTheirRanksAndPins(t *testing.T) {
	b := newBacklog()
	b.add("a", 2, payment{client: "a"})
	b.add("pinned", 3000, payment{client: "a", pin: "key"})
	b.add("b", 2, payment{client: "b", rank: 2})
	want(t, b.take("key", 7), "a0 b0 a1 b1 pinned0 pinned1 pinned2")
}

func TestTurnsOnOneLaneCostNoneOnAnother(t *testing.T) {
	b := newBacklog()
	b.add("busy", 100, payment{client: "a", pin: "busy"})
	b.add("a", 2, payment{client: "a", pin: "slow"})
	b.add("b", 100, payment{client: "b", pin: "slow"})
	var taken []*request
	for range 4 {
		b.take("busy", 10)
		taken = append(taken, b.take("slow", 1)...)
	}
	want(t, taken, "a0 b0 a1 b1")
}

func TestClientsThatComeAndGoDoNotKeepTheFirstPlace(t *testing.T) {
	b := newBacklog()
	b.add("a", 100, payment{client: "a"})
	var taken []*request
	for i := range 6 {
		b.Advance(time.Time{})
		b.add(fmt.Sprint("new", i), 1, payment{client: fmt.Sprint(i)})
		taken = append(taken, b.take("key", 1)...)
	}
	want(t, taken, "a0 new00 a1 new10 new20 a2")
}

func TestTheBetterRankGoesFirstAndTheOldestEverySixteenth(t *testing.T) {
	b := newBacklog()
	b.add("slow", 2, payment{client: "a", rank: 2})
	b.add("standard", 1, payment{client: "a", rank: 1})
	b.add("fast", 1000, payment{client: "a"})
	taken := b.take("key", 48)
	want(t, []*request{taken[0], taken[14], taken[15], taken[16], taken[31], taken[47]},
		"fast0 fast14 slow0 fast15 slow1 standard0")
}

func TestTheSmallestOfALineGoesFirst(t *testing.T) {
	b := newBacklog()
	b.add("large", 1, payment{client: "a", size: big.NewInt(9)})
	b.add("small", 2, payment{client: "a", size: big.NewInt(1)})
	want(t, b.take("key", 3), "small0 small1 large0")
}

func TestASleeperKeepsItsPlaceUnlessItLosesIt(t *testing.T) {
	b, wake := newBacklog(), time.Unix(100, 0)
	b.add("a", 4, payment{client: "a"})
	taken := b.take("key", 2)
	taken[0].LosePlace()
	for _, r := range taken {
		r.NotBefore = wake
		b.Put(r)
	}
	if next := b.Advance(wake.Add(-1)); !next.Equal(wake) {
		t.Errorf("the next wakes at %s", next)
	}
	want(t, b.take("key", 1), "a2")
	b.Advance(wake)
	want(t, b.take("key", 4), "a1 a3 a0")
}

func TestAStepLooksAtNoMoreOfALongBacklog(t *testing.T) {
	looks := func(backlog int) int {
		b := newBacklog()
		b.add("stuck", backlog, payment{client: "a", pin: "another"})
		b.add("a", backlog, payment{client: "a", rank: 1})
		b.take("key", 10)
		return b.looks
	}
	if short, long := looks(20), looks(20_000); short != long {
		t.Errorf("%d looks at a short backlog, and %d at a long one", short, long)
	}
}

func TestForeseeingChangesNothingAndEveryRequestIsTakenOnce(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		b, lanes := newBacklog(), []string{"", "one", "two"}
		added, taken := 0, map[string]bool{}
		for round := 0; round < 30 || b.Len() > 0; round++ {
			if round < 30 {
				p := payment{client: fmt.Sprint(random.IntN(3)), pin: lanes[random.IntN(3)], rank: random.IntN(3)}
				count := random.IntN(12)
				b.add(fmt.Sprint(round, "."), count, p)
				added += count
			}
			b.Advance(time.Time{})
			lane, room := lanes[1+random.IntN(2)], random.IntN(6)
			var foreseen []*request
			b.Foresee(func() []*request { foreseen = b.take(lane, room); return foreseen })
			for i, r := range b.take(lane, room) {
				if taken[r.ID] || foreseen[i] != r {
					t.Fatalf("seed %d takes %s, and foresaw %s", seed, r.ID, foreseen[i].ID)
				}
				taken[r.ID] = true
				b.Remove(r)
			}
		}
		if len(taken) != added {
			t.Fatalf("seed %d takes %d of %d", seed, len(taken), added)
		}
	}
}

func BenchmarkTake(b *testing.B) {
	for _, size := range []int{1000, 250_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := newBacklog()
			s.add("a", size, payment{client: "a"})
			s.add("b", size/10, payment{client: "b"})
			for b.Loop() {
				r := s.take("key", 1)[0]
				r.LosePlace()
				s.Put(r)
			}
		})
	}
}
