package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/mesh/doctor"
	"github.com/txmesh/txmesh/internal/mesh/preset"
	"github.com/txmesh/txmesh/internal/state/store"
)

func initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init --chain CHAIN --rpc URL",
		Short: "Set up a mesh for a public chain: settings, a signing key and an API key",
		Long: "Write commented settings for a public chain, make a signing key and an API key, run doctor, and say\n" +
			"what to fund. It overwrites nothing: run it again, and it does what is left. The chains are:\n\n  " +
			strings.Join(preset.Names(), "\n  "),
		Example: "  txmesh init --chain base-sepolia --rpc https://sepolia.base.org",
		Args: func(_ *cobra.Command, args []string) error {
			// The usual message would repeat the argument, which may be a URL with a secret.
			if len(args) > 0 {
				return errors.New("init takes no argument; name the chain with --chain, and the URL with --rpc")
			}
			return nil
		},
	}
	name := command.Flags().String("chain", "", "the `CHAIN`")
	url := command.Flags().String("rpc", "", "a JSON-RPC `URL` of it")
	path := command.Flags().String("config", defaultConfig, "the settings `FILE` to write")
	listen := command.Flags().String("listen", config.Default().API.Listen, "the API's `HOST:PORT`")
	_ = command.MarkFlagRequired("chain")
	_ = command.MarkFlagRequired("rpc")
	_ = command.RegisterFlagCompletionFunc("chain",
		cobra.FixedCompletions(preset.Names(), cobra.ShellCompDirectiveNoFileComp))
	command.RunE = func(c *cobra.Command, _ []string) error {
		chosen, err := preset.Find(*name)
		if err != nil {
			return fault.In("--chain", err)
		}
		file := preset.File{Chain: chosen, URL: strings.TrimSpace(*url), Listen: *listen}
		return initialise(c, file, filesBeside(*path))
	}
	return command
}

func initialise(c *cobra.Command, file preset.File, files meshFiles) error {
	ctx, out := c.Context(), c.OutOrStdout()
	if err := checkEndpoint(ctx, file); err != nil {
		return err
	}
	if err := files.writeSettings(out, file); err != nil {
		return err
	}
	cfg, _, err := config.Load(files.settings, os.Environ(), nil)
	if err != nil {
		return err
	}
	log := mesh.NewLog(cfg.Log, c.ErrOrStderr())
	m, err := mesh.Open(ctx, cfg, mesh.Command, log)
	if err != nil {
		return err
	}
	address, err := equip(c, m, file.Name, files)
	if err := errors.Join(err, m.Close()); err != nil {
		return err
	}

	fmt.Fprintln(out)
	report := &doctor.Report{Out: out, NewKeys: true}
	report.Check(ctx, cfg, log)
	if report.Failures > 0 {
		fmt.Fprintf(out, "\nMend what fails above, and check again with: txmesh doctor%s\n", files.flag())
	}
	sayWhatIsNext(out, file.Chain, address, files)
	return nil
}

// checkEndpoint fails unless the URL serves the preset's chain. No error holds a part of the URL.
func checkEndpoint(ctx context.Context, file preset.File) error {
	cfg := config.Default()
	cfg.API.Listen = file.Listen
	settings := cfg.AddChain(file.Name)
	settings.ID, settings.Endpoints = file.ID, []config.Endpoint{{URL: file.URL, Name: "--rpc"}}
	if err := cfg.Check(); err != nil {
		asFlags := strings.NewReplacer("chains."+file.Name+".endpoints[0].url", "--rpc", "api.listen", "--listen")
		return errors.New(asFlags.Replace(err.Error()))
	}
	id, err := chain.NewPool(settings).ChainID(ctx)
	if err != nil || id == file.ID {
		return err
	}
	served := fmt.Sprint("chain ", id)
	if other, known := preset.WithID(id); known {
		served += ", which is " + other.Name
	}
	return fmt.Errorf("--rpc: serves %s, but %s is chain %d", served, file.Name, file.ID)
}

// equip makes the signing key and the API key that the mesh lacks, and returns a signing key's address.
func equip(c *cobra.Command, m *mesh.Mesh, chainName string, files meshFiles) (address string, err error) {
	if _, err := m.CheckNames(c.Context()); err != nil {
		return "", err
	}
	if err := journal(c, m); err != nil {
		return "", err
	}
	if len(store.Keys.All(m.Store)) == 0 {
		if _, err := m.TurnOnSeals(c.Context()); err != nil {
			return "", err
		}
	}
	if serving := m.Addresses(chainName, lifecycle.Serves); len(serving) > 0 {
		return serving[0].Hex(), makeAPIKey(c, m, files)
	}
	if address, err = m.AddKey(c.Context(), mesh.KeySource{}, mesh.KeyUse{}); err != nil {
		return "", err
	}
	fmt.Fprintln(c.OutOrStdout(), "Made the signing key", address)
	return address, makeAPIKey(c, m, files)
}

func makeAPIKey(c *cobra.Command, m *mesh.Mesh, files meshFiles) error {
	if exists(files.client) {
		if len(apikey.All(m.Store)) == 0 {
			return fmt.Errorf("%s exists, and is not this mesh's; move it away, and run this again", files.client)
		}
		return nil
	}
	secret, err := apikey.Create(c.Context(), m.Flow, "default", []string{apikey.Read, apikey.Submit}, 0)
	if err != nil {
		return err
	}
	fmt.Fprintln(c.OutOrStdout(), "Made the API key", secret)
	return files.writeClient(c.OutOrStdout(), m.Config.API, secret)
}

func sayWhatIsNext(out io.Writer, c preset.Chain, address string, files meshFiles) {
	funds := fmt.Sprintf("%s for gas, at least %s", c.Coin, strings.TrimSuffix(c.LowBalance, " ether"))
	payment := "txmesh call --to ADDRESS --value '0.001 ether'"
	if c.USDC != "" {
		funds += ", and the USDC that it is to pay"
		payment = "txmesh transfer 1 USDC --from " + address + " --to ADDRESS"
	}
	fmt.Fprintf(out, `
Next:
  1. Fund %s on %s with %s.
  2. Start the mesh:  txmesh run all%s
  3. Pay:             . %s && %s
A payment is final after %s. The signing key is only in the data folder, so back that up.
`, address, c.Title, funds, files.flag(), files.sourceable(), payment, c.Wait)
}
