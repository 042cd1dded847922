package mesh

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/keys"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
)

func (m *Mesh) wrapper() (keys.Wrapper, error) {
	if m.Config.Vault.Address != "" {
		return keys.NewVault(m.Config.Vault)
	}
	password := m.Config.Keystore.Password
	if password == "" {
		return nil, errors.New("keystore.password: is missing; set it, best as TXMESH_KEYSTORE_PASSWORD, or set vault.address")
	}
	return keys.NewKeystore(m.keyFiles(), password, m.role == Dev || password == DevPassword), nil
}

func (m *Mesh) keyFiles() string { return filepath.Join(m.Config.DataDir, "keys") }

// CheckWrapper fails if the settings give no way to the keys, or Vault does not take their login.
func (m *Mesh) CheckWrapper(ctx context.Context) error {
	wrapper, err := m.wrapper()
	if vault, ok := wrapper.(*keys.Vault); ok && err == nil {
		return vault.Check(ctx)
	}
	return err
}

// Unwrap opens a signing key, which needs the signer's login.
func (m *Mesh) Unwrap(ctx context.Context, key *recordpb.Key) (*ecdsa.PrivateKey, error) {
	wrapper, err := m.wrapper()
	if err != nil {
		return nil, err
	} else if key.Backend != wrapper.Backend() {
		return nil, fmt.Errorf("vault.address: the key is kept in the %s, and the settings name the %s", key.Backend, wrapper.Backend())
	}
	private, err := wrapper.Unwrap(ctx, key.Wrapped)
	if err == nil && crypto.PubkeyToAddress(private.PublicKey).Hex() != key.Address {
		return nil, errors.New("what is stored for it unwraps to another key")
	}
	return private, err
}

// DevPassword is on the key files of dev. It is no secret, so those files are not made hard to open.
const DevPassword = "txmesh-dev"

// checkedWrapper refuses settings that cannot open the stored keys. Vault is not asked: its outage is waited out.
func (m *Mesh) checkedWrapper(ctx context.Context) (keys.Wrapper, error) {
	wrapper, err := m.wrapper()
	if err != nil {
		return nil, err
	}
	stored := store.Keys.All(m.Store)
	own := slices.IndexFunc(stored, func(key *recordpb.Key) bool { return key.Backend == wrapper.Backend() })
	_, files := wrapper.(*keys.Keystore)
	switch {
	case own < 0 && len(stored) > 0:
		err = fmt.Errorf("vault.address: the keys are kept in the %s, and the settings name the %s", stored[0].Backend, wrapper.Backend())
	case own >= 0 && files:
		_, err = wrapper.Unwrap(ctx, stored[own].Wrapped)
	}
	return wrapper, err
}

// KeyUse is what a key is for. With no chains it is for all, and with no role it serves clients.
type KeyUse struct {
	Chains            []string
	Treasury, Relayer bool
}

// AddKey stores a signing key, or a new one if private is nil, and returns its address.
func (m *Mesh) AddKey(ctx context.Context, private *ecdsa.PrivateKey, use KeyUse) (string, error) {
	wrapper, err := m.checkedWrapper(ctx)
	if err != nil {
		return "", err
	}
	var wrapped string
	if private == nil {
		wrapped, err = wrapper.Generate(ctx)
	} else {
		wrapped, err = wrapper.Wrap(ctx, private)
	}
	if err != nil {
		return "", err
	}
	// Nobody learns an address, and funds it, before its key is known to unwrap.
	if private, err = wrapper.Unwrap(ctx, wrapped); err != nil {
		return "", err
	}
	address := crypto.PubkeyToAddress(private.PublicKey).Hex()
	stored, err := store.Keys.Update(ctx, m.Store, address, func(key *recordpb.Key) bool {
		if key.Address != "" {
			return false
		}
		key.Address, key.Backend, key.Wrapped = address, wrapper.Backend(), wrapped
		key.Chains, key.Treasury, key.Relayer, key.CreatedAt = use.Chains, use.Treasury, use.Relayer, timestamppb.New(m.Now())
		return true
	})
	if err == nil && (stored.Treasury != use.Treasury || stored.Relayer != use.Relayer || !slices.Equal(stored.Chains, use.Chains)) {
		err = fmt.Errorf("%s is a key of this mesh already, with other chains or another role", address)
	}
	return address, err
}

// RewrapKeys puts every key that Vault keeps under the transit key's newest version, and returns their addresses.
func (m *Mesh) RewrapKeys(ctx context.Context) (done []string, err error) {
	wrapper, err := m.checkedWrapper(ctx)
	if err != nil {
		return nil, err
	}
	vault, ok := wrapper.(*keys.Vault)
	if !ok {
		return nil, errors.New("vault.address: is missing; only keys in Vault can be rewrapped")
	}
	for _, key := range store.Keys.All(m.Store) {
		if key.Backend != vault.Backend() {
			continue
		}
		wrapped, err := vault.Rewrap(ctx, key.Wrapped)
		if err != nil {
			return done, err
		}
		// The old ciphertext is the only other copy, so the new one must be seen to open first.
		if private, err := vault.Unwrap(ctx, wrapped); err != nil || crypto.PubkeyToAddress(private.PublicKey).Hex() != key.Address {
			return done, errors.Join(fmt.Errorf("%s is left as it was, since its new ciphertext does not open to it", key.Address), err)
		}
		if _, err := store.Keys.Update(ctx, m.Store, key.Address, func(key *recordpb.Key) bool { key.Wrapped = wrapped; return true }); err != nil {
			return done, err
		}
		done = append(done, key.Address)
	}
	return done, nil
}
