package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/mesh"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func relayerCommand() *cobra.Command {
	list := operator(&cobra.Command{
		Use:   "list",
		Short: "List the application relayers, with checkpoint, lag, owner and skipped blocks",
	}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		response, err := m.Relay.ListRelayers(c.Context(), nil)
		if err != nil {
			return err
		}
		err = showRelayers(c, response.Relayers...)
		showBackfills(c, response.Backfills)
		return err
	})
	return group("relayer", "See and steer the relayer", list, backfillCommand(), rewindCommand(),
		rescanDepositsCommand(), deployGatewayCommand())
}

func rescanDepositsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rescan-deposits NAME --from-block BLOCK",
		Short: "Read a watch's blocks again, such as for an address that was listed late",
		Args:  cobra.ExactArgs(1),
	}
	from := command.Flags().Uint64("from-block", 0, "the first `BLOCK` to read again")
	_ = command.MarkFlagRequired("from-block")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		if err := m.RescanDeposits(c.Context(), args[0], *from); err != nil {
			return err
		}
		fmt.Fprintf(c.OutOrStdout(), "It reads again from block %d, and stores only what it lacks.\n", *from)
		return nil
	})
}

func showRelayers(c *cobra.Command, relayers ...*txmeshv1.Relayer) error {
	var rows [][]string
	for _, r := range relayers {
		lag := "?"
		if r.Lag != nil {
			lag = strconv.FormatUint(*r.Lag, 10)
		}
		var skipped []string
		for _, blocks := range r.Skipped {
			skipped = append(skipped, fmt.Sprintf("%d-%d", blocks.FromBlock, blocks.ToBlock))
		}
		rows = append(rows, []string{
			r.Chain, r.Messenger, r.Sender, strconv.FormatUint(r.Checkpoint, 10), lag, cmp.Or(r.Owner, "-"),
			cmp.Or(strings.Join(skipped, ","), "-"), r.HeldBy,
		})
	}
	return table(c.OutOrStdout(), "CHAIN MESSENGER SENDER CHECKPOINT LAG OWNER SKIPPED HELD", rows)
}

func showBackfills(c *cobra.Command, backfills []*txmeshv1.Backfill) {
	for _, b := range backfills {
		fmt.Fprintf(c.OutOrStdout(), "to be scanned: blocks %d to %d of %s, for %s\n", b.FromBlock, b.ToBlock, b.Chain,
			cmp.Or(b.SourceTransaction, strings.Join(b.Senders, ", ")))
	}
}

// relayerFlags adds the flags that name an application relayer.
func relayerFlags(command *cobra.Command, chain, messenger, sender *string, senderDefault string) {
	flags := command.Flags()
	flags.StringVar(chain, "chain", "", "the source `CHAIN`")
	flags.StringVar(messenger, "messenger", "", "the messenger's `ADDRESS`, if the chain has several")
	flags.StringVar(sender, "sender", "",
		"the sender's `ADDRESS`; the zero address is the wildcard (default "+senderDefault+")")
}

// blockFlag returns the value of a flag that may be left out.
func blockFlag(c *cobra.Command, name string) *uint64 {
	if block, _ := c.Flags().GetUint64(name); c.Flags().Changed(name) {
		return &block
	}
	return nil
}

func backfillCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backfill --chain CHAIN",
		Short: "Relay the messages of the blocks that starts have skipped, or of a range",
		Example: `  txmesh relayer backfill --chain alpha
  txmesh relayer backfill --chain alpha --from-block 101 --to-block 200`,
	}
	request := new(txmeshv1.BackfillBlocksRequest)
	relayerFlags(command, &request.Chain, &request.Messenger, &request.Sender,
		"all that skipped, or for a range all that are served")
	command.Flags().Uint64("from-block", 0, "the first `BLOCK` of a range")
	command.Flags().Uint64("to-block", 0, "its last `BLOCK`")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		request.FromBlock = blockFlag(c, "from-block")
		request.ToBlock = blockFlag(c, "to-block")
		response, err := m.Relay.BackfillBlocks(c.Context(), request)
		if err != nil {
			return err
		}
		showBackfills(c, response.Backfills)
		if len(response.Backfills) == 0 {
			fmt.Fprintln(c.OutOrStdout(), "nothing is skipped")
		}
		return nil
	})
}

func rewindCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rewind --chain CHAIN --block BLOCK",
		Short: "Move a checkpoint back; what is delivered is not delivered again",
	}
	request := new(txmeshv1.RewindRelayerRequest)
	relayerFlags(command, &request.Chain, &request.Messenger, &request.Sender, "the only one")
	command.Flags().Uint64("block", 0, "the new checkpoint; scanning goes on with the `BLOCK` after it")
	return changing(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		request.Block = blockFlag(c, "block")
		relayer, err := m.Relay.RewindRelayer(c.Context(), request)
		if err != nil {
			return err
		}
		return showRelayers(c, relayer)
	})
}
