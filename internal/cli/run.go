package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/ops/telemetry"
)

func runCommand() *cobra.Command {
	return configured(&cobra.Command{
		Use:       "run SERVICE...|all",
		Short:     "Run services",
		Args:      cobra.ArbitraryArgs,
		ValidArgs: append([]string{"all"}, mesh.Services...),
		Long:      "Run services until a signal stops them. They are " + strings.Join(mesh.Services, ", ") + ".",
		Example:   "  txmesh run all --config txmesh.yaml\n  txmesh run signer sender --config txmesh.yaml",
	}, func(c *cobra.Command, cfg *config.Config, log *slog.Logger, args []string) error {
		names, err := mesh.Select(args)
		if err != nil {
			return err
		}
		if cfg.NATS.URL == "" && len(names) < len(mesh.Services) {
			return errors.New("nats.url: is missing; services in separate processes need a NATS server, and only " +
				"\"run all\" embeds one")
		}
		if slices.Equal(names, []string{"relayer"}) && len(cfg.Relayer.Sources)+len(cfg.Deposits) == 0 {
			return errors.New("relayer.sources: name at least one, or a watch under deposits")
		}
		var listener net.Listener
		if slices.Contains(names, "gateway") {
			listener, err = new(net.ListenConfig).Listen(c.Context(), "tcp", cfg.API.Listen)
			if err != nil {
				return fmt.Errorf("api.listen: %w", err)
			}
			defer listener.Close()
			log.Info("listening", "address", listener.Addr())
		}
		return serve(c.Context(), cfg, names, listener, log)
	})
}

func serve(ctx context.Context, cfg *config.Config, names []string, listener net.Listener, log *slog.Logger) error {
	t, err := telemetry.Start(ctx, cfg, names, log)
	if err != nil {
		return err
	}
	defer t.Close()
	log.Info("serving health and metrics", "url", t.URL)
	m, err := mesh.Open(ctx, cfg, mesh.Service, log)
	if err == nil {
		m.Telemetry = t
		err = errors.Join(m.Run(ctx, names, listener), m.Close())
	}
	if ctx.Err() != nil {
		log.Info("stopped")
		return nil
	}
	return err
}
