package watcher

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// round is what one look at the chain has found so far.
type round struct {
	batch *flow.Batch
	found []sighting
	// need is the first height that the window must reach back to.
	need uint64
	// final says that the batch relies on finality.
	final bool
	// awaited is the lowest height at which a record waits for it, or 0.
	awaited uint64
	// earlier are the records that were mined before the window, and are not final.
	earlier []store.Versioned
	// latest is the highest block with a record that is not final.
	latest point
}

func (r *round) await(height uint64) { r.awaited = min(cmp.Or(r.awaited, height), height) }

func (r *round) note(mined point) {
	if mined.height >= r.latest.height {
		r.latest = mined
	}
}

// sighting is an attempt's hash in a canonical block.
type sighting struct {
	store.Versioned
	attempt *txmeshv1.Attempt
	block   *chain.Block
}

// sort goes through a lane. It confirms or withdraws inclusions, notes sightings, and returns the signed
// records that are in no block of the window.
func (w *watcher) sort(round *round, flying store.Lane) (absent []store.Versioned) {
	for _, record := range flying.Records {
		if inclusion := record.Try.Inclusion; inclusion != nil && !inclusion.Final {
			w.confirm(round, record, inclusion.Certificate)
		}
		if !lifecycle.Unmined(record.Record) {
			continue
		}
		if seen, ok := w.sight(record); ok {
			round.found = append(round.found, seen)
			round.need = min(round.need, seen.block.Height())
			continue
		}
		absent = append(absent, record)
		// What was sent just before the window began is probably in the blocks just before it.
		newest := lifecycle.Newest(record.Record)
		if newest.SentAt != nil && newest.SentAtBlock+maxLeap >= w.follower.tip().Height() {
			round.need = min(round.need, newest.SentAtBlock+1)
		}
	}
	return absent
}

func (w *watcher) sight(record store.Versioned) (sighting, bool) {
	for _, attempt := range lifecycle.Attempts(record.Record) {
		if block := w.follower.find(common.HexToHash(attempt.Hash)); block != nil {
			return sighting{record, attempt, block}, true
		}
	}
	return sighting{}, false
}

func (w *watcher) confirm(round *round, record store.Versioned, certificate *txmeshv1.Certificate) {
	height := certificate.BlockNumber
	round.note(blockOf(record))
	if height < w.follower.base().Height() {
		round.earlier = append(round.earlier, record)
		return
	}
	round.need = min(round.need, height)
	switch canonical := w.follower.has(height, common.HexToHash(certificate.BlockHash)); {
	case canonical && w.follower.final(height):
		round.final = true
		w.prove(round, record, func(r *lifecycle.Record) bool { return lifecycle.Finalize(r, certificate.BlockHash) })
	case canonical:
		round.await(height)
	case height <= w.follower.tip().Height(), w.Now().Sub(record.Transaction.UpdatedAt.AsTime()) >= lagFor:
		round.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Reorg(r, w.Now()) })
	}
}

// include turns sightings into inclusions. One whose receipt cannot be had stays as it is: it is mined, and
// only its outcome is unknown.
func (w *watcher) include(ctx context.Context, round *round) {
	blocks := map[common.Hash]common.Hash{}
	hashes := make([]common.Hash, len(round.found))
	for i, seen := range round.found {
		hashes[i] = common.HexToHash(seen.attempt.Hash)
		blocks[hashes[i]] = seen.block.Hash
	}
	receipts := w.chain.ReceiptsIn(ctx, blocks, hashes, w.follower.receipts...)
	for i, seen := range round.found {
		receipt := receipts[hashes[i]]
		if receipt == nil {
			const format = "transaction %s is in block %d, and no node gives its receipt"
			w.doubt = &chain.Error{Class: chain.NotReady, Message: fmt.Sprintf(format, seen.ID(), seen.block.Height())}
			continue
		}
		inclusion := chain.Inclusion(ctx, w.chain, w.decoder, seen.Record, seen.attempt, receipt, seen.block.Parent)
		inclusion.Certificate.BlockNumber = seen.block.Height()
		inclusion.Final = w.follower.final(seen.block.Height())
		round.final = round.final || inclusion.Final
		if !inclusion.Final {
			round.note(point{seen.block.Height(), seen.block.Hash})
			round.await(seen.block.Height())
		}
		w.prove(round, seen.Versioned, func(r *lifecycle.Record) bool { return lifecycle.Mine(r, inclusion, w.Now()) })
	}
}

// prove gives a record evidence. A plain success ends in the same write, and the orchestrator settles the rest.
func (w *watcher) prove(round *round, record store.Versioned, evidence flow.Decision) {
	round.batch.Decide(record, func(r *lifecycle.Record) bool {
		if !evidence(r) {
			return false
		}
		lifecycle.SettleSuccess(r, w.Now())
		return true
	})
}
