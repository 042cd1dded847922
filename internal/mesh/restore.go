package mesh

import (
	"errors"
	"fmt"
	"io"

	"github.com/txmesh/txmesh/internal/ops/backup"
	"github.com/txmesh/txmesh/internal/ops/recovery"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/services/signer"
)

// Storage is all that a backup holds.
func (m *Mesh) Storage() backup.Mesh {
	// Open has read them.
	sealKeys, _ := m.Config.SealKeys()
	return backup.Mesh{
		SealKeys:    sealKeys.Public,
		Reseal:      m.sealAfterRestore,
		Store:       m.Store,
		Records:     m.Records,
		Books:       m.Books,
		Checkpoints: m.Relay.Checkpoints,
		Events:      m.Events(),
		Log:         m.Log,
		Bank:        m.Config.Bank.Enabled(),
		KeyFiles:    m.keyFiles(),
		Chains:      m.Intake.Names(),
	}
}

// Fences returns the signer's way to spend a chain's nonces, which needs the signer's login.
func (m *Mesh) Fences(chain string) (recovery.Signer, error) {
	if err := m.checkSettingsForKeys(); err != nil {
		return nil, err
	}
	return signer.NewFences(m.Store, m.custody, m.Config.Chains[chain], m.Config.Signer), nil
}

// LedgerFences is Fences for the accounts of a ledger.
func (m *Mesh) LedgerFences(name string) recovery.FenceFunc {
	return signer.LedgerFences(m.Config.Ledgers[name], m.LedgerKeys())
}

// Recoveries returns those of the chains that were restored, and are not closed or still have doubtful records.
func (m *Mesh) Recoveries(out io.Writer) (chains []recovery.Recovery, err error) {
	decoders, err := m.decoders()
	if err != nil {
		return nil, err
	}
	for _, name := range m.Intake.Names() {
		say := func(format string, args ...any) { fmt.Fprintf(out, "%s: %s\n", name, fmt.Sprintf(format, args...)) }
		var r recovery.Recovery = &recovery.Chain{
			Flow: m.Flow, Client: m.Chains[name], Decoder: decoders[name], Archived: m.Books.Explains, Say: say,
		}
		if client := m.Ledgers[name]; client != nil {
			r = &recovery.Ledger{Flow: m.Flow, Client: client, Say: say}
		}
		switch stage := store.Recoveries.Get(m.Store, name).Value.Stage; {
		case stage == store.Copying:
			return nil, errors.New("the restore is not complete; run txmesh restore again")
		// A gateway can hold one more request while the recovery is being closed.
		case stage == store.Restored, stage == store.Recovering, len(r.Doubtful()) > 0:
			chains = append(chains, r)
		}
	}
	if len(chains) == 0 {
		err = errors.New("no chain is being recovered; if this mesh's files were copied from a backup, run first: " +
			"txmesh restore --copied")
	}
	return chains, err
}
