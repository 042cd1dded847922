package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/dev"
)

func devCommand() *cobra.Command {
	var options dev.Options
	command := &cobra.Command{
		Use:     "dev",
		Short:   "Run everything in one process, with two chains of its own",
		Args:    cobra.NoArgs,
		Example: "  txmesh dev --demo\n  txmesh dev --rpc local=http://127.0.0.1:8545",
		RunE: func(c *cobra.Command, _ []string) error {
			options.Environ = os.Environ()
			options.Out = c.OutOrStdout()
			options.Err = c.ErrOrStderr()
			return dev.Run(c.Context(), options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Data, "data", "", "the `DIR` that holds all state (default ~/.txmesh/dev)")
	flags.StringVar(&options.Listen, "listen", "", "the API's `HOST:PORT` (default 127.0.0.1:8080)")
	flags.BoolVar(&options.Demo, "demo", false,
		"issue, transfer and redeem tokens, show a stuck transaction replaced, move dollars by ACH, and "+
			"relay a message")
	flags.BoolVar(&options.Ledger, "ledger", false, "also run a simulated Universal Ledger, as the chain ledger")
	flags.StringArrayVar(&options.RPCs, "rpc", nil, "use an outside development chain, as `CHAIN=URL`; may be repeated")
	flags.StringArrayVar(&options.Sets, "set", nil, setUsage)
	return command
}
