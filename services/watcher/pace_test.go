package watcher

import (
	"fmt"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
)

// clocked is a watcher with one payment in flight, on a chain that grows as the clock moves.
type clocked struct {
	*servicetest.Rig
	t                 *testing.T
	watcher           *watcher
	blockTime, passed time.Duration
}

func startClocked(t *testing.T, blockTime time.Duration, unfinal uint64, settings ...string) *clocked {
	r := servicetest.Start(t, settings...)
	decoder, err := calldata.NewDecoder(nil, nil)
	bustest.Check(t, err)
	w := &watcher{Flow: r.Flow, chain: r.Client, decoder: decoder, follower: &follower{chain: r.Client}}
	r.Node.Unfinal = unfinal
	r.Node.Grow(int(unfinal) + 100)
	r.Pay(1, "1", r.Signed(bustest.Address(7), 0), r.Sent)
	return &clocked{Rig: r, t: t, watcher: w, blockTime: blockTime}
}

func (c *clocked) mine() {
	signer := common.HexToAddress(bustest.Address(7))
	c.Node.Mine(chain.Transaction{From: signer, Hash: common.HexToHash(bustest.Hash(0))}, 1)
}

// run steps the watcher for a time, and returns its calls.
func (c *clocked) run(span time.Duration) int {
	const tick = 250 * time.Millisecond
	calls := c.Node.Calls
	for range span / tick {
		c.Advance(tick)
		if c.passed += tick; c.blockTime > 0 && c.passed%c.blockTime == 0 {
			c.Node.Grow(1)
		}
		_, _ = c.watcher.step(c.t.Context(), nil) // An outage is an error, and some tests have one.
	}
	return c.Node.Calls - calls
}

func (c *clocked) alerts() (kinds []string) {
	for _, a := range alert.List(c.Store, false) {
		kinds = append(kinds, a.Kind)
	}
	return kinds
}

func TestWaitingForFinalityTakesFewCallsAndEndsInTime(t *testing.T) {
	for _, blockTime := range []time.Duration{12 * time.Second, 250 * time.Millisecond} {
		const wait = 12 * time.Minute
		depth := uint64(wait / blockTime)
		for _, finality := range []string{"finalized", fmt.Sprint(depth + 1)} {
			c := startClocked(t, blockTime, depth, "chains.alpha.finality="+finality)
			c.mine()
			c.run(time.Minute)
			for minute := range 10 {
				if calls := c.run(time.Minute); calls > 9 {
					t.Errorf("%v blocks, %s: %d calls in minute %d", blockTime, finality, calls, minute)
				}
			}
			servicetest.Want(t, "before finality", lifecycle.Name(c.Stored(1).Transaction.State), "mined")
			c.run(time.Minute + 15*time.Second)
			servicetest.Want(t, "it is final", lifecycle.Next(c.Stored(1).Record) >= lifecycle.ToSettle, "true")
			servicetest.Want(t, "alerts", c.alerts(), "[]")
		}
	}
}

func TestSteadyBlocksAreAskedForOnlyWhenDueAndAreSeenAtOnce(t *testing.T) {
	c := startClocked(t, 12*time.Second, 64)
	learning := c.run(36 * time.Second)
	c.run(12 * time.Second)
	if learned := c.run(36 * time.Second); learned > learning/2 {
		t.Errorf("%d calls, and %d before it knew the block time", learned, learning)
	}
	c.blockTime = 0
	c.run(12*time.Second - 250*time.Millisecond)
	c.mine()
	c.run(250 * time.Millisecond)
	servicetest.Want(t, "it is mined", c.Stored(1).Try.Inclusion != nil, "true")
}

func TestAFinalBlockThatIsHoursOldMayStandStillForHoursAndNoLonger(t *testing.T) {
	// The node's timestamps are a second apart.
	c := startClocked(t, 0, 3*3600)
	c.mine()
	pass := func(minutes int) {
		for range minutes {
			c.Node.Grow(60)
			c.Node.Unfinal += 60
			c.run(time.Minute)
		}
	}
	pass(4 * 60)
	servicetest.Want(t, "alerts and demotions", fmt.Sprint(c.alerts(), c.Node.Demoted), "[] []")
	pass(2*60 + 5)
	servicetest.Want(t, "alerts", c.alerts(), "[NO_PROOF]")
}

func TestAChainThatMakesBlocksOnDemandMayRestAndASteadyOneMayNot(t *testing.T) {
	for blockTime, want := range map[time.Duration]string{0: "[]", 2 * time.Second: "[NO_PROOF]"} {
		c := startClocked(t, blockTime, 1000)
		c.mine()
		c.run(time.Minute)
		c.blockTime = 0
		c.run(2 * time.Minute)
		servicetest.Want(t, "alerts", c.alerts(), want)
	}
}

func TestAWatcherThatCannotFollowSaysSoWithinFailoverAfterAlsoWhileItRests(t *testing.T) {
	c := startClocked(t, 12*time.Second, 64)
	c.mine()
	c.run(3 * time.Minute)
	c.Node.Fail = func(*chain.Call) string { return "the moon is in the wrong phase" }
	c.run(c.Client.FailoverAfter)
	servicetest.Want(t, "alerts", c.alerts(), "[NO_PROOF]")
	servicetest.Want(t, "held by", c.Stored(1).Transaction.HeldBy,
		"the chain cannot be followed: reading the head: the moon is in the wrong phase")
	c.Node.Fail = nil
	c.run(5 * time.Second)
	servicetest.Want(t, "alerts and hold", fmt.Sprint(c.alerts(), c.Stored(1).Transaction.HeldBy), "[]")
}
