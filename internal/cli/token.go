package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/fault"
	"github.com/txmesh/txmesh/internal/intake"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func tokenCommand() *cobra.Command {
	deploy := &cobra.Command{
		Use: "deploy --chain CHAIN --symbol SYMBOL", Short: "Deploy the reference ERC-20, and print its address",
		Long: "Deploy the reference ERC-20 as a transaction of the mesh, wait until it is final, and print its address.\n" +
			"The chain's signing keys become its operators. Repeating the command deploys no second token.",
		Example: `  txmesh token deploy --chain base --symbol USDX --name "Example Dollar"`,
	}
	var token mesh.Token
	flags := deploy.Flags()
	chain := flags.String("chain", "", "the `CHAIN` to deploy on")
	admin := flags.String("admin", "", "the `ADDRESS` that grants and revokes roles (default one of the signing keys)")
	flags.StringVar(&token.Symbol, "symbol", "", "the token's `SYMBOL`")
	flags.StringVar(&token.Name, "name", "", "the token's `NAME` (default its symbol)")
	flags.Uint8Var(&token.Decimals, "decimals", 6, "the token's decimal `PLACES`")
	operator(deploy, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		client, err := intake.Chain(m.Chains, *chain)
		if err == nil && *admin != "" {
			token.Admin, err = units.Address(*admin)
			err = fault.In("--admin", err)
		}
		if err != nil {
			return err
		}
		if token.Name = cmp.Or(token.Name, token.Symbol); strings.TrimSpace(token.Symbol) == "" {
			return errors.New("--symbol: is missing")
		}
		return deployToken(c, m, client.Name, token)
	})
	return group("token", "Deploy the reference token", deploy)
}

func deployToken(c *cobra.Command, m *mesh.Mesh, chain string, token mesh.Token) error {
	ctx, stop := context.WithCancel(c.Context())
	stopped := make(chan error, 1)
	go func() {
		var err error
		// With the embedded NATS in this process, nothing else is running that could send it.
		if m.Embeds {
			err = m.Run(ctx, mesh.Services[1:], nil)
			stop()
		}
		stopped <- err
	}()
	var last string
	tx, err := m.DeployToken(ctx, chain, token, func(tx *txmeshv1.Transaction) {
		if line := strings.TrimSpace(strings.ToLower(strings.TrimPrefix(tx.State.String(), "STATE_")) + " " + tx.HeldBy); line != last {
			fmt.Fprintln(c.ErrOrStderr(), line)
			last = line
		}
	})
	stop()
	if err := cmp.Or(<-stopped, err); err != nil && tx == nil {
		return err
	}
	if tx.Failure != nil {
		return fmt.Errorf("the deployment failed: %s", tx.Failure.Detail)
	}
	fmt.Fprintln(c.OutOrStdout(), tx.Certificate.ContractAddress)
	fmt.Fprintf(c.ErrOrStderr(), "Put this address under chains.%s.tokens.%s.address, and restart the mesh.\n", chain, token.Symbol)
	return nil
}
