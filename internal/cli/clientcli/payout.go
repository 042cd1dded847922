package clientcli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/cli/payout"
	"github.com/txmesh/txmesh/internal/core/units"
)

// payoutRun is one run of the payout command.
type payoutRun struct {
	*run
	payout.Payout
	file, results                    string
	yes, dryRun, resume, retryFailed bool
	rows                             []*payout.Row
	carried                          []string
}

func payoutCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "payout FILE --token TOKEN --action issue|transfer",
		Short: "Pay the rows of a CSV file, each once",
		Args:  takes(1, 1),
		Long: `Pay a CSV file with the columns address and amount, and optionally reference.
The whole file is checked first. Running it again pays nobody twice, so to pay the same rows
another time, give a new --batch.`,
		Example: "  txmesh payout payroll.csv --chain alpha --token DEMO --action issue --batch 2026-03\n" +
			"  txmesh payout payroll.csv --chain alpha --token DEMO --action transfer --from " + alice + " --dry-run",
	}
	p, flags := new(payoutRun), command.Flags()
	chain := chainFlag(command, oneChain)
	speed := speedFlag(command)
	token := required(command, "token", "the token's `NAME`")
	action := choiceFlag(command, "action", "`ACTION`: issue or transfer", "issue", "transfer")
	_ = errors.Join(command.MarkFlagRequired("action"), command.RegisterFlagCompletionFunc("token", completeTokens))
	flags.StringVar(&p.Batch, "batch", payout.DefaultBatch, "the `NAME` within which a row is paid once")
	flags.StringVar(&p.From, "from", "", fromUsage)
	flags.StringVar(&p.Signer, "signer", "", signerUsage)
	flags.StringVar(&p.results, "results", "", "the `FILE` for the results (default NAME.results.csv, beside the file)")
	flags.StringSliceVar(&p.carried, "metadata-columns", nil, "carry these other `COLUMNS` into each row's metadata")
	flags.BoolVarP(&p.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&p.dryRun, "dry-run", false, "check the file and show what would be paid; send and write nothing")
	flags.BoolVar(&p.resume, "resume", false, "send the rest of a file that is partly paid")
	flags.BoolVar(&p.retryFailed, "retry-failed", false,
		"send the rows that failed again, and without --resume no others")
	return connected(command, func(r *run) error {
		p.run = r
		p.Mesh = r.mesh
		p.file = r.args[0]
		p.Speed = *speed
		p.Action = strings.ToLower(strings.TrimSpace(*action))
		p.results = cmp.Or(p.results, strings.TrimSuffix(p.file, filepath.Ext(p.file))+".results.csv")
		switch {
		case p.Action != "issue" && p.Action != "transfer":
			return fmt.Errorf("--action: %s is not issue or transfer", units.Quote(*action))
		case p.Action == "issue" && p.From != "":
			return errors.New("--from: goes only with --action transfer")
		}
		name, err := r.chain(*chain)
		if err != nil {
			return err
		}
		p.Token, err = r.mesh.Token(r.ctx, name, *token)
		if err != nil {
			return err
		}
		if err := p.read(); err != nil {
			return err
		}
		return p.pay(command.InOrStdin())
	})
}

// read checks the file, and asks the mesh what has become of each row.
func (p *payoutRun) read() error {
	file, err := os.Open(p.file)
	if err != nil {
		return err
	}
	defer file.Close()
	source, err := file.Stat()
	if err != nil {
		return err
	}
	if target, err := os.Stat(p.results); err == nil && (os.SameFile(source, target) || !target.Mode().IsRegular()) {
		return errors.New("--results: must be a plain file, and not the one that is paid")
	}
	sheet, err := payout.Read(file, p.Token, p.carried...)
	if err != nil {
		return exit(refused, "%s: %v", p.file, err)
	}
	problems := sheet.Problems
	p.rows = sheet.Rows
	if len(problems) == 0 {
		problems, err = p.Survey(p.ctx, p.rows)
		if err != nil {
			return err
		}
	}
	for _, problem := range problems {
		p.note("line %d: %s", problem.Line, problem.Cause)
	}
	if bad := slices.CompactFunc(problems, func(a, b payout.Problem) bool { return a.Line == b.Line }); len(bad) > 0 {
		return exit(refused, "%s has %s, so nothing was sent", p.file, counted(len(bad), "bad row"))
	}
	if len(sheet.Ignored) > 0 {
		p.note("Columns that are not read: %.200s", strings.Join(sheet.Ignored, ", "))
	}
	return nil
}

func (p *payoutRun) pay(in io.Reader) error {
	p.reportFile()
	due := payout.With(p.rows, payout.NotSent)
	if p.retryFailed && !p.resume {
		due = nil
	} else if !p.resume && len(due) > 0 && len(due) < len(p.rows) {
		return exit(refused, "%s is partly paid, so nothing was sent. To send the other %s, add --resume. To pay "+
			"every row again, give a new --batch",
			p.file, counted(len(due), "row"))
	}
	if p.retryFailed {
		again := payout.With(p.rows, payout.Failed)
		payout.Renew(again)
		due = append(again, due...)
	}
	estimate, err := p.Estimate(p.ctx, due)
	if err != nil {
		return err
	}
	p.reportPlan(due, estimate)
	switch {
	case p.dryRun:
		p.summarize(due, estimate)
		if len(estimate.Failing) > 0 {
			return exit(failed, "%s would fail", counted(len(estimate.Failing), "row"))
		}
		return nil
	case len(due) > 0 && !p.yes && !p.confirm(in):
		return exit(refused, "not confirmed, so nothing was sent; --yes does not ask")
	}
	// Writing first shows that the results can be kept, while nothing is sent yet.
	if err := p.WriteResults(p.results, p.rows, len(due) > 0); err != nil {
		return fmt.Errorf("--results: %w", err)
	}
	followed := append(payout.With(p.rows, payout.UnderWay), due...)
	stopped := p.Pay(p.ctx, followed, p.bar(len(followed)))
	unwritten := p.WriteResults(p.results, p.rows, false)
	p.summarize(due, estimate)
	return errors.Join(p.outcome(stopped), unwritten)
}

func (p *payoutRun) confirm(in io.Reader) bool {
	fmt.Fprint(p.err, "Send them? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(in, 100)).ReadString('\n')
		answer <- line
	}()
	select {
	case line := <-answer:
		if !strings.HasSuffix(line, "\n") || p.width == 0 {
			fmt.Fprintln(p.err)
		}
		return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line)))
	case <-p.ctx.Done():
		fmt.Fprintln(p.err)
		return false
	}
}

func (p *payoutRun) outcome(stopped error) error {
	const goOn = "What was sent goes on. Run it again with --resume; that pays nobody twice"
	count := func(statuses ...payout.Status) int { return len(payout.With(p.rows, statuses...)) }
	switch bad := count(payout.Failed, payout.Cancelled, payout.Unconfirmed, payout.Refused); {
	case stopped != nil && p.ctx.Err() == nil && is[*client.UnreachableError](stopped):
		return fmt.Errorf("%w\n%s", stopped, goOn)
	case stopped != nil:
		return exit(unfinished, "stopped: %v\n%s", p.why(stopped), goOn)
	case count(payout.Failed) > 0:
		return exit(failed,
			"%s did not succeed; once the cause is mended, --retry-failed sends those that failed again",
			counted(bad, "row"))
	case bad > 0:
		return exit(failed, "%s did not succeed", counted(bad, "row"))
	case count(payout.NotSent) > 0:
		return exit(unfinished, "%s never went out; add --resume", counted(count(payout.NotSent), "row"))
	}
	return nil
}
