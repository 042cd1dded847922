// Package doctor checks what a mesh depends on, and says how to fix what it finds.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/bank/link"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/nonce"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Report prints findings as they come.
type Report struct {
	Out io.Writer
	// NewKeys says that nobody can have funded the keys yet, so that an empty one is no failure.
	NewKeys bool
	// Failures counts the findings that keep the mesh from working, or from keeping its guarantees.
	Failures int
	warnings int
}

func (r *Report) line(mark, subject, finding, fix string) {
	// An error may start with its server's name.
	finding = strings.TrimPrefix(finding, strings.TrimPrefix(subject, "endpoint ")+": ")
	fmt.Fprintf(r.Out, "%-4s  %s: %s\n", mark, subject, strings.ReplaceAll(finding, "\n", "; "))
	if fix != "" {
		fmt.Fprintf(r.Out, "      fix: %s\n", fix)
	}
}

func (r *Report) ok(subject, finding string) { r.line("ok", subject, finding, "") }

func (r *Report) warn(subject, finding, fix string) {
	r.warnings++
	r.line("warn", subject, finding, fix)
}

func (r *Report) fail(subject, finding, fix string) {
	r.Failures++
	r.line("FAIL", subject, finding, fix)
}

// Check goes on past each failure, as far as it can.
func (r *Report) Check(ctx context.Context, cfg *config.Config, log *slog.Logger) {
	r.settings(cfg)
	rules := r.rules(cfg)
	m, err := mesh.Open(ctx, cfg, mesh.Command, log)
	if err != nil {
		r.fail("NATS", err.Error(),
			"start it with JetStream, and check nats.url, nats.user, nats.tls, and that the cluster has "+
				"nats.replicas nodes")
	} else {
		defer m.Close()
		r.nats(ctx, m)
		r.archive(ctx, m)
		r.names(ctx, m)
	}
	r.deposits(cfg)
	r.redis(ctx, cfg.Redis)
	if m != nil {
		r.keys(ctx, m)
		r.seals(ctx, m)
	}
	if cfg.Bank.Enabled() {
		r.bank(ctx, &cfg.Bank)
	}
	reached := chain.Set{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Chains)) {
		client := r.endpoints(ctx, cfg.Chains[name])
		reached[name] = client
		if client != nil && m != nil {
			r.funds(ctx, m, client)
			r.tokens(ctx, m, client)
			r.messengers(ctx, m, client)
			r.oracle(ctx, client, rules.Chains[name].Oracle)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Relayer.Sources)) {
		if source := cfg.Relayer.Sources[name]; source.Protocol == config.Teleporter {
			r.teleporter(ctx, source, reached, m)
		}
	}
	if m != nil {
		r.ledgers(ctx, m)
		for _, a := range alert.List(m.Store, false) {
			r.warn(strings.TrimSpace("alert "+a.Kind+" on "+a.Chain+" "+a.Subject), a.Cause, a.Remedy)
		}
	}
}

func (r *Report) settings(cfg *config.Config) {
	r.ok("settings", "they are valid")
	host, _, _ := net.SplitHostPort(cfg.API.Listen)
	if host != "localhost" && !net.ParseIP(host).IsLoopback() && cfg.API.TLS.Cert == "" {
		r.warn("api.listen", "API keys may cross a network in plain text",
			"set api.tls, unless a proxy in front has TLS or the port is published on loopback only")
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Chains)) {
		c := cfg.Chains[name]
		if c.Finality.Depth == 1 {
			r.warn("chains."+name+".finality", "is 1, so any reorg can undo what is settled",
				"on a public chain, set it to finalized")
		}
		if _, err := calldata.NewDecoder(c.ABIs, os.ReadFile); err != nil {
			r.fail("chains."+name, err.Error(), "name files that hold an ABI or a compiler's artifact")
		}
	}
}

func (r *Report) redis(ctx context.Context, settings config.Redis) {
	if settings.URL == "" {
		r.ok("Redis", "none is set, so each signer runs the nonce script itself")
		return
	}
	redis, err := nonce.Open(settings, false)
	if err == nil {
		err = errors.Join(redis.Check(ctx), redis.Close())
	}
	if err != nil {
		r.fail("Redis", err.Error(),
			"start it, check redis.url, redis.password and redis.tls, and allow the login to run scripts")
		return
	}
	r.ok("Redis", "it takes the nonce script")
}

func (r *Report) keys(ctx context.Context, m *mesh.Mesh) {
	subject := "key files"
	fix := "set the keystore.password that the keys were made with, and check data-dir"
	if m.Config.Vault.Address != "" {
		subject = "Vault"
		fix = "unseal it, check vault.address and vault.tls, and use the signer's login, which may decrypt with the " +
			"transit key"
	}
	unreached := m.CheckCustody(ctx)
	if unreached != nil {
		r.fail(subject, unreached.Error(), fix)
	} else {
		r.ok(subject, "the settings give a way in")
	}
	for _, key := range store.Keys.All(m.Store) {
		fix := fix
		if !keys.IsWrapped(key) {
			fix = "let this login sign with " + key.Wrapped + ", and check the settings under custody"
		} else if unreached != nil {
			continue
		}
		if err := m.OpenKey(ctx, key); err != nil {
			r.fail("key "+key.Address, err.Error(), fix)
		} else if m.Config.Signer.PolicyOf(key.Address) == nil {
			r.warn("key "+key.Address, "it opens, and these settings give it no policy, so it signs anything",
				"give the signer one under signer.policies")
		} else {
			r.ok("key "+key.Address, "it opens, and has a policy")
		}
	}
}

func (r *Report) bank(ctx context.Context, settings *config.Bank) {
	link, err := link.Connect(ctx, settings)
	if err == nil {
		err = errors.Join(link.Check(), link.Close())
	}
	if err != nil {
		r.fail("bank", err.Error(),
			"make its folders, and check bank.sftp; give this command the orchestrator's login for that")
		return
	}
	r.ok("bank", "its folders are there")
}
