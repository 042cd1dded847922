// Package mesh wires the services and the operator's commands to NATS, the nodes, Redis and the keys.
package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/internal/api/console"
	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/api/situation"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/ops/telemetry"
	"github.com/txmesh/txmesh/internal/relay"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/nonce"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Role is why a process opens the mesh.
type Role int

const (
	// Service waits for NATS for as long as it takes.
	Service Role = iota
	// Command gives up on NATS after a moment, and joins the embedded server of a running mesh.
	Command
	// Dev is Service with embedded servers that want no password, and key files that open at once.
	Dev
)

const (
	commandPatience = 10 * time.Second
	retryPause      = 250 * time.Millisecond
)

// Mesh is one process's hold on the mesh.
type Mesh struct {
	*flow.Flow
	Config  *config.Config
	Records *store.JetStream
	Books   *archive.Books
	Queues  *queue.Queues
	Chains  chain.Set
	Ledgers ledger.Set
	Intake  *intake.Intake
	Relay   *relay.Operator
	// Marks is nil while seals are off.
	Marks *marks.Marks
	// NATSURL may hold a password.
	NATSURL string
	// Embeds says that NATS runs in this process, so no other process runs a service.
	Embeds bool
	// Telemetry, if set, is told what Run does.
	Telemetry *telemetry.Telemetry
	// Link, if set, signs in to the console of Run's gateway.
	Link *console.Link
	// Placed is closed once Run's relayer, if it has one, has its checkpoints.
	Placed chan struct{}

	role    Role
	id      string
	js      jetstream.JetStream
	nonces  *nonce.Redis
	custody custody
	// closers undo the opening, last first.
	closers []func() error
}

// NewLog returns the logger that the settings describe.
func NewLog(settings config.Log, out io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(settings.Level)) // Config.Check has refused any other.
	options := &slog.HandlerOptions{Level: level}
	if settings.Format == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// Open returns once the process's view shows everything that is stored. The caller must close the mesh.
func Open(ctx context.Context, cfg *config.Config, role Role, log *slog.Logger) (*Mesh, error) {
	m := &Mesh{Config: cfg, role: role, Chains: chain.Set{}, Placed: make(chan struct{})}
	m.custody = m.newCustody()
	for name, settings := range cfg.Chains {
		m.Chains[name] = &chain.Client{Chain: settings, Transport: chain.NewPool(settings)}
	}
	m.addLedgers()
	if err := m.open(ctx, log); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Mesh) open(ctx context.Context, log *slog.Logger) (err error) {
	var options []nats.Option
	m.NATSURL = m.Config.NATS.URL
	if m.NATSURL == "" {
		if options, err = m.embed(log); err != nil {
			return err
		}
	}
	if secure, err := m.Config.NATS.TLS.Load("nats.tls"); err != nil {
		return err
	} else if secure != nil {
		options = append(options, nats.Secure(secure))
	}
	if user := m.Config.NATS.User; user != "" {
		options = append(options, nats.UserInfo(user, m.Config.NATS.Password), nats.CustomInboxPrefix(bus.Inbox(user)))
	}
	if m.js, err = bus.Connect(m.NATSURL, log, options...); err != nil {
		return err
	}
	m.closers = append(m.closers, func() error { m.js.Conn().Close(); return nil })
	m.Records, m.Queues = store.NewJetStream(m.js), queue.New(m.js, log)
	m.Flow = &flow.Flow{
		Store:  store.New(m.Records, bank.Legs, messages.Open),
		Queues: m.Queues,
		Now:    time.Now,
		Log:    log,
		Rules:  new(config.Rulebook),
	}
	if err := m.openArchive(); err != nil {
		return err
	}
	m.Chains.UseFloors(m.Store, m.Now)
	m.Intake = &intake.Intake{Flow: m.Flow, Chains: m.Chains, Ledgers: m.Ledgers, MaxBacklog: m.Config.API.MaxBacklog}
	m.Intake.Deposits = m.depositsThrough(m.Flow)

	err = m.await(ctx, "NATS", func() error {
		if err := bus.Provision(ctx, m.js, m.Config, m.Intake.Names()); err != nil {
			return err
		}
		checkpoints, err := checkpoint.Open(ctx, m.js)
		m.Relay = &relay.Operator{
			Flow:        m.Flow,
			Records:     m.Records,
			Checkpoints: checkpoints,
			Chains:      m.Chains,
			Situation:   &situation.Reader{Flow: m.Flow, Chains: m.Chains},
			Sources:     m.Config.Relayer.Sources,
		}
		if err != nil {
			return err
		}
		named, err := store.Meshes.Update(ctx, m.Store, store.Only, func(named *recordpb.Mesh) bool {
			// A service's own login may not write this, so an earlier mesh gets its key from an operator's command.
			lacksKey := len(named.PackKey) == 0 && (m.Embeds || m.role == Command)
			if named.Id != "" && !lacksKey {
				return false
			}
			named.Id = cmp.Or(named.Id, rand.Text())
			named.PackKey = []byte(rand.Text())
			return true
		})
		m.id = named.GetId()
		if err != nil {
			return err
		}
		return m.Records.Prime(ctx, m.Store)
	})
	if err != nil {
		return err
	}
	if err := m.loadSeals(); err != nil {
		return err
	}
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	var follower sync.WaitGroup
	follower.Go(func() { m.follow(following) })
	m.closers = append(m.closers, func() error { stop(); follower.Wait(); return nil })
	return m.await(ctx, "NATS", func() error { return m.Records.Sync(ctx, m.View) })
}

func (m *Mesh) embed(log *slog.Logger) ([]nats.Option, error) {
	server, err := bus.Embed(m.Config.DataDir, m.role == Dev, log)
	if errors.Is(err, bus.ErrInUse) && m.role == Command {
		m.NATSURL, err = bus.EmbeddedURL(m.Config.DataDir)
		return nil, err
	} else if err != nil {
		return nil, err
	}
	m.NATSURL, m.Embeds, m.closers = server.URL, true, append(m.closers, server.Close)
	return []nats.Option{server.InProcess()}, nil
}

// await repeats a step that needs a server until it works.
func (m *Mesh) await(ctx context.Context, server string, step func() error) error {
	for started, complainedAt := time.Now(), time.Now(); ; {
		err := step()
		switch {
		case err == nil:
			return nil
		case errors.Is(err, store.ErrNewerFormat), m.role == Command && time.Since(started) > commandPatience,
			!bus.Sleep(ctx, retryPause):
			return fmt.Errorf("%s: %w", server, err)
		case time.Since(complainedAt) > 3*time.Second && m.role != Command:
			m.Log.Warn("waiting for "+server, "error", err)
			complainedAt = time.Now()
		}
	}
}

// JetStream is the process's connection.
func (m *Mesh) JetStream() jetstream.JetStream { return m.js }

// Close stops what Open started.
func (m *Mesh) Close() error {
	var errs []error
	for _, closer := range slices.Backward(m.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
