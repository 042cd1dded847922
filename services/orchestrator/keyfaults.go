package orchestrator

import (
	"context"
	"slices"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// keyFaults says why a request cannot be signed, by the key that it is pinned to. It has the empty pin only if no
// key that serves clients can be opened.
type keyFaults map[string]string

// faultsOf reads the signers' alerts.
func faultsOf(s *store.Store, chain string, keys []*recordpb.Key) keyFaults {
	faults, anySound := keyFaults{}, false
	for _, key := range keys {
		cause := alert.KeyFault(s, chain, key.Address)
		if cause == "" {
			anySound = anySound || lifecycle.Serves(key)
			continue
		}
		faults[key.Address] = cause
		if lifecycle.Serves(key) {
			faults[""] = cause
		}
	}
	if anySound {
		delete(faults, "")
	}
	return faults
}

// avoid reports whether requests that any key may sign are better off with another.
func (f keyFaults) avoid(address string) bool { return f[address] != "" && f[""] == "" }

// steer moves requests from faulty keys to sound ones, and tells those that cannot move why they wait.
func (h *housekeeper) steer(ctx context.Context) error {
	if !h.May(lifecycle.Transact, h.chain) {
		return nil
	}
	faults := faultsOf(h.Store, h.chain, h.KeysOf(h.chain))
	held := func(class store.Class) bool {
		return class.Hold == recordpb.Hold_HOLD_KEY && class.State <= lifecycle.Queued && faults[class.Signer] == ""
	}
	for _, example := range h.View.Among(h.chain, 1, held) {
		// The key is mended, or else the mesh no longer has it.
		if cause := alert.KeyFault(h.Store, h.chain, example.Signer); cause != "" {
			faults[example.Signer] = cause
		}
	}
	refs := store.Refs(h.View.Among(h.chain, queue.MaxBatch, held))
	if len(faults) > 0 {
		refs = slices.Concat(h.misplaced(faults), refs, h.unexplained(faults))
	}
	_, err := h.Change(ctx, refs[:min(len(refs), queue.MaxBatch)], func(r *lifecycle.Record) bool {
		if faults.avoid(r.GetTry().GetSigner()) {
			return lifecycle.Reassign(r)
		}
		return lifecycle.AwaitKey(r, faults[r.Pin])
	})
	return err
}

// misplaced returns the tries that a faulty key has, and that another could take.
func (h *housekeeper) misplaced(faults keyFaults) (refs []store.Ref) {
	for _, lane := range h.View.Lanes(h.chain) {
		for _, record := range lane.Records {
			if faults.avoid(lane.Signer) && lifecycle.Movable(record.Record) {
				refs = append(refs, record.Ref())
			}
		}
	}
	return refs
}

// unexplained returns the requests in the backlog that wait for a faulty key, and do not say so.
func (h *housekeeper) unexplained(faults keyFaults) []store.Ref {
	return store.Refs(h.View.Among(h.chain, queue.MaxBatch, func(class store.Class) bool {
		return class.Stage == lifecycle.ToPlan && class.Hold == recordpb.Hold_HOLD_UNSPECIFIED && faults[class.Signer] != ""
	}))
}
