package chain

import (
	"fmt"
	"testing"
	"time"
)

func TestANodeThatIsSlowOnceIsNotTakenForASequencerForLong(t *testing.T) {
	var pace sendPace
	var believed []time.Duration
	now := time.Unix(1000, 0)
	for _, spent := range []int{900, 5, 900, 900, 900, 900, 900} {
		pace.learn(firstSendBatch, time.Duration(spent)*time.Millisecond, now)
		believed = append(believed, max(pace.sequencesUntil.Sub(now), 0))
	}
	if got, want := fmt.Sprint(believed), "[1s 0s 1s 4s 16s 1m0s 1m0s]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANodeThatMovesAwayGetsItsNewRoundTrip(t *testing.T) {
	var trips roundTrips
	var least []time.Duration
	for _, took := range []time.Duration{1, 300, 310, 900, 305, 320, 2} {
		trips.add(took)
		least = append(least, trips.least())
	}
	if got, want := fmt.Sprint(least), "[1ns 1ns 1ns 1ns 1ns 300ns 2ns]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
