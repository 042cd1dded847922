package clientcli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func depositsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "deposits [ID]",
		Short:             "List the tokens that have arrived at watched addresses, or show one deposit",
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		Example:           "  txmesh deposits --to " + alice,
	}
	flags, filter := command.Flags(), new(txmeshv1.ListDepositsRequest)
	chain := chainFlag(command, anyChain)
	flags.StringVar(&filter.Watch, "watch", "", "only those of the watch with this `NAME`")
	flags.StringVar(&filter.To, "to", "", "only those that arrived at this `ADDRESS`")
	flags.StringVar(&filter.Hash, "hash", "", "only those of the transaction with this `HASH`")
	limit := flags.Uint32("limit", 20, "the greatest `COUNT` to list; 0 lists all")
	return connected(command, func(r *run) error {
		if len(r.args) == 1 {
			return r.showDeposit(r.args[0])
		}
		filter.Chain, filter.PageSize = *chain, *limit
		return r.listDeposits(filter, *limit)
	})
}

func (r *run) showDeposit(id string) error {
	d, err := r.mesh.Deposit(r.ctx, id)
	if err != nil {
		return err
	}
	r.show(d, facts(
		"id", d.Id,
		"watch", d.Watch,
		"chain", d.Chain,
		"amount", d.Amount+" "+d.Token,
		"from", sender(d),
		"to", d.To,
		"hash", d.Hash,
		"block", fmt.Sprint(d.BlockNumber),
		"mined", when(d.MinedAt),
		"remaining", d.Remaining,
		"redeems", strings.Join(d.RedeemIds, ", "),
	))
	return nil
}

func sender(d *txmeshv1.Deposit) string {
	if d.Own {
		return d.From + " (own)"
	}
	return d.From
}

func (r *run) listDeposits(filter *txmeshv1.ListDepositsRequest, limit uint32) error {
	rows := [][]string{{"ID", "MINED", "CHAIN", "AMOUNT", "REMAINING", "FROM", "TO"}}
	count := uint32(0)
	for d, err := range r.mesh.Deposits(r.ctx, filter) {
		if err != nil {
			return err
		}
		if r.json {
			r.show(d)
		} else {
			rows = append(rows, []string{d.Id, when(d.MinedAt), d.Chain, d.Amount + " " + d.Token, d.Remaining, sender(d), d.To})
		}
		if count++; count == limit {
			r.note("There may be more; --limit 0 lists all.")
			break
		}
	}
	if !r.json {
		r.table(rows)
	}
	return nil
}
