package signer

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/flow"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/policy"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// gate holds one batch against its key's policy, before any nonce is taken.
type gate struct {
	rules   policy.Rules
	key     signingKey
	chainID uint64
	// day is stored with the attempts, so the caps hold across replicas and owe nothing to Redis.
	day   store.Document[*recordpb.Spending]
	spent bool
}

// admit reports whether a record may be signed. If not, it decides what becomes of it.
func (g *gate) admit(batch *flow.Batch, held store.Held, now time.Time) bool {
	tx := g.key.unsigned(g.chainID, held.Try, 0)
	err := g.rules.Check(tx)
	// A cancellation or a filler must spend its nonce, so it gets a price that may be signed. The sweep brings it back.
	if ceiling := g.rules.Ceiling(tx); err != nil && (held.Filler || held.Try.Order.Kind == lifecycle.Cancellation) && ceiling != nil &&
		batch.Decide(held, func(r *lifecycle.Record) bool { return lifecycle.Lower(r, ceiling) }) {
		return false
	}
	// An issue that is not paid for is only asked about. Its day's caps count it when it is signed.
	if err == nil && !lifecycle.Funded(held.Record) {
		if _, err = g.rules.Spend(proto.CloneOf(g.day.Value), tx, now); err == nil {
			batch.Decide(held, func(r *lifecycle.Record) bool { return lifecycle.Approve(r, now) })
			return false
		}
	}
	// The caps count a transaction once, whatever its tries and attempts.
	if err == nil && held.Try.Nonce == nil && !slices.ContainsFunc(held.Transaction.Attempts, func(a *txmeshv1.Attempt) bool { return a.Signer == g.key.address }) {
		var spent bool
		spent, err = g.rules.Spend(g.day.Value, tx, now)
		g.spent = g.spent || spent
	}
	if err != nil {
		batch.Decide(held, func(r *lifecycle.Record) bool { return lifecycle.Forbid(r, err.Error(), now) })
	}
	return err == nil
}
