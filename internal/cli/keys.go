package cli

import (
	"cmp"
	"crypto/ecdsa"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/store"
)

func keysCommand() *cobra.Command {
	create := addKeyCommand(&cobra.Command{Use: "create", Short: "Make a signing key, and print its address"}, nil)
	imported := addKeyCommand(&cobra.Command{
		Use:     "import",
		Short:   "Store the private key that standard input holds as hex, and print its address",
		Long:    "Store the private key that standard input holds as hex. Nothing else may sign with it from then on.",
		Example: "  txmesh keys import < key.hex",
	}, func(c *cobra.Command) (*ecdsa.PrivateKey, error) {
		text, err := readSecret(c)
		if err != nil {
			return nil, err
		}
		private, err := keys.ParsePrivateKey(text)
		return private, fault.In("standard input", err)
	})
	list := operator(&cobra.Command{Use: "list", Short: "List the signing keys"},
		func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
			var rows [][]string
			for _, key := range store.Keys.All(m.Store) {
				role := lifecycle.RoleOf(key)
				if key.SweepTo != "" {
					role += ", swept to " + key.SweepTo
				}
				if m.Paused(key.Address) {
					role += ", paused"
				}
				rows = append(rows, []string{
					key.Address, key.Backend, cmp.Or(strings.Join(key.Chains, ","), "all"), role,
				})
			}
			return table(c.OutOrStdout(), "ADDRESS BACKEND CHAINS ROLE", append(rows, ledgerKeyRows(m)...))
		})
	restore := changing(&cobra.Command{
		Use:   "restore ADDRESS",
		Short: "Take a retired key back into use",
		Args:  cobra.ExactArgs(1),
	}, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		address, err := units.Address(args[0])
		if err != nil {
			return fault.In("the key", err)
		}
		return m.RestoreKey(c.Context(), address)
	})
	rewrap := changing(&cobra.Command{
		Use:   "rewrap",
		Short: "Encrypt the keys anew, after Vault's transit key was rotated",
	}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		done, err := m.RewrapKeys(c.Context())
		for _, address := range done {
			fmt.Fprintln(c.OutOrStdout(), address)
		}
		return err
	})
	pause := pauseKeyCommand(&cobra.Command{
		Use:   "pause ADDRESS",
		Short: "Stop signing and sending with a key",
		Long:  "Stop signing and sending with a key. " + pauseHelp,
	}, true)
	resume := pauseKeyCommand(&cobra.Command{Use: "resume ADDRESS", Short: "Let a paused key go on"}, false)
	return group("keys", "Manage signing keys", create, imported, list, pause, resume, retireCommand(), restore, rewrap,
		moveCommand())
}

func moveCommand() *cobra.Command {
	return changing(&cobra.Command{
		Use:   "move ADDRESS",
		Short: "Move a wrapped key into Vault's plugin, which then signs with it",
		Args:  cobra.ExactArgs(1),
	}, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		address, err := units.Address(args[0])
		if err != nil {
			return fault.In("the key", err)
		}
		before, err := m.MoveKey(c.Context(), address)
		if err != nil {
			return err
		}
		fmt.Fprintf(c.OutOrStdout(), "Vault signs with %s now.\n", address)
		if before.Backend == keys.InKeystore {
			fmt.Fprintf(c.OutOrStdout(), "Delete its file, %s, from the folder keys in data-dir.\n", before.Wrapped)
		}
		if keys.IsWrapped(before) {
			fmt.Fprintln(c.OutOrStdout(), "Restart the signers, to clear it from their memory. Older backups still hold it.")
		}
		return nil
	})
}

// addKeyCommand stores the key that read returns, or a new one if read is nil.
func addKeyCommand(command *cobra.Command, read func(*cobra.Command) (*ecdsa.PrivateKey, error)) *cobra.Command {
	chains := command.Flags().StringSlice("chain", nil,
		"use the key only on this `CHAIN`; may be repeated (default every EVM chain)")
	treasury := command.Flags().Bool("treasury", false, "use the key only to top up the others")
	relayer := command.Flags().Bool("relayer", false, "use the key only to deliver cross-chain messages")
	var source mesh.KeySource
	custodies := strings.Join(config.Custodies, ", ")
	command.Flags().StringVar(&source.Custody, "custody", "",
		"the `CUSTODIAN` that holds the key and signs with it: "+custodies+" (default custody.default, or none)")
	if read == nil {
		command.Flags().StringVar(&source.Existing, "existing", "",
			"use the key that the custodian has under this `NAME`, and make none")
	}
	command.MarkFlagsMutuallyExclusive("treasury", "relayer")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) (err error) {
		var names []string
		for _, given := range *chains {
			name, err := m.Intake.Name(given)
			if err != nil {
				return err
			}
			names = append(names, name)
		}
		source.Custody = strings.ToLower(strings.TrimSpace(source.Custody))
		source.Existing = strings.TrimSpace(source.Existing)
		if source.Custody != "" && !slices.Contains(config.Custodies, source.Custody) {
			return fmt.Errorf("--custody: %s is not one of: %s", units.Quote(source.Custody), custodies)
		}
		if read != nil {
			source.Private, err = read(c)
			if err != nil {
				return err
			}
		}
		slices.Sort(names)
		use := mesh.KeyUse{Chains: slices.Compact(names), Treasury: *treasury, Relayer: *relayer}
		if slices.ContainsFunc(names, func(name string) bool { return m.Ledgers[name] != nil }) {
			return addLedgerKey(c, m, source, use)
		}
		address, err := m.AddKey(c.Context(), source, use)
		if err == nil {
			fmt.Fprintln(c.OutOrStdout(), address)
		}
		return err
	})
}

func retireCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "retire ADDRESS --sweep-to ADDRESS",
		Short: "Let a key drain, then move its tokens and coins away",
		Args:  cobra.ExactArgs(1),
	}
	sweepTo := command.Flags().String("sweep-to", "", "the `ADDRESS` that gets the key's funds, on each of its chains")
	force := command.Flags().Bool("force", false, "retire it although a token needs it")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		address, badKey := units.Address(args[0])
		target, badTarget := units.Address(*sweepTo)
		if err := cmp.Or(fault.In("the key", badKey), fault.In("--sweep-to", badTarget)); err != nil {
			return err
		}
		if !*force {
			if err := m.Dispensable(c.Context(), address); err != nil {
				return fmt.Errorf("%s is not retired without --force:\n%w", address, err)
			}
		}
		if err := m.RetireKey(c.Context(), address, target); err != nil {
			return err
		}
		fmt.Fprintf(c.OutOrStdout(), "%s takes no new requests. Once it has drained, its funds go to %s.\n", address,
			target)
		return nil
	})
}
