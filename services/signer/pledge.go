package signer

import (
	"context"
	"fmt"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// On one NATS node, an atomic batch takes as long as four single writes. So a lone attempt's claim is stored first, as
// a pledge that names its record, and the attempt second. Whoever next claims a nonce of the lane settles the pledge.

// pledge returns how to store a run's claim. The documents are those that an atomic write would have.
func pledge(batch *flow.Batch, lane store.LaneDocument, run []*admitted, documents []store.Pending) []store.Pending {
	alone := len(run) == 1 && len(documents) == 1 && batch.Len() == 1 && !run[0].pack
	if !alone || !batch.Has(run[0].record.ID()) || run[0].nonce+1 != lane.Value.Next {
		return documents
	}
	lane.Value.Pledge = &recordpb.Pledge{Nonce: run[0].nonce, Id: run[0].record.ID()}
	return []store.Pending{store.Ahead{Pending: lane}}
}

// settlePledge returns the record that has not kept the lane's pledge, whose nonce is then free again, or else none.
func (s *signer) settlePledge(
	ctx context.Context, lane *recordpb.Lane, address string, fresh []*admitted,
) (defaulter store.Versioned, err error) {
	open := lifecycle.OpenPledge(lane)
	if len(fresh) == 0 || open == nil || open.Nonce < minedNonce(fresh) {
		lane.Pledge = nil
		return store.Versioned{}, nil
	}
	pledged, err := s.Load(ctx, []store.Ref{{ID: open.Id}})
	if err != nil {
		return store.Versioned{}, err
	}
	// A record that is gone may have used the nonce, and one that is too large cannot be fenced off. If the nonce stays
	// unused, a filler spends it.
	record := pledged[0].Record
	if record == nil || !s.FitsToItsEnd(record) || !lifecycle.SettlePledge(lane, address, record) {
		lane.Pledge = nil
		return store.Versioned{}, nil
	}
	return pledged[0], nil
}

// fenceOff adds a defaulter to the batch. Its attempt may be on its way, or unseen as yet, and only one of the two
// writes can win. It comes after all other decisions, which must apply to the revision that they were made on.
func fenceOff(batch *flow.Batch, defaulter store.Versioned) error {
	if lifecycle.Next(defaulter.Record) == lifecycle.Done || batch.Has(defaulter.ID()) {
		return nil
	}
	if !batch.Rewrite(defaulter) {
		return fmt.Errorf("transaction %s has a pledged nonce, and cannot be stored", defaulter.ID())
	}
	return nil
}
