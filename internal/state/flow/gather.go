package flow

import "time"

const (
	// FarAway is the round trip to a node from which it is worth some calls, or a short wait, to save one.
	FarAway = 50 * time.Millisecond
	// maxGathering is far longer than a view takes to show one batch.
	maxGathering = 25 * time.Millisecond
)

// Gathering has a worker that follows the view wait a moment for more work, where its node is far away. The view shows
// a batch's records one by one, so the first few would otherwise take a round trip for which all the others wait.
type Gathering struct {
	// RoundTrip is how long the worker's last call to a node took.
	RoundTrip time.Duration
	since     time.Time
}

// Wait is called while there is work, and returns how much longer to wait before doing it.
func (g *Gathering) Wait(now time.Time) time.Duration {
	if g.RoundTrip < FarAway {
		return 0
	}
	if g.since.IsZero() {
		g.since = now
	}
	if wait := min(g.RoundTrip/10, maxGathering) - now.Sub(g.since).Abs(); wait > 0 {
		return wait
	}
	g.since = time.Time{}
	return 0
}
