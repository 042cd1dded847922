package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"slices"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/state/store"
)

// need is a server without which a service cannot work.
type need struct {
	server string
	check  func(context.Context) error
}

// signerNeeds leaves out Redis, without which a signer goes on, and Vault if some key does without it.
func (m *Mesh) signerNeeds() []need {
	elsewhere := func(key *recordpb.Key) bool {
		return key.Backend != keys.InTransit && key.Backend != keys.InVaultPlugin
	}
	vault, err := m.custody.vault()
	if err != nil || slices.ContainsFunc(store.Keys.All(m.Store), elsewhere) {
		return nil
	}
	return []need{{"Vault", vault.Check}}
}

// report gives the telemetry what these services know, and returns where the keys' balances are to be told.
// The process stops being ready when running ends. A node's outage leaves it ready, for the other chains' sake.
func (m *Mesh) report(
	running context.Context, names []string, needs []need,
) (balances func(chain, address string, wei *big.Int)) {
	t := m.Telemetry
	if t == nil {
		return nil
	}
	level := slog.LevelInfo
	if m.role == Dev {
		level = slog.LevelDebug
	}
	m.Observe = t.Observer(level)
	needs = append([]need{{"NATS", m.Records.Check}}, needs...)
	if slices.Contains(names, "gateway") {
		needs = append(needs, need{"the archive", m.archiveAnswers})
	}
	t.SetReady(func(ctx context.Context) error {
		if running.Err() != nil {
			return errors.New("stopping")
		}
		for _, n := range needs {
			if err := n.check(ctx); err != nil {
				return fmt.Errorf("waiting for %s: %w", n.server, err)
			}
		}
		select {
		case <-m.Placed:
			return nil
		default:
			return errors.New("waiting for the relayer's checkpoints")
		}
	})
	if !slices.Equal(names, []string{"signer"}) {
		t.ReportEndpoints(m.Chains)
	}
	if slices.Contains(names, "relayer") {
		t.ReportRelayers(m.Relay)
	}
	if slices.Contains(names, "orchestrator") {
		t.ReportQueues(m.Queues, m.Intake.Names())
		t.ReportView(m.Store, m.Intake.Names())
		balances = t.ReportBalances()
	}
	return balances
}
