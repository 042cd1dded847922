package sim

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/calldata"
	"github.com/txmesh/txmesh/internal/chain"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/flow"
	"github.com/txmesh/txmesh/internal/intake"
	"github.com/txmesh/txmesh/internal/store"
	"github.com/txmesh/txmesh/services/orchestrator"
	"github.com/txmesh/txmesh/services/replacer"
	"github.com/txmesh/txmesh/services/sender"
	"github.com/txmesh/txmesh/services/signer"
	"github.com/txmesh/txmesh/services/watcher"
)

const (
	replicas = 2
	maxSkew  = 2 * time.Second
)

var services = []string{"gateway", "orchestrator", "signer", "sender", "watcher", "replacer"}

var decoders = sync.OnceValue(func() map[string]*calldata.Decoder {
	decoder, err := calldata.NewDecoder(nil)
	must(err)
	return map[string]*calldata.Decoder{chainName: decoder}
})

// process is one life of one replica. A crash loses all that is in it.
type process struct {
	*world
	service, name string
	dead          bool

	flow    *flow.Flow
	intake  *intake.Intake
	jobs    []flow.Job
	workers []*worker
	// term is nil unless the process believes that it holds its service's lease.
	term *term
	feed
}

// term is one hold on a lease. A step that is under way when it ends still runs to its end.
type term struct{ over bool }

func (w *world) startServices() {
	for _, service := range services {
		for replica := range replicas {
			w.processes = append(w.processes, w.start(service, fmt.Sprint(service, replica)))
		}
	}
	w.grantLeases()
}

func (w *world) start(service, name string) *process {
	p := &process{world: w, service: service, name: name}
	var ahead time.Duration
	if w.strikes(skew) {
		ahead = w.between(-maxSkew, maxSkew)
	}
	p.flow = &flow.Flow{
		Store: store.New(remoteLog{p}), Queues: publisher{p}, Log: slog.New(slog.DiscardHandler),
		Now: func() time.Time { return epoch.Add(w.now + ahead) },
	}
	chains := chain.Set{chainName: {Chain: w.settings, Transport: &transport{process: p}}}
	p.intake = &intake.Intake{Flow: p.flow, Chains: chains, MaxBacklog: 1000}
	switch service {
	case "orchestrator":
		p.jobs = orchestrator.Jobs(orchestrator.Deps{Flow: p.flow, Chains: chains, Decoders: decoders(), Intake: p.intake})
	case "signer":
		p.jobs = signer.Jobs(signer.Deps{Flow: p.flow, Chains: map[string]*config.Chain{chainName: w.settings}, Nonces: proposer{p}, Keys: vault{process: p}})
	case "sender":
		p.jobs = sender.Jobs(sender.Deps{Flow: p.flow, Chains: chains})
	case "watcher":
		p.jobs = watcher.Jobs(watcher.Deps{Flow: p.flow, Chains: chains, Decoders: decoders()})
	case "replacer":
		p.jobs = replacer.Jobs(replacer.Deps{Flow: p.flow, Chains: chains})
	}
	p.follow()
	for _, job := range p.jobs {
		if job.Lease == "" {
			p.run(job, new(term))
		}
	}
	return p
}

func (p *process) die() {
	if p.dead {
		return
	}
	p.note("%s dies", p.name)
	p.dead = true
	p.after(p.between(100*time.Millisecond, 4*time.Second), func() {
		p.processes[slices.Index(p.processes, p)] = p.start(p.service, p.name)
		p.grantLeases()
	})
	p.after(p.between(100*time.Millisecond, 4*time.Second), p.grantLeases)
}

func (w *world) alive(service string) []*process {
	return slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.dead || p.service != service })
}

// grantLeases leaves each lease with one living owner, or with all of them while leases fail.
func (w *world) grantLeases() {
	for _, service := range services {
		candidates := w.alive(service)
		w.random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
		owner := max(slices.IndexFunc(candidates, func(p *process) bool { return p.term != nil }), 0)
		for i, p := range candidates {
			p.hold(i == owner || w.during(rivalOwner))
		}
	}
}

func (w *world) shareLeases(spell time.Duration) {
	w.grantLeases()
	w.after(spell, w.grantLeases)
}

func (p *process) hold(lease bool) {
	switch {
	case lease && p.term == nil:
		p.term = new(term)
		for _, job := range p.jobs {
			if job.Lease != "" {
				p.note("%s takes its lease", p.name)
				p.run(job, p.term)
			}
		}
	case !lease && p.term != nil:
		p.term.over, p.term = true, nil
	}
}

func (p *process) run(job flow.Job, during *term) {
	for _, production := range job.Start() {
		p.spawn(production.Name, func(t *task) {
			wk := &worker{Worker: production, task: t, term: during}
			p.workers = append(p.workers, wk)
			wk.work(context.Background())
		})
	}
}
