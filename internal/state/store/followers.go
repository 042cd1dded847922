package store

import (
	"maps"
	"slices"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// await files a waiting entry under each transaction that it is to follow.
func (v *View) await(entry *Entry) {
	if entry.Hold == recordpb.Hold_HOLD_DOUBT {
		return
	}
	for _, id := range entry.Awaited {
		if v.followers[id] == nil {
			v.followers[id] = map[*Entry]struct{}{}
		}
		v.followers[id][entry] = struct{}{}
		if v.entries[id] == nil {
			v.chain(entry.Chain).unblocked[entry.ID] = entry
		}
	}
}

func (v *View) stopAwaiting(entry *Entry) {
	delete(v.chain(entry.Chain).unblocked, entry.ID)
	for _, id := range entry.Awaited {
		delete(v.followers[id], entry)
		if len(v.followers[id]) == 0 {
			delete(v.followers, id)
		}
	}
}

// unblock notes that a transaction is no longer live.
func (v *View) unblock(id string) {
	for follower := range v.followers[id] {
		chain := v.chain(follower.Chain)
		chain.unblocked[follower.ID] = follower
		chain.changed.fire()
	}
}

// Unblocked returns the waiting records of a chain that await a transaction which is not live.
func (v *View) Unblocked(name string) []*Entry {
	v.mu.Lock()
	defer v.mu.Unlock()
	unblocked := v.chain(name).unblocked
	ended := func(id string) bool { return v.entries[id] == nil }
	maps.DeleteFunc(unblocked, func(_ string, entry *Entry) bool { return !slices.ContainsFunc(entry.Awaited, ended) })
	return slices.SortedFunc(maps.Values(unblocked), byRevision)
}

// Followers returns the records that await a transaction, on any chain.
func (v *View) Followers(id string) []*Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.SortedFunc(maps.Keys(v.followers[id]), byRevision)
}
