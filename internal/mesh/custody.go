package mesh

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/awskms"
	"github.com/txmesh/txmesh/internal/custody/gcpkms"
	"github.com/txmesh/txmesh/internal/custody/hsm"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/state/store"
)

// DevPassword is on the key files of dev. It is no secret, so those files are not made hard to open.
const DevPassword = "txmesh-dev"

// custody is the process's way to the keys. Nothing is reached before a key needs it.
type custody struct {
	keys.Custody
	vault func() (*keys.Vault, error)
}

func (m *Mesh) newCustody() custody {
	settings := &m.Config.Custody
	vault := once(func() (*keys.Vault, error) {
		if m.Config.Vault.Address == "" {
			return nil, errors.New("vault.address: is missing")
		}
		return keys.NewVault(m.Config.Vault)
	})
	return custody{vault: vault, Custody: keys.Custody{
		Wrappers: map[string]func() (keys.Wrapper, error){
			keys.InKeystore: m.keystore,
			keys.InTransit:  func() (keys.Wrapper, error) { return vault() },
		},
		Custodians: map[string]func() (keys.Custodian, error){
			keys.InVaultPlugin: func() (keys.Custodian, error) { return m.plugin() },
			keys.InAWS:         once(awskms.Open),
			keys.InGCP:         once(func() (keys.Custodian, error) { return gcpkms.Open(settings.GCP) }),
			keys.InPKCS11:      once(func() (keys.Custodian, error) { return hsm.Open(settings.PKCS11) }),
		},
	}}
}

// once is sync.OnceValues, but tries again after an error.
func once[T any](open func() (T, error)) func() (T, error) {
	var mu sync.Mutex
	var opened *T
	return func() (T, error) {
		mu.Lock()
		defer mu.Unlock()
		if opened != nil {
			return *opened, nil
		}
		value, err := open()
		if err == nil {
			opened = &value
		}
		return value, err
	}
}

func (m *Mesh) keystore() (keys.Wrapper, error) {
	password := m.Config.Keystore.Password
	if password == "" {
		return nil,
			errors.New("keystore.password: is missing; set it, best as TXMESH_KEYSTORE_PASSWORD, or set vault.address")
	}
	return keys.NewKeystore(m.keyFiles(), password, m.role == Dev || password == DevPassword), nil
}

func (m *Mesh) keyFiles() string { return filepath.Join(m.Config.DataDir, "keys") }

func (m *Mesh) plugin() (keys.Plugin, error) {
	vault, err := m.custody.vault()
	return keys.Plugin{Vault: vault, Mount: m.Config.Custody.VaultMount}, err
}

// wrapping names the backend of new keys that have no custodian.
func (m *Mesh) wrapping() string {
	if m.Config.Vault.Address != "" {
		return keys.InTransit
	}
	return keys.InKeystore
}

// OpenKey fails unless a key can sign, which needs the signer's login.
func (m *Mesh) OpenKey(ctx context.Context, key *recordpb.Key) error {
	_, err := m.custody.Open(ctx, key)
	return err
}

// CheckCustody fails if the settings give no way to the keys, or Vault does not take their login.
func (m *Mesh) CheckCustody(ctx context.Context) error {
	if err := m.checkSettingsForKeys(); err != nil || m.Config.Vault.Address == "" {
		return err
	}
	vault, err := m.custody.vault()
	if err != nil {
		return err
	}
	return vault.Check(ctx)
}

// checkSettingsForKeys refuses settings that are wrong for the wrapped keys as a whole. The fault of one key is the
// signer's to hold and alert. No server is asked: an outage is waited out.
func (m *Mesh) checkSettingsForKeys() error {
	stored := store.Keys.All(m.Store)
	wrapped := slices.DeleteFunc(slices.Clone(stored), func(key *recordpb.Key) bool { return !keys.IsWrapped(key) })
	if len(wrapped) == 0 && m.wrapping() == keys.InKeystore && (len(stored) > 0 || m.Config.Custody.Default != "") {
		return nil
	}
	if _, err := m.custody.Wrappers[m.wrapping()](); err != nil || len(wrapped) == 0 {
		return err
	}
	for _, key := range wrapped {
		if _, err := m.custody.Wrappers[key.Backend](); err == nil {
			return nil
		}
	}
	const format = "vault.address: the keys are kept in the %s, and the settings name the %s"
	return fmt.Errorf(format, wrapped[0].Backend, m.wrapping())
}

// checkKeys also fails if a key file refuses the password, and none takes it.
func (m *Mesh) checkKeys(ctx context.Context) (refusal error) {
	if err := m.checkSettingsForKeys(); err != nil {
		return err
	}
	for _, key := range store.Keys.All(m.Store) {
		if key.Backend != keys.InKeystore {
			continue
		}
		err := m.OpenKey(ctx, key)
		if err == nil {
			return nil
		}
		if refusal == nil && errors.Is(err, keys.ErrPassword) {
			refusal = err
		}
	}
	return refusal
}
