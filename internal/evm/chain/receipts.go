package chain

import (
	"bytes"
	"context"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// Receipt is the part of a receipt that the mesh reads.
type Receipt struct {
	Hash              common.Hash     `json:"transactionHash"`
	From              common.Address  `json:"from" lenient:"drop"`
	BlockHash         common.Hash     `json:"blockHash"`
	BlockNumber       hexutil.Uint64  `json:"blockNumber"`
	Status            *hexutil.Uint64 `json:"status"`
	GasUsed           hexutil.Uint64  `json:"gasUsed"`
	EffectiveGasPrice *hexutil.Big    `json:"effectiveGasPrice" lenient:"drop"`
	L1Fee             *hexutil.Big    `json:"l1Fee" lenient:"drop"`
	ContractAddress   *common.Address `json:"contractAddress" lenient:"drop"`
	Logs              []Log           `json:"logs"`
	Silent            emptyBloom      `json:"logsBloom"`
}

// emptyBloom is true for a whole bloom with no bit set.
type emptyBloom bool

func (b *emptyBloom) UnmarshalJSON(text []byte) error {
	*b = len(text) == len(`"0x"`)+2*types.BloomByteLength && len(bytes.Trim(text, `"0x`)) == 0
	return nil
}

// hasLogs reports whether the receipt's logs are known. Some nodes give null for none.
func (r *Receipt) hasLogs() bool {
	return r.Logs != nil || bool(r.Silent) || (r.Status != nil && *r.Status == 0)
}

// Log is an event as a receipt holds it.
type Log struct {
	Address common.Address `json:"address"`
	Topics  []common.Hash  `json:"topics"`
	Data    hexutil.Bytes  `json:"data"`
	Index   hexutil.Uint64 `json:"logIndex"`
}

// Fee returns the price per gas and all that was paid. Old nodes give no price; it is then the offered one.
func (r *Receipt) Fee(offered *big.Int) (price, paid *big.Int) {
	price = offered
	if r.EffectiveGasPrice != nil {
		price = r.EffectiveGasPrice.ToInt()
	}
	paid = new(big.Int).Mul(price, new(big.Int).SetUint64(uint64(r.GasUsed)))
	if r.L1Fee != nil {
		paid.Add(paid, r.L1Fee.ToInt())
	}
	return price, paid
}

// Receipts returns what the node says of each hash. A receipt may name any block, canonical or not.
func (c *Client) Receipts(ctx context.Context, hashes []common.Hash) []Answer[Receipt] {
	return askEach[Receipt](ctx, c, "eth_getTransactionReceipt", hashes,
		func(hash common.Hash) []any { return []any{hash} })
}

// ReceiptsIn returns the receipts that it can get of transactions that are known to be in these blocks, beginning
// with some that are at hand. It asks for a whole block where several are, and either method stands in for the other.
func (c *Client) ReceiptsIn(
	ctx context.Context, blockOf map[common.Hash]common.Hash, hashes []common.Hash, atHand ...Receipt,
) map[common.Hash]*Receipt {
	return receiptSearch{blockOf: blockOf}.run(ctx, c, hashes, atHand)
}

// blocksAtOnce keeps a reply with the receipts of whole blocks small.
const blocksAtOnce = 4

type receiptSearch struct {
	blockOf map[common.Hash]common.Hash
	found   map[common.Hash]*Receipt
	// asked holds the hashes of blocks and of transactions.
	asked map[common.Hash]bool
	// logsOnly does without a status.
	logsOnly bool
}

func (s receiptSearch) run(
	ctx context.Context, c *Client, hashes []common.Hash, atHand []Receipt,
) map[common.Hash]*Receipt {
	s.found, s.asked = map[common.Hash]*Receipt{}, map[common.Hash]bool{}
	s.keep(atHand...)
	s.ask(ctx, c, hashes, 3)
	s.ask(ctx, c, hashes, 1)
	return s.found
}

func (s receiptSearch) keep(receipts ...Receipt) {
	for i, r := range receipts {
		// A receipt without its status or logs would report a success as a failure.
		whole := r.hasLogs() && (r.Status != nil || s.logsOnly)
		if block, ours := s.blockOf[r.Hash]; ours && r.BlockHash == block && whole {
			s.found[r.Hash] = &receipts[i]
		}
	}
}

// ask asks for each block that lacks at least so many receipts, and singly for the rest. It asks nothing twice.
func (s receiptSearch) ask(ctx context.Context, c *Client, hashes []common.Hash, least int) {
	missing := slices.DeleteFunc(slices.Clone(hashes), func(hash common.Hash) bool { return s.found[hash] != nil })
	var blocks []common.Hash
	counts := map[common.Hash]int{}
	for _, hash := range missing {
		if block := s.blockOf[hash]; !s.asked[block] {
			if counts[block]++; counts[block] == least {
				blocks = append(blocks, block)
			}
		}
	}
	var b batch
	var singles []*promise[Receipt]
	var lists []*promise[[]Receipt]
	for _, hash := range missing {
		if !s.asked[hash] && counts[s.blockOf[hash]] < least {
			s.asked[hash] = true
			singles = append(singles, enqueue[Receipt](&b, "eth_getTransactionReceipt", hash))
		}
	}
	for i, block := range blocks {
		if i > 0 && i%blocksAtOnce == 0 {
			b.send(ctx, c)
			b = nil
		}
		s.asked[block] = true
		lists = append(lists, enqueue[[]Receipt](&b, "eth_getBlockReceipts", block))
	}
	b.send(ctx, c)
	for _, single := range singles {
		receipt, _ := single.get()
		s.keep(receipt)
	}
	for _, list := range lists {
		receipts, _ := list.get()
		s.keep(receipts...)
	}
}
