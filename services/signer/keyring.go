package signer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/state/store"
)

// keyFault is why one key cannot be used.
type keyFault string

func (f keyFault) Error() string { return string(f) }

// Custody opens stored keys.
type Custody interface {
	Open(ctx context.Context, key *recordpb.Key) (keys.Key, error)
}

// openKey is a key, and the backend that it came from. A key that is moved to another is opened anew.
type openKey struct {
	keys.Key
	backend string
}

// keyring opens each key at its first use, and keeps it in memory only.
type keyring struct {
	store   *store.Store
	seals   *seal.Ring
	custody Custody

	mu     sync.Mutex
	opened map[string]openKey
	// faults keeps an empty one for a key that has recovered.
	faults map[string]keyFault
}

func newKeyring(s *store.Store, seals *seal.Ring, custody Custody) *keyring {
	return &keyring{store: s, seals: seals, custody: custody, opened: map[string]openKey{}, faults: map[string]keyFault{}}
}

// get does not try again a key that has failed. That can take seconds, for which every other key would wait.
func (k *keyring) get(ctx context.Context, address, chain string) (keys.Key, error) {
	if err := k.check(ctx, address, chain); err != nil {
		return nil, err
	}
	k.mu.Lock()
	key, fault := k.opened[address], k.faults[address]
	k.mu.Unlock()
	switch stored := store.Keys.Get(k.store, address).Value; {
	case key.Key != nil && key.backend == stored.Backend && k.seals.TrustsKey(stored):
		return key.Key, nil
	case fault != "":
		return nil, fault
	}
	return k.open(ctx, address)
}

// check fails unless a key may be used on a chain.
func (k *keyring) check(ctx context.Context, address, chain string) error {
	document := store.Keys.Get(k.store, address)
	if document.Value.Address != "" && lifecycle.SignsOn(document.Value, chain) {
		return nil
	}
	// The key may have been made a moment ago.
	document, err := store.Keys.Fetch(ctx, k.store, address)
	if err == nil && (document.Value.Address == "" || !lifecycle.SignsOn(document.Value, chain)) {
		return keyFault(fmt.Sprintf("%s is not a key of this mesh on %s", address, chain))
	}
	return err
}

// open asks the backend, whatever is known of the key.
func (k *keyring) open(ctx context.Context, address string) (keys.Key, error) {
	stored := store.Keys.Get(k.store, address).Value
	if !k.seals.TrustsKey(stored) {
		return nil, k.fail(address, "is not used", errors.New("it has no valid seal; see txmesh seals list"))
	}
	key, err := k.custody.Open(ctx, stored)
	if ctx.Err() != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	if err != nil {
		return nil, k.fail(address, "cannot be opened", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.faults[address] != "" {
		k.faults[address] = ""
	}
	k.opened[address] = openKey{key, stored.Backend}
	return key, nil
}

// fail puts a key out of use until it opens again.
func (k *keyring) fail(address, what string, err error) keyFault {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.opened, address)
	k.faults[address] = keyFault(strings.ToValidUTF8(fmt.Sprintf("key %s %s: %v", address, what, err), "?"))
	return k.faults[address]
}

// failed reports whether the last try to open a key failed, and whether any has.
func (k *keyring) failed(address string) (last, ever bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	fault, ever := k.faults[address]
	return fault != "", ever
}
