package store

import (
	"slices"

	"github.com/txmesh/txmesh/internal/recordpb"
)

// KeysOf returns the signing keys that may be used on a chain, retired ones and the treasury included.
func (s *Store) KeysOf(chain string) []*recordpb.Key {
	return slices.DeleteFunc(Keys.All(s), func(key *recordpb.Key) bool { return !SignsOn(key, chain) })
}

// SignsOn reports whether a key may be used on a chain.
func SignsOn(key *recordpb.Key, chain string) bool {
	return len(key.Chains) == 0 || slices.Contains(key.Chains, chain)
}

// Serves reports whether a key takes clients' new requests.
func Serves(key *recordpb.Key) bool { return !key.Treasury && !key.Relayer && key.SweepTo == "" }

// Relays reports whether a key is kept for delivering cross-chain messages.
func Relays(key *recordpb.Key) bool { return key.Relayer && key.SweepTo == "" }

// Halted reports whether a chain's lanes are halted.
func (s *Store) Halted(chain string) bool { return Chains.Get(s, chain).Value.Halted != "" }

// Paused reports whether an operator has paused a chain, or a key by its address.
func (s *Store) Paused(name string) bool { return Pauses.Get(s, name).Value.Paused }

// Stopped reports whether nothing may be signed or sent on a chain.
func (s *Store) Stopped(chain string) bool {
	return s.Halted(chain) || s.Paused(chain) || s.Outdated(chain)
}
