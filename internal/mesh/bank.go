package mesh

import (
	"context"
	"errors"
	"log/slog"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/custody/keys"
)

// tokenKeeper is a sealer that has a login at Vault.
type tokenKeeper interface {
	KeepToken(context.Context, *slog.Logger)
}

// sealer returns what encrypts account numbers, or nil if there is no bank.
func (m *Mesh) sealer() (bank.Sealer, error) {
	switch cfg := m.Config; {
	case !cfg.Bank.Enabled():
		return nil, nil
	case cfg.Vault.Address != "" && cfg.Keystore.Password != "":
		vault, err := keys.NewVaultSealer(cfg.Vault, cfg.Bank.TransitKey)
		return keys.MovedSealer{Vault: vault, Before: keys.NewPasswordSealer(cfg.Keystore.Password)}, err
	case cfg.Vault.Address != "":
		return keys.NewVaultSealer(cfg.Vault, cfg.Bank.TransitKey)
	case cfg.Keystore.Password == "":
		return nil,
			errors.New("keystore.password: is missing, and without Vault it encrypts the bank's account numbers")
	}
	return keys.NewPasswordSealer(m.Config.Keystore.Password), nil
}
