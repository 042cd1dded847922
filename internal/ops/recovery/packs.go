package recovery

import (
	"bytes"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/unexplained"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"

	"github.com/ethereum/go-ethereum/common"
)

// continues reports whether a transaction is an attempt of a pack, which may have lost members since the backup.
func (s *spender) continues(pack *lifecycle.Record) bool {
	_, isPack := token.PackedMoves(s.Input)
	return pack.Pack != nil && isPack && s.try().To == pack.Try.To
}

// withdrawAbsent notes which members a pack's mined attempt has, and which were stopped before it.
func withdrawAbsent(pack *lifecycle.Record, s *spender) {
	for _, member := range pack.Pack.Members {
		member.Withdrawn = !bytes.Contains(s.Input, member.Move)
	}
}

// unpack stores the members of a pack that no record explains, each under its tag. It reports false for any other
// transaction.
func (c *Chain) unpack(ctx context.Context, s *spender, archived bool) (bool, error) {
	moves, isPack := token.PackedMoves(s.Input)
	if !isPack || s.To == nil {
		return false, nil
	}
	pack := &lifecycle.Record{Try: s.try(), Pack: new(recordpb.Pack)}
	for _, move := range moves {
		pack.Pack.Members = append(pack.Pack.Members, &recordpb.Member{Move: move})
	}
	attempt := s.attempt(lifecycle.Original)
	attempt.PackSize = uint32(len(moves))
	inclusion := c.inclusion(ctx, pack, attempt, s)
	key := store.Meshes.Get(c.Store, store.Only).Value.PackKey
	edits := map[string][]func(*recordpb.Strays){}
	for i, encoded := range moves {
		move, share := token.DecodeMove(encoded), lifecycle.Share(inclusion, i)
		if share.Ran {
			name, edit := placeOf(move, key, attempt, share)
			edits[name] = append(edits[name], edit)
		}
	}
	names := slices.Sorted(maps.Keys(edits))
	documents, err := unexplained.Read(ctx, c.Store, c.Client.Name, names...)
	if err != nil {
		return false, err
	}
	for i, name := range names {
		for _, edit := range edits[name] {
			edit(documents[i].Value)
		}
		if archived && documents[i].Value.Attempt != nil {
			documents[i].Value.Hashes = nil
		}
	}
	// A client's call may look like a pack, and is then matched as any other.
	return len(names) > 0 && s.To.Hex() == c.Client.Packer, unexplained.Put(ctx, c.Store, documents)
}

// placeOf returns where a member that ran is noted, and how. One that reverted, or whose tag is by a key that the
// backup lacks, makes the requests that equal it doubtful.
func placeOf(
	move token.Move, key []byte, attempt *txmeshv1.Attempt, share *recordpb.Inclusion,
) (string, func(*recordpb.Strays)) {
	plain, paid := unexplained.Plain(move, attempt.Signer), share.Certificate.Status == 1
	if !paid || !move.Tag.MadeWith(key) {
		return unexplained.Digest(plain), func(equal *recordpb.Strays) {
			equal.To, equal.Value, equal.Data = plain.To, plain.Value, plain.Data
			equal.Reverted = equal.Reverted || !paid
			equal.Overflowed = equal.Overflowed || paid
		}
	}
	return unexplained.Tagged(move.Tag), func(payment *recordpb.Strays) {
		if payment.Attempt == nil {
			payment.To, payment.Value, payment.Data = plain.To, plain.Value, plain.Data
			payment.Hashes = [][]byte{common.FromHex(attempt.Hash)}
			payment.Attempt, payment.Inclusion = attempt, share
		}
	}
}

// freeStranded frees the members that are left once every signed pack is settled.
func (c *Chain) freeStranded(ctx context.Context) error {
	stranded := c.View.Among(c.Client.Name, math.MaxInt, func(class store.Class) bool {
		return class.Stage == lifecycle.InPack
	})
	_, err := change(ctx, c.Flow, store.Refs(stranded), func(r *lifecycle.Record) bool {
		return lifecycle.Strand(r, c.Now())
	})
	return err
}

// matchTags settles the unsigned records that were paid in a pack.
func (c *Chain) matchTags(ctx context.Context) error {
	for refs := range slices.Chunk(c.unsigned(), queue.MaxBatch) {
		ids := make([]string, len(refs))
		for i, ref := range refs {
			ids[i] = ref.ID
		}
		payments, err := unexplained.ReadTagged(ctx, c.Store, c.Client.Name, ids...)
		if err != nil {
			return err
		}
		var paid []store.Ref
		var explained []unexplained.Payments
		for i, payment := range payments {
			if payment.Value.Attempt != nil {
				payment.Value.Hashes = nil
				paid, explained = append(paid, refs[i]), append(explained, payment)
			}
		}
		_, err = c.Change(ctx, paid, func(r *lifecycle.Record) bool {
			return unexplained.Settle(r, payments[slices.Index(ids, r.Transaction.Id)].Value, c.Now())
		})
		if err != nil {
			return err
		}
		if err := unexplained.Put(ctx, c.Store, explained); err != nil {
			return err
		}
	}
	return nil
}
