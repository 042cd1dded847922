package orchestrator

import (
	"context"

	"github.com/txmesh/txmesh/internal/state/store"
)

// rehearseArrival simulates a request while this process's gateway is still storing it, and reports whether it did.
// Only a pass counts, and only token actions are tried: any other contract might hang the node, and would do so twice.
func (p *planner) rehearseArrival(ctx context.Context) bool {
	record, entry := p.View.TakeArriving(p.chain.Name)
	if record.GetToken() == nil || p.View.Live(entry.ID) || p.requote(ctx, rehearsalAge) != nil {
		return false
	}
	r := &request{ID: entry.ID, Value: waiting{Entry: entry, notes: noNotes}}
	lanes := p.lanes()
	for _, l := range roomiestFirst(lanes) {
		if l.room <= 0 || !p.suits(lanes, l, r.Value) {
			continue
		}
		c := candidateOf(pick{request: r, lane: l, ahead: true}, store.Versioned{Record: record})
		if p.simulate(ctx, []*candidate{c}) == nil {
			p.noteRehearsal(c)
			p.arrival = r
		}
		return true
	}
	return false
}

// newRequest has the rehearsal of its arrival, unless another request with its id was stored instead.
func (p *planner) newRequest(entry *store.Entry) *request {
	if r := p.arrival; r != nil && r.ID == entry.ID && r.Value.Created == entry.Created {
		p.arrival = nil
		return r
	}
	return &request{ID: entry.ID, Value: waiting{notes: noNotes}}
}
