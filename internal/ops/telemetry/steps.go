package telemetry

import (
	"context"
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// steps counts, logs and traces the changes that this process stores. One process stores each, so the counters
// of all add up.
type steps struct {
	entered, attempts, fees *prometheus.CounterVec
	inState                 *prometheus.HistogramVec
	traces                  *traces
	log                     *slog.Logger
}

func newSteps(factory promauto.Factory, chains map[string]*config.Chain, traces *traces, log *slog.Logger) *steps {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	s := &steps{
		entered: counter("txmesh_transactions_total", "Times that a transaction entered a state.", "chain", "state"),
		attempts: counter("txmesh_attempts_total", "Signed originals, replacements and cancellations.", "chain",
			"kind"),
		fees: counter("txmesh_fees_paid_wei_total", "Fees that the mesh's keys paid in final blocks.", "chain"),
		inState: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "txmesh_state_seconds",
			Help:    "Time that a transaction spent in a state which it has left.",
			Buckets: prometheus.ExponentialBuckets(0.004, 3, 16),
		}, []string{"chain", "state"}),
		traces: traces,
		log:    log,
	}
	// A counter that starts at its first event would hide that event from a rate.
	for chain := range chains {
		s.fees.WithLabelValues(chain)
		for state := txmeshv1.State_STATE_WAITING; state <= lifecycle.Expired; state++ {
			s.entered.WithLabelValues(chain, lifecycle.Name(state))
		}
		for kind := lifecycle.Original; kind <= lifecycle.Cancellation; kind++ {
			s.attempts.WithLabelValues(chain, kindName(kind))
		}
	}
	return s
}

func kindName(kind txmeshv1.AttemptKind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "ATTEMPT_KIND_"))
}

// Observer returns a flow's Observe, which logs each step of a transaction's history at a level.
func (t *Telemetry) Observer(level slog.Level) func(before, after *lifecycle.Record) {
	return func(before, after *lifecycle.Record) {
		t.steps.count(before, after)
		if !lifecycle.IsTransaction(after) {
			return
		}
		t.steps.write(level, before.GetTransaction(), after.Transaction)
		t.steps.traces.span(before, after)
	}
}

func (s *steps) count(before, after *lifecycle.Record) {
	tx := after.Transaction
	for i := len(before.GetTransaction().GetHistory()); i < len(tx.History) && after.Pack == nil; i++ {
		step := tx.History[i]
		if i > 0 && tx.History[i-1].State == step.State {
			continue
		}
		s.entered.WithLabelValues(tx.Chain, lifecycle.Name(step.State)).Inc()
		if i > 0 {
			left := lifecycle.Entered(tx.History[:i])
			s.inState.WithLabelValues(tx.Chain,
				lifecycle.Name(left.State)).Observe(max(step.At.AsTime().Sub(left.At.AsTime()).Seconds(), 0))
		}
	}
	if lifecycle.IsRaw(after) {
		return
	}
	for _, attempt := range tx.Attempts[len(before.GetTransaction().GetAttempts()):] {
		if attempt.PackSize == 0 {
			s.attempts.WithLabelValues(tx.Chain, kindName(attempt.Kind)).Inc()
		}
	}
	for i, earlier := range before.GetTransaction().GetAttempts() {
		if paid := tx.Attempts[i].FeePaid; paid != "" && earlier.FeePaid == "" {
			wei, _ := units.Stored(paid).Float64()
			s.fees.WithLabelValues(tx.Chain).Add(wei)
		}
	}
}

func (s *steps) write(level slog.Level, before, tx *txmeshv1.Transaction) {
	if !s.log.Enabled(context.Background(), level) {
		return
	}
	line := func(message string, state txmeshv1.State, detail string) {
		s.log.LogAttrs(context.Background(), level, message,
			slog.String("id", tx.Id), slog.String("chain", tx.Chain), slog.String("state", lifecycle.Name(state)),
			slog.String("detail", detail))
	}
	for _, step := range tx.History[len(before.GetHistory()):] {
		line("transaction", step.State, step.Detail)
	}
	if tx.HeldBy != "" && tx.HeldBy != before.GetHeldBy() {
		line("transaction held", tx.State, tx.HeldBy)
	}
}
