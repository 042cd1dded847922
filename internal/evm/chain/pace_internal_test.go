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
	for _, spent := range []time.Duration{900, 5, 900, 900, 900, 900, 900} {
		pace.learn(firstSendBatch, spent*time.Millisecond, now)
		believed = append(believed, max(pace.sequencesUntil.Sub(now), 0))
	}
	if got, want := fmt.Sprint(believed), "[1s 0s 1s 4s 16s 1m0s 1m0s]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
