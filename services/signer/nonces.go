package signer

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/nonce"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// slack is how far Redis may be ahead of a lane's claims: by the batches of a few other replicas.
const slack = 4 * queue.MaxBatch

// Proposer suggests nonces. The lane's claim decides.
type Proposer interface {
	Propose(ctx context.Context, lane string, ask nonce.Request) ([]uint64, error)
}

// redis is a Proposer that is not asked while it is down, so an outage costs one time-out and not one for each batch.
type redis struct {
	proposer Proposer
	mesh     string
	down     atomic.Bool
}

// propose returns nothing while Redis is down.
func (r *redis) propose(ctx context.Context, chain, address string, ask nonce.Request) []uint64 {
	if r.down.Load() {
		return nil
	}
	nonces, err := r.proposer.Propose(ctx, r.mesh+":"+chain+":"+address, ask)
	if err != nil {
		r.down.Store(true)
		return nil
	}
	return nonces
}

// probe runs the script on a lane that no key has, which also finds a server that answers and takes no writes.
func (r *redis) probe(ctx context.Context) error {
	_, err := r.proposer.Propose(ctx, r.mesh+":probe", nonce.Request{})
	r.down.Store(err != nil)
	return err
}

// proposeNonces gives each attempt a nonce that the lane has not claimed.
func (s *signer) proposeNonces(ctx context.Context, lane store.LaneDocument, address string, fresh []*admitted) error {
	if len(fresh) == 0 {
		return nil
	}
	tries := make([]string, len(fresh))
	for i, a := range fresh {
		tries[i] = fmt.Sprintf("%s/%d", a.record.ID(), a.record.Tries)
	}
	if err := s.pass(ctx, lane, address, minedNonce(fresh)); err != nil {
		return err
	}
	claims := lane.Value
	ahead := min(slack, uint64(s.chain.MaxInFlight))
	ask := nonce.Request{Tries: tries, Floor: claims.Next, Holes: claims.Holes, Slack: ahead}
	proposed := s.redis.propose(ctx, s.chain.Name, address, ask)
	usable := len(proposed) == len(tries) && claimAll(proto.CloneOf(claims), proposed)
	for i, a := range fresh {
		if usable {
			a.nonce = proposed[i]
		} else {
			// Holes are left alone: another replica may be about to store them.
			a.nonce = claims.Next + uint64(i)
		}
	}
	return nil
}

func minedNonce(fresh []*admitted) (mined uint64) {
	for _, a := range fresh {
		mined = max(mined, a.try.MinedNonce)
	}
	return mined
}

// rewind takes Redis back to a lane's claims, which spares the nonces that it has proposed in vain a filler.
func (s *signer) rewind(ctx context.Context, address string, claims *recordpb.Lane) {
	s.redis.propose(ctx, s.chain.Name, address, nonce.Request{Floor: claims.Next, Holes: claims.Holes})
}

// claimAll reports false if a nonce is taken, or far ahead.
func claimAll(claims *recordpb.Lane, nonces []uint64) bool {
	for _, proposed := range slices.Sorted(slices.Values(nonces)) {
		if proposed > claims.Next+slack+queue.MaxBatch || !lifecycle.Claim(claims, proposed) {
			return false
		}
	}
	return true
}

// pass moves a lane past what is mined, and alerts if someone else has used the key.
func (s *signer) pass(ctx context.Context, lane store.LaneDocument, address string, mined uint64) error {
	strangers := lifecycle.Pass(lane.Value, mined)
	if strangers == 0 || lane.Revision == 0 {
		return nil
	}
	// The view may be behind other replicas' claims, which would look like a stranger's.
	newest, err := store.Lanes.Fetch(ctx, s.Store, store.LaneName(s.chain.Name, address))
	if err != nil || newest.Revision != lane.Revision {
		return err
	}
	cause := fmt.Sprintf("transactions that the mesh did not sign spent nonces %d to %d", mined-strangers, mined-1)
	trouble := alert.Trouble{Kind: alert.KeyUsedElsewhere, Subject: address, Cause: cause}
	return alert.Raise(ctx, s.Flow, s.chain.Name, trouble)
}
