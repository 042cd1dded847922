package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/dev/bootstrap"
)

func bootstrapCommand() *cobra.Command {
	var volumes string
	secrets := &cobra.Command{
		Use:   "secrets NATS_HOST:ROUTE_PORT...",
		Short: "Make the passwords, and give each container its own",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, routes []string) error {
			return bootstrap.Secrets(bootstrap.Volumes(volumes), routes)
		},
	}
	stack := &cobra.Command{
		Use:   "stack",
		Short: "Set up and unseal Vault, and make the streams, keys, contracts and a first API key",
		Args:  cobra.NoArgs,
	}
	policies := stack.Flags().String("policies", "/etc/policies", "the `DIR` with Vault's policies")
	plugin := stack.Flags().String("plugin", "", "the `FILE` of txmesh's plugin, as Vault has it in its plugin_directory")
	configured(stack, func(c *cobra.Command, cfg *config.Config, log *slog.Logger, _ []string) error {
		if err := bootstrap.Vault(c.Context(), bootstrap.Volumes(volumes), cfg, *policies, *plugin); err != nil {
			return fmt.Errorf("setting up Vault: %w", err)
		}
		return bootstrap.Mesh(c.Context(), bootstrap.Volumes(volumes), cfg, log)
	})
	command := group("bootstrap", "The one-shot steps of docker-compose.yml", secrets, stack)
	command.PersistentFlags().StringVar(&volumes, "volumes", "/volumes",
		"the `DIR` under which the volumes of secrets are mounted")
	return command
}
