package watcher

import (
	"context"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// vouchEvery is about the most final blocks that a search for a waiting record has to go through.
const vouchEvery = 512

// tally is how many transactions an account had sent as of one block.
type tally struct {
	point
	nonce uint64
}

// count asks for the nonce, at the tip, of each lane that has not moved for a moment. A lane that moves needs no call.
func (w *watcher) count(ctx context.Context, lanes []*lane) {
	tip := w.follower.tip()
	var asking []*lane
	var signers []string
	for _, l := range lanes {
		if l.tally.hash != tip.Hash && w.Now().Sub(l.waitingSince) >= min(countAfter, w.chain.Recheck[0]) {
			asking = append(asking, l)
			signers = append(signers, l.signer)
		}
	}
	for i, answer := range w.chain.Nonces(ctx, signers, chain.AtHash(tip.Hash)) {
		if answer.Err != nil {
			w.doubt = fmt.Errorf("reading the nonce of %s: %w", signers[i], answer.Err)
			continue
		}
		asking[i].tally = tally{point{tip.Height(), tip.Hash}, uint64(answer.Value)}
	}
}

// displace looks into the records whose nonce is spent although no block of the window holds them. It takes
// the window back to before their signing, and only then, and only at finality, calls them displaced.
func (w *watcher) displace(ctx context.Context, round *round, l *lane) {
	var spent, searched []store.Versioned
	for _, record := range l.absent {
		if !w.follower.has(l.tally.height, l.tally.hash) || record.Try.GetNonce() >= l.tally.nonce {
			break
		}
		spent = append(spent, record)
		from := record.Try.FromBlock
		if l.rumour != 0 {
			from = min(from, l.rumour)
		}
		round.need = min(round.need, from)
		if w.follower.base().Height() <= from {
			searched = append(searched, record)
		}
	}
	w.searchOpaque(ctx, spent)
	if len(searched) == 0 {
		return
	}
	proof, ok := w.finalTally(ctx, l)
	for _, record := range searched {
		if !ok || record.Try.GetNonce() >= proof.nonce {
			break
		}
		evidence := &recordpb.Displacement{
			BlockNumber:  proof.height,
			BlockHash:    proof.hash.Hex(),
			AccountNonce: proof.nonce,
			SearchedFrom: w.follower.base().Height(),
		}
		for _, attempt := range lifecycle.Attempts(record.Record) {
			evidence.AbsentHashes = append(evidence.AbsentHashes, attempt.Hash)
		}
		_, seen := w.sight(record)
		if !seen && w.outsideOpaque(ctx, record) && w.uncontradicted(ctx, l, evidence.AbsentHashes) {
			round.final = true
			round.batch.Decide(record, func(r *lifecycle.Record) bool { return lifecycle.Displace(r, evidence) })
		}
	}
}

// vouch notes that long-waiting records were still unmined at a final block. A later search for them then starts
// there, and does not load every block of their wait.
func (w *watcher) vouch(ctx context.Context, round *round, l *lane) {
	old := func(record store.Versioned) bool { return record.Try.FromBlock+vouchEvery < w.follower.anchor.height }
	if !slices.ContainsFunc(l.absent, old) {
		return
	}
	proof, ok := w.finalTally(ctx, l)
	for _, record := range l.absent {
		if ok && record.Try.FromBlock+vouchEvery < proof.height && round.batch.Len() < queue.MaxBatch {
			round.batch.Decide(record, func(r *lifecycle.Record) bool {
				return lifecycle.StillUnspent(r, proof.nonce, proof.height-chain.SearchMargin)
			})
		}
	}
}

// finalTally returns the lane's nonce at a final block. A node may no longer have the state of that block, so
// a tally taken at the tip is kept until it is final, and stands in.
func (w *watcher) finalTally(ctx context.Context, l *lane) (tally, bool) {
	f := w.follower
	if !f.has(l.witness.height, l.witness.hash) {
		l.witness = l.tally
	}
	if f.final(l.witness.height) {
		l.proof, l.witness = l.witness, l.tally
	}
	if f.final(f.anchor.height) && l.proof.point != f.anchor {
		if answer := w.chain.Nonces(ctx, []string{l.signer}, chain.AtHash(f.anchor.hash))[0]; answer.Err == nil {
			l.proof = tally{f.anchor, uint64(answer.Value)}
		}
	}
	return l.proof, f.has(l.proof.height, l.proof.hash) && f.final(l.proof.height)
}

// uncontradicted asks for receipts as a last guard against a double payment. Null answers add nothing to the
// proof, but a receipt that names a canonical or unsearched block undoes it.
func (w *watcher) uncontradicted(ctx context.Context, l *lane, absent []string) bool {
	hashes := make([]common.Hash, len(absent))
	for i, hash := range absent {
		hashes[i] = common.HexToHash(hash)
	}
	for i, answer := range w.chain.Receipts(ctx, hashes) {
		switch height := uint64(answer.Value.BlockNumber); {
		case chain.IsMissing(answer.Err):
		case answer.Err != nil:
			w.doubt = fmt.Errorf("asking for the receipt of %s: %w", absent[i], answer.Err)
			return false
		case w.follower.has(height, answer.Value.BlockHash):
			w.doubt = fmt.Errorf("a receipt puts %s in block %d, which does not list it", absent[i], height)
			return false
		case height != 0 && height < w.follower.base().Height():
			l.rumour = height
			return false
		}
	}
	return true
}
