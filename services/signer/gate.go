package signer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// screenedFor is how old an oracle's answer may be when its request is signed.
const screenedFor = time.Minute

// gate holds one chain's records against their seals and the controls, before anything is signed for them.
type gate struct {
	*flow.Flow
	chain string
	marks *marks.Marks
	// known is the part of a seal's context that the settings give.
	known seal.Context
}

func newGate(f *flow.Flow, chain *config.Chain, m *marks.Marks) *gate {
	g := &gate{Flow: f, chain: chain.Name, marks: m}
	for _, token := range chain.Tokens {
		g.known.Transfers = append(g.known.Transfers,
			seal.Transfer{Contract: token.Address, Function: token.Functions.Transfer})
	}
	return g
}

// passage takes the records of one atomic write through the gate. What becomes of those that do not pass goes into
// its batch.
type passage struct {
	*gate
	batch *flow.Batch
	rules *controls.Rules
	now   time.Time
	keys  []*recordpb.Key
	// parents has the records that the linked ones undo, by id.
	parents map[string]*lifecycle.Record
	// days has what each client had spent before, and trials what it would have with those that have passed.
	days     map[string]store.Document[*recordpb.Spending]
	trials   map[string]*recordpb.Spending
	spenders map[string]bool
	refusals []alert.Trouble
	// members has those of the packs by id, and seated the ids that one of them has been offered.
	members map[string]store.Versioned
	seated  map[string]bool
}

func (g *gate) open(ctx context.Context, records []store.Versioned) (*passage, error) {
	p := &passage{
		gate:     g,
		batch:    g.Batch(),
		rules:    g.Rules.Get().Controls,
		now:      g.Now(),
		parents:  map[string]*lifecycle.Record{},
		days:     map[string]store.Document[*recordpb.Spending]{},
		trials:   map[string]*recordpb.Spending{},
		spenders: map[string]bool{},
	}
	if g.Seals == nil {
		return p, nil
	}
	var refs []store.Ref
	for _, record := range records {
		if id := record.GetTransaction().GetParentId(); id != "" {
			refs = append(refs, store.Ref{ID: id})
		}
		if record.GetClient() == lifecycle.MeshClient && p.keys == nil {
			p.keys = g.KeysOf(g.chain)
		}
	}
	parents, err := g.Load(ctx, refs)
	for _, parent := range parents {
		p.parents[parent.ID()] = parent.Record
	}
	return p, err
}

// vouch fails unless a record was admitted by a role that may admit its kind.
func (p *passage) vouch(record *lifecycle.Record) error {
	around := p.known
	around.Keys, around.Parent = p.keys, p.parents[record.Transaction.ParentId]
	return p.Seals.Vouch(record, around)
}

func (p *passage) distrust(record store.Versioned, why error) {
	p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Distrust(r, why.Error(), p.now) })
}

func (p *passage) deny(record store.Versioned, rule error) {
	p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Block(r, rule.Error(), p.now) })
	p.noteRefusal(record, rule)
}

func (p *passage) noteRefusal(record store.Versioned, rule error) {
	cause := fmt.Sprintf("transaction %s is refused by %v", record.ID(), rule)
	p.refusals = append(p.refusals, alert.Trouble{Kind: alert.PolicyRefusal, Subject: record.Client, Cause: cause})
}

// passesAgain is for the replacement of what has been signed.
func (p *passage) passesAgain(record store.Versioned) bool {
	if record.Try.Order.Kind == lifecycle.Cancellation || record.Pack != nil || len(p.rules.Deny) == 0 {
		return true
	}
	err := p.rules.Denied(record.Record, p.rules.EffectOf(record.Record, record.Try.Signer))
	if err != nil {
		p.deny(record, err)
	}
	return err == nil
}

// passes reports whether the controls let a record take a nonce, and returns what it takes of its client's limits.
func (p *passage) passes(record store.Versioned) (charges []policy.Charge, ok bool) {
	if !p.rules.Concern(record.Record) {
		return nil, true
	}
	effect := p.rules.EffectOf(record.Record, record.Try.Signer)
	if err := p.rules.Check(record.Record, effect); err != nil {
		p.deny(record, err)
		return nil, false
	}
	if !p.isScreened(record) {
		return nil, false
	}
	if need := p.rules.Need(record.Record, effect, p.Seals); !need.Met() {
		p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.RequireApproval(r, need, p.now) })
		return nil, false
	}
	charges = p.rules.Charges(record.Record, effect)
	if len(charges) > 0 && isFirst(record) {
		if err := controls.Spend(proto.CloneOf(p.trialOf(record.Client)), charges, p.now); err != nil {
			p.deny(record, err)
			return nil, false
		}
	}
	return charges, true
}

// isFirst reports whether nothing has been signed for a record. A client's day counts a transaction once.
func isFirst(record store.Versioned) bool { return len(record.Transaction.Attempts) == 0 }

func (p *passage) trialOf(client string) *recordpb.Spending {
	if p.trials[client] == nil {
		p.days[client] = store.Spendings.Get(p.Store, store.ClientName(client))
		p.trials[client] = proto.CloneOf(p.days[client].Value)
	}
	return p.trials[client]
}

// reserve keeps the charges of a record that has passed from the records after it.
func (p *passage) reserve(record store.Versioned, charges []policy.Charge) {
	if len(charges) > 0 && isFirst(record) {
		// It has just been seen to fit.
		_ = controls.Spend(p.trialOf(record.Client), charges, p.now)
	}
}

// spend adds the charges of a record that is signed to its client's day.
func (p *passage) spend(record store.Versioned, charges []policy.Charge) error {
	if len(charges) == 0 || !isFirst(record) {
		return nil
	}
	p.spenders[record.Client] = true
	return controls.Spend(p.days[record.Client].Value, charges, p.now)
}

// spentDays returns the clients' days that are to be stored with the attempts.
func (p *passage) spentDays() (documents []store.Pending) {
	for _, client := range slices.Sorted(maps.Keys(p.spenders)) {
		documents = append(documents, p.days[client])
	}
	return documents
}

func (p *passage) isScreened(record store.Versioned) bool {
	oracle, answer := p.rules.OracleOf(record.Record), record.Try.Screening
	var why string
	switch {
	case oracle == "":
		return true
	case answer.GetOracle() != oracle || !p.Seals.TrustsScreening(record.Record):
		why = "the signer has no sealed answer of its oracle, " + oracle
	case len(answer.Listed) > 0:
		p.deny(record, controls.Listed(p.chain, answer.Listed))
		return false
	case p.now.Sub(answer.At.AsTime()).Abs() <= screenedFor:
		return true
	}
	p.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.AwaitOracle(r, why, p.now) })
	return false
}

// alert comes before the write: once a record has ended, nothing looks at it again.
func (p *passage) alert(ctx context.Context) error {
	var errs []error
	for _, trouble := range p.refusals {
		errs = append(errs, alert.RaiseSeldom(ctx, p.Flow, p.chain, trouble))
	}
	return errors.Join(errs...)
}
