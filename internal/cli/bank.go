package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/shopspring/decimal"
	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/bank/simulated"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/store"
)

func bankCommand() *cobra.Command {
	files := operator(&cobra.Command{Use: "files", Short: "List the last 50 files for the bank"},
		func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
			page, err := bank.ListFiles(c.Context(), m.Store, "")
			if err != nil {
				return err
			}
			var rows [][]string
			for _, file := range page.Files {
				rows = append(rows, []string{
					file.Name, bank.StateName(file), fmt.Sprint(file.Entries),
					lifecycle.Dollars(int64(file.DebitCents)), lifecycle.Dollars(int64(file.CreditCents)),
				})
			}
			return table(c.OutOrStdout(), "NAME STATE ENTRIES DEBITS CREDITS", rows)
		})
	confirm := changing(&cobra.Command{
		Use:   "confirm NAME",
		Short: "Say that the bank has a file, so that its hold starts",
		Args:  cobra.ExactArgs(1),
	}, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		return bank.Confirm(c.Context(), m.Store, args[0], m.Now())
	})
	resend := changing(&cobra.Command{
		Use:   "resend NAME",
		Short: "Say that a file of unknown delivery never reached the bank, so that it is sent",
		Args:  cobra.ExactArgs(1),
	}, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		return bank.Resend(c.Context(), m.Store, args[0])
	})
	pause := changing(&cobra.Command{Use: "pause", Short: "Send no file and end no hold; returns are still applied"},
		func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
			_, err := setPaused(c, m, store.TheBank, true)
			return err
		})
	simulate := configured(&cobra.Command{
		Use:   "simulate",
		Short: "Be the simulated bank for bank.outbox and bank.inbox",
		Args:  cobra.NoArgs,
	},
		func(c *cobra.Command, cfg *config.Config, log *slog.Logger, _ []string) error {
			if !cfg.Bank.Enabled() || cfg.Bank.SimulatedDay == 0 || cfg.Bank.SFTP.Address != "" {
				return errors.New("bank.simulated-day: is needed, with a bank on local folders")
			}
			(&simulated.Simulator{Bank: &cfg.Bank}).Run(c.Context(), log)
			return nil
		})
	return group("bank", "See and steer the files for the bank", files, pause, resumeBankCommand(), simulate,
		confirm, resend, rejectCommand(), returnsCommand())
}

func rejectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "reject NAME",
		Short: "Say that the bank does not process a file, so that its entries go into a later one",
		Long: `Say that the bank does not process a file. The orchestrator removes it from the outbox, and puts its
entries into a later file. If the bank does process it, they are paid twice, so ask the bank first.`,
		Args: cobra.ExactArgs(1),
	}
	fail := command.Flags().Bool("fail", false, "treat each entry as returned, and send none again")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		if err := bank.Reject(c.Context(), m.Store, args[0], *fail); err != nil {
			return err
		}
		outcome := "go into a later file"
		if *fail {
			outcome = "count as returned"
		}
		fmt.Fprintf(c.OutOrStdout(), "Its entries %s, once the orchestrator has read the inbox.\n", outcome)
		return nil
	})
}

func returnsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "returns",
		Short: "Show the return rates of the last 60 days against Nacha's thresholds",
	}
	return operator(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		rates := bank.Rates(store.Banks.Get(m.Store, store.Only).Value, m.Now())
		var rows [][]string
		for _, rate := range rates.Rates {
			verdict := "within"
			if rate.Exceeded {
				verdict = "ABOVE"
			}
			rows = append(rows, []string{
				rate.Kind, fmt.Sprint(rate.Returns), fmt.Sprint(rates.Debits),
				fmt.Sprintf("%.2f%%", rate.Percent), fmt.Sprintf("%g%%", rate.ThresholdPercent), verdict,
			})
		}
		return table(c.OutOrStdout(), "KIND RETURNS DEBITS RATE THRESHOLD VERDICT", rows)
	})
}

func resumeBankCommand() *cobra.Command {
	command := &cobra.Command{Use: "resume", Short: "Let a paused or restored bank go on"}
	sent := command.Flags().String("sent", "",
		"after a restore: a `DIR` with every file that reached the bank after the backup")
	nothing := command.Flags().Bool("nothing-sent", false, "after a restore: no file reached the bank after the backup")
	never := command.Flags().UintSlice("never-sent", nil,
		"with --sent: the `NUMBER` of a file that was cut after the backup, and that the bank never got")
	command.MarkFlagsMutuallyExclusive("sent", "nothing-sent")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		stored := store.Banks.Get(m.Store, store.Only).Value
		restored := stored.Restored
		// Damage to the bank's document stops even a mesh that has no bank.
		damaged := restored && stored.LastFile == 0
		switch {
		case !m.Config.Bank.Enabled() && !damaged:
			return errors.New("bank.routing-number: is missing, so this mesh has no bank")
		case !restored && (*sent != "" || *nothing):
			return errors.New("the bank does not wait for the files since a backup")
		case !restored:
		case slices.ContainsFunc(m.Intake.Names(), m.AwaitingRecovery):
			return errors.New("run first: txmesh recover")
		case *sent == "" && !*nothing:
			return errors.New("the mesh was restored from a backup, and would send its entries again; give --sent, " +
				"or --nothing-sent")
		default:
			count, err := bank.Reopen(c.Context(), m.Store, &m.Config.Bank, *sent, *never, m.Now())
			if err != nil {
				return err
			}
			fmt.Fprintf(c.OutOrStdout(), "files that went out after the backup: %d\n", count)
		}
		_, err := setPaused(c, m, store.TheBank, false)
		return err
	})
}

func reconcileCommand() *cobra.Command {
	return operator(&cobra.Command{
		Use:   "reconcile",
		Short: "Compare the dollar tokens' supply with the dollars in and out, and explain each difference",
		Long: `Compare the dollar tokens' supply with the dollars in and out, and explain each difference.
It reads every record, also while the mesh runs, and exits with 1 if a difference is left unexplained.`,
	}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		books, err := bank.Reconcile(c.Context(), m.Intake.Deposits, m.Chains, m.Ledgers)
		if err != nil {
			return err
		}
		money := func(amount decimal.Decimal) string {
			if amount.Shift(2).IsInteger() {
				return amount.StringFixed(2)
			}
			return amount.String()
		}
		var rows [][]string
		difference := books.Out.Sub(books.In)
		for _, name := range slices.Sorted(maps.Keys(books.Supply)) {
			rows = append(rows, []string{"supply of " + name, money(books.Supply[name])})
			difference = difference.Add(books.Supply[name])
		}
		rows = append(rows, []string{"dollars in", money(books.In)}, []string{"dollars out", money(books.Out)},
			[]string{"tokens less dollars", money(difference)})
		for _, cause := range slices.Sorted(maps.Keys(books.Differences)) {
			d := books.Differences[cause]
			rows = append(rows, []string{
				"  " + cause,
				fmt.Sprintf("%s  (%d, such as %s)", money(d.Amount), d.Count, strings.Join(d.Examples, " ")),
			})
		}
		rows = append(rows, []string{"  unexplained", money(books.Unexplained)})
		for _, name := range slices.Sorted(maps.Keys(books.Deposits)) {
			d := books.Deposits[name]
			rows = append(rows,
				[]string{"deposits of " + name, fmt.Sprintf("%s  (%d; %s own)", money(d.Received), d.Count, money(d.Own))},
				[]string{"  burnt and credited", money(d.Credited)},
				[]string{"  burnt, with no credit at the bank", money(d.Uncredited)},
				[]string{"  not redeemed", money(d.Received.Sub(d.Credited).Sub(d.Uncredited))})
		}
		switch err := table(c.OutOrStdout(), "WHAT AMOUNT", rows); {
		case len(books.Exceeded) > 0:
			return fmt.Errorf("%d deposits are missing, or smaller than their redeems, such as %s", len(books.Exceeded),
				books.Exceeded[0])
		case err != nil || books.Unexplained.IsZero():
			return err
		}
		return errors.New("tokens were made or burnt by something other than an issue or a redeem of this mesh, " +
			"such as a call or another operator")
	})
}
