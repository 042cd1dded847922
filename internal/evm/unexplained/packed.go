package unexplained

import (
	"context"
	"encoding/hex"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Tagged stands in place of a digest for a payment that was made in a pack.
func Tagged(tag token.Tag) string { return "tag" + hex.EncodeToString(tag[:]) }

// ReadTagged returns the packed payment of each request with an id. One that was not found has no attempt.
func ReadTagged(ctx context.Context, s *store.Store, chain string, ids ...string) ([]Payments, error) {
	key := store.Meshes.Get(s, store.Only).Value.PackKey
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = Tagged(token.TagOf(key, id))
	}
	return Read(ctx, s, chain, names...)
}

// Claim settles a request that is being admitted, if it was paid in a pack and then lost with a restore.
func Claim(ctx context.Context, s *store.Store, r *lifecycle.Record, now time.Time) (bool, error) {
	found, err := ReadTagged(ctx, s, r.Transaction.Chain, r.Transaction.Id)
	if err != nil {
		return false, err
	}
	return Settle(r, found[0].Value, now), nil
}

// Settle ends a record that has no try by the packed payment with its tag. If that did something else, its client has
// used the idempotency key again, and an operator must look.
func Settle(r *lifecycle.Record, payment *recordpb.Strays, now time.Time) bool {
	if payment.Attempt == nil || lifecycle.Next(r) > lifecycle.ToPlan {
		return false
	}
	if !token.Packs(r) || Digest(Plain(token.MoveOf(r, payment.Attempt.Signer), payment.Attempt.Signer)) !=
		Digest(&recordpb.Try{To: payment.To, Data: payment.Data}) {
		return lifecycle.Doubt(r, "another request with its idempotency key was paid, by "+payment.Attempt.Hash+
			", after the backup that the mesh was restored from", now)
	}
	attempt := proto.CloneOf(payment.Attempt)
	lifecycle.Adopt(r, &recordpb.Try{Signer: attempt.Signer, Nonce: &attempt.Nonce}, attempt)
	lifecycle.Conclude(r, proto.CloneOf(payment.Inclusion), now)
	return true
}

// Plain returns the call that a key would have made for a move alone.
func Plain(move token.Move, signer string) *recordpb.Try {
	return &recordpb.Try{To: move.Contract.Hex(), Value: "0", Data: move.Calldata(common.HexToAddress(signer))}
}
