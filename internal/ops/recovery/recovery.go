// Package recovery holds a restored mesh's records against the chain, so that nothing that was paid after the
// backup is paid again. Every step can be cut short and made again.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Chain is the recovery of one chain.
type Chain struct {
	*flow.Flow
	Client  *chain.Client
	Decoder *calldata.Decoder
	// Archived, if set, reports whether a transaction is an attempt of a record that has ended since the backup.
	Archived func(ctx context.Context, chain, hash string) (bool, error)
	// Say tells the operator what is going on.
	Say func(format string, args ...any)
}

// Recovery is a Chain or a Ledger.
type Recovery interface {
	Name() string
	Doubtful() []store.Ref
	Settle(ctx context.Context, refs []store.Ref) (int, error)
	Release(ctx context.Context, refs []store.Ref) (int, error)
	Close(ctx context.Context) error
}

// Options are the operator's choices.
type Options struct {
	// Fence is how many nonces of each key are spent, so that what the old mesh signed can no longer be mined.
	Fence uint64
	// Also are keys that were made after the backup.
	Also []common.Address
	// Signer is called only if there are nonces to spend.
	Signer func(chain string) (Signer, error)
}

// Signer signs a chain's fences, under each key's policy.
type Signer interface {
	// Ceiling returns the most fee per gas that it signs with a key, or nil.
	Ceiling(address string) *big.Int
	// Sign returns a fence for each nonce from first up to, and without, end.
	Sign(ctx context.Context, address string, first, end uint64, order *recordpb.Order) ([][]byte, error)
}

// lane is a key's nonces that the backup does not know to be spent.
type lane struct {
	// next is the first that it never claimed.
	next uint64
	// open are those below next, each with the id of its record if it has one.
	open map[uint64]string
	// mined is the count at the final block where the search starts.
	mined uint64
}

// Run takes a chain from restored to recovering.
func (c *Chain) Run(ctx context.Context, options Options) error {
	lanes, from, err := c.lanes(ctx, options.Also)
	if err != nil {
		return err
	}
	final, err := c.fence(ctx, lanes, options)
	if err != nil {
		return err
	}
	spenders, err := c.search(ctx, lanes, final, from)
	if err != nil {
		return err
	}
	if err := c.checkFence(ctx, lanes, spenders, options.Fence); err != nil {
		return err
	}
	// Unexplained payments are stored while the lanes still say which they are, and none is taken until the lanes
	// have moved on.
	if err := c.keepUnexplained(ctx, lanes, spenders); err != nil {
		return err
	}
	if err := c.settleSigned(ctx, lanes, spenders); err != nil {
		return err
	}
	for address, l := range lanes {
		if l.mined == 0 {
			continue
		}
		pass := func(claims *recordpb.Lane) bool {
			lifecycle.Pass(claims, l.mined)
			return true
		}
		if _, err := store.Lanes.Update(ctx, c.Store, store.LaneName(c.Client.Name, address.Hex()), pass); err != nil {
			return err
		}
	}
	if err := c.matchUnsigned(ctx); err != nil {
		return err
	}
	_, err = store.Recoveries.Update(ctx, c.Store, c.Client.Name, func(r *recordpb.Recovery) bool {
		r.Stage = store.Recovering
		return true
	})
	return err
}

// lanes also returns the first block that can hold an attempt of the backup's records.
func (c *Chain) lanes(
	ctx context.Context, also []common.Address,
) (lanes map[common.Address]*lane, from uint64, err error) {
	lanes, from = map[common.Address]*lane{}, math.MaxUint64
	for _, address := range also {
		// It has a lane too, so that a second run does not list again the payments that the first has used.
		lanes[address] = &lane{next: store.Lanes.Get(c.Store, store.LaneName(c.Client.Name, address.Hex())).Value.Next}
	}
	for _, key := range c.KeysOf(c.Client.Name) {
		l := &lane{open: map[uint64]string{}}
		name := store.LaneName(c.Client.Name, key.Address)
		pledged, err := c.pledged(ctx, name)
		if err != nil {
			return nil, 0, err
		}
		// A backup can end between a pledge and its attempt, or between a batch's attempts and their claims.
		claimSigned := func(claims *recordpb.Lane) bool {
			changed := claims.Pledge != nil
			lifecycle.SettlePledge(claims, key.Address, pledged)
			for _, record := range c.View.Lane(c.Client.Name, key.Address).Records {
				if record.Try.Nonce != nil {
					l.open[*record.Try.Nonce] = record.ID()
					from = min(from, record.Try.FromBlock)
					changed = lifecycle.Claim(claims, *record.Try.Nonce) || changed
				}
			}
			return changed
		}
		claims, err := store.Lanes.Update(ctx, c.Store, name, claimSigned)
		if err != nil {
			return nil, 0, err
		}
		for _, hole := range claims.Holes {
			l.open[hole] = ""
		}
		l.next = claims.Next
		lanes[common.HexToAddress(key.Address)] = l
	}
	return lanes, from, nil
}

// pledged returns the record that a lane's last nonce is pledged to, or nil.
func (c *Chain) pledged(ctx context.Context, lane string) (*lifecycle.Record, error) {
	claims, err := store.Lanes.Fetch(ctx, c.Store, lane)
	if err != nil || claims.Value.Pledge == nil {
		return nil, err
	}
	records, err := c.Read(ctx, []string{claims.Value.Pledge.Id}, true)
	if err != nil {
		return nil, err
	}
	return records[0].Record, nil
}

// Name is the chain's.
func (c *Chain) Name() string { return c.Client.Name }

// Close stops holding new requests that equal an unexplained payment.
func (c *Chain) Close(ctx context.Context) error { return closeRecovery(ctx, c.Flow, c.Name()) }

func closeRecovery(ctx context.Context, f *flow.Flow, chain string) error {
	awaitsUndo := func(leg *bank.Leg) bool { return leg.Task == lifecycle.ToUndo }
	if store.Banks.Get(f.Store, store.Only).Value.Restored || slices.ContainsFunc(bank.Legs.All(f.View), awaitsUndo) {
		return errors.New("the bank's returns since the backup are not all applied; run txmesh bank resume, and let " +
			"it read its inbox")
	}
	if count := len(doubtful(f, chain)); count > 0 {
		return fmt.Errorf("%s has %d doubtful transactions; settle or release them first", chain, count)
	}
	_, err := store.Recoveries.Update(ctx, f.Store, chain, func(r *recordpb.Recovery) bool {
		open := r.Stage == store.Recovering
		r.Stage = recordpb.RecoveryStage_RECOVERY_STAGE_UNSPECIFIED
		r.Fences = nil
		r.PassedAccounts = nil
		return open
	})
	return err
}

// Doubtful returns the records that wait for an operator's word.
func (c *Chain) Doubtful() []store.Ref { return doubtful(c.Flow, c.Name()) }

func doubtful(f *flow.Flow, chain string) []store.Ref {
	return store.Refs(f.View.Select(func(e *store.Entry) bool {
		return e.Chain == chain && e.Hold == recordpb.Hold_HOLD_DOUBT
	}))
}
