package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/mesh"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func tokenCommand() *cobra.Command {
	deploy := &cobra.Command{
		Use:   "deploy --chain CHAIN --symbol SYMBOL",
		Short: "Deploy the reference ERC-20, and print its address",
		Long: `Deploy the reference ERC-20 as a transaction of the mesh, wait until it is final,
and print its address. The chain's signing keys become its operators.
Repeating the command deploys no second token.`,
		Example: `  txmesh token deploy --chain base --symbol USDX --name "Example Dollar"`,
	}
	var token mesh.Token
	flags := deploy.Flags()
	chain := flags.String("chain", "", "the `CHAIN` to deploy on")
	admin := flags.String("admin", "", "the `ADDRESS` that grants and revokes roles (default one of the signing keys)")
	flags.StringVar(&token.Symbol, "symbol", "", "the token's `SYMBOL`")
	flags.StringVar(&token.Name, "name", "", "the token's `NAME` (default its symbol)")
	flags.Uint8Var(&token.Decimals, "decimals", 6, "the token's decimal `PLACES`")
	changing(deploy, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		client, err := intake.Chain(m.Chains, *chain)
		if err == nil && *admin != "" {
			token.Admin, err = units.Address(*admin)
			err = fault.In("--admin", err)
		}
		if err != nil {
			return err
		}
		token.Name = cmp.Or(token.Name, token.Symbol)
		if strings.TrimSpace(token.Symbol) == "" {
			return errors.New("--symbol: is missing")
		}
		contract, err := m.TokenContract(client.Name, token)
		if err != nil {
			return err
		}
		return deployContract(c, m, client.Name, contract,
			fmt.Sprintf("chains.%s.tokens.%s.address", client.Name, token.Symbol))
	})
	return group("token", "Deploy the reference token", deploy)
}

func deployGatewayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "deploy --chain CHAIN --admin ADDRESS",
		Short: "Deploy the ERC-7786 gateway, and print its address",
		Long: `Deploy the ERC-7786 gateway as a transaction of the mesh, wait until it is final,
and print its address. It trusts the chain's relayer keys.
Repeating the command deploys no second gateway.`,
	}
	return deployWithAdmin(command, "the relayers' role", "relayer.sources, as the messenger of %s",
		(*mesh.Mesh).GatewayContract)
}

func executorCommand() *cobra.Command {
	return group("executor", "Deploy the contract that runs sequences", deployWithAdmin(&cobra.Command{
		Use:   "deploy --chain CHAIN --admin ADDRESS",
		Short: "Deploy the executor, and print its address",
		Long: `Deploy the executor as a transaction of the mesh, wait until it is final, and print its address.
Only the chain's signing keys may call it. Give it the role of each token that sequences move.
Repeating the command deploys no second one.`,
	}, "the callers' role", "chains.%s.executor", (*mesh.Mesh).ExecutorContract))
}

func packerCommand() *cobra.Command {
	return group("packer", "Deploy the contract that runs packs", deployWithAdmin(&cobra.Command{
		Use:   "deploy --chain CHAIN --admin ADDRESS",
		Short: "Deploy the packer, and print its address",
		Long: `Deploy the packer as a transaction of the mesh, wait until it is final, and print its address.
Only the chain's signing keys may call it. txmesh doctor then names the roles and allowances that it lacks.
Repeating the command deploys no second one.`,
	}, "the callers' role", "chains.%s.packer", (*mesh.Mesh).PackerContract))
}

func deployWithAdmin(
	command *cobra.Command, role, setting string, build func(*mesh.Mesh, string, common.Address) (mesh.Contract, error),
) *cobra.Command {
	chain := command.Flags().String("chain", "", "the `CHAIN` to deploy on")
	given := command.Flags().String("admin", "",
		"the `ADDRESS` that grants and revokes "+role+"; keep its key outside the mesh")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		client, err := intake.Chain(m.Chains, *chain)
		admin, badAdmin := units.Address(*given)
		if err := cmp.Or(err, fault.In("--admin", badAdmin)); err != nil {
			return err
		}
		contract, err := build(m, client.Name, admin)
		if err != nil {
			return err
		}
		return deployContract(c, m, client.Name, contract, fmt.Sprintf(setting, client.Name))
	})
}

func deployContract(c *cobra.Command, m *mesh.Mesh, chain string, contract mesh.Contract, setting string) error {
	ctx, stop := context.WithCancel(c.Context())
	stopped := make(chan error, 1)
	go func() {
		var err error
		// With the embedded NATS in this process, nothing else is running that could send it.
		if m.Embeds {
			err = m.Run(ctx, mesh.Carriers, nil)
			stop()
		}
		stopped <- err
	}()
	var last string
	tx, err := m.Deploy(ctx, chain, contract, func(tx *txmeshv1.Transaction) {
		if line := strings.TrimSpace(lifecycle.Name(tx.State) + " " + tx.HeldBy); line != last {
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
	fmt.Fprintf(c.ErrOrStderr(), "Its admin is %s. Put its address under %s, and restart the mesh.\n", contract.Admin,
		setting)
	return nil
}
