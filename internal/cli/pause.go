package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/store"
)

const pauseHelp = "Requests are still accepted, and what a node has already may still be mined, and is then settled."

// setPaused reports whether that changed anything.
func setPaused(c *cobra.Command, m *mesh.Mesh, name string, paused bool) (changed bool, err error) {
	_, err = store.Pauses.Update(c.Context(), m.Store, name, func(pause *recordpb.Pause) bool {
		changed, pause.Paused = pause.Paused != paused, paused
		return changed
	})
	return changed, err
}

// onChain is changing for a command whose argument names a chain.
func onChain(command *cobra.Command, run func(*cobra.Command, *mesh.Mesh, string) error) *cobra.Command {
	command.Args = cobra.ExactArgs(1)
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		name, err := m.Intake.Name(args[0])
		if err != nil {
			return err
		}
		return run(c, m, name)
	})
}

func chainsCommand() *cobra.Command {
	pause := onChain(&cobra.Command{
		Use:   "pause CHAIN",
		Short: "Stop signing and sending on a chain",
		Long:  "Stop signing and sending on a chain. " + pauseHelp,
	}, func(c *cobra.Command, m *mesh.Mesh, name string) error {
		_, err := setPaused(c, m, name, true)
		return err
	})
	resume := onChain(&cobra.Command{
		Use:   "resume CHAIN",
		Short: "Let a chain that is paused, or that a deep reorg halted, move again",
	}, func(c *cobra.Command, m *mesh.Mesh, name string) error {
		if m.AwaitingRecovery(name) {
			return fmt.Errorf("%s was restored from a backup; run first: txmesh recover", name)
		}
		paused, err := setPaused(c, m, name, false)
		if paused && m.Halted(name) {
			fmt.Fprintf(c.OutOrStdout(),
				"%s is no longer paused, but a deep reorg has halted it. Read its alert, and then resume it again.\n",
				name)
		}
		if err != nil || paused {
			return err
		}
		var halted bool
		_, err = store.Chains.Update(c.Context(), m.Store, name, func(chain *recordpb.Chain) bool {
			// The watcher starts afresh from the chain as it is now.
			halted = chain.Halted != ""
			chain.Halted = ""
			chain.FinalNumber = 0
			chain.FinalHash = ""
			return halted
		})
		if err == nil && !halted {
			err = fmt.Errorf("%s is neither paused nor halted", name)
		}
		return err
	})
	return group("chains", "List, pause and resume chains", listChainsCommand(), pause, resume, bindCommand())
}

// pauseKeyCommand sets whether a key is paused.
func pauseKeyCommand(command *cobra.Command, paused bool) *cobra.Command {
	command.Args = cobra.ExactArgs(1)
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		if account, err := units.Account(args[0]); err == nil {
			return pauseAccount(c, m, account, paused)
		}
		address, err := units.Address(args[0])
		if err != nil {
			return fault.In("the key", err)
		}
		if store.Keys.Get(m.Store, address.Hex()).Revision == 0 {
			return fmt.Errorf("%s is not a key of this mesh", address)
		}
		_, err = setPaused(c, m, address.Hex(), paused)
		return err
	})
}
