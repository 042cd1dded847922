// Package cli is the txmesh command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/cli/clientcli"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/mesh"
)

// Main runs a command and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	root := rootCommand()
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "txmesh:", err)
		return clientcli.ExitCode(err)
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "txmesh",
		Short:         "Gets transactions onto EVM chains exactly once",
		Example:       "  txmesh dev --demo\n  txmesh run all --config txmesh.yaml",
		Version:       thisBuild().Main.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("For developers, to try it out:", devCommand())
	section("For clients, through the API:", clientcli.Commands()...)
	section("For operators, to set up and run a mesh:",
		initCommand(), runCommand(), doctorCommand(), keysCommand(), apiKeysCommand(), sealsCommand(),
		chainsCommand(), tokenCommand(), executorCommand(), packerCommand(), bootstrapCommand())
	section("For operators, to look after the bank, the relayer and webhooks:",
		bankCommand(), reconcileCommand(), relayerCommand(), messagesCommand(), webhooksCommand())
	section("For operators on call:",
		alertsCommand(), deadLettersCommand(), auditCommand(), archiveCommand(), backupCommand(), restoreCommand(),
		recoverCommand())
	root.AddCommand(versionCommand())
	return root
}

// group is a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(c *cobra.Command, _ []string) error { return c.Help() },
	}
	command.AddCommand(commands...)
	return command
}

const (
	defaultConfig = "txmesh.yaml"
	setUsage      = "override a setting, as `KEY=VALUE`; may be repeated"
)

// configured gives a command --config and --set, and runs it with the settings that they make.
func configured(
	command *cobra.Command, run func(*cobra.Command, *config.Config, *slog.Logger, []string) error,
) *cobra.Command {
	path := command.Flags().String("config", defaultConfig, "the settings `FILE`")
	sets := command.Flags().StringArray("set", nil, setUsage)
	command.RunE = func(c *cobra.Command, args []string) error {
		cfg, warnings, err := config.Load(*path, os.Environ(), *sets)
		if err != nil {
			return err
		}
		log := mesh.NewLog(cfg.Log, c.ErrOrStderr())
		for _, warning := range warnings {
			log.Warn(warning)
		}
		return run(c, cfg, log, args)
	}
	return command
}

// operator runs a command on the mesh's store, whether or not the services are running.
func operator(command *cobra.Command, run func(*cobra.Command, *mesh.Mesh, []string) error) *cobra.Command {
	if command.Args == nil {
		command.Args = cobra.NoArgs
	}
	return configured(command, func(c *cobra.Command, cfg *config.Config, log *slog.Logger, args []string) error {
		m, err := mesh.Open(c.Context(), cfg, mesh.Command, log)
		if err != nil {
			return err
		}
		if err := checkNames(c, m); err != nil {
			return errors.Join(err, m.Close())
		}
		return errors.Join(run(c, m, args), m.Close())
	})
}

// table writes rows in columns, under a heading.
func table(out io.Writer, heading string, rows [][]string) error {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{strings.Fields(heading)}, rows...) {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	return columns.Flush()
}

// readSecret reads standard input, where a secret stays out of the process list and the shell's history.
func readSecret(c *cobra.Command) (string, error) {
	text, err := io.ReadAll(io.LimitReader(c.InOrStdin(), 4096))
	return strings.TrimSpace(string(text)), err
}
