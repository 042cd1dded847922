package signer

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
)

// interrupted calls a function before the first write of a record, which fails with its error.
type interrupted struct {
	store.Log
	before func() error
}

func (l *interrupted) Write(ctx context.Context, messages []store.Message, atomic bool) ([]uint64, error) {
	if before := l.before; before != nil && strings.HasPrefix(messages[0].Key, "tx.") {
		l.before = nil
		if err := before(); err != nil {
			return nil, err
		}
	}
	return l.Log.Write(ctx, messages, atomic)
}

// pledging has no daily cap, whose count would be stored in one atomic write with the claim.
func pledging(t *testing.T, afterPledge func(*rig) error) *rig {
	t.Parallel()
	r := start(t, "1", "1")
	r.Config.Signer = config.Signer{}
	r.Set()
	r.signer.pledges = true
	r.Store.Log = &interrupted{Log: r.Store.Log, before: func() error {
		servicetest.Want(t, "the pledge", r.Claims(address).Pledge.GetId(), bustest.ID(0))
		return afterPledge(r)
	}}
	return r
}

var errDied = errors.New("the signer died")

func TestAPledgeThatIsKeptHasItsNonce(t *testing.T) {
	r := pledging(t, func(*rig) error { return nil })
	bustest.Check(t, r.sign(0))
	bustest.Check(t, r.sign(1))
	r.nonces("0 1")
	r.lane("next=2 holes=[] today=")
}

func TestASignerThatDiesAfterItsPledgeLeavesNoGap(t *testing.T) {
	for want, order := range map[string][]int{"0 1": {0, 1}, "1 0": {1, 0}} {
		t.Run(want, func(t *testing.T) {
			r := pledging(t, func(*rig) error { return errDied })
			if err := r.sign(0); !errors.Is(err, errDied) {
				t.Fatal(err)
			}
			for _, n := range order {
				bustest.Check(t, r.sign(n))
			}
			r.nonces(want)
			r.lane("next=2 holes=[] today=")
		})
	}
}

func TestACancelAfterThePledgeLeavesNoGap(t *testing.T) {
	r := pledging(t, func(r *rig) error {
		r.Change(0, func(record *lifecycle.Record) bool { return lifecycle.Cancel(record, r.Now()) })
		return nil
	})
	bustest.Check(t, r.sign(0))
	bustest.Check(t, r.sign(1))
	r.nonces("cancelled 0")
	r.lane("next=1 holes=[] today=")
}

func TestAnAttemptThatComesAfterItsPledgeWasTakenBackLoses(t *testing.T) {
	r := pledging(t, func(r *rig) error {
		_, err := r.replica(r.Bus.Following()).step(t.Context(), r.Prompts("", 1))
		return err
	})
	bustest.Check(t, r.sign(0))
	r.nonces("1 0")
	r.lane("next=2 holes=[] today=")
}

// narrow is a log whose max_payload is 8 KiB.
type narrow struct{ store.Log }

func (narrow) MaxValue() int { return 8 << 10 }

func TestAPledgedRecordThatCanNoLongerBeWrittenHoldsUpNoOther(t *testing.T) {
	r := pledging(t, func(*rig) error { return errDied })
	if err := r.sign(0); !errors.Is(err, errDied) {
		t.Fatal(err)
	}
	r.Change(0, func(record *lifecycle.Record) bool {
		for range 1000 {
			record.Transaction.History[0].Detail += rand.Text()
		}
		return true
	})
	r.Store.Log = narrow{r.Store.Log}
	bustest.Check(t, r.sign(1))
	r.nonces("queued 1")
}
