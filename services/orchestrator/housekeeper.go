package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	housekeepEvery = 500 * time.Millisecond
	// quietAfter is how long a record may wait on a queue before its prompt is taken for lost.
	quietAfter = 3 * time.Second
	// strangerFor is how long the use of a key by someone else stays an alert.
	strangerFor = time.Hour
)

var holdAlerts = map[recordpb.Hold]alert.Kind{
	recordpb.Hold_HOLD_NO_FUNDS:    alert.NoFunds,
	recordpb.Hold_HOLD_TOKEN:       alert.TokenWait,
	recordpb.Hold_HOLD_FEE_CEILING: alert.FeeCeiling,
	recordpb.Hold_HOLD_POLICY:      alert.FeeCeiling,
	recordpb.Hold_HOLD_NODE_ERROR:  alert.SendRefused,
	recordpb.Hold_HOLD_TOO_LARGE:   alert.RecordTooLarge,
	recordpb.Hold_HOLD_SEAL:        alert.Unsealed,
	recordpb.Hold_HOLD_ORACLE:      alert.OracleDown,
	recordpb.Hold_HOLD_DOUBT:       alert.Doubtful,
}

// housekeeper does what time alone makes due. It asks no node, so it goes on while the chain is down.
type housekeeper struct {
	*flow.Flow
	chain string
	// accounts are a ledger's, and nil on an EVM chain.
	accounts []string
	sweptAt  time.Time
	// awaited has the step that each record waited for at the last sweep.
	awaited map[string]lifecycle.Stage
	// tooLarge is about the records of the last sweep that cannot even be written to say so.
	tooLarge []alert.Trouble
}

func (h *housekeeper) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	more, err := h.expire(ctx)
	err = errors.Join(err, h.steer(ctx), h.sweep(ctx), h.alert(ctx), h.Checkpoint(ctx))
	if more || err != nil {
		return 0, err
	}
	return housekeepEvery, nil
}

func (h *housekeeper) expire(ctx context.Context) (more bool, err error) {
	if !h.May(lifecycle.ChangeRequests, h.chain) {
		return false, nil
	}
	now := h.Now()
	due := h.View.Expired(h.chain, now)
	expire := func(r *lifecycle.Record) bool { return lifecycle.Expire(r, now) }
	_, err = h.Change(ctx, store.Refs(due[:min(len(due), queue.MaxBatch)]), expire)
	return len(due) > queue.MaxBatch, err
}

// sweep prompts again for the steps that only a prompt starts. The other steps' workers follow the view. It stores the
// plans that no signer has taken, so that every process knows what their records wait for.
func (h *housekeeper) sweep(ctx context.Context) error {
	now := h.Now()
	if now.Sub(h.sweptAt) < quietAfter {
		return nil
	}
	h.sweptAt, h.tooLarge = now, nil
	var unheard, presumed []store.Versioned
	awaited := map[string]lifecycle.Stage{}
	for _, lane := range h.View.Lanes(h.chain) {
		for _, record := range lane.Records {
			if !h.Fits(record.Record, 0) {
				cause := fmt.Sprintf("transaction %s is held: %s", record.ID(), lifecycle.TooLarge)
				trouble := alert.Trouble{Kind: alert.RecordTooLarge, Subject: lane.Signer, Cause: cause}
				h.tooLarge = append(h.tooLarge, trouble)
			}
			stage := lifecycle.Next(record.Record)
			if stage == lifecycle.ToSend || stage == lifecycle.ToWatch {
				continue
			}
			awaited[record.ID()] = stage
			// Resends of its last attempt can keep a record from ever being quiet.
			stillWaiting := h.awaited[record.ID()] == stage
			quiet := now.Sub(record.Transaction.UpdatedAt.AsTime()) >= quietAfter
			switch {
			case !stillWaiting && !quiet:
			case record.Presumed:
				presumed = append(presumed, record)
			default:
				unheard = append(unheard, record)
			}
		}
	}
	h.awaited = awaited
	stored, err := h.storePlans(ctx, presumed)
	return errors.Join(err, h.Prompt(ctx, append(unheard, stored...)))
}

func (h *housekeeper) storePlans(ctx context.Context, presumed []store.Versioned) ([]store.Versioned, error) {
	batch := h.Batch()
	for _, record := range presumed {
		batch.Rewrite(record)
	}
	stored, _, err := batch.Commit(ctx)
	return stored, err
}

// alert keeps the alerts about holds and stops up to date.
func (h *housekeeper) alert(ctx context.Context) error {
	holds, err := h.holdTroubles(ctx)
	if err != nil {
		return err
	}
	if err := h.clearKeyUsedElsewhere(ctx); err != nil {
		return err
	}
	return alert.Reconcile(ctx, h.Flow, h.chain, slices.Concat(holds, h.stopTroubles(), h.tooLarge),
		alert.Paused, alert.Restored, alert.Doubtful, alert.NoFunds, alert.FeeCeiling, alert.SendRefused,
		alert.RecordTooLarge, alert.TokenWait, alert.Unsealed, alert.OracleDown)
}

// holdTroubles has one for each kind of hold and each key that has records under it.
func (h *housekeeper) holdTroubles(ctx context.Context) ([]alert.Trouble, error) {
	type group struct {
		hold   recordpb.Hold
		signer string
	}
	seen := map[group]bool{}
	var examples []*store.Entry
	// A member only shows the hold of its pack, which knows their key.
	alarming := func(class store.Class) bool { return holdAlerts[class.Hold] != "" && class.Stage != lifecycle.InPack }
	for _, entry := range h.View.Among(h.chain, 1, alarming) {
		if g := (group{entry.Hold, entry.Signer}); !seen[g] {
			seen[g] = true
			examples = append(examples, entry)
		}
	}
	records, err := h.Load(ctx, store.Refs(examples))
	if err != nil {
		return nil, err
	}
	troubles := make([]alert.Trouble, len(records))
	for i, record := range records {
		cause := fmt.Sprintf("transaction %s is held: %s", record.ID(), record.GetTransaction().GetHeldBy())
		if members := record.GetPack().GetMembers(); len(members) > 0 {
			cause = fmt.Sprintf("the pack of transaction %s is held: %s", members[0].Id, record.Transaction.HeldBy)
		}
		troubles[i] = alert.Trouble{Kind: holdAlerts[examples[i].Hold], Subject: examples[i].Signer, Cause: cause}
	}
	return troubles, nil
}

func (h *housekeeper) stopTroubles() (troubles []alert.Trouble) {
	switch {
	case h.AwaitingRecovery(h.chain):
		const cause = "the records come from a backup, and have not been compared with the chain"
		troubles = append(troubles, alert.Trouble{Kind: alert.Restored, Cause: cause})
	case h.Paused(h.chain):
		const cause = "an operator or a restore has paused the chain"
		troubles = append(troubles, alert.Trouble{Kind: alert.Paused, Cause: cause})
	}
	keys := slices.Clone(h.accounts)
	if h.accounts == nil {
		for _, key := range h.KeysOf(h.chain) {
			keys = append(keys, key.Address)
		}
	}
	for _, key := range keys {
		if h.Paused(key) {
			const cause = "an operator has paused the key"
			troubles = append(troubles, alert.Trouble{Kind: alert.Paused, Subject: key, Cause: cause})
		}
	}
	return troubles
}

func (h *housekeeper) clearKeyUsedElsewhere(ctx context.Context) error {
	for _, a := range alert.List(h.Store, false) {
		ours := a.Chain == h.chain && a.Kind == string(alert.KeyUsedElsewhere)
		if !ours || h.Now().Sub(a.RaisedAt.AsTime()) < strangerFor {
			continue
		}
		if _, err := alert.Clear(ctx, h.Flow, a.Id); err != nil {
			return err
		}
	}
	return nil
}
