package relayer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/deposits"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// depositSpan is the most blocks whose transfers are in memory at once.
const depositSpan = 100

// depositScanner stores one watch's deposits, and then moves its checkpoint past them.
type depositScanner struct {
	Deps
	*watched
	// earlier are the chain's watches whose names come first. A transfer that one of them covers is theirs.
	earlier []*watched
	chain   *chain.Client
	readers map[string]*transferReader
	finals  finalReader
	pace    blockInterval
	trouble failures
}

// newDepositScanners fails on a mistake in the settings.
func newDepositScanners(deps Deps) (scanners []*depositScanner, err error) {
	for _, name := range slices.Sorted(maps.Keys(deps.Deposits.Watches)) {
		w := &watched{Watch: deps.Deposits.Watches[name]}
		client := deps.Chains[w.Chain]
		if w.tokens, err = w.TokensOf(client.Chain); err != nil {
			return nil, err
		}
		if err := w.refresh(); err != nil {
			return nil, err
		}
		s := &depositScanner{Deps: deps, watched: w, chain: client, readers: map[string]*transferReader{}}
		s.finals = finalReader{chain: client, lineage: client.Lineage()}
		for _, token := range w.tokens {
			s.readers[token.Address] = newTransferReader(client, token.Address)
		}
		for _, other := range scanners {
			if other.Chain == w.Chain {
				s.earlier = append(s.earlier, new(*other.watched))
			}
		}
		scanners = append(scanners, s)
	}
	return scanners, nil
}

func (s *depositScanner) run(ctx context.Context) {
	log := s.Flow.Log.With("deposits", s.Name)
	for err := s.noting(ctx, s.place(ctx)); err != nil; err = s.noting(ctx, s.place(ctx)) {
		log.Debug("there is no checkpoint yet", "error", err)
		if !bus.Sleep(ctx, errorPause) {
			return
		}
	}
	s.Placed()
	s.Leases.Hold(ctx, "relayer._deposits."+s.Name, func(ctx context.Context) { repeat(ctx, log, s.step) })
}

// noting raises an alert for an error that lasts, and returns the error.
func (s *depositScanner) noting(ctx context.Context, err error) error {
	err = s.trouble.note(err)
	cause := s.trouble.lasting(min(stalledAfter, s.chain.FailoverAfter))
	if err != nil && (cause == "" || ctx.Err() != nil) {
		return err
	}
	trouble := alert.Trouble{Kind: alert.DepositsStalled, Subject: s.Name, Cause: cause}
	return errors.Join(err, alert.Set(ctx, s.Flow, s.Chain, trouble))
}

func (s *depositScanner) checkpoint(ctx context.Context) (*checkpoint.Checkpoint, error) {
	read, err := s.Checkpoints.Read(ctx, checkpoint.Deposits(s.Chain), s.Name)
	if err != nil {
		return nil, err
	}
	return &read[0], nil
}

// place gives a new watch its checkpoint.
func (s *depositScanner) place(ctx context.Context) error {
	c, err := s.checkpoint(ctx)
	if err != nil || c.Revision != 0 {
		return err
	}
	if s.FromBlock != nil {
		c.Block = max(*s.FromBlock, 1) - 1
	} else {
		final, err := s.finals.lineage.Final(ctx)
		if err != nil {
			return err
		}
		c.Block = final.Height()
	}
	_, err = s.Checkpoints.Put(ctx, c)
	return err
}

func (s *depositScanner) step(ctx context.Context) (time.Duration, error) {
	behind, err := s.scan(ctx)
	err = s.noting(ctx, err)
	if behind {
		// Only a new reading of the final block lets go of the blocks that were read.
		s.finals.until = time.Time{}
		return 0, err
	}
	return max(s.Settings.PollInterval, s.pace.pause(s.finals.block)), err
}

// scan reads the next blocks, and reports whether there are more.
func (s *depositScanner) scan(ctx context.Context) (behind bool, err error) {
	if !s.Flow.May(lifecycle.RelayFrom, s.Chain) {
		return false, fmt.Errorf("%s is halted", s.Chain)
	}
	c, err := s.checkpoint(ctx)
	if err != nil {
		return false, err
	}
	if !c.Exists() {
		return false, errors.New("its checkpoint is lost, or cannot be read; run: txmesh relayer rescan-deposits")
	}
	final, err := s.finals.read(ctx)
	if err != nil || final.Height() <= c.Block {
		return false, err
	}
	// The addresses are read after the block, so one that was listed before a transfer is known by then.
	for _, w := range append([]*watched{s.watched}, s.earlier...) {
		if err := w.refresh(); err != nil {
			return false, err
		}
	}
	blocks, err := s.blocks(ctx, final, c.Block+1, min(final.Height(), c.Block+depositSpan))
	if err != nil {
		return false, err
	}
	if c.Hash != "" && blocks[0].Parent.Hex() != c.Hash {
		return false, fmt.Errorf("block %d was final, and the chain now has another in its place; rescan from before "+
			"the fork", c.Block)
	}
	records, err := s.find(ctx, blocks)
	if err == nil {
		err = s.Deposits.Add(ctx, records)
	}
	if err != nil {
		return false, err
	}
	last := blocks[len(blocks)-1]
	c.Block, c.Hash = last.Height(), last.Hash.Hex()
	// The write holds only for the revision at which the scan began, so it undoes no rescan.
	_, err = s.Checkpoints.Put(ctx, c)
	return err == nil && c.Block < final.Height(), err
}

// blocks returns a run of final ones, oldest first.
func (s *depositScanner) blocks(ctx context.Context, final *chain.Block, from, to uint64) ([]*chain.Block, error) {
	var blocks []*chain.Block
	block, err := s.finals.lineage.At(ctx, final, to)
	for ; err == nil; block, err = s.finals.lineage.Parent(ctx, block, from) {
		blocks = append(blocks, block)
		if block.Height() == from {
			slices.Reverse(blocks)
			return blocks, nil
		}
	}
	return nil, err
}

// find returns the watch's deposits in some blocks.
func (s *depositScanner) find(ctx context.Context, blocks []*chain.Block) ([]*recordpb.DepositRecord, error) {
	keys := map[string]*recordpb.Key{}
	for _, key := range s.Flow.KeysOf(s.Chain) {
		if s.Flow.Seals.TrustsKey(key) {
			keys[key.Address] = key
		}
	}
	var records []*recordpb.DepositRecord
	for _, token := range s.tokens {
		events, err := s.readers[token.Address].read(ctx, blocks)
		if err != nil {
			return nil, err
		}
		arrivals := map[[2]string]int{}
		for _, event := range events {
			d := transferOf(event)
			if d != nil {
				d.Watch = s.watchOf(d, keys[d.To] != nil)
			}
			if d.GetWatch() == "" {
				continue
			}
			decimals, err := s.chain.Decimals(ctx, token.Address)
			if err != nil {
				return nil, err
			}
			d.Chain, d.Token = s.Chain, token.Name
			d.Amount = units.Whole(units.Stored(d.BaseUnits), decimals)
			block := blocks[slices.IndexFunc(blocks, func(b *chain.Block) bool { return b.Hash == event.BlockHash })]
			d.BlockNumber, d.MinedAt = block.Height(), timestamppb.New(time.Unix(int64(block.Time), 0))
			d.Id = deposits.ID(d, arrivals[[2]string{d.Hash, d.To}])
			arrivals[[2]string{d.Hash, d.To}]++
			records = append(records, &recordpb.DepositRecord{Deposit: d, Decimals: uint32(decimals)})
		}
	}
	return records, s.markOwn(ctx, records, keys)
}

// watchOf names the watch that a transfer belongs to, or returns "" if this one does not cover it. An earlier watch may
// have begun after the transfer, so it is stored here too.
func (s *depositScanner) watchOf(d *txmeshv1.Deposit, toKey bool) string {
	if !s.covers(d.Contract, d.To, toKey) {
		return ""
	}
	for _, w := range s.earlier {
		if w.covers(d.Contract, d.To, toKey) {
			return w.Name
		}
	}
	return s.Name
}

// transferOf returns nil for a log that brings nothing. Anybody can make one of no tokens, and a holder can make any
// number to itself.
func transferOf(event chain.Event) *txmeshv1.Deposit {
	if len(event.Topics) != 3 || len(event.Data) != common.HashLength {
		return nil
	}
	from, to := common.BytesToAddress(event.Topics[1][:]), common.BytesToAddress(event.Topics[2][:])
	amount := new(big.Int).SetBytes(event.Data)
	if amount.Sign() == 0 || from == to {
		return nil
	}
	return &txmeshv1.Deposit{
		Contract:  event.Address.Hex(),
		From:      from.Hex(),
		To:        to.Hex(),
		BaseUnits: amount.String(),
		Hash:      event.Transaction.Hex(),
		LogIndex:  uint32(event.Index),
		BlockHash: event.BlockHash.Hex(),
	}
}

// markOwn finds out who sent each transaction. What a relayer's key delivers is somebody else's payment.
func (s *depositScanner) markOwn(
	ctx context.Context, records []*recordpb.DepositRecord, keys map[string]*recordpb.Key,
) error {
	var hashes []common.Hash
	blockOf := map[common.Hash]common.Hash{}
	for _, record := range records {
		hash := common.HexToHash(record.Deposit.Hash)
		if _, known := blockOf[hash]; !known {
			hashes = append(hashes, hash)
			blockOf[hash] = common.HexToHash(record.Deposit.BlockHash)
		}
	}
	receipts := s.chain.ReceiptsIn(ctx, blockOf, hashes)
	for _, record := range records {
		d := record.Deposit
		receipt := receipts[common.HexToHash(d.Hash)]
		if receipt == nil {
			return fmt.Errorf("no node gives the receipt of %s in block %d", d.Hash, d.BlockNumber)
		}
		sender := keys[receipt.From.Hex()]
		d.Own = keys[d.From] != nil || (sender != nil && !sender.Relayer)
	}
	return nil
}
