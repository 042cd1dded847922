package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/unexplained"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/ops/recovery"
	"github.com/txmesh/txmesh/internal/state/store"
)

func recoverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "recover",
		Short: "After a restore, compare the records with the chain, so that nothing is paid twice",
		Long: `After a restore, compare the records with the chain. It spends the nonces that the old mesh may have
signed for, settles the records that were surely paid, holds the doubtful ones, and lists the transactions
that no record explains. Nothing of the old mesh may be running. It needs the signer's login.
If it was cut short, run it again. Once it has finished, it only lists.`,
	}
	fence := command.Flags().Uint64("fence", 0,
		"how many `NONCES` of each key to spend; 0 is safe only if no pool holds a transaction of ours (default "+
			"twice max-in-flight, and one on a ledger)")
	also := command.Flags().StringSlice("also", nil,
		"search for this `ADDRESS` too, a key that was made after the backup")
	command.AddCommand(
		decideCommand("settle",
			"Say that doubtful transactions were paid; each takes an equal payment that no record explains",
			recovery.Recovery.Settle),
		decideCommand("release", "Say that doubtful transactions were not paid, so that they are",
			recovery.Recovery.Release),
		closeRecoveryCommand())
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		options := recovery.Options{Signer: m.Fences}
		for _, given := range *also {
			address, err := units.Address(given)
			options.Also = append(options.Also, address)
			if err != nil {
				return fault.In("--also", err)
			}
		}
		chains, err := m.Recoveries(c.ErrOrStderr())
		errs := []error{err}
		for _, r := range chains {
			options.Fence = *fence
			err = nil
			if m.AwaitingRecovery(r.Name()) {
				err = runRecovery(c, m, r, options)
			} else if len(options.Also) > 0 && m.Chains[r.Name()] != nil {
				err = errors.New("it has been searched already, so --also comes too late; restore again to use it")
			}
			if err == nil {
				err = showRecovery(c, m, r)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", r.Name(), err))
			}
		}
		if store.Banks.Get(m.Store, store.Only).Value.Restored {
			fmt.Fprintln(c.OutOrStdout(),
				"The bank is stopped too. Before you resume a chain, run: txmesh bank resume --sent DIR")
		}
		return errors.Join(errs...)
	})
}

func runRecovery(c *cobra.Command, m *mesh.Mesh, r recovery.Recovery, options recovery.Options) error {
	given := c.Flags().Changed("fence")
	if ledger, ok := r.(*recovery.Ledger); ok && given && options.Fence == 0 {
		return ledger.Run(c.Context(), nil)
	} else if ok {
		return ledger.Run(c.Context(), m.LedgerFences(r.Name()))
	}
	chain := r.(*recovery.Chain)
	if !given {
		options.Fence = 2 * uint64(chain.Client.MaxInFlight)
	}
	return chain.Run(c.Context(), options)
}

func showRecovery(c *cobra.Command, m *mesh.Mesh, r recovery.Recovery) error {
	out, name := c.OutOrStdout(), r.Name()
	var payments, doubtful [][]string
	err := unexplained.Each(c.Context(), m.Records, m.Store, name, func(equal *recordpb.Strays) {
		for _, hash := range equal.Hashes {
			payments = append(payments, []string{
				hexutil.Encode(hash), cmp.Or(equal.To, "-"), equal.Value, hexutil.Encode(equal.Data),
			})
		}
	})
	if err != nil {
		return err
	}
	records, err := m.Load(c.Context(), r.Doubtful())
	if err != nil {
		return err
	}
	for _, record := range records {
		doubtful = append(doubtful, []string{
			record.ID(), record.GetClient(), plain(record.GetTransaction().GetIdempotencyKey()),
			record.GetTransaction().GetHeldBy(),
		})
	}
	if m.Chains[name] != nil {
		fmt.Fprintf(out, "%s: %d transactions of our keys that no record explains\n", name, len(payments))
	}
	for _, account := range store.Recoveries.Get(m.Store, name).Value.PassedAccounts {
		fmt.Fprintf(out, "%s: %s has sent more than the backup knows of, so its new requests are doubtful until: "+
			"txmesh recover close\n", name, account)
	}
	if len(payments) > 0 {
		err = table(out, "HASH TO WEI DATA", payments)
	}
	fmt.Fprintf(out, "%s: %d doubtful requests\n", name, len(doubtful))
	if len(doubtful) > 0 {
		err = errors.Join(err, table(out, "ID CLIENT IDEMPOTENCY_KEY WHY", doubtful))
		fmt.Fprintln(out, "Decide each with: txmesh recover settle ID, or txmesh recover release ID")
	}
	if m.Paused(name) {
		fmt.Fprintf(out, "To let the rest go on, run: txmesh chains resume %s\n", name)
	}
	return err
}

func decideCommand(
	verb, short string, decide func(recovery.Recovery, context.Context, []store.Ref) (int, error),
) *cobra.Command {
	command := &cobra.Command{Use: verb + " ID...|--all", Short: short, Args: cobra.ArbitraryArgs}
	all := command.Flags().Bool("all", false, verb+" every doubtful transaction")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, ids []string) error {
		if *all == (len(ids) > 0) {
			return errors.New("give either ids or --all")
		}
		chains, err := m.Recoveries(c.ErrOrStderr())
		if err != nil {
			return err
		}
		chosen, count := map[recovery.Recovery][]store.Ref{}, 0
		found := map[string]bool{}
		for _, id := range ids {
			found[strings.ToLower(id)] = false
		}
		for _, r := range chains {
			for _, ref := range r.Doubtful() {
				if _, named := found[ref.ID]; (named || *all) && !m.AwaitingRecovery(r.Name()) {
					chosen[r], found[ref.ID] = append(chosen[r], ref), true
				}
			}
		}
		for id, doubtful := range found {
			if !doubtful {
				return fmt.Errorf("no doubtful transaction has the id %s; txmesh recover lists them", units.Quote(id))
			}
		}
		for r, refs := range chosen {
			done, err := decide(r, c.Context(), refs)
			count += done
			if err != nil {
				return err
			}
		}
		fmt.Fprintf(c.OutOrStdout(), "%sd: %d\n", verb, count)
		if left := len(found) - count; left > 0 && *all {
			fmt.Fprintf(c.OutOrStdout(), "still doubtful, as no equal payment is left for them: %d\n", left)
		} else if left > 0 {
			return fmt.Errorf("%d are still doubtful, as no equal payment is left for them", left)
		}
		return nil
	})
}

func closeRecoveryCommand() *cobra.Command {
	return changing(&cobra.Command{
		Use:   "close",
		Short: "Stop holding new requests that equal an unexplained payment, once clients repeat no older ones",
	}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		chains, err := m.Recoveries(c.ErrOrStderr())
		for _, r := range chains {
			if m.AwaitingRecovery(r.Name()) {
				err = errors.Join(err, fmt.Errorf("%s has not been searched; run: txmesh recover", r.Name()))
			} else {
				err = errors.Join(err, r.Close(c.Context()))
			}
		}
		return err
	})
}
