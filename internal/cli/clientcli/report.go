package clientcli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/txmesh/txmesh/internal/cli/payout"
	"github.com/txmesh/txmesh/internal/core/units"
)

// maxListed is how many rows of one kind a payout names. Its results file has them all.
const maxListed = 20

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

func (p *payoutRun) sum(rows []*payout.Row) string {
	return fmt.Sprintf("%s, %s %s", counted(len(rows), "row"), payout.Total(rows), p.Token.Name)
}

func (p *payoutRun) listRows(rows []*payout.Row, say func(string, ...any), detail func(*payout.Row) string) {
	for _, row := range rows[:min(len(rows), maxListed)] {
		say("  line %d: %s %s to %s: %s", row.Line, row.Amount, p.Token.Name, row.Address, detail(row))
	}
	if len(rows) > maxListed {
		say("  and %d more", len(rows)-maxListed)
	}
}

// reportFile says what the file holds, and what earlier runs did with it.
func (p *payoutRun) reportFile() {
	p.say("%s: %s, to %s on %s in batch %q", p.file, p.sum(p.rows), p.Action, p.Token.Chain, p.Batch)
	if repeats := slices.DeleteFunc(slices.Clone(p.rows), func(row *payout.Row) bool {
		return row.Occurrence == 1
	}); len(repeats) > 0 {
		p.note("Warning: equal rows are separate payments.")
		p.listRows(repeats, p.note, func(row *payout.Row) string { return fmt.Sprint("the same as line ", row.First) })
	}
	if before := payout.With(p.rows, payout.PaidBefore); len(before) > 0 {
		p.note("ALREADY PAID, AND NOT PAID AGAIN: %s. If this is a new payment, such as next month's, give a "+
			"new --batch.", p.sum(before))
		p.listRows(before, p.note, func(row *payout.Row) string {
			return "paid on " + row.At.Format("2006-01-02 at 15:04 UTC")
		})
	}
	for _, status := range []payout.Status{payout.UnderWay, payout.Failed, payout.Cancelled, payout.Unconfirmed} {
		if rows := payout.With(p.rows, status); len(rows) > 0 {
			p.say("From an earlier run, %s: %s", status, p.sum(rows))
		}
	}
}

func (p *payoutRun) reportPlan(due []*payout.Row, estimate payout.Estimate) {
	if len(due) == 0 {
		p.say("Nothing to send.")
		return
	}
	p.say("To send: %s%s", p.sum(due), with(", from ", p.From))
	if estimate.FeesWei != nil {
		p.say("Estimated fees: %s, from %s", units.Ether(estimate.FeesWei),
			counted(estimate.Simulated, "simulated row"))
	}
	for _, problem := range estimate.Failing {
		p.note("Warning: line %d would fail: %s", problem.Line, problem.Cause)
	}
	if len(estimate.Held) > 0 {
		p.note("Warning: line %d would wait: %s", estimate.Held[0].Line, estimate.Held[0].Cause)
	}
	if estimate.FallsShort(due) {
		p.note("Warning: the total exceeds %s, so some rows will wait or fail.", p.limit(estimate.Available))
	}
}

// limit says what a payout draws on, and how much that is.
func (p *payoutRun) limit(available string) string {
	available += " " + p.Token.Name
	switch {
	case p.Action == "issue":
		return "the allowance to mint, which is only " + available
	case p.From != "":
		return "the balance or the allowance: " + p.From + " holds only " + available + ", or allows no more"
	case p.Signer != "":
		return "the balance: " + p.Signer + " holds only " + available
	}
	return "the balance: the signing keys hold only " + available
}

// bar shows progress on a terminal. Elsewhere it writes a line for each tenth, and for each new hold.
func (p *payoutRun) bar(total int) func(ended int, heldBy string) {
	var bar *progressbar.ProgressBar
	if p.width > 0 && total > 0 {
		bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(p.err), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(p.width/3),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(100*time.Millisecond))
	}
	tenths, hold := 0, ""
	return func(ended int, heldBy string) {
		if heldBy != hold && heldBy != "" {
			p.note("waiting: %s", heldBy)
		}
		hold = heldBy
		if bar != nil {
			_ = bar.Set(ended)
		} else if ended*10/total > tenths {
			tenths = ended * 10 / total
			p.note("%d of %d have ended", ended, total)
		}
	}
}

func (p *payoutRun) summarize(due []*payout.Row, estimate payout.Estimate) {
	counts := map[string]int{}
	for _, status := range payout.Statuses {
		rows := payout.With(p.rows, status)
		counts[strings.ReplaceAll(string(status), " ", "_")] = len(rows)
		if len(rows) == 0 || p.dryRun {
			continue
		}
		p.say("%s%s: %s", strings.ToUpper(string(status[:1])), status[1:], p.sum(rows))
		if status != payout.UnderWay && rows[0].Detail != "" {
			p.listRows(rows, p.say, func(row *payout.Row) string { return row.Detail })
		}
	}
	summary := map[string]any{
		"batch":         p.Batch,
		"chain":         p.Token.Chain,
		"token":         p.Token.Name,
		"action":        p.Action,
		"dry_run":       p.dryRun,
		"rows":          len(p.rows),
		"total":         payout.Total(p.rows),
		"rows_to_send":  len(due),
		"total_to_send": payout.Total(due),
		"statuses":      counts,
	}
	if estimate.FeesWei != nil {
		summary["estimated_fees"] = estimate.FeesWei.String()
	}
	if estimate.Available != "" {
		summary["available"] = estimate.Available
	}
	if p.dryRun {
		p.say("This was a dry run: nothing was sent.")
	} else {
		summary["results"] = p.results
		p.say("Results: %s", p.results)
	}
	if p.json {
		p.printJSON(summary)
	}
}
