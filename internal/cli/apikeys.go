package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/mesh"
)

func apiKeysCommand() *cobra.Command {
	list := operator(&cobra.Command{Use: "list", Short: "List the API keys"},
		func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
			var rows [][]string
			for _, key := range apikey.All(m.Store) {
				rate, revoked := "none", "no"
				if key.Rate != 0 {
					rate = fmt.Sprint(key.Rate, "/s")
				}
				if key.RevokedAt != nil {
					revoked = key.RevokedAt.AsTime().Format(time.RFC3339)
				}
				rows = append(rows, []string{
					key.ID, key.Client, cmp.Or(strings.Join(key.Scopes, ","), "all"), rate,
					key.CreatedAt.AsTime().Format(time.RFC3339), revoked,
				})
			}
			return table(c.OutOrStdout(), "ID CLIENT SCOPES LIMIT CREATED REVOKED", rows)
		})
	revoke := operator(&cobra.Command{
		Use:   "revoke [ID]",
		Short: "End the API key with an id, or the one that standard input holds",
		Args:  cobra.MaximumNArgs(1),
	}, func(c *cobra.Command, m *mesh.Mesh, args []string) (err error) {
		given := strings.Join(args, "")
		if given == "" {
			given, err = readSecret(c)
		}
		if len(args) == 0 || strings.HasPrefix(given, "txm_") {
			given = apikey.ID(given)
		}
		if err == nil {
			err = journal(c, m, hideKeys([]string{given})...)
		}
		if err != nil {
			return err
		}
		return apikey.Revoke(c.Context(), m.Flow, m.Marks, given)
	})
	return group("api-keys", "Manage API keys", createAPIKeyCommand(), list, revoke)
}

func createAPIKeyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "create",
		Short:   "Make an API key, and print it this once",
		Example: "  txmesh api-keys create --client payroll --scope read,submit:transfer:base --rate 50",
	}
	client := command.Flags().String("client", "default",
		"the `NAME` that owns the transactions and their idempotency keys")
	given := command.Flags().StringSlice("scope", []string{apikey.Read, apikey.Submit},
		"read, admin, approve, submit, submit:ACTION or submit:ACTION:CHAIN")
	rate := command.Flags().Uint32("rate", 0, "the most `REQUESTS` a second at each gateway (default no limit)")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		scopes, err := apikey.ParseScopes(*given, m.Intake.Names())
		if err != nil {
			return fault.In("--scope", err)
		}
		if err := m.CheckSeals(); err != nil {
			return err
		}
		secret, err := apikey.Create(c.Context(), m.Flow, *client, scopes, *rate)
		if err == nil {
			fmt.Fprintln(c.OutOrStdout(), secret)
			fmt.Fprintf(c.ErrOrStderr(), "Its id is %s.\n", apikey.ID(secret))
		}
		return err
	})
}
