// Package relayer reads final logs, and keeps checkpoints. It turns the messages of source chains into transactions of
// the mesh, and stores deposits.
package relayer

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/relay/protocol"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/deposits"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Deps is what the relayer uses.
type Deps struct {
	Flow        *flow.Flow
	Records     *store.JetStream
	Checkpoints *checkpoint.Buckets
	Intake      *intake.Intake
	Chains      chain.Set
	Decoders    map[string]*calldata.Decoder
	Settings    config.Relayer
	Deposits    deposits.Deposits
	Leases      *flow.Leases
	// Sole says that no other instance can have been running before this one.
	Sole bool
	// Placed is called for each source, once all its senders have their checkpoints, and for each watch of deposits.
	Placed func()
}

// source is what the workers of one source share.
type source struct {
	Deps
	checkpoint.Source
	settings *config.Source
	protocol protocol.Protocol
	member   *member
	log      *slog.Logger
}

// open returns the source's messages that are not delivered and match.
func (s *source) open(match func(*messages.Summary) bool) []*messages.Summary {
	return messages.Open.Select(s.Flow.View, func(o *messages.Summary) bool {
		return o.Chain == s.Chain && o.Messenger == s.Messenger && match(o)
	})
}

// Run returns when ctx ends. It waits out every error. Each source, and each of its routes, has a worker of its
// own, so that a dead chain holds up no other.
func Run(ctx context.Context, deps Deps) error {
	host, _ := os.Hostname()
	scanners, err := newDepositScanners(deps)
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	for _, s := range scanners {
		workers.Go(func() { s.run(ctx) })
	}
	for name, settings := range deps.Settings.Sources {
		s := &source{
			Deps:     deps,
			Source:   checkpoint.Source{Chain: settings.Chain, Messenger: settings.Messenger},
			settings: settings,
			protocol: protocol.New(settings, deps.Chains[settings.Chain]),
			log:      deps.Flow.Log.With("source", name),
		}
		self := checkpoint.Member{
			ID:      rand.Text(),
			Name:    fmt.Sprintf("%s pid %d", host, os.Getpid()),
			Senders: settings.Senders,
		}
		for name, route := range settings.Destinations {
			self.Destinations = append(self.Destinations, route.Number(deps.Chains[name].Chain))
		}
		s.member = newMember(s, self)
		steps := map[string]func(context.Context) (time.Duration, error){
			"lease":   s.member.renew,
			"scanner": newScanner(s).step,
			"parker":  newDeliverer(s, nil, false).step,
		}
		for name, route := range settings.Destinations {
			steps["deliverer to "+name] = newDeliverer(s, route, false).step
			steps["patient deliverer to "+name] = newDeliverer(s, route, true).step
		}
		workers.Go(func() {
			var own sync.WaitGroup
			for name, step := range steps {
				own.Go(func() { repeat(ctx, s.log.With("worker", name), step) })
			}
			own.Wait()
			s.member.leave(context.WithoutCancel(ctx))
		})
	}
	workers.Wait()
	return nil
}

const (
	errorPause = time.Second
	// complainEvery keeps an outage from filling the log.
	complainEvery = 10 * time.Second
)

// repeat runs a step, which returns the pause before its next run, until ctx ends.
func repeat(ctx context.Context, log *slog.Logger, step func(context.Context) (time.Duration, error)) {
	for complainedAt := (time.Time{}); ; {
		pause, err := step(ctx)
		if err != nil {
			pause = max(pause, errorPause)
		}
		if err != nil && ctx.Err() == nil && time.Since(complainedAt) >= complainEvery {
			log.Warn("waiting out an error", "error", err)
			complainedAt = time.Now()
		}
		if !bus.Sleep(ctx, pause) || ctx.Err() != nil {
			return
		}
	}
}
