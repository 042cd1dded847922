package cli

import (
	"fmt"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txmesh/txmesh/internal/mesh"
)

// journal puts a command that is about to change something in the audit log. Its flags are added to the
// subject, but for --set and --rpc, which may hold a secret.
func journal(c *cobra.Command, m *mesh.Mesh, subject ...string) error {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	host, _ := os.Hostname()
	c.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "set" && flag.Name != "rpc" && flag.Name != "config" {
			subject = append(subject, "--"+flag.Name+"="+hideKeys([]string{flag.Value.String()})[0])
		}
	})
	return m.Journal(c.Context(), m.Now(), name+"@"+host, strings.TrimPrefix(c.CommandPath(), c.Root().Name()+" "),
		fmt.Sprintf("%.4000s", strings.Join(subject, " ")))
}

// changing is operator for a command that the audit log names with its arguments.
func changing(command *cobra.Command, run func(*cobra.Command, *mesh.Mesh, []string) error) *cobra.Command {
	return operator(command, func(c *cobra.Command, m *mesh.Mesh, args []string) error {
		if err := journal(c, m, hideKeys(args)...); err != nil {
			return err
		}
		return run(c, m, args)
	})
}

var keyLike = regexp.MustCompile(`([0-9a-fA-F]{8})[0-9a-fA-F]{56,}|(txm_)\w+`)

// hideKeys shortens what looks like a private key or an API key, in case one was pasted for an address or an id.
func hideKeys(args []string) (shown []string) {
	for _, arg := range args {
		shown = append(shown, keyLike.ReplaceAllString(arg, "$1$2..."))
	}
	return shown
}

// plain keeps text that anyone who can publish may have chosen from reaching a terminal unescaped.
func plain(text string) string { return strings.Trim(strconv.QuoteToASCII(text), `"`) }

func auditCommand() *cobra.Command {
	command := &cobra.Command{Use: "audit", Short: "Show who approved, cancelled or paused what, and what has changed"}
	since := command.Flags().Duration("since", 30*24*time.Hour, "how far back to go")
	return operator(command, func(c *cobra.Command, m *mesh.Mesh, _ []string) error {
		var rows [][]string
		for entry, err := range m.Records.Journal(c.Context(), m.Now().Add(-*since)) {
			if err != nil {
				return err
			}
			rows = append(rows, []string{
				entry.At.AsTime().Format(time.RFC3339), plain(entry.Who), plain(entry.Action), plain(entry.Subject),
			})
		}
		return table(c.OutOrStdout(), "TIME WHO ACTION SUBJECT", rows)
	})
}
