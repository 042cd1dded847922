package recovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/evm/unexplained"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// clockSlack is how far a block's time may be behind ours.
	clockSlack = 24 * time.Hour
	// maxHashes keeps the payments of one digest inside a NATS message.
	maxHashes = 25_000
	// shownData is enough for a function with three arguments.
	shownData = 100
)

// spender is a transaction of one of our keys in a final block.
type spender struct {
	*chain.Transaction
	parent  common.Hash
	receipt *chain.Receipt
}

func (s *spender) try() *recordpb.Try {
	try := &recordpb.Try{
		Signer:     s.From.Hex(),
		Nonce:      new(uint64(s.Nonce)),
		Value:      cmp.Or(s.Value, new(hexutil.Big)).ToInt().String(),
		Data:       s.Input,
		AccessList: accesslist.Encode(s.AccessList()),
	}
	if s.To != nil {
		try.To = s.To.Hex()
	}
	return try
}

// onlySpends reports whether it sends nothing but this data to its own key.
func (s *spender) onlySpends(data []byte) bool {
	return unexplained.Digest(s.try()) == unexplained.Digest(&recordpb.Try{To: s.From.Hex(), Data: data})
}

// search goes back from a final block until it has what spent each open nonce, and returns those oldest first. A
// nonce that it does not find was spent before the backup, or by no transaction, as an EIP-7702 authorization is.
func (c *Chain) search(
	ctx context.Context, lanes map[common.Address]*lane, final *chain.Block, from uint64,
) ([]*spender, error) {
	var missing uint64
	for _, l := range lanes {
		missing += l.mined - min(l.mined, l.next) + uint64(len(l.open))
	}
	before := store.Recoveries.Get(c.Store, c.Client.Name).Value.TakenAt.AsTime().Add(-clockSlack).Unix()
	var spenders []*spender
	for height, hash, saidAt := final.Height(), final.Hash, c.Now(); missing > 0; {
		bodies, err := c.Client.Bodies(ctx, height, hash, func(sender common.Address) bool {
			return lanes[sender] != nil
		})
		if err != nil {
			return nil, fmt.Errorf("reading the chain: %w", err)
		}
		var found []*spender
		for _, body := range bodies {
			for _, tx := range slices.Backward(body.Sent) {
				if _, open := lanes[tx.From].open[uint64(tx.Nonce)]; open || uint64(tx.Nonce) >= lanes[tx.From].next {
					found = append(found, &spender{Transaction: tx, parent: body.Parent})
					missing--
				}
			}
		}
		if err := c.addReceipts(ctx, found); err != nil {
			return nil, err
		}
		spenders = append(spenders, found...)
		oldest := bodies[len(bodies)-1]
		if oldest.Height() == 0 || (oldest.Height() <= from && int64(oldest.Time) < before) {
			break
		}
		height, hash = oldest.Height()-1, oldest.Parent
		if c.Now().Sub(saidAt) >= 10*time.Second {
			c.Say("searching block %d, with %d nonces to find", height, missing)
			saidAt = c.Now()
		}
	}
	slices.Reverse(spenders)
	return spenders, nil
}

func (c *Chain) addReceipts(ctx context.Context, spenders []*spender) error {
	blockOf := map[common.Hash]common.Hash{}
	hashes := make([]common.Hash, len(spenders))
	for i, s := range spenders {
		hashes[i], blockOf[s.Hash] = s.Hash, *s.BlockHash
	}
	receipts := c.Client.ReceiptsIn(ctx, blockOf, hashes)
	for _, s := range spenders {
		s.receipt = receipts[s.Hash]
		if s.receipt == nil {
			return fmt.Errorf("%s is in block %d, and no node gives its receipt", s.Hash, *s.Block)
		}
	}
	return nil
}

// keepUnexplained stores the spenders that did something, and that no record explains.
func (c *Chain) keepUnexplained(ctx context.Context, lanes map[common.Address]*lane, spenders []*spender) error {
	groups := map[string][]*spender{}
	for _, s := range spenders {
		if lanes[s.From].open[uint64(s.Nonce)] != "" || s.onlySpends(nil) || s.onlySpends(mark) {
			continue
		}
		var archived, unpacked bool
		var err error
		if c.Archived != nil {
			archived, err = c.Archived(ctx, c.Client.Name, s.Hash.Hex())
		}
		// An archive may have only some members of a pack.
		if err == nil {
			unpacked, err = c.unpack(ctx, s, archived)
		}
		if err != nil {
			return err
		}
		if !archived && !unpacked {
			digest := unexplained.Digest(s.try())
			groups[digest] = append(groups[digest], s)
		}
	}
	for digests := range slices.Chunk(slices.Sorted(maps.Keys(groups)), queue.MaxBatch) {
		documents, err := unexplained.Read(ctx, c.Store, c.Client.Name, digests...)
		if err != nil {
			return err
		}
		for i, digest := range digests {
			addPayments(documents[i].Value, groups[digest])
		}
		if err := unexplained.Put(ctx, c.Store, documents); err != nil {
			return err
		}
	}
	return nil
}

func addPayments(payments *recordpb.Strays, equal []*spender) {
	try, listed := equal[0].try(), map[common.Hash]bool{}
	payments.To = try.To
	payments.Value = try.Value
	payments.Data = try.Data[:min(len(try.Data), shownData)]
	for _, hash := range payments.Hashes {
		listed[common.BytesToHash(hash)] = true
	}
	for _, s := range equal {
		switch {
		case listed[s.Hash]:
		case *s.receipt.Status == 0:
			payments.Reverted = true
		case len(payments.Hashes) == maxHashes:
			payments.Overflowed = true
		default:
			payments.Hashes = append(payments.Hashes, s.Hash[:])
		}
	}
}
