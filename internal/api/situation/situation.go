// Package situation gathers what explains a transaction: the stops, alerts, lanes and market. It only reads.
package situation

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Reader is safe for concurrent use.
type Reader struct {
	Flow    *flow.Flow
	Chains  chain.Set
	Ledgers ledger.Set
	// Decoders name the functions of calls, by chain. They may be missing.
	Decoders map[string]*calldata.Decoder

	// probes has a *probe for each chain's name.
	probes sync.Map
}

// Snapshot explains the transactions of one answer, and looks up once what they share.
type Snapshot struct {
	*Reader
	// shared has a situation without a front for each key.
	shared map[laneKey]explain.Situation
	fronts map[laneKey]lane
	packs  map[string]map[string]*lifecycle.Record
	// unasked leaves the nodes alone.
	unasked bool
}

type laneKey struct {
	chain, signer string
	still         bool
}

// Snapshot starts an answer.
func (r *Reader) Snapshot() *Snapshot {
	return &Snapshot{
		Reader: r,
		shared: map[laneKey]explain.Situation{},
		fronts: map[laneKey]lane{},
		packs:  map[string]map[string]*lifecycle.Record{},
	}
}

// Unasked starts an answer that asks no node and waits for none, and so knows nothing of the market.
func (r *Reader) Unasked() *Snapshot {
	s := r.Snapshot()
	s.unasked = true
	return s
}

// Transaction returns a record's transaction as clients see it, or nil.
func (s *Snapshot) Transaction(ctx context.Context, r *lifecycle.Record) *txmeshv1.Transaction {
	if r == nil {
		return nil
	}
	return s.Explain(r, s.Around(ctx, r, explain.Still(r, s.Flow.Now())))
}

// Explain is Transaction for a situation that the caller has.
func (s *Snapshot) Explain(r *lifecycle.Record, around explain.Situation) *txmeshv1.Transaction {
	return explain.Transaction(r, around, s.Decoders[r.Transaction.Chain])
}

// Around returns a record's situation. Only for one that is still does it look at the lanes, or ask a node.
func (s *Snapshot) Around(ctx context.Context, r *lifecycle.Record, still bool) explain.Situation {
	if lifecycle.Next(r) == lifecycle.Done {
		return explain.Situation{}
	}
	var pack *lifecycle.Record
	if still {
		pack = s.packOf(r)
	}
	carrier := cmp.Or(pack, r)
	tx := carrier.Transaction
	key := laneKey{tx.Chain, cmp.Or(carrier.Try.GetSigner(), r.Pin), still}
	around, known := s.shared[key]
	if !known {
		around = s.ofKey(key)
		s.shared[key] = around
	}
	around.Pack = pack
	if !still || tx.State == lifecycle.Mined {
		return around
	}
	around.Front = s.front(carrier, r.Client)
	unexplained := tx.HeldBy == "" && around.Stops.Allow(lifecycle.Transact)
	if client := s.Chains[tx.Chain]; client != nil && !s.unasked && (unexplained || lifecycle.Unmined(carrier)) {
		sight := s.look(ctx, client)
		around.Head, around.Market, around.Outage = sight.head, sight.market, sight.outage
	}
	return around
}

func (s *Snapshot) ofKey(key laneKey) explain.Situation {
	around := explain.Situation{Now: s.Flow.Now(), Still: key.still, Stops: s.Flow.Stops(key.chain, key.signer)}
	if !key.still {
		return around
	}
	if key.signer == "" && s.everyKeyPaused(key.chain) {
		around.Stops |= lifecycle.KeyPaused
	}
	if client := s.Chains[key.chain]; client != nil {
		around.Rules = client.Rules()
	}
	around.Backlog = s.Flow.View.CountOf(key.chain, func(c store.Class) bool { return c.Stage == lifecycle.ToPlan })
	around.Outage = s.alertedOutage(key.chain)
	around.KeyFault = alert.KeyFault(s.Flow.Store, key.chain, key.signer)
	raised := func(kind alert.Kind) bool { return alert.Cause(s.Flow.Store, "", kind, "") != "" }
	// An archive that is down holds nothing up before a record has left for it.
	around.ArchiveDown = raised(alert.ArchiveWrong) || (s.Flow.Marked() && raised(alert.ArchiveDown))
	return around
}

// signers returns the keys that take requests which name none.
func (s *Snapshot) signers(name string) (addresses []string) {
	if s.Chains[name] == nil {
		return nil
	}
	for _, key := range s.Flow.KeysOf(name) {
		if lifecycle.Serves(key) {
			addresses = append(addresses, key.Address)
		}
	}
	return addresses
}

func (s *Snapshot) everyKeyPaused(name string) bool {
	signers := s.signers(name)
	return len(signers) > 0 && !slices.ContainsFunc(signers, func(key string) bool { return !s.Flow.Paused(key) })
}

func (s *Snapshot) settings(name string) *config.Chain {
	if client := s.Chains[name]; client != nil {
		return client.Chain
	}
	if client := s.Ledgers[name]; client != nil {
		return client.Chain
	}
	return new(config.Chain)
}

// alertedOutage is empty unless the watcher has found every endpoint of a chain at fault.
func (s *Snapshot) alertedOutage(name string) string {
	var causes []string
	for _, endpoint := range s.settings(name).Endpoints {
		cause := cmp.Or(alert.Cause(s.Flow.Store, name, alert.EndpointDown, endpoint.Name),
			alert.Cause(s.Flow.Store, name, alert.WrongChain, endpoint.Name))
		if cause == "" {
			return ""
		}
		causes = append(causes, cause)
	}
	return strings.Join(causes, "; ")
}
