package orchestrator

import (
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// A key that is spending is read every busyEvery.
	busyEvery = 2 * time.Second
	// Keys with no reason to be read take turns: one every turnEvery, and none more often than idleEvery.
	turnEvery = 20 * time.Second
	idleEvery = time.Minute
	// restingEvery stands in for idleEvery while transactions only wait for finality, which costs calls of its own.
	restingEvery = 5 * time.Minute
)

// purse is what the treasurer remembers of a key between readings. Losing it costs calls only.
type purse struct {
	key    *recordpb.Key
	readAt time.Time
	// claims is the revision of its lane's document, which changes with each nonce that it takes.
	claims uint64
	// spent says that its balance may have changed since the last reading.
	spent bool
	// unsettled says that the last reading left something to do. StirredAt is when that last may have changed.
	unsettled bool
	stirredAt time.Time
	troubles  []alert.Trouble
}

// activity is what a chain's live records say of its keys.
type activity struct {
	// working has the keys with live transactions, and spending those with some that are still to be mined.
	working, spending map[string]bool
	// lacking has the keys that a request waits on for funds, and "" if any would do.
	lacking map[string]bool
	// managing means that a top-up or a sweep is under way.
	managing bool
	// resting means that transactions wait for finality, and nothing else is live.
	resting bool
}

func activityOf(view *store.View, chain string) activity {
	a := activity{working: map[string]bool{}, spending: map[string]bool{}, lacking: map[string]bool{}}
	unmined := view.CountOf(chain, func(class store.Class) bool {
		a.working[class.Signer] = true
		a.managing = a.managing || class.Client == lifecycle.MeshClient
		if class.Hold == recordpb.Hold_HOLD_NO_FUNDS {
			a.lacking[class.Signer] = true
		}
		if class.State == lifecycle.Signed || class.State == lifecycle.Pending {
			a.spending[class.Signer] = true
		}
		return class.Stage != lifecycle.ToWait && class.State != lifecycle.Mined
	})
	a.resting = unmined == 0 && view.Flying(chain) > 0
	return a
}

// observe takes in what has happened to the key since the last step.
func (p *purse) observe(a activity, claims uint64, now time.Time) {
	p.spent = p.spent || a.spending[p.key.Address] || claims != p.claims
	p.claims = claims
	draining := p.key.SweepTo != "" && a.working[p.key.Address]
	if p.spent || draining || a.managing || !p.matters(a) {
		p.stirredAt = now
	}
}

// matters reports whether something waits for the key's balance to change.
func (p *purse) matters(a activity) bool {
	return p.unsettled || a.lacking[p.key.Address] || (a.lacking[""] && lifecycle.Serves(p.key))
}

// due reports whether there is a reason to read the key now. While nothing stirs, the pause grows until only its turn
// is left.
func (p *purse) due(a activity, now time.Time) bool {
	age, pause := now.Sub(p.readAt), max(now.Sub(p.stirredAt)/4, busyEvery)
	switch {
	case p.readAt.IsZero():
		return true
	case p.spent:
		return age >= busyEvery
	}
	return p.matters(a) && !a.resting && age >= pause && pause < idleEvery
}

// nextInTurn returns the key that has gone unread the longest, or nil if none has for long.
func nextInTurn(purses []*purse, a activity, now time.Time) (next *purse) {
	for _, p := range purses {
		every := idleEvery
		if a.resting && !p.unsettled {
			every = restingEvery
		}
		if now.Sub(p.readAt) >= every && (next == nil || p.readAt.Before(next.readAt)) {
			next = p
		}
	}
	return next
}
