package cli

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/internal/alert"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func alertsCommand() *cobra.Command {
	list := operator(&cobra.Command{Use: "list", Short: "List the open alerts"}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		for _, a := range alert.List(m.Store, false) {
			fmt.Fprintf(c.OutOrStdout(), "%s  %s  %s  %s %s\n  cause:  %s\n  remedy: %s\n",
				a.Id, a.RaisedAt.AsTime().Format(time.RFC3339), a.Kind, a.Chain, a.Subject, a.Cause, a.Remedy)
		}
		return nil
	})
	clearOne := changing(&cobra.Command{
		Use: "clear ID", Short: "Close an alert; it comes back while its cause is there", Args: cobra.ExactArgs(1),
	}, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		if !slices.ContainsFunc(alert.List(m.Store, false), func(a *txmeshv1.Alert) bool { return a.Id == args[0] }) {
			return fmt.Errorf("no open alert has the id %s", units.Quote(args[0]))
		}
		_, err := alert.Clear(c.Context(), m.Flow, args[0])
		return err
	})
	return group("alerts", "See and close alerts", list, clearOne)
}

func deadLettersCommand() *cobra.Command {
	list := operator(&cobra.Command{Use: "list", Short: "List the messages that could not be handled"}, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		var rows [][]string
		for letter, err := range m.Queues.DeadLetters(c.Context()) {
			if err != nil {
				return err
			}
			rows = append(rows, []string{
				strconv.FormatUint(letter.Sequence, 10), letter.At.UTC().Format(time.RFC3339), plain(letter.Subject), plain(letter.Cause), units.Quote(string(letter.Data)),
			})
		}
		return table(c.OutOrStdout(), "SEQUENCE TIME SUBJECT CAUSE DATA", rows)
	})
	redrive := changing(&cobra.Command{
		Use: "redrive [SEQUENCE]...", Short: "Put dead letters back on their queues: those named, or all", Args: cobra.ArbitraryArgs,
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
		if err != nil {
			return err
		}
		if missing = slices.DeleteFunc(missing, func(arg string) bool { return arg == sequence }); queued {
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
