package mesh

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/state/store"
)

// KeyUse is what a key is for. With no chains it is for all, and with no role it serves clients.
type KeyUse struct {
	Chains            []string
	Treasury, Relayer bool
}

// KeySource is where a key comes from. The zero value is a new one, in the default custody.
type KeySource struct {
	// Custody is one of config.Custodies.
	Custody string
	// Private is a key to import, and Existing names one that the custodian has.
	Private  *ecdsa.PrivateKey
	Existing string
}

// AddKey stores a signing key, and returns its address.
func (m *Mesh) AddKey(ctx context.Context, source KeySource, use KeyUse) (string, error) {
	if err := m.maySeal(); err != nil {
		return "", err
	}
	made, err := m.makeKey(ctx, source)
	if err != nil {
		return "", err
	}
	stored, err := store.Keys.Update(ctx, m.Store, made.Address, func(key *recordpb.Key) bool {
		if key.Address != "" {
			return false
		}
		key.Address = made.Address
		key.Backend = made.Backend
		key.Wrapped = made.Wrapped
		key.Chains = use.Chains
		key.Treasury = use.Treasury
		key.Relayer = use.Relayer
		key.CreatedAt = timestamppb.New(m.Now())
		m.Seals.SealKey(key)
		return true
	})
	sameRole := stored.GetTreasury() == use.Treasury && stored.GetRelayer() == use.Relayer
	switch {
	case err != nil:
	case !sameRole || !slices.Equal(stored.Chains, use.Chains):
		err = fmt.Errorf("%s is a key of this mesh already, with other chains or another role", made.Address)
	case stored.Backend != made.Backend:
		err = fmt.Errorf("%s is a key of this mesh already, whose backend is %s", made.Address, stored.Backend)
	}
	return made.Address, err
}

// makeKey returns a key only once it is known to open, so that nobody funds an address that cannot sign.
func (m *Mesh) makeKey(ctx context.Context, source KeySource) (*recordpb.Key, error) {
	backend := cmp.Or(source.Custody, m.Config.Custody.Default)
	switch {
	case backend == "vault":
		backend = keys.InVaultPlugin
	case backend == "" && source.Existing != "":
		return nil, errors.New("--existing: needs --custody")
	case backend == "":
		return m.wrapKey(ctx, source.Private)
	}
	custodian, err := m.custody.Custodians[backend]()
	if err != nil {
		return nil, err
	}
	reference := source.Existing
	if plugin, imports := custodian.(keys.Plugin); source.Private != nil && imports {
		reference, err = plugin.Import(ctx, source.Private)
	} else if source.Private != nil {
		err = fmt.Errorf("import the key with the tools of %s, and then run: txmesh keys create --existing", backend)
	} else if reference == "" {
		reference, err = custodian.Create(ctx)
	}
	if err != nil {
		return nil, err
	}
	public, err := custodian.PublicKey(ctx, reference)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", reference, err)
	}
	key := &recordpb.Key{Address: crypto.PubkeyToAddress(*public).Hex(), Backend: backend, Wrapped: reference}
	if err := m.OpenKey(ctx, key); err != nil {
		return nil, fmt.Errorf("%s does not sign: %w", reference, err)
	}
	return key, nil
}

// wrapKey makes a new key if private is nil.
func (m *Mesh) wrapKey(ctx context.Context, private *ecdsa.PrivateKey) (*recordpb.Key, error) {
	key := &recordpb.Key{Backend: m.wrapping()}
	wrapper, err := m.custody.Wrappers[key.Backend]()
	if err = cmp.Or(err, m.checkKeys(ctx)); err != nil {
		return nil, err
	}
	if private == nil {
		key.Wrapped, err = wrapper.Generate(ctx)
	} else {
		key.Wrapped, err = wrapper.Wrap(ctx, private)
	}
	if err != nil {
		return nil, err
	}
	if private, err = wrapper.Unwrap(ctx, key.Wrapped); err != nil {
		return nil, err
	}
	key.Address = crypto.PubkeyToAddress(private.PublicKey).Hex()
	return key, nil
}

// MoveKey puts a wrapped key into Vault's plugin. It returns the key as it was before.
func (m *Mesh) MoveKey(ctx context.Context, address common.Address) (*recordpb.Key, error) {
	document, err := store.Keys.Fetch(ctx, m.Store, address.Hex())
	switch key := document.Value; {
	case err != nil:
		return nil, err
	case key.Address == "":
		return nil, fmt.Errorf("%s is not a key of this mesh", address)
	case key.Backend == keys.InVaultPlugin:
		return key, nil
	case !keys.IsWrapped(key):
		return nil, fmt.Errorf("%s is held by %s, which it cannot leave", address, key.Backend)
	}
	private, err := m.custody.Unwrap(ctx, document.Value)
	if err != nil {
		return nil, err
	}
	moved, err := m.makeKey(ctx, KeySource{Custody: "vault", Private: private})
	if err != nil {
		return nil, err
	}
	return document.Value, m.replaceKey(ctx, moved)
}

// replaceKey stores where a key is kept now.
func (m *Mesh) replaceKey(ctx context.Context, key *recordpb.Key) error {
	_, err := store.Keys.Update(ctx, m.Store, key.Address, func(stored *recordpb.Key) bool {
		stored.Backend = key.Backend
		stored.Wrapped = key.Wrapped
		return true
	})
	return err
}

// RewrapKeys puts every key that Vault wraps under the transit key's newest version, and returns their addresses.
func (m *Mesh) RewrapKeys(ctx context.Context) (done []string, err error) {
	if err := m.checkKeys(ctx); err != nil {
		return nil, err
	}
	vault, err := m.custody.vault()
	if err != nil {
		return nil, fmt.Errorf("%w; only keys in Vault can be rewrapped", err)
	}
	var errs []error
	for _, key := range store.Keys.All(m.Store) {
		if key.Backend != keys.InTransit {
			continue
		}
		if err := m.rewrap(ctx, vault, key); err != nil {
			errs = append(errs, fmt.Errorf("%s is left as it was: %w", key.Address, err))
		} else {
			done = append(done, key.Address)
		}
	}
	return done, errors.Join(errs...)
}

func (m *Mesh) rewrap(ctx context.Context, vault *keys.Vault, key *recordpb.Key) (err error) {
	key.Wrapped, err = vault.Rewrap(ctx, key.Wrapped)
	if err != nil {
		return err
	}
	// The old ciphertext is the only other copy, so the new one must be seen to open first.
	if err := m.OpenKey(ctx, key); err != nil {
		return fmt.Errorf("its new ciphertext does not open to it: %w", err)
	}
	return m.replaceKey(ctx, key)
}
