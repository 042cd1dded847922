package apikey

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// marksEvery is the pause between a gateway's readings of the revocations.
const marksEvery = 2 * time.Second

// Guard is Find for a gateway. It also refuses a revoked key whose earlier value has been put back into NATS.
type Guard struct {
	flow  *flow.Flow
	marks *marks.Marks

	mu      sync.RWMutex
	revoked map[string]bool
	// seen has the revision that each key had before the marks were last read.
	seen map[string]uint64
}

// NewGuard reads nothing yet.
func NewGuard(f *flow.Flow, m *marks.Marks) *Guard {
	return &Guard{flow: f, marks: m, revoked: map[string]bool{}, seen: map[string]uint64{}}
}

// Find needs the marks only for a key whose value is newer than their last reading.
func (g *Guard) Find(ctx context.Context, secret string) (Key, error) {
	key, err := Find(ctx, g.flow, secret)
	if err != nil || g.marks == nil {
		return key, err
	}
	revoked, seen := g.standing(key)
	if !revoked && !seen {
		if err := g.read(ctx); err != nil {
			return Key{}, err
		}
		revoked, _ = g.standing(key)
	}
	if revoked {
		return Key{}, ErrUnknown
	}
	return key, nil
}

func (g *Guard) standing(key Key) (revoked, seen bool) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.revoked[key.ID], g.seen[key.ID] == key.revision
}

// Run keeps up with the marks until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	for g.marks != nil {
		if err := g.read(ctx); err != nil {
			g.flow.Log.Debug("revocations are read again", "error", err)
		}
		if !bus.Sleep(ctx, marksEvery) {
			return
		}
	}
}

// read takes in the marks. It adds the revocations that they lack, since the operator's may be in another data folder.
func (g *Guard) read(ctx context.Context) error {
	seen := map[string]uint64{}
	var unmarked []string
	for _, name := range store.APIKeys.Names(g.flow.Store) {
		document := store.APIKeys.Get(g.flow.Store, name)
		seen[IDOf(name)] = document.Revision
		if document.Value.RevokedAt != nil && g.flow.Seals.TrustsAPIKey(name, document.Value) {
			unmarked = append(unmarked, IDOf(name))
		}
	}
	marked, err := g.marks.Revoked(ctx)
	g.mu.Lock()
	for _, id := range slices.Concat(marked, unmarked) {
		g.revoked[id] = true
	}
	if err == nil {
		g.seen = seen
	}
	g.mu.Unlock()
	unmarked = slices.DeleteFunc(unmarked, func(id string) bool {
		_, found := slices.BinarySearch(marked, id)
		return found
	})
	if err == nil && len(unmarked) > 0 {
		if err := g.marks.Revoke(ctx, unmarked...); err != nil {
			g.flow.Log.Warn("a revocation is not marked", "error", err)
		}
	}
	return err
}
