package schedule_test

import (
	"cmp"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/schedule"
)

type parked struct {
	*backlog
	*schedule.Parking[string, payment]
	gone map[string]bool
	now  time.Time
}

func newParked() *parked {
	p := &parked{backlog: newBacklog(), gone: map[string]bool{}, now: time.Unix(1000, 0)}
	p.Parking = schedule.NewParking[string](p.Scheduler, func(id string) bool { return !p.gone[id] })
	return p
}

func (p *parked) park(id, cause string, size int64, wait time.Duration) {
	r := p.Get(id)
	if r == nil {
		p.Put(&request{ID: id})
		r = p.take("key", 1)[0]
	}
	p.Park(r, cause, big.NewInt(size), p.now.Add(wait), p.now)
	p.Put(r)
}

func (p *parked) after(pause time.Duration) []*request {
	p.now = p.now.Add(pause)
	p.Probe(p.now)
	p.Advance(p.now)
	return p.take("key", 1000)
}

func TestOnlyTheSmallestOfACauseIsProbedAndEachThatGoesWakesTwo(t *testing.T) {
	p := newParked()
	for i, size := range []int64{9, 3, 1, 5, 5, 7} {
		p.park(fmt.Sprint("r", i), "balance", size, time.Hour)
	}
	p.gone["r2"] = true
	want(t, p.after(0), "")
	want(t, p.after(time.Second), "r1")
	if p.Holds("balance", big.NewInt(4)) || !p.Holds("balance", big.NewInt(5)) || p.Holds("pause", big.NewInt(9)) {
		t.Error("it must hold what is no smaller than its smallest, and only for that cause")
	}
	p.Relent("balance", p.now)
	want(t, p.after(0), "r3 r4")
}

func TestAParkedRequestWakesAtItsOwnTimeAndOnce(t *testing.T) {
	p := newParked()
	p.park("small", "balance", 1, time.Hour)
	p.park("hasty", "balance", 2, time.Second/2)
	want(t, p.after(time.Second/2), "hasty")
	p.Relent("balance", p.now)
	want(t, p.after(0), "small")
	want(t, p.after(time.Second), "")
	if next := p.Probe(p.now); !next.IsZero() {
		t.Errorf("with nothing parked, it asks to be called at %s", next)
	}
}

func TestAParkedRequestThatLeavesTheBacklogAndComesBackIsAwake(t *testing.T) {
	p := newParked()
	p.park("taken", "balance", 1, time.Hour)
	p.gone["taken"] = true
	want(t, p.after(time.Second), "")
	p.gone["taken"] = false
	p.Put(cmp.Or(p.Get("taken"), &request{ID: "taken"}))
	want(t, p.after(time.Second), "taken")
}

func TestProbesSlowDownAndAreBoundedHoweverManyCausesThereAre(t *testing.T) {
	for causes, most := range map[int]int{1: 45, 5000: 16 * 320} {
		p, probes, probed := newParked(), 0, map[string]bool{}
		for i := range 5000 {
			p.park(fmt.Sprint(i), fmt.Sprint(i%causes), 1, time.Hour)
		}
		for range 320 {
			for _, r := range p.after(time.Second) {
				var i int
				_, _ = fmt.Sscan(r.ID, &i)
				probes++
				probed[fmt.Sprint(i%causes)] = true
				p.park(r.ID, fmt.Sprint(i%causes), 1, time.Hour)
			}
		}
		if probes > most || len(probed) != causes {
			t.Errorf("%d causes: %d probes reached %d of them, and %d are allowed", causes, probes, len(probed), most)
		}
	}
}
