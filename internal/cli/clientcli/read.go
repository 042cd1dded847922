package clientcli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const anyChain = "only the chain with this `NAME`"

// maxTableRows bounds a table, which is held whole to line up its columns.
const maxTableRows = 100_000

func listCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "list",
		Short:             "List your transactions, newest first",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		Example:           "  txmesh list --state failed --since 2026-01-31\n  txmesh list --limit 0 --json",
	}
	chain := chainFlag(command, anyChain)
	state := choiceFlag(command, "state", "only those in this `STATE`",
		strings.Fields("waiting queued signed pending mined succeeded failed cancelled expired")...)
	since := command.Flags().String("since", "", "only those created at this `TIME` or date in UTC, or later")
	before := command.Flags().String("before", "", "only those created before this `TIME` or date in UTC")
	limit := command.Flags().Uint32("limit", 20, "the greatest `COUNT` to list; 0 lists all")
	flags, filter := command.Flags(), new(txmeshv1.ListTransactionsRequest)
	flags.StringVar(&filter.Address, "address", "", "only those that involve this `ADDRESS` or account id")
	flags.StringVar(&filter.Hash, "hash", "", "only those with this `HASH` of an attempt or a block")
	flags.StringVar(&filter.Token, "token", "", "only those that move the token with this `NAME`")
	flags.StringVar(&filter.Action, "action", "", "only those with this `ACTION`, such as issue")
	flags.StringVar(&filter.BankStatus, "bank-status", "", "only those whose dollars have this `STATUS`, such as returned")
	flags.StringVar(&filter.Client, "client", "", clientUsage)
	labels := flags.StringArray("metadata", nil, "only those with this `KEY=VALUE`; may be repeated")
	totals := flags.Bool("totals", false, "count and sum all that match, and list none")
	return connected(command, func(r *run) (err error) {
		filter.Chain, filter.State = *chain, *state
		filter.PageSize = min(cmp.Or(*limit, client.MaxBatch), client.MaxBatch) + 1
		filter.Metadata = map[string]string{}
		for _, label := range *labels {
			key, value, paired := strings.Cut(label, "=")
			if _, twice := filter.Metadata[key]; twice || !paired {
				return errors.New("--metadata: takes KEY=VALUE, and each key once")
			}
			filter.Metadata[key] = value
		}
		filter.CreatedAfter, filter.CreatedBefore, err = readPeriod(*since, *before)
		if err != nil {
			return err
		}
		if *totals {
			return r.showTotals(filter)
		}
		rows := [][]string{{"ID", "CREATED", "CHAIN", "STATE", "REQUEST"}}
		count := uint32(0)
		for tx, err := range r.mesh.List(r.ctx, filter) {
			if err != nil {
				return err
			}
			count++
			if *limit > 0 && count > *limit {
				defer r.note("There are more; raise --limit.")
				break
			}
			if r.json {
				r.show(tx)
				continue
			}
			rows = append(rows, []string{
				tx.Id, when(tx.CreatedAt), tx.Chain, describeState(tx), describeRequest(tx.Request),
			})
			if len(rows) == maxTableRows {
				r.table(rows)
				rows = nil
			}
		}
		if !r.json {
			r.table(rows)
		}
		return nil
	})
}

func (r *run) showTotals(filter *txmeshv1.ListTransactionsRequest) error {
	totals, err := r.mesh.Totals(r.ctx, filter)
	if err != nil {
		return err
	}
	rows := [][]string{{"transactions", fmt.Sprint(totals.GetCount())}}
	for _, state := range slices.Sorted(maps.Keys(totals.GetStates())) {
		rows = append(rows, []string{state, fmt.Sprint(totals.States[state])})
	}
	for _, sum := range totals.GetAmounts() {
		rows = append(rows, []string{sum.Action + " on " + sum.Chain, sum.Amount + " " + sum.Token})
	}
	for _, chain := range slices.Sorted(maps.Keys(totals.GetFees())) {
		rows = append(rows, []string{"fees on " + chain, totals.Fees[chain] + " wei"})
	}
	if count := totals.GetIncompleteFees(); count > 0 {
		rows = append(rows, []string{"with fees that are too low", fmt.Sprint(count)})
	}
	r.show(totals, rows)
	return nil
}

func balanceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "balance ADDRESS",
		Short:             "Show an account's tokens and coins",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		Example:           "  txmesh balance " + alice + " --chain alpha",
	}
	chain := chainFlag(command, oneChain)
	block := command.Flags().String("block", "",
		"the `BLOCK` to read at: a number, a hash, safe, finalized, or a ledger's round (default the head)")
	return connected(command, func(r *run) error {
		name, err := r.chain(*chain)
		if err != nil {
			return err
		}
		balances, err := r.mesh.Balances(r.ctx, name, r.args[0], *block)
		if err != nil {
			return err
		}
		height := "block"
		if balances.BlockHash == "" {
			height = "round"
		}
		rows := facts("chain", name, height, fmt.Sprint(balances.BlockNumber), "native", ether(balances.Native))
		for _, token := range slices.Sorted(maps.Keys(balances.Tokens)) {
			rows = append(rows, []string{token, balances.Tokens[token]})
		}
		r.show(balances, rows)
		return nil
	})
}

func lanesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "lanes",
		Short:             "Show each signing key's balance and nonces in flight",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		Long: "Show each signing key's balance, and the nonce that the rest of its lane waits for. " +
			"--json has every nonce in flight.\nIt needs the scope admin.",
		Example: "  txmesh lanes --chain alpha",
	}
	chain := chainFlag(command, anyChain)
	return connected(command, func(r *run) error {
		lanes, err := r.mesh.Lanes(r.ctx, *chain)
		if err != nil {
			return err
		}
		rows := [][]string{{"CHAIN", "KEY", "ROLE", "BALANCE", "MINED", "IN FLIGHT", "WAITS FOR"}}
		for _, lane := range lanes {
			if r.json {
				r.show(lane)
			}
			rows = append(rows, describeLane(lane))
		}
		if !r.json {
			r.table(rows)
		}
		return nil
	})
}

func describeLane(lane *txmeshv1.Lane) []string {
	mined, waits := "?", cmp.Or(lane.HeldBy, lane.ReadError)
	if lane.MinedNonce != nil {
		mined = fmt.Sprint(*lane.MinedNonce)
	}
	if i := slices.IndexFunc(lane.InFlight, (*txmeshv1.LaneEntry).GetHead); i >= 0 {
		head := lane.InFlight[i]
		waits = fmt.Sprintf("nonce %d, %s, %s since %s%s", head.GetNonce(), holderOf(head),
			lifecycle.Name(head.State), when(head.Since), with(": ", cmp.Or(head.HeldBy, waits)))
	}
	if len(lane.Waiting) > 0 {
		queued := fmt.Sprintf("%d queued%s", lane.WaitingCount, with(": ", lane.Waiting[0].HeldBy))
		waits = strings.TrimPrefix(waits+"; "+queued, "; ")
	}
	if lane.LowFunds {
		waits = "low funds" + with("; ", waits)
	}
	// An account of a ledger has no coins.
	unread := "?"
	if lane.MinedNonce != nil {
		unread = "-"
	}
	return []string{
		lane.Chain, lane.Signer, lane.Role, cmp.Or(ether(lane.Balance), unread), mined,
		fmt.Sprint(len(lane.InFlight) + int(lane.InFlightOmitted)), waits,
	}
}

func holderOf(entry *txmeshv1.LaneEntry) string {
	if entry.PackSize > 0 {
		return "a pack of " + counted(int(entry.PackSize), "request")
	}
	return entry.TransactionId
}
