package sim

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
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
	decoder, err := calldata.NewDecoder(nil, nil)
	must(err)
	return map[string]*calldata.Decoder{chainName: decoder}
})

// process is one life of one replica. A crash loses all that is in it.
type process struct {
	*world
	name string
	dead bool

	flow    *flow.Flow
	intake  *intake.Intake
	roles   []*role
	workers []*worker
	feed
}

// role is one service in a process.
type role struct {
	*process
	service string
	jobs    []flow.Job
	// term is nil unless the process believes that it holds the service's lease.
	term *term
}

// term is one hold on a lease. A step that is under way when it ends still runs to its end.
type term struct{ over bool }

// startServices gives each service its own processes, or has them all share processes and so views.
func (w *world) startServices() {
	if w.chance(0.3) {
		w.count(sharedProcess)
		for replica := range replicas + 1 {
			w.processes = append(w.processes, w.start(fmt.Sprint("all", replica), services))
		}
	} else {
		for _, service := range services {
			for replica := range replicas {
				w.processes = append(w.processes, w.start(fmt.Sprint(service, replica), []string{service}))
			}
		}
	}
	w.grantLeases()
}

func (w *world) start(name string, services []string) *process {
	p := &process{world: w, name: name}
	var ahead time.Duration
	if w.strikes(skew) {
		ahead = w.between(-maxSkew, maxSkew)
	}
	p.flow = &flow.Flow{
		Store: store.New(remoteLog{p}, bank.Legs, messages.Open), Queues: publisher{p},
		Log: slog.New(slog.DiscardHandler), Rules: new(config.Rulebook),
		Now: func() time.Time { return epoch.Add(w.now + ahead) },
	}
	p.flow.Rules.Set(&config.Rules{Signer: w.signing, Controls: new(controls.Rules)})
	chains := chain.Set{chainName: {Chain: w.settings, Transport: &transport{process: p}}}
	if w.ledger != nil {
		chains = nil
	}
	chains.UseFloors(p.flow.Store, p.flow.Now)
	p.intake = &intake.Intake{Flow: p.flow, Chains: chains, MaxBacklog: 1000}
	p.intake.Ledgers = p.ledgers()
	p.follow()
	if w.archive != nil {
		p.useArchive(services)
	}
	for _, service := range services {
		r := &role{process: p, service: service, jobs: p.jobsOf(service, chains)}
		p.roles = append(p.roles, r)
		for _, job := range r.jobs {
			if job.Lease == "" {
				p.run(job, new(term))
			}
		}
	}
	return p
}

func (p *process) jobsOf(service string, chains chain.Set) []flow.Job {
	ledgers := p.intake.Ledgers
	switch service {
	case "orchestrator":
		jobs := orchestrator.Jobs(orchestrator.Deps{
			Flow: p.flow, Chains: chains, Decoders: decoders(), Intake: p.intake, Ledgers: ledgers,
		})
		if p.bank != nil {
			jobs = append(jobs, bank.Job(bank.Deps{
				Flow: p.flow, Settings: p.bank.settings, Ciphers: bank.Ciphers{Numbers: cipher{p}, Holders: cipher{p}},
				Chains: chains, Connect: p.connect,
			}))
		}
		return jobs
	case "signer":
		return signer.Jobs(p.withLedger(signer.Deps{
			Flow: p.flow, Chains: map[string]*config.Chain{chainName: p.settings},
			Nonces: proposer{p}, Keys: vault{process: p}, Pledges: p.pledges,
		}))
	case "sender":
		return sender.Jobs(sender.Deps{Flow: p.flow, Chains: chains, Ledgers: ledgers})
	case "watcher":
		return watcher.Jobs(watcher.Deps{Flow: p.flow, Chains: chains, Ledgers: ledgers, Decoders: decoders()})
	case "replacer":
		return replacer.Jobs(replacer.Deps{Flow: p.flow, Chains: chains, Ledgers: ledgers})
	default:
		// The clients call a gateway's intake and flow themselves.
		return nil
	}
}

func (p *process) die() {
	if p.dead {
		return
	}
	p.note("%s dies", p.name)
	p.dead = true
	p.after(p.between(100*time.Millisecond, 4*time.Second), func() {
		var services []string
		for _, r := range p.roles {
			services = append(services, r.service)
		}
		p.processes[slices.Index(p.processes, p)] = p.start(p.name, services)
		p.grantLeases()
	})
	p.after(p.between(100*time.Millisecond, 4*time.Second), p.grantLeases)
}

func (w *world) alive(service string) (roles []*role) {
	for _, p := range w.processes {
		if i := slices.IndexFunc(p.roles, func(r *role) bool { return r.service == service }); i >= 0 && !p.dead {
			roles = append(roles, p.roles[i])
		}
	}
	return roles
}

// grantLeases leaves each lease with one living owner, or with all of them while leases fail.
func (w *world) grantLeases() {
	for _, service := range services {
		candidates := w.alive(service)
		w.random.Shuffle(len(candidates), func(i, j int) {
			candidates[i], candidates[j] = candidates[j], candidates[i]
		})
		owner := max(slices.IndexFunc(candidates, func(r *role) bool { return r.term != nil }), 0)
		for i, r := range candidates {
			r.hold(i == owner || w.during(rivalOwner))
		}
	}
}

func (w *world) shareLeases(spell time.Duration) {
	w.grantLeases()
	w.after(spell, w.grantLeases)
}

func (r *role) hold(lease bool) {
	switch {
	case lease && r.term == nil:
		r.term = new(term)
		for _, job := range r.jobs {
			if job.Lease != "" {
				r.note("%s takes the lease %s", r.name, job.Lease)
				r.run(job, r.term)
			}
		}
	case !lease && r.term != nil:
		r.term.over, r.term = true, nil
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
