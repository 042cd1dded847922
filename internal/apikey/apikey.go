// Package apikey makes and checks API keys. Only their hashes are stored.
package apikey

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
	"github.com/txmesh/txmesh/internal/units"
)

// ErrUnknown means that a key was never made, or is revoked.
var ErrUnknown = errors.New("the API key is unknown or revoked")

// A client's name is part of NATS subjects.
var clientName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

func hash(key string) string {
	digest := sha256.Sum256([]byte(key))
	return hex.EncodeToString(digest[:])
}

// Create makes a key. Transactions belong to the client, so a second key for it sees the same ones.
func Create(ctx context.Context, s *store.Store, client string) (string, error) {
	if !clientName.MatchString(client) {
		return "", fmt.Errorf("%s: a client's name is up to 64 lower-case letters, digits, - and _", units.Quote(client))
	}
	key := "txm_" + rand.Text()
	_, err := store.APIKeys.Update(ctx, s, hash(key), func(stored *recordpb.ApiKey) bool {
		stored.Client, stored.CreatedAt = client, timestamppb.Now()
		return true
	})
	return key, err
}

// Revoke ends a key for good.
func Revoke(ctx context.Context, s *store.Store, key string) error {
	stored, err := store.APIKeys.Update(ctx, s, hash(key), func(stored *recordpb.ApiKey) bool {
		stored.RevokedAt = timestamppb.Now()
		return stored.Client != ""
	})
	if err == nil && stored.Client == "" {
		return ErrUnknown
	}
	return err
}

// Client returns whom a key belongs to.
func Client(ctx context.Context, s *store.Store, key string) (string, error) {
	document := store.APIKeys.Get(s, hash(key))
	if document.Revision == 0 {
		// It may have been made a moment ago.
		var err error
		if document, err = store.APIKeys.Fetch(ctx, s, hash(key)); err != nil {
			return "", err
		}
	}
	if document.Value.Client == "" || document.Value.RevokedAt != nil {
		return "", ErrUnknown
	}
	return document.Value.Client, nil
}
