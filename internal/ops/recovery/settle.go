package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/evm/unexplained"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func (s *spender) attempt(kind txmeshv1.AttemptKind) *txmeshv1.Attempt {
	wei := func(n *hexutil.Big) string { return cmp.Or(n, s.Price, new(hexutil.Big)).ToInt().String() }
	return &txmeshv1.Attempt{
		Hash:                 s.Hash.Hex(),
		Signer:               s.From.Hex(),
		Nonce:                uint64(s.Nonce),
		Kind:                 kind,
		GasLimit:             uint64(s.Gas),
		MaxFeePerGas:         wei(s.FeeCap),
		MaxPriorityFeePerGas: wei(s.Tip),
	}
}

func (c *Chain) inclusion(
	ctx context.Context, r *lifecycle.Record, attempt *txmeshv1.Attempt, s *spender,
) *recordpb.Inclusion {
	inclusion := chain.Inclusion(ctx, c.Client, c.Decoder, r, attempt, s.receipt, s.parent)
	inclusion.Certificate.BlockNumber = uint64(*s.Block)
	inclusion.Final = true
	return inclusion
}

// conclude settles a record by a transaction that is its attempt, whether or not it knows that one.
func (c *Chain) conclude(ctx context.Context, r *lifecycle.Record, s *spender, kind txmeshv1.AttemptKind) {
	attempt := lifecycle.Adopt(r, s.try(), s.attempt(kind))
	lifecycle.Conclude(r, c.inclusion(ctx, r, attempt, s), c.Now())
	if failure := r.Transaction.Failure; failure.GetReason() == lifecycle.ReasonEffectUnconfirmed {
		c.Say("%s failed: %s", r.Transaction.Id, failure.Detail)
	}
}

// settleSigned decides each record that holds a nonce by what spent that. No other record ever had the nonce.
func (c *Chain) settleSigned(ctx context.Context, lanes map[common.Address]*lane, spenders []*spender) error {
	spenderOf := map[string]*spender{}
	for _, s := range spenders {
		spenderOf[lanes[s.From].open[uint64(s.Nonce)]] = s
	}
	var records []store.Versioned
	for _, l := range c.View.Lanes(c.Client.Name) {
		records = append(records, l.Records...)
	}
	_, err := c.Apply(ctx, records, func(r *lifecycle.Record) bool {
		switch s := spenderOf[r.Transaction.Id]; {
		case r.Try == nil || lifecycle.IsRaw(r):
			return false
		case r.Try.Nonce == nil:
			return lifecycle.Unplan(r)
		case s != nil && s.continues(r):
			withdrawAbsent(r, s)
			c.conclude(ctx, r, s, lifecycle.Original)
		case s != nil && unexplained.Digest(s.try()) == unexplained.Digest(r.Try):
			c.conclude(ctx, r, s, lifecycle.Original)
		case s != nil && s.onlySpends(nil):
			c.conclude(ctx, r, s, lifecycle.Cancellation)
		default:
			lifecycle.Conclude(r, nil, c.Now())
		}
		return true
	})
	return err
}

// eachGroup hands over records that ask for the same, in their order, with the payments that did that.
func (c *Chain) eachGroup(
	ctx context.Context, refs []store.Ref, take func([]store.Versioned, unexplained.Payments) error,
) error {
	groups := map[string][]store.Ref{}
	for chunk := range slices.Chunk(refs, queue.MaxBatch) {
		records, err := c.Load(ctx, chunk)
		if err != nil {
			return err
		}
		for i, record := range records {
			if record.Record != nil {
				digest := unexplained.Digest(token.Payload(record.Record))
				groups[digest] = append(groups[digest], chunk[i])
			}
		}
	}
	for digests := range slices.Chunk(slices.Collect(maps.Keys(groups)), queue.MaxBatch) {
		documents, err := unexplained.Read(ctx, c.Store, c.Client.Name, digests...)
		if err != nil {
			return err
		}
		for i, payments := range documents {
			if payments.Revision == 0 {
				continue
			}
			records, err := c.Load(ctx, groups[digests[i]])
			if err != nil {
				return err
			}
			if err := take(records, payments); err != nil {
				return err
			}
		}
	}
	return nil
}

// matchUnsigned settles each record that alone equals just one unexplained payment, and holds the others that equal
// any.
func (c *Chain) matchUnsigned(ctx context.Context) error {
	if err := errors.Join(c.freeStranded(ctx), c.matchTags(ctx)); err != nil {
		return err
	}
	return c.eachGroup(ctx, c.unsigned(), func(records []store.Versioned, payments unexplained.Payments) error {
		return c.matchGroup(ctx, records, payments)
	})
}

func (c *Chain) unsigned() []store.Ref {
	return store.Refs(c.View.Select(func(e *store.Entry) bool {
		return e.Chain == c.Client.Name && e.State <= lifecycle.Queued
	}))
}

func (c *Chain) matchGroup(ctx context.Context, records []store.Versioned, payments unexplained.Payments) (err error) {
	paid := len(payments.Value.Hashes)
	var why string
	switch {
	case paid > 0 || payments.Value.Overflowed:
		why = fmt.Sprintf("the backup that the mesh was restored from has %d such requests, and %d such payments "+
			"were made after it", len(records), paid)
	case payments.Value.Reverted:
		why = "such a transaction reverted after the backup that the mesh was restored from, so its client may " +
			"have been told that it failed"
	default:
		return nil
	}
	if unambiguous(records, paid) {
		records, err = c.claim(ctx, records, payments)
		if err != nil {
			return err
		}
	}
	_, err = c.Apply(ctx, records, func(r *lifecycle.Record) bool {
		return !lifecycle.Internal(r.Client) && lifecycle.Doubt(r, why, c.Now())
	})
	return err
}

// unambiguous reports whether equal records may be settled by so many payments without an operator's word.
func unambiguous(records []store.Versioned, paid int) bool {
	// Which of the mesh's own equal transactions is which matters to nobody.
	ofAClient := func(record store.Versioned) bool { return !lifecycle.Internal(record.Client) }
	if !slices.ContainsFunc(records, ofAClient) {
		return true
	}
	// One that has had a nonce may have stood still on it while its twin was paid. One that has waited may have
	// been released as unpaid.
	tx := records[0].Transaction
	waited := slices.ContainsFunc(tx.History, func(step *txmeshv1.Step) bool { return step.State == lifecycle.Waiting })
	return len(records) == 1 && paid == 1 && len(tx.Attempts) == 0 && !waited
}

// claim settles records by their payments, each payment once, and returns those for which none is left.
func (c *Chain) claim(
	ctx context.Context, records []store.Versioned, payments unexplained.Payments,
) (left []store.Versioned, err error) {
	known := map[common.Hash]*spender{}
	for chunk := range slices.Chunk(records, 64) {
		batch := c.Batch()
		for _, record := range chunk {
			payment, err := c.takePayment(ctx, record, payments, known)
			if err != nil {
				return nil, err
			}
			if payment == nil {
				left = append(left, record)
				continue
			}
			batch.Decide(record, func(r *lifecycle.Record) bool {
				c.conclude(ctx, r, payment, lifecycle.Original)
				return true
			})
		}
		if batch.Len() == 0 {
			continue
		}
		won, _, err := batch.Commit(ctx, payments)
		if err != nil || len(won) == 0 {
			return nil, cmp.Or(err, errors.New("a record changed meanwhile; run this again"))
		}
		// The document is the last of its batch.
		payments.Revision = won[len(won)-1].Revision + 1
	}
	return left, nil
}

// takePayment removes from the list the first payment that can be the record's, and returns it, or nil. Known
// keeps those that were read.
func (c *Chain) takePayment(
	ctx context.Context, record store.Versioned, payments unexplained.Payments, known map[common.Hash]*spender,
) (*spender, error) {
	if record.Try != nil || lifecycle.Next(record.Record) == lifecycle.Done {
		return nil, nil
	}
	for i, listed := range payments.Value.Hashes {
		hash := common.BytesToHash(listed)
		if known[hash] == nil {
			fetched, err := c.fetch(ctx, hash)
			if err != nil {
				return nil, err
			}
			known[hash] = fetched
		}
		if payment := known[hash]; record.Pin == "" || record.Pin == payment.From.Hex() {
			payments.Value.Hashes = slices.Delete(payments.Value.Hashes, i, i+1)
			return payment, nil
		}
	}
	return nil, nil
}

// fetch reads a payment again. The search has found it in a final block.
func (c *Chain) fetch(ctx context.Context, hash common.Hash) (*spender, error) {
	answer := c.Client.Transactions(ctx, []common.Hash{hash})[0]
	s := &spender{Transaction: &answer.Value}
	if answer.Err != nil || s.Hash != hash || s.BlockHash == nil || s.Block == nil {
		return nil, errors.Join(fmt.Errorf("no node gives the transaction %s", hash), answer.Err)
	}
	return s, c.addReceipts(ctx, []*spender{s})
}

// Settle takes an operator's word that doubtful records were paid. It returns how many had a payment left for them.
func (c *Chain) Settle(ctx context.Context, refs []store.Ref) (settled int, err error) {
	err = c.eachGroup(ctx, refs, func(records []store.Versioned, payments unexplained.Payments) error {
		records = slices.DeleteFunc(records, func(record store.Versioned) bool {
			return !lifecycle.Doubtful(record.Record)
		})
		left, err := c.claim(ctx, records, payments)
		if err == nil {
			settled += len(records) - len(left)
		}
		return err
	})
	return settled, err
}

// Release takes an operator's word that doubtful records were not paid, and returns how many they were.
func (c *Chain) Release(ctx context.Context, refs []store.Ref) (int, error) {
	return change(ctx, c.Flow, refs, func(r *lifecycle.Record) bool { return lifecycle.Release(r, c.Now()) })
}

func change(ctx context.Context, f *flow.Flow, refs []store.Ref, decide flow.Decision) (count int, err error) {
	for chunk := range slices.Chunk(refs, queue.MaxBatch) {
		records, err := f.Change(ctx, chunk, decide)
		count += len(records)
		if err != nil {
			return count, err
		}
	}
	return count, nil
}
