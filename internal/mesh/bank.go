package mesh

import (
	"context"
	"errors"
	"time"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
)

// ciphers returns what encrypts bank accounts. It is empty if there is no bank.
func (m *Mesh) ciphers() (bank.Ciphers, error) {
	cfg := m.Config
	password := keys.NewPasswordCipher(cfg.Keystore.Password)
	switch {
	case !cfg.Bank.Enabled():
		return bank.Ciphers{}, nil
	case cfg.Vault.Address == "" && cfg.Keystore.Password == "":
		return bank.Ciphers{},
			errors.New("keystore.password: is missing, and without Vault it encrypts the bank's account numbers")
	case cfg.Vault.Address == "":
		return bank.Ciphers{Numbers: password, Holders: password}, nil
	}
	vault, err := m.custody.vault()
	if err != nil {
		return bank.Ciphers{}, err
	}
	with := func(transitKey string) bank.Cipher {
		if cfg.Keystore.Password != "" {
			return keys.MovedCipher{Vault: vault.Cipher(transitKey), Before: password}
		}
		return vault.Cipher(transitKey)
	}
	return bank.Ciphers{Numbers: with(cfg.Bank.TransitKey), Holders: with(cfg.Bank.HoldersKey())}, nil
}

// encryptHolders tries until no account has its holder in the clear, or ctx ends.
func (m *Mesh) encryptHolders(ctx context.Context, f *flow.Flow, ciphers bank.Ciphers) {
	for pause := retryPause; ciphers.Holders != nil; pause = min(2*pause, 10*time.Minute) {
		err := bank.EncryptHolders(ctx, f, m.Records, ciphers)
		if err == nil || !bus.Sleep(ctx, pause) {
			return
		}
		m.Log.Warn("some accounts' holders are not encrypted yet", "error", err)
	}
}
