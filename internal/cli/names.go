package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/mesh"
)

// chainless are the commands, and groups of them, that neither ask a chain nor let anything move on one. An operator
// needs them most while the settings are wrong.
var chainless = []string{
	"alerts", "api-keys", "audit", "backup", "restore", "webhooks", "dead-letters list",
	"bank files", "bank pause",
	"chains bind", "chains list", "chains pause",
	"keys create", "keys import", "keys list", "keys pause", "keys rewrap",
}

// checkNames keeps a command from acting on another chain than the one that a name was used with.
func checkNames(c *cobra.Command, m *mesh.Mesh) error {
	words := strings.Fields(c.CommandPath())[1:]
	if slices.Contains(chainless, words[0]) || slices.Contains(chainless, strings.Join(words, " ")) {
		return nil
	}
	_, err := m.CheckNames(c.Context())
	return err
}

func bindCommand() *cobra.Command {
	return onChain(&cobra.Command{
		Use:   "bind CHAIN",
		Short: "Say that a name stands for the chain id in the settings",
		Long: "Say that a name stands for the chain id in the settings. The first start does this by itself. A name\n" +
			"moves to another id only if nothing was signed or relayed under it, and nothing is unfinished.",
	}, func(c *cobra.Command, m *mesh.Mesh, name string) error {
		if m.Ledgers[name] != nil {
			return fmt.Errorf("%s is a Universal Ledger, which has no chain id; its first start binds it", name)
		}
		return m.Bind(c.Context(), m.Chains[name])
	})
}

func listChainsCommand() *cobra.Command {
	return operator(&cobra.Command{
		Use:   "list",
		Short: "List each name with its stored chain id, the settings' id, and its unfinished work",
	}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		names := m.ChainNames()
		ids := m.ChainIDs()
		all := slices.Concat(slices.Collect(maps.Keys(names)), m.Intake.Names())
		slices.Sort(all)
		var rows [][]string
		for _, name := range slices.Compact(all) {
			stored := names[name]
			unfinished := cmp.Or(stored.Unfinished(), "-")
			rows = append(rows, []string{plain(name), showID(stored.ID), showID(ids[name]), unfinished})
		}
		return table(c.OutOrStdout(), "NAME STORED SETTINGS UNFINISHED", rows)
	})
}

func showID(id uint64) string {
	switch id {
	case 0:
		return "-"
	case config.LedgerID:
		return config.UniversalLedger
	}
	return fmt.Sprint(id)
}
