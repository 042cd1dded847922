package mesh

import (
	"errors"
	"maps"
	"slices"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/events"
	"github.com/txmesh/txmesh/internal/keys"
	"github.com/txmesh/txmesh/internal/webhook"
)

// sealer returns what encrypts account numbers, or nil if there is no bank.
func (m *Mesh) sealer() (bank.Sealer, error) {
	switch cfg := m.Config; {
	case !cfg.Bank.Enabled():
		return nil, nil
	case cfg.Vault.Address != "":
		return keys.NewVaultSealer(cfg.Vault, cfg.Bank.TransitKey)
	case cfg.Keystore.Password == "":
		return nil, errors.New("keystore.password: is missing, and without Vault it encrypts the bank's account numbers")
	}
	return keys.NewPasswordSealer(m.Config.Keystore.Password), nil
}

// Events is the stream of events.
func (m *Mesh) Events() events.Stream { return events.Stream{Store: m.Store, JS: m.js} }

// Webhooks returns the receivers, in the order of their names.
func (m *Mesh) Webhooks() (receivers []*webhook.Receiver) {
	for _, name := range slices.Sorted(maps.Keys(m.Config.Webhooks)) {
		receivers = append(receivers, &webhook.Receiver{Webhook: m.Config.Webhooks[name], Flow: m.Flow, Events: m.Events(), Queues: m.Queues})
	}
	return receivers
}
