package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/queue"
)

func deadLettersCommand() *cobra.Command {
	list := operator(&cobra.Command{Use: "list", Short: "List the messages that could not be handled"},
		func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
			var rows [][]string
			for letter, err := range m.Queues.DeadLetters(c.Context()) {
				if err != nil {
					return err
				}
				rows = append(rows, []string{
					strconv.FormatUint(letter.Sequence, 10), letter.At.UTC().Format(time.RFC3339),
					plain(letter.Subject),
					plain(letter.Cause), units.Quote(string(letter.Data)),
				})
			}
			return table(c.OutOrStdout(), "SEQUENCE TIME SUBJECT CAUSE DATA", rows)
		})
	redrive := changing(&cobra.Command{
		Use:   "redrive [SEQUENCE]...",
		Short: "Put dead letters back on their queues: those named, or all",
		Args:  cobra.ArbitraryArgs,
	}, redriveLetters)
	return group("dead-letters", "Inspect and redrive dead letters", list, redrive)
}

func redriveLetters(c *cobra.Command, m *mesh.Mesh, args []string) error {
	missing, moved, left := slices.Clone(args), 0, 0
	for letter, err := range m.Queues.DeadLetters(c.Context()) {
		sequence := strconv.FormatUint(letter.Sequence, 10)
		if err == nil && len(args) > 0 && !slices.Contains(args, sequence) {
			continue
		}
		var queued bool
		if err == nil {
			queued, err = m.Queues.Redrive(c.Context(), letter)
		}
		if errors.Is(err, queue.ErrRedriven) {
			continue
		}
		if err != nil {
			return err
		}
		missing = slices.DeleteFunc(missing, func(arg string) bool { return arg == sequence })
		if queued {
			moved++
		} else {
			left++
		}
	}
	fmt.Fprintf(c.OutOrStdout(), "redriven: %d; left, as they came from no queue: %d\n", moved, left)
	if len(missing) > 0 {
		return fmt.Errorf("no dead letter has the sequence %s", units.Quote(missing[0]))
	}
	return nil
}
