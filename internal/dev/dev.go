// Package dev runs the whole mesh in one process, with funded keys and a token, on development chains.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/txmesh/txmesh/internal/api/console"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/ops/telemetry"
	"github.com/txmesh/txmesh/internal/state/bus"
)

// Options are the dev command's flags, and its surroundings.
type Options struct {
	Data, Listen        string
	Demo, Ledger        bool
	RPCs, Sets, Environ []string
	Out, Err            io.Writer
}

// Run serves until ctx ends.
func Run(ctx context.Context, options Options) (err error) {
	if options.Data == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("--data: is needed: %w", err)
		}
		options.Data = filepath.Join(home, ".txmesh", "dev")
	}
	cfg, warnings, err := settings(options)
	if err != nil {
		return err
	}
	log := mesh.NewLog(cfg.Log, options.Err)
	for _, warning := range warnings {
		log.Warn(warning)
	}
	unlock, err := lock(cfg.DataDir)
	if err != nil {
		return err
	}
	defer unlock()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.API.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	embedded, err := startChains(ctx, cfg, len(options.RPCs) == 0, log)
	for _, chain := range embedded {
		defer func() { err = errors.Join(err, chain.Close()) }()
	}
	if err != nil {
		return err
	}
	var ledger *LedgerInfo
	if cfg.Ledgers[ledgerName] != nil {
		var server *devledger.Server
		if server, ledger, err = startLedger(ctx, cfg); err != nil {
			return fmt.Errorf("the simulated ledger: %w", err)
		}
		defer func() { err = errors.Join(err, server.Close()) }()
	}
	m, err := mesh.Open(ctx, cfg, mesh.Dev, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	m.Telemetry, err = telemetry.Start(ctx, cfg, mesh.Services, log)
	if err != nil {
		return err
	}
	defer m.Telemetry.Close()
	info, err := prepare(ctx, m, listener.Addr(), ledger)
	if err != nil {
		return err
	}

	answer, err := simulateBank(&cfg.Bank, log)
	if err != nil {
		return fmt.Errorf("the simulated bank: %w", err)
	}
	m.Link = new(console.Link)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { answer(running); return nil })
	group.Go(func() error { return m.Run(running, mesh.Services, listener) })
	group.Go(func() error {
		first := slices.Min(slices.Collect(maps.Keys(cfg.Chains)))
		select {
		case <-m.Placed:
		case <-running.Done():
			return nil
		}
		if options.Demo {
			if err := demo(running, options.Out, cfg, info, first, embedded[first]); err != nil {
				return fmt.Errorf("the demo: %w", err)
			}
		}
		greet(options.Out, info, first, cfg.DataDir, m.Link.Offer(info.URL, info.APIKey))
		return nil
	})
	if err := group.Wait(); ctx.Err() == nil {
		return cmp.Or(err, running.Err())
	}
	return nil
}

// lock keeps a second dev from touching the folder's chains.
func lock(dir string) (func(), error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	file := flock.New(filepath.Join(dir, "dev.lock"))
	if locked, err := file.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("%s %w; stop it, or choose another folder with --data", dir, bus.ErrInUse)
	}
	return func() { _ = file.Unlock() }, nil
}

// greet has curl read the API key from a file, so that it is in no terminal's or service manager's log.
func greet(out io.Writer, info *Info, chain, dir, link string) {
	header := "'@" + strings.ReplaceAll(filepath.Join(dir, headerFile), "'", `'\''`) + "'"
	fmt.Fprintf(out, `txmesh is ready at %[1]s, and keeps its state in %[2]s. Stop it with Ctrl-C. To issue tokens:

  curl %[1]s/v1/transactions -H %[3]s -d '{"chain": "%[4]s", "idempotency_key": "first", `+
		`"issue": {"token": "%[5]s", "to": "%[6]s", "amount": "12.50"}}'

To see what became of it:

  curl '%[1]s/v1/transactions:lookup?idempotency_key=first' -H %[3]s

To open the console (the link signs in once, within %.0[7]f minutes):

  %[8]s

`, info.URL, dir, header, chain, TokenName, alice, console.LinkLife.Minutes(), link)
}
