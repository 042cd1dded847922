package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/txmesh/txmesh/internal/custody/awskms"
	"github.com/txmesh/txmesh/internal/custody/gcpkms"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/ledger"
)

func (m *Mesh) addLedgers() {
	m.Ledgers = ledger.Set{}
	for name, settings := range m.Config.Ledgers {
		connections := &ledger.Connections{Settings: settings}
		m.Ledgers[name] = ledger.New(settings, connections.Dial)
		m.closers = append(m.closers, connections.Close)
	}
}

// LedgerKeys returns the way to the keys of the ledgers' accounts. Nothing is reached before a key needs it.
func (m *Mesh) LedgerKeys() keys.P256Custody {
	return keys.P256Custody{
		"file": once(func() (keys.Custodian, error) {
			wrapper, err := m.keystore()
			if err != nil {
				return nil, err
			}
			return &keys.P256Files{Keystore: wrapper.(*keys.Keystore)}, nil
		}),
		"vault": func() (keys.Custodian, error) {
			vault, err := m.custody.vault()
			return keys.P256Transit{Vault: vault}, err
		},
		"aws": once(awskms.OpenP256),
		"gcp": once(func() (keys.Custodian, error) { return gcpkms.OpenP256(m.Config.Custody.GCP) }),
	}
}

// MakeLedgerKey returns the reference of a P-256 key that is known to sign, and its public half in PEM. Nothing is
// stored in NATS: the settings say which account has it.
func (m *Mesh) MakeLedgerKey(ctx context.Context, source KeySource) (reference string, public []byte, err error) {
	usual := "file"
	if m.Config.Vault.Address != "" {
		usual = "vault"
	}
	custody, held := cmp.Or(source.Custody, m.Config.Custody.Default, usual), m.LedgerKeys()
	switch {
	case source.Private != nil:
		err = errors.New("a Universal Ledger's key is P-256; import it with its custodian's tools, and then run: " +
			"txmesh keys create --existing")
	case source.Existing != "":
		reference = custody + ":" + source.Existing
	default:
		reference, err = held.Create(ctx, custody)
	}
	if err != nil {
		return "", nil, err
	}
	key, err := held.Open(ctx, reference)
	if err != nil {
		return "", nil, fmt.Errorf("%s does not sign: %w", reference, err)
	}
	return reference, key.PEM(), nil
}
