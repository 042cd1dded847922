package chain

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

const (
	// MaxSpan is the most blocks that one call for logs covers.
	MaxSpan = 2000
	// refusalFor is how long a span that an endpoint refused is not tried again.
	refusalFor = 10 * time.Minute
)

// Event is a log and where it is.
type Event struct {
	Log
	BlockNumber hexutil.Uint64 `json:"blockNumber"`
	BlockHash   common.Hash    `json:"blockHash"`
	Transaction common.Hash    `json:"transactionHash"`
	Removed     bool           `json:"removed"`
}

// Filter selects one kind of event of one contract.
type Filter struct {
	Address common.Address
	Topic   common.Hash
}

func (f Filter) matches(log Log) bool {
	return log.Address == f.Address && len(log.Topics) > 0 && log.Topics[0] == f.Topic
}

// LogReader asks for logs in spans that each endpoint takes. It is for one goroutine.
type LogReader struct {
	chain  *Client
	filter Filter
	spans  map[string]*span
	// endpoint is the one that answered last.
	endpoint string
}

type span struct {
	blocks, refused uint64
	refusedAt       time.Time
}

// LogReader starts one.
func (c *Client) LogReader(filter Filter) *LogReader {
	return &LogReader{chain: c, filter: filter, spans: map[string]*span{}}
}

func (r *LogReader) span() *span {
	if r.spans[r.endpoint] == nil {
		r.spans[r.endpoint] = &span{blocks: MaxSpan}
	}
	return r.spans[r.endpoint]
}

// Read returns what a node has from one block on, as far as it takes or to another, and the last block that it
// was asked for. A node that lags leaves out the blocks that it lacks, and does not say so.
func (r *LogReader) Read(ctx context.Context, from, to uint64) ([]Event, uint64, error) {
	for {
		end := min(to, from+r.span().blocks-1)
		var events *[]Event
		call := &Call{Method: "eth_getLogs", Result: &events, Params: []any{map[string]any{
			"address":   r.filter.Address,
			"topics":    []common.Hash{r.filter.Topic},
			"fromBlock": hexutil.Uint64(from),
			"toBlock":   hexutil.Uint64(end),
		}}}
		r.chain.Do(ctx, call)
		if call.Endpoint != "" {
			r.endpoint = call.Endpoint
		}
		s, asked, class := r.span(), end-from+1, ClassOf(call.Err)
		switch {
		case call.Err == nil:
			if asked == s.blocks && (2*asked < s.refused || time.Since(s.refusedAt) > refusalFor) {
				s.blocks = min(2*asked, MaxSpan)
			}
			if events == nil {
				return nil, end, nil
			}
			return slices.DeleteFunc(*events, func(e Event) bool {
				inRange := uint64(e.BlockNumber) >= from && uint64(e.BlockNumber) <= end
				return e.Removed || !inRange || !r.filter.matches(e.Log)
			}), end, nil
		case class == Unreachable:
			// A span that is too long may also time out. This is not remembered, as it may be an outage.
			s.blocks = max(min(s.blocks, asked)/2, 1)
		case class != RateLimited && class != NotReady && asked > 1:
			// Nodes' hints of what would work are often wrong, and their words for it vary.
			s.blocks = asked / 2
			s.refused = asked
			s.refusedAt = time.Now()
			continue
		}
		return nil, 0, fmt.Errorf("reading logs from block %d: %w", from, call.Err)
	}
}

// EventsIn returns all of a block's matching events, from its receipts. Unlike a list of logs, that is proof.
func (c *Client) EventsIn(ctx context.Context, block *Block, filter Filter) ([]Event, error) {
	if filter.Excludes(block) {
		return nil, nil
	}
	noReceipts := &Error{Class: NotReady, Message: fmt.Sprintf("no node gives the receipts of block %d", block.Number)}
	hashes := block.Transactions
	var atHand []Receipt
	if hidesTransactions(block, hashes) {
		// Its receipts say what it holds. That there are none is believed unless its bloom speaks against it.
		var err error
		atHand, err = Ask[[]Receipt](ctx, c, "eth_getBlockReceipts", block.Hash)
		if ClassOf(err) == Unsupported || (IsMissing(err) && !hasBloom(block)) {
			return c.logsIn(ctx, block, filter)
		}
		if err != nil || (len(atHand) == 0 && hasBloom(block)) {
			return nil, noReceipts
		}
		for _, receipt := range atHand {
			hashes = append(hashes, receipt.Hash)
		}
	}
	blockOf := map[common.Hash]common.Hash{}
	for _, hash := range hashes {
		blockOf[hash] = block.Hash
	}
	receipts := receiptSearch{blockOf: blockOf, logsOnly: true}.run(ctx, c, hashes, atHand)
	var events []Event
	for _, hash := range hashes {
		if receipts[hash] == nil {
			return nil, noReceipts
		}
		for _, log := range receipts[hash].Logs {
			if filter.matches(log) {
				events = append(events, Event{
					Log:         log,
					BlockNumber: block.Number,
					BlockHash:   block.Hash,
					Transaction: hash,
				})
			}
		}
	}
	return events, nil
}

// logsIn names a block by its hash, so a node that lacks it says so.
func (c *Client) logsIn(ctx context.Context, block *Block, filter Filter) ([]Event, error) {
	events, err := Ask[[]Event](ctx, c, "eth_getLogs", map[string]any{
		"address": filter.Address, "topics": []common.Hash{filter.Topic}, "blockHash": block.Hash,
	})
	if err != nil {
		return nil, fmt.Errorf("reading the logs of block %d: %w", block.Number, err)
	}
	foreign := func(e Event) bool { return e.BlockHash != block.Hash || !filter.matches(e.Log) }
	return slices.DeleteFunc(events, foreign), nil
}

// Excludes reports whether a block's header alone shows that it has no such event.
func (f Filter) Excludes(block *Block) bool {
	if len(block.Transactions) == 0 && !hidesTransactions(block, block.Transactions) {
		return true
	}
	if !hasBloom(block) {
		return false
	}
	bloom := types.Bloom(block.Bloom)
	return !bloom.Test(f.Address[:]) || !bloom.Test(f.Topic[:])
}

// hasBloom is false on the chains that leave their blooms empty.
func hasBloom(block *Block) bool {
	return len(block.Bloom) == types.BloomByteLength && types.Bloom(block.Bloom) != (types.Bloom{})
}
