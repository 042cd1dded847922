package clientcli

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/api/apikey"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const clientUsage = "the `NAME` of the client whose transactions these are, or * for all; another's needs the scope " +
	apikey.ReadAll

func exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "export",
		Short:             "Write the movements of a period as CSV or JSON lines",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		Long: `Write one row for each movement of the transactions that ended in a period, newest first. With the scope
read-all they are every client's and the mesh's own, so their fees are all that the keys paid for gas.`,
		Example: "  txmesh export --since 2026-01-01 --before 2026-02-01 > january.csv",
	}
	flags, request := command.Flags(), new(txmeshv1.ExportTransactionsRequest)
	chain := chainFlag(command, anyChain)
	state := choiceFlag(command, "state", "only those in this `STATE`", "succeeded", "failed", "cancelled", "expired")
	format := choiceFlag(command, "format", "the `FORMAT`: csv (the default) or jsonl", "csv", "jsonl")
	since := flags.String("since", "", "only those that ended at this `TIME` or date in UTC, or later")
	before := flags.String("before", "", "only those that ended before this `TIME` or date in UTC")
	excel := flags.Bool("excel", false, "start with a byte-order mark, without which Excel misreads UTF-8")
	flags.StringVar(&request.Client, "client", "", clientUsage)
	flags.StringSliceVar(&request.MetadataColumns, "metadata-columns", nil, "give these `KEYS` of metadata a column each")
	return connected(command, func(r *run) (err error) {
		request.Chain, request.State, request.Format = *chain, *state, *format
		if r.json {
			request.Format = cmp.Or(request.Format, "jsonl")
		}
		request.Since, request.Before, err = readPeriod(*since, *before)
		if err != nil {
			return err
		}
		if *excel && strings.EqualFold(request.Format, "jsonl") {
			return errors.New("--excel: goes only with CSV")
		}
		if mesh := r.mesh.Mesh(); request.Client == "" && !slices.Contains(mesh.Scopes, apikey.ReadAll) {
			r.note("These are only the transactions of %s. All of them need a key with the scope %s.", mesh.Client,
				apikey.ReadAll)
		}
		if *excel {
			if _, err := io.WriteString(command.OutOrStdout(), "\ufeff"); err != nil {
				return err
			}
		}
		return r.mesh.Export(r.ctx, request, command.OutOrStdout())
	})
}
