package mesh

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
)

const (
	// rulesEvery is the pause between looks at the rules' files. A change is read once it has lasted that long, so
	// that a file which is being written is not taken for the whole.
	rulesEvery = 250 * time.Millisecond
	// badRulesEvery is the pause between readings of rules that are wrong. What mends them may be a new file.
	badRulesEvery = 2 * time.Second

	rulesChanged = "rules change"
	noRules      = "no rules"
)

// heedRules are the services that have a use for the rules.
var heedRules = []string{"gateway", "orchestrator", "signer"}

// stampOf differs whenever one of some files does.
func stampOf(files []string) string {
	var stamp strings.Builder
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			fmt.Fprintln(&stamp, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

// ruleWatcher keeps a process's rules as their files have them.
type ruleWatcher struct {
	*Mesh
	services []string
	// read is the files' stamp at their last reading, and seen at the last look.
	read, seen string
	// failure is that of the last reading, which was at readAt.
	failure error
	readAt  time.Time
	// logged is the last summary that the audit log has.
	logged string
}

// watchRules returns when ctx ends.
func (m *Mesh) watchRules(ctx context.Context, services []string) {
	w := &ruleWatcher{Mesh: m, services: services}
	var reported string
	for first := true; bus.Sleep(ctx, rulesEvery); {
		w.look()
		// A replica with other rules would undo what is reported, so each reports only its own changes.
		state := fmt.Sprint(w.Rules.Get().Summary, w.failure)
		if (first || state != reported) && w.report(ctx) == nil {
			first, reported = false, state
		}
	}
}

func (w *ruleWatcher) look() {
	stamp := stampOf(w.Rules.Get().Files)
	steady := stamp == w.seen
	w.seen = stamp
	if !steady || (stamp == w.read && (w.failure == nil || time.Since(w.readAt) < badRulesEvery)) {
		return
	}
	rules, err := w.Config.ReadRules()
	if stampOf(w.Rules.Get().Files) != stamp {
		return
	}
	w.read, w.failure, w.readAt = stamp, err, time.Now()
	if err != nil {
		return
	}
	if rules.Summary != w.Rules.Get().Summary {
		w.Log.Info("the rules have changed", "rules", cmp.Or(rules.Summary, noRules))
	}
	w.Rules.Set(rules)
}

// report keeps the alert, and has the signer put its rules in the audit log if they are not the last ones there.
func (w *ruleWatcher) report(ctx context.Context) error {
	trouble := alert.Trouble{Kind: alert.RulesInvalid, Subject: strings.Join(w.services, ",")}
	if len(w.services) == len(Services) {
		trouble.Subject = ""
	}
	if w.failure != nil {
		trouble.Cause = strings.ToValidUTF8(fmt.Sprintf("%.1000s", strings.ReplaceAll(w.failure.Error(), "\n", "; ")), "?")
		return alert.Raise(ctx, w.Flow, "", trouble)
	}
	if err := alert.Set(ctx, w.Flow, "", trouble); err != nil || !slices.Contains(w.services, "signer") {
		return err
	}
	if w.logged == "" {
		last := noRules
		for entry, err := range w.Records.Journal(ctx, time.Time{}) {
			if err != nil {
				return err
			}
			if entry.Action == rulesChanged {
				last = entry.Subject
			}
		}
		w.logged = last
	}
	summary := cmp.Or(w.Rules.Get().Summary, noRules)
	if summary == w.logged {
		return nil
	}
	host, _ := os.Hostname()
	err := w.Journal(ctx, w.Now(), "signer@"+host, rulesChanged, summary)
	if err == nil {
		w.logged = summary
	}
	return err
}
