// Package keys makes signing keys. It keeps them encrypted, by Vault or in files, or has a custodian hold them.
package keys

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/crypto"
)

// Wrapper turns a private key into text that is safe to store, and back.
type Wrapper interface {
	// Generate makes a new key, and returns it wrapped.
	Generate(ctx context.Context) (string, error)
	Wrap(ctx context.Context, key *ecdsa.PrivateKey) (string, error)
	Unwrap(ctx context.Context, wrapped string) (*ecdsa.PrivateKey, error)
}

// ParsePrivateKey reads 64 hex digits, with or without 0x. Its error shows none of them.
func ParsePrivateKey(text string) (*ecdsa.PrivateKey, error) {
	digits := strings.ToLower(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	key, err := crypto.HexToECDSA(strings.TrimPrefix(digits, "0x"))
	if err != nil {
		return nil, errors.New("is not a private key, which is 64 hex digits, with or without 0x")
	}
	return key, nil
}
