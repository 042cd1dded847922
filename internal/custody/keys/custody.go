package keys

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// The backends, as they are stored. The keys of the first two are wrapped, and are opened into the signer's memory.
const (
	InKeystore    = "keystore"
	InTransit     = "vault"
	InVaultPlugin = "vault-plugin"
	InAWS         = "aws"
	InGCP         = "gcp"
	InPKCS11      = "pkcs11"
)

// IsWrapped reports whether a stored key signs in this process.
func IsWrapped(key *recordpb.Key) bool { return key.Backend == InKeystore || key.Backend == InTransit }

// Custody reaches every backend. Each is given as a function that returns it, or says which setting is missing.
type Custody struct {
	Wrappers   map[string]func() (Wrapper, error)
	Custodians map[string]func() (Custodian, error)
}

// probe is signed to see that a remote key works. No transaction has this digest.
var probe = crypto.Keccak256Hash([]byte("txmesh checks that this key signs"))

// Open returns a stored key, once it is known to sign for its address.
func (c Custody) Open(ctx context.Context, key *recordpb.Key) (Key, error) {
	if IsWrapped(key) {
		private, err := c.Unwrap(ctx, key)
		if err != nil {
			return nil, err
		}
		return Local(private), nil
	}
	reach := c.Custodians[key.Backend]
	if reach == nil {
		return nil, fmt.Errorf("this build does not know its custody, %.32q", key.Backend)
	}
	custodian, err := reach()
	if err != nil {
		return nil, err
	}
	remote := Remote(custodian, key.Wrapped, common.HexToAddress(key.Address))
	if err := remote.SignDigests(ctx, []common.Hash{probe})[0].Err; err != nil {
		return nil, err
	}
	return remote, nil
}

// Unwrap opens a wrapped key, and checks that it is the one that its address names.
func (c Custody) Unwrap(ctx context.Context, key *recordpb.Key) (*ecdsa.PrivateKey, error) {
	wrapper, err := c.Wrappers[key.Backend]()
	if err != nil {
		return nil, err
	}
	private, err := wrapper.Unwrap(ctx, key.Wrapped)
	if err == nil && crypto.PubkeyToAddress(private.PublicKey).Hex() != key.Address {
		return nil, errors.New("what is stored for it unwraps to another key")
	}
	return private, err
}
