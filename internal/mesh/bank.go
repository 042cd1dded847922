package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
)

const (
	// holdersKeyEvery is the longest pause between tries of a key that Vault refuses.
	holdersKeyEvery = 30 * time.Second

	holdersKeyRefused = "the %[1]s cannot use the key of holders' names, so accounts cannot be registered or renamed. " +
		"Run: vault write %[2]s/keys/%[3]s derived=true, and give its login update on %[2]s/encrypt/%[3]s and " +
		"%[2]s/decrypt/%[3]s. No restart is needed (%[4]v)"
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

// awaitHoldersKey reports true once Vault lets a service use the holders' key, and false if ctx ends first. The
// policies of a mesh that was upgraded may lack it, so a refusal raises an alert.
func (m *Mesh) awaitHoldersKey(ctx context.Context, f *flow.Flow, service string, ciphers bank.Ciphers) bool {
	if ciphers.Holders == nil || m.Config.Vault.Address == "" {
		return ciphers.Holders != nil
	}
	for pause := retryPause; ; pause = min(2*pause, holdersKeyEvery) {
		failure := ciphers.CheckHolders(ctx)
		trouble := alert.Trouble{Kind: alert.BankStalled, Subject: service}
		if errors.Is(failure, keys.ErrForbidden) {
			trouble.Cause = fmt.Sprintf(holdersKeyRefused, service, m.Config.Vault.Mount, m.Config.Bank.HoldersKey(), failure)
		}
		if failure == nil || trouble.Cause != "" {
			failure = cmp.Or(alert.Set(ctx, f, "", trouble), failure)
		}
		if failure == nil || !bus.Sleep(ctx, pause) {
			return failure == nil
		}
	}
}

// encryptHolders tries until no account has its holder in the clear, or ctx ends.
func (m *Mesh) encryptHolders(ctx context.Context, f *flow.Flow, ciphers bank.Ciphers) {
	// A name that it could encrypt and not read again would hold its account's entries.
	if !m.awaitHoldersKey(ctx, f, "orchestrator", ciphers) {
		return
	}
	for pause := retryPause; ; pause = min(2*pause, 10*time.Minute) {
		err := bank.EncryptHolders(ctx, f, m.Records, ciphers)
		if err == nil || !bus.Sleep(ctx, pause) {
			return
		}
		m.Log.Warn("some accounts' holders are not encrypted yet", "error", err)
	}
}
