// Package apikey makes and checks API keys. Only their hashes are stored.
package apikey

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// ErrUnknown means that a key was never made, or is revoked.
var ErrUnknown = errors.New("the API key is unknown or revoked")

// idLength is how much of its hash names a key for people.
const idLength = 12

// Key is what is stored of a key, and its id.
type Key struct {
	*recordpb.ApiKey
	ID string
	// revision is that of what is stored.
	revision uint64
}

func (k Key) String() string { return fmt.Sprintf("API key %s of %s", k.ID, k.Client) }

func hash(secret string) string {
	digest := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(digest[:])
}

// ID returns the id of a key.
func ID(secret string) string { return IDOf(hash(secret)) }

// IDOf returns the id of the key that is stored under a hash.
func IDOf(hash string) string { return hash[:min(len(hash), idLength)] }

// Create makes a key with scopes in their normal form, and a rate that is 0 for none. Transactions belong to the
// client, so a second key for it sees the same ones.
func Create(ctx context.Context, f *flow.Flow, client string, scopes []string, rate uint32) (string, error) {
	if !config.ClientName.MatchString(client) {
		return "", fmt.Errorf("%s: a client's name is up to 64 lower-case letters, digits, - and _",
			units.Quote(client))
	}
	if len(scopes) == 0 {
		return "", errors.New("a key needs at least one scope")
	}
	if err := f.Seals.CanSeal(); err != nil {
		return "", err
	}
	secret := "txm_" + rand.Text()
	_, err := store.APIKeys.Update(ctx, f.Store, hash(secret), func(stored *recordpb.ApiKey) bool {
		stored.Client = client
		stored.Scopes = scopes
		stored.Rate = rate
		stored.CreatedAt = timestamppb.Now()
		f.Seals.SealAPIKey(hash(secret), stored)
		return true
	})
	return secret, err
}

// All returns the keys that the view has, revoked ones too.
func All(s *store.Store) (keys []Key) {
	for _, name := range store.APIKeys.Names(s) {
		keys = append(keys, Key{ApiKey: store.APIKeys.Get(s, name).Value, ID: IDOf(name)})
	}
	return keys
}

// Revoke ends the key with an id for good. The mark comes first, so that nothing in NATS can bring the key back.
func Revoke(ctx context.Context, f *flow.Flow, m *marks.Marks, id string) error {
	for _, name := range store.APIKeys.Names(f.Store) {
		if IDOf(name) != strings.ToLower(id) {
			continue
		}
		unmarked := m.Revoke(ctx, IDOf(name))
		_, err := store.APIKeys.Update(ctx, f.Store, name, func(stored *recordpb.ApiKey) bool {
			first := stored.RevokedAt == nil
			stored.RevokedAt = timestamppb.Now()
			f.Seals.SealAPIKey(name, stored)
			return first
		})
		if err == nil && unmarked != nil {
			return fmt.Errorf("it is revoked, but someone who can write to NATS could undo that; run this again: %w", unmarked)
		}
		return err
	}
	return ErrUnknown
}

// Revoked reports whether the view shows a key to have been revoked.
func Revoked(s *store.Store, secret string) bool {
	return store.APIKeys.Get(s, hash(secret)).Value.RevokedAt != nil
}

// Find returns the key that a secret is. One that lacks its seal is unknown.
func Find(ctx context.Context, f *flow.Flow, secret string) (Key, error) {
	name := hash(secret)
	document := store.APIKeys.Get(f.Store, name)
	if document.Revision == 0 {
		// It may have been made a moment ago.
		var err error
		if document, err = store.APIKeys.Fetch(ctx, f.Store, name); err != nil {
			return Key{}, err
		}
	}
	if key := document.Value; key.Client == "" || key.RevokedAt != nil || !f.Seals.TrustsAPIKey(name, key) {
		return Key{}, ErrUnknown
	}
	return Key{ApiKey: document.Value, ID: IDOf(name), revision: document.Revision}, nil
}
