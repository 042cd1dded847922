package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/ops/adoption"
)

var errSealsOff = errors.New("seals are off; run: txmesh seals on")

func sealsCommand() *cobra.Command {
	list := operator(&cobra.Command{Use: "list", Short: "List what lacks a valid seal, and so has no effect"},
		func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
			if m.Seals == nil {
				return errSealsOff
			}
			var values []adoption.Value
			_, err := m.Adoption().Adopt(c.Context(), func(value adoption.Value) bool {
				values = append(values, value)
				return false
			})
			return errors.Join(err, showValues(c, values))
		})
	return group("seals", "Keep forged records from being paid", sealsOnCommand(), list, adoptCommand(),
		exportSealsCommand())
}

func showValues(c *cobra.Command, values []adoption.Value) error {
	var rows [][]string
	for _, value := range values {
		rows = append(rows, []string{value.Kind, plain(value.ID), plain(value.About)})
	}
	return table(c.OutOrStdout(), "KIND ID ABOUT", rows)
}

func sealsOnCommand() *cobra.Command {
	return changing(&cobra.Command{
		Use:   "on",
		Short: "Make the seals' keys in the data folder, and seal all that the mesh holds",
		Long: "Make the seals' keys in the data folder, and seal all that the mesh holds, unfinished work included.\n" +
			"Stop the services first. Those that use another data folder then need what txmesh seals export prints.",
	}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		if m.Seals == nil && m.Config.NATS.URL == "" && !m.Embeds {
			return errors.New("the mesh is running; stop it first")
		}
		turned, err := m.TurnOnSeals(c.Context())
		switch {
		case err != nil:
		case turned:
			fmt.Fprintf(c.OutOrStdout(), "Seals are on, and their keys are in %s. Give each service that uses another "+
				"data folder its own, with: txmesh seals export SERVICE\n", m.Config.SealFile())
		default:
			fmt.Fprintln(c.OutOrStdout(), "Seals are on already. To see what lacks one, run: txmesh seals list")
		}
		return err
	})
}

func adoptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "adopt ID...|--all",
		Short: "Seal what txmesh seals list shows, on your word that it is not forged",
		Args:  cobra.ArbitraryArgs,
	}
	all := command.Flags().Bool("all", false, "seal all of it")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, ids []string) error {
		if *all == (len(ids) > 0) {
			return errors.New("give either ids or --all")
		}
		if m.Seals == nil {
			return errSealsOff
		}
		if err := m.Seals.CanSeal(); err != nil {
			return err
		}
		adopted, err := m.Adoption().Adopt(c.Context(), func(value adoption.Value) bool {
			return *all || slices.ContainsFunc(ids, func(id string) bool { return strings.EqualFold(id, value.ID) })
		})
		if err == nil && len(adopted) < len(ids) {
			err = errors.New("not each of the ids lacked a seal; see txmesh seals list")
		}
		return errors.Join(showValues(c, adopted), err)
	})
}

func exportSealsCommand() *cobra.Command {
	holders := append([]string{string(seal.Operator)}, mesh.Services...)
	return configured(&cobra.Command{
		Use:       "export SERVICE...",
		Short:     "Print the settings with only the keys that some services, or the operator, need",
		Example:   "  txmesh seals export gateway > gateway-seals.yaml",
		Args:      cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: holders,
	}, func(c *cobra.Command, cfg *config.Config, _ *slog.Logger, services []string) error {
		keys, err := cfg.SealKeys()
		if err != nil {
			return err
		}
		if len(keys.Public) == 0 {
			return errSealsOff
		}
		_, err = c.OutOrStdout().Write(config.SealSettings(keys.Of(services...)))
		return err
	})
}
