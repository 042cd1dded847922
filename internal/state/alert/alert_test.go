package alert_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
)

// newFlow has a clock that moves a second at each reading.
func newFlow(s *store.Store) *flow.Flow {
	now := time.Now()
	return &flow.Flow{Store: s, Log: bustest.Log, Now: func() time.Time {
		now = now.Add(time.Second)
		return now
	}}
}

func expect(t *testing.T, s *store.Store, cleared bool, want ...string) {
	t.Helper()
	var got []string
	for _, a := range alert.List(s, cleared) {
		got = append(got, fmt.Sprintf("%s %s %s: %s x%d", a.Chain, a.Kind, a.Subject, a.Cause, a.Count))
		if a.Remedy == "" {
			t.Errorf("%s has no remedy", a.Kind)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func down(subject, cause string) alert.Trouble {
	return alert.Trouble{Kind: alert.EndpointDown, Subject: subject, Cause: cause}
}

func TestReplicasThatSeeOneTroubleRaiseOneAlert(t *testing.T) {
	b := bustest.Start(t)
	for range 2 {
		bustest.Check(t, alert.Raise(t.Context(), newFlow(b.Store()), "alpha", down("node [0] *.>", "silent")))
	}
	expect(t, b.Following(), false, "alpha ENDPOINT_DOWN node [0] *.>: silent x1")
	bustest.Check(t, alert.Raise(t.Context(), newFlow(b.Store()), "alpha", down("node [0] *.>", "lags")))
	expect(t, b.Following(), false, "alpha ENDPOINT_DOWN node [0] *.>: lags x2")
}

func TestAClearedAlertIsKeptAndCanBeRaisedAgain(t *testing.T) {
	f := newFlow(bustest.Start(t).Store())
	bustest.Check(t, alert.Raise(t.Context(), f, "alpha", down("eu", "silent")))
	id := alert.List(f.Store, false)[0].Id
	for _, c := range []struct {
		id   string
		open bool
	}{{id, true}, {id, false}, {"000000000000", false}} {
		if open, err := alert.Clear(t.Context(), f, c.id); open != c.open || err != nil {
			t.Fatalf("clearing %s: got %v, %v; want %v", c.id, open, err, c.open)
		}
	}
	expect(t, f.Store, false)
	expect(t, f.Store, true, "alpha ENDPOINT_DOWN eu: silent x1")
	bustest.Check(t, alert.Raise(t.Context(), f, "alpha", down("eu", "silent")))
	expect(t, f.Store, false, "alpha ENDPOINT_DOWN eu: silent x2")
}

func TestReconcilingClearsOnlyItsOwnKindsOnItsOwnChain(t *testing.T) {
	f := newFlow(bustest.Start(t).Store())
	reconcile := func(chain string, troubles ...alert.Trouble) {
		t.Helper()
		bustest.Check(t, alert.Reconcile(t.Context(), f, chain, troubles, alert.EndpointDown))
	}
	bustest.Check(t, alert.Raise(t.Context(), f, "alpha", alert.Trouble{Kind: alert.DeepReorg, Cause: "deep"}))
	reconcile("beta", down("eu", "silent"))
	reconcile("alpha", down("eu", "silent"), down("us", "lags by 70"))
	reconcile("alpha", down("us", "lags by 71"))
	expect(t, f.Store, false, "alpha ENDPOINT_DOWN us: lags by 70 x1", "beta ENDPOINT_DOWN eu: silent x1",
		"alpha DEEP_REORG : deep x1")
	reconcile("alpha")
	expect(t, f.Store, false, "beta ENDPOINT_DOWN eu: silent x1", "alpha DEEP_REORG : deep x1")
}

func TestAnOpenAlertKeepsItsCauseCurrentAndIsNotRaisedAgain(t *testing.T) {
	b := bustest.Start(t)
	now := time.Now()
	f := &flow.Flow{Store: b.Following(), Log: bustest.Log, Now: func() time.Time { return now }}
	reconcile := func(later time.Duration, cause string) {
		now = now.Add(later)
		bustest.Check(t, alert.Reconcile(t.Context(), f, "alpha", []alert.Trouble{down("a", cause)}, alert.EndpointDown))
	}
	reconcile(0, "lags 1")
	reconcile(time.Second, "lags 2")
	expect(t, b.Following(), false, "alpha ENDPOINT_DOWN a: lags 1 x1")
	reconcile(5*time.Second, "lags 3")
	expect(t, b.Following(), false, "alpha ENDPOINT_DOWN a: lags 3 x1")
}
