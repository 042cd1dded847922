package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/mesh"
)

// addLedgerKey prints what a ledger's account needs of its key: a reference for the settings, and the public half.
func addLedgerKey(c *cobra.Command, m *mesh.Mesh, source mesh.KeySource, use mesh.KeyUse) error {
	if len(use.Chains) > 1 || use.Treasury || use.Relayer {
		return errors.New("--chain: a Universal Ledger's key is for one account, with no other chain and no role")
	}
	reference, public, err := m.MakeLedgerKey(c.Context(), source)
	if err != nil {
		return err
	}
	fmt.Fprintf(c.OutOrStdout(), "%s\n%s", reference, public)
	fmt.Fprintf(c.ErrOrStderr(), "Have an account made with this public key. Then list its id, with the first line as "+
		"its key, under chains.%s.tokens.\n", use.Chains[0])
	return nil
}

// ledgerKeyRows has a row of keys list for each account in the settings.
func ledgerKeyRows(m *mesh.Mesh) (rows [][]string) {
	for _, name := range m.Ledgers.Names() {
		currencies := m.Ledgers[name].Currencies
		for _, account := range m.Ledgers[name].Accounts() {
			currency := currencies.Of(account.ID)
			role := "account in " + currency
			if currencies[currency].Manager == account.ID {
				role = "token manager of " + currency
			}
			if m.Paused(account.ID) {
				role += ", paused"
			}
			custody, _, _ := strings.Cut(account.Key, ":")
			rows = append(rows, []string{account.ID, custody, name, role})
		}
	}
	return rows
}

func pauseAccount(c *cobra.Command, m *mesh.Mesh, account string, paused bool) error {
	for _, client := range m.Ledgers {
		if client.Currencies.Of(account) != "" {
			_, err := setPaused(c, m, account, paused)
			return err
		}
	}
	return fmt.Errorf("%s is not an account of this mesh", account)
}
