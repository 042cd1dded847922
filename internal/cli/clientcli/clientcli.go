// Package clientcli holds the commands that use a mesh through its API, as any client does.
package clientcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Commands returns them all.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		issueCommand(), redeemCommand(), transferCommand(), callCommand(), statusCommand(), watchCommand(),
		listCommand(), cancelCommand(), speedUpCommand(), balanceCommand(), lanesCommand(), payoutCommand(),
		approvalsCommand(), approveCommand(), rejectCommand(),
		exportCommand(), depositsCommand(),
	}
}

const commonHelp = `

TXMESH_URL and TXMESH_API_KEY name the mesh; without them it is the txmesh dev of the default data folder.
Exit codes: 0 done, 1 bad usage, 3 refused, 4 failed, 5 unreachable, 6 not ended yet.`

// run is one run of a command, on a mesh that has answered.
type run struct {
	*output
	ctx  context.Context
	mesh *client.Client
	args []string
}

// connected gives a command the flags that all share, and runs it with a client.
func connected(command *cobra.Command, do func(*run) error) *cobra.Command {
	flags := command.Flags()
	flags.StringArray("url", nil, "a gateway, as `[REGION=]URL`; may be repeated (default $TXMESH_URL)")
	flags.String("tls-ca", "", "the PEM `FILE` of the gateways' authority (default the system's)")
	flags.String("tls-cert", "", "the PEM `FILE` of a client certificate")
	flags.String("tls-key", "", "the PEM `FILE` of its key")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	asJSON := flags.Bool("json", false, "print JSON, one value to a line")
	timeout := flags.Duration("timeout", 0,
		"stop waiting after this long, such as 5m; transactions go on (default never)")
	command.Long = cmp.Or(command.Long, command.Short+".") + commonHelp
	command.RunE = func(c *cobra.Command, args []string) (err error) {
		// An empty value is most often a shell variable that is not set, and must not pass for the default.
		flags.Visit(func(flag *pflag.Flag) {
			if text := strings.TrimSpace(flag.Value.String()); text == "" || text == "[]" {
				err = fmt.Errorf("--%s: is empty", flag.Name)
			}
		})
		if err != nil {
			return err
		}
		r := &run{output: newOutput(c, *asJSON), ctx: c.Context(), args: args}
		if *timeout != 0 {
			var cancel context.CancelFunc
			r.ctx, cancel = context.WithTimeoutCause(r.ctx, *timeout, errors.New("--timeout has passed"))
			defer cancel()
		}
		r.mesh, err = connect(r.ctx, c, r.notice)
		if err == nil {
			defer r.mesh.Close()
			err = do(r)
		}
		r.endLine()
		return safely(cmp.Or(err, r.failure))
	}
	return command
}

func connect(ctx context.Context, c *cobra.Command, notify func(client.Notice)) (*client.Client, error) {
	text := func(name string) string { return c.Flag(name).Value.String() }
	urls, _ := c.Flags().GetStringArray("url")
	settings, hint, err := locate(urls)
	if err != nil {
		return nil, err
	}
	files := config.TLS{CA: text("tls-ca"), Cert: text("tls-cert"), Key: text("tls-key")}
	settings.TLS, err = files.Load("tls")
	if err != nil {
		return nil, err
	}
	settings.Notify = notify
	mesh, err := client.New(ctx, settings)
	if is[*client.UnreachableError](err) && hint != "" {
		err = fmt.Errorf("%w\n%s", err, hint)
	}
	return mesh, err
}

func chainFlag(command *cobra.Command, usage string) *string {
	chain := command.Flags().String("chain", "", usage)
	_ = command.RegisterFlagCompletionFunc("chain", fromMesh(func(chain *txmeshv1.MeshChain) []string {
		return []string{chain.Name}
	}))
	return chain
}

const oneChain = "the chain's `NAME` (default the mesh's only one, or the first of dev)"

// chain never guesses among chains that hold value.
func (r *run) chain(given string) (string, error) {
	if name := cmp.Or(given, r.mesh.Mesh().DefaultChain); name != "" {
		return name, nil
	}
	var names []string
	for _, chain := range r.mesh.Mesh().Chains {
		names = append(names, chain.Name)
	}
	return "", fmt.Errorf("--chain: is missing; this mesh has: %s", strings.Join(names, ", "))
}

// takes is cobra's check of the count of arguments, with words that say what is wanted.
func takes(least, most int) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: txmesh %s", c.Use)
		}
		return nil
	}
}

// readTime takes a time with its zone, or a date in UTC. A duration would change a repeated request.
func readTime(flag, text string) (*timestamppb.Timestamp, error) {
	if text == "" {
		return nil, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return timestamppb.New(at), nil
		}
	}
	return nil, fmt.Errorf("--%s: %s is not a time such as 2030-01-31T12:00:00Z, or a date such as 2030-01-31", flag,
		units.Quote(text))
}

// readPeriod reads --since and --before, either of which may be left out.
func readPeriod(since, before string) (from, to *timestamppb.Timestamp, err error) {
	read := func(flag, text string) (*timestamppb.Timestamp, error) {
		if text == "" {
			return nil, nil
		}
		at, err := units.Moment(text)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
		return timestamppb.New(at), nil
	}
	from, badSince := read("since", since)
	to, badBefore := read("before", before)
	return from, to, cmp.Or(badSince, badBefore)
}
