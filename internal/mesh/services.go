package mesh

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/nonce"
	"github.com/txmesh/txmesh/services/gateway"
	"github.com/txmesh/txmesh/services/orchestrator"
	"github.com/txmesh/txmesh/services/relayer"
	"github.com/txmesh/txmesh/services/replacer"
	"github.com/txmesh/txmesh/services/sender"
	"github.com/txmesh/txmesh/services/signer"
	"github.com/txmesh/txmesh/services/watcher"
)

// Services names them all, as the run command does.
var Services = []string{"gateway", "orchestrator", "signer", "sender", "pending-watcher", "replacer", "relayer"}

// Carriers are the services that take a stored transaction to its end.
var Carriers = Services[1:6]

// Select checks the names of services, and spells out "all".
func Select(names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, fmt.Errorf("name a service: %s, or all", strings.Join(Services, ", "))
	}
	for _, name := range names {
		if name != "all" && !slices.Contains(Services, name) {
			return nil, fmt.Errorf("%s is not a service; they are %s, or all", units.Quote(name),
				strings.Join(Services, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(Services), func(name string) bool {
		return !slices.Contains(names, name) && !slices.Contains(names, "all")
	}), nil
}

// Nonces returns the process's Redis, which is embedded if the settings name none.
func (m *Mesh) Nonces() (*nonce.Redis, error) {
	if m.nonces == nil {
		opened, err := nonce.Open(m.Config.Redis, m.role == Dev)
		if err != nil {
			return nil, err
		}
		m.nonces, m.closers = opened, append(m.closers, opened.Close)
	}
	return m.nonces, nil
}

// Run runs services until ctx ends. A mistake in the settings stops it before any has started. The gateway
// serves on listener.
func (m *Mesh) Run(ctx context.Context, names []string, listener net.Listener) error {
	decoders, err := m.decoders()
	if err != nil {
		return err
	}
	if !slices.Equal(names, []string{"signer"}) {
		if err := m.checkChains(ctx); err != nil {
			return err
		}
	}
	if err := m.admit(ctx, names); err != nil {
		return err
	}
	if err := m.checkSealers(names); err != nil {
		return err
	}
	heeds := slices.ContainsFunc(names, func(name string) bool { return slices.Contains(heedRules, name) })
	if heeds {
		rules, err := m.Config.ReadRules()
		if err != nil {
			return err
		}
		m.Rules.Set(rules)
	}
	if err := m.checkArchive(ctx); err != nil {
		return err
	}
	var secure *tls.Config
	if slices.Contains(names, "gateway") {
		if secure, err = m.Config.API.TLS.Load("api.tls"); err != nil {
			return err
		}
	}
	var ciphers bank.Ciphers
	if slices.Contains(names, "gateway") || slices.Contains(names, "orchestrator") {
		if ciphers, err = m.ciphers(); err != nil {
			return err
		}
	}
	webhooks := m.Webhooks()
	for _, receiver := range webhooks {
		if err := receiver.Open(); err != nil && slices.Contains(names, "orchestrator") {
			return err
		}
	}
	runner := &flow.Runner{Store: m.Store, Queues: m.Queues, Log: m.Log}
	var indexed uint64
	prepare := func() error {
		var noLeases, noIndex error
		runner.Leases, noLeases = flow.OpenLeases(ctx, m.js, m.Embeds, m.Log)
		indexed, noIndex = m.Records.IndexLength(ctx)
		return cmp.Or(noLeases, noIndex)
	}
	if err := m.await(ctx, "NATS", prepare); err != nil {
		return err
	}
	signing := signer.Deps{
		Flow:    m.Flow,
		Runner:  runner,
		Chains:  m.Config.Chains,
		Marks:   m.Marks,
		Mesh:    m.id,
		Pledges: m.Config.NATS.Replicas == 1,
	}
	var needs []need
	if slices.Contains(names, "signer") {
		signing.Keys = m.custody
		signing.Ledgers, signing.LedgerKeys = m.Config.Ledgers, m.LedgerKeys()
		if err := m.checkKeys(ctx); err != nil {
			return err
		}
		if signing.Nonces, err = m.Nonces(); err != nil {
			return err
		}
		needs = m.signerNeeds()
	}

	var unplaced atomic.Int64
	placed := func() {
		if unplaced.Add(-1) == 0 {
			close(m.Placed)
		}
	}
	unplaced.Store(1)
	if slices.Contains(names, "relayer") {
		unplaced.Add(int64(len(m.Config.Relayer.Sources) + len(m.Config.Deposits)))
	}
	placed()
	ready := func(ctx context.Context) bool {
		return unplaced.Load() == 0 && m.Records.Check(ctx) == nil && m.archiveAnswers(ctx) == nil
	}

	group, ctx := errgroup.WithContext(ctx)
	balances := m.report(ctx, names, needs)
	if vault, err := m.custody.vault(); err == nil && heeds {
		group.Go(func() error { vault.KeepToken(ctx, m.Log); return nil })
	}
	if heeds && m.role != Command {
		group.Go(func() error { m.watchRules(ctx, names); return nil })
	}
	services := map[string]func() error{
		"gateway": func() error {
			f := m.flowOf("gateway")
			group.Go(func() error { m.awaitHoldersKey(ctx, f, "gateway", ciphers); return nil })
			return gateway.Run(ctx, gateway.Deps{
				Flow:     f,
				Records:  m.Records,
				Intake:   m.Intake.Through(f),
				Books:    m.Books,
				Chains:   m.Chains,
				Relay:    m.Relay,
				Listener: listener,
				TLS:      secure,
				Ready:    ready,
				Decoders: decoders,
				MeshID:   m.id,
				Dev:      m.role == Dev,
				Events:   m.Events(),
				Ciphers:  ciphers,
				Marks:    m.Marks,
				Queues:   m.Queues,
				Link:     m.Link,
			})
		},
		"orchestrator": func() error {
			group.Go(func() error { m.siftIndex(ctx, indexed); return nil })
			group.Go(func() error { m.reportDamage(ctx); return nil })
			f := m.flowOf("orchestrator")
			group.Go(func() error { m.encryptHolders(ctx, f, ciphers); return nil })
			publisher := events.Publisher{Stream: m.Events(), Records: m.Records, Queues: m.Queues}
			return orchestrator.Run(ctx, orchestrator.Deps{
				Flow:      f,
				Runner:    runner,
				Chains:    m.Chains,
				Ledgers:   m.Ledgers,
				Decoders:  decoders,
				Intake:    m.Intake.Through(f),
				Balance:   balances,
				Publisher: publisher,
				Archiver:  m.archiver(publisher),
				Webhooks:  webhooks,
				Bank:      &m.Config.Bank,
				Ciphers:   ciphers,
			})
		},
		"signer": func() error {
			for _, n := range needs {
				if m.await(ctx, n.server, func() error { return n.check(ctx) }) != nil {
					return nil
				}
			}
			return signer.Run(ctx, signing)
		},
		"sender": func() error {
			return sender.Run(ctx, sender.Deps{Flow: m.Flow, Runner: runner, Chains: m.Chains, Ledgers: m.Ledgers})
		},
		"pending-watcher": func() error {
			return watcher.Run(ctx, watcher.Deps{
				Flow: m.Flow, Runner: runner, Chains: m.Chains, Ledgers: m.Ledgers, Decoders: decoders,
			})
		},
		"replacer": func() error {
			f := m.flowOf("replacer")
			return replacer.Run(ctx, replacer.Deps{Flow: f, Runner: runner, Chains: m.Chains, Ledgers: m.Ledgers})
		},
		"relayer": func() error {
			f := m.flowOf("relayer")
			return relayer.Run(ctx, relayer.Deps{
				Flow:        f,
				Records:     m.Records,
				Checkpoints: m.Relay.Checkpoints,
				Intake:      m.Intake.Through(f),
				Chains:      m.Chains,
				Decoders:    decoders,
				Settings:    m.Config.Relayer,
				Deposits:    m.depositsThrough(f),
				Leases:      runner.Leases,
				Sole:        m.Embeds,
				Placed:      placed,
			})
		},
	}
	for _, name := range names {
		group.Go(services[name])
	}
	group.Go(func() error { return m.watchBindings(ctx) })
	group.Go(func() error { return m.watchDepartures(ctx) })
	if m.role == Service {
		m.Log.Info("running", "services", strings.Join(names, ","), "chains", strings.Join(m.Intake.Names(), ","))
	}
	return group.Wait()
}

func (m *Mesh) decoders() (map[string]*calldata.Decoder, error) {
	decoders := map[string]*calldata.Decoder{}
	for name, client := range m.Chains {
		var err error
		if decoders[name], err = calldata.NewDecoder(client.ABIs, os.ReadFile); err != nil {
			return nil, fmt.Errorf("chains.%s.%w", name, err)
		}
	}
	return decoders, nil
}

func (m *Mesh) checkChains(ctx context.Context) error {
	names := m.Chains.Names()
	errs := make([]error, len(names))
	var checks sync.WaitGroup
	for i, name := range names {
		checks.Go(func() {
			client := m.Chains[name]
			if client.MaxFee.BitLen() <= 16 {
				m.Log.Warn(fmt.Sprintf("chains.%s.max-fee is %s wei; for gwei, write the unit", name, client.MaxFee))
			}
			errs[i] = client.Transport.(*chain.Pool).Check(ctx)
			for _, trouble := range client.Troubles() {
				if errs[i] == nil {
					m.Log.Warn("an endpoint is not used for now", "chain", name, "cause", trouble.Cause)
				}
			}
		})
	}
	checks.Wait()
	return errors.Join(errs...)
}
