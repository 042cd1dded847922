package chain

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// Block is the part of a block that the mesh reads. It holds hashes only, so no type of transaction can
// keep it from decoding.
type Block struct {
	Number       hexutil.Uint64 `json:"number"`
	Hash         common.Hash    `json:"hash"`
	Parent       common.Hash    `json:"parentHash"`
	Time         hexutil.Uint64 `json:"timestamp" lenient:"drop"`
	GasLimit     hexutil.Uint64 `json:"gasLimit" lenient:"drop"`
	GasUsed      hexutil.Uint64 `json:"gasUsed" lenient:"drop"`
	BaseFee      *hexutil.Big   `json:"baseFeePerGas" lenient:"drop"`
	Bloom        hexutil.Bytes  `json:"logsBloom,omitempty" lenient:"drop"`
	Transactions []common.Hash  `json:"transactions" lenient:"drop"`
	Root         common.Hash    `json:"transactionsRoot" lenient:"drop"`
}

// Height is the block's number.
func (b *Block) Height() uint64 { return uint64(b.Number) }

// Opaque reports whether the block lists no transactions, and anything in it suggests that it has some. It still links
// its parent to its child, but it is no proof that ours is not in it.
func (b *Block) Opaque() bool {
	rooted := b.Root != types.EmptyTxsHash && b.Root != common.Hash{}
	return len(b.Transactions) == 0 && (b.GasUsed > 0 || rooted || hidesTransactions(b, b.Transactions))
}

// hidesTransactions is Opaque for those who need every block's content, and so must believe a root that says there is
// none. Some chains count gas that no EVM transaction used.
func hidesTransactions[T any](block *Block, listed []T) bool {
	return len(listed) == 0 && (listed == nil || block.GasUsed > 0) && block.Root != types.EmptyTxsHash
}

// unlimitedGas stands in for the limit of a block that names none.
const unlimitedGas = 1 << 50

// usable refuses a block without its hash.
func usable(block Block, err error) (*Block, error) {
	if err != nil {
		return nil, err
	}
	if block.Hash == (common.Hash{}) {
		return nil, &Error{Class: NotReady, Message: fmt.Sprintf("block %d came without its hash", block.Number)}
	}
	block.GasLimit = cmp.Or(block.GasLimit, unlimitedGas)
	return &block, nil
}

// Height returns the head's number.
func (c *Client) Height(ctx context.Context) (uint64, error) {
	height, err := Ask[hexutil.Uint64](ctx, c, "eth_blockNumber")
	return uint64(height), err
}

// Block returns the block with a tag, such as Latest.
func (c *Client) Block(ctx context.Context, tag string) (*Block, error) {
	block, err := Ask[Block](ctx, c, "eth_getBlockByNumber", tag, false)
	// Avalanche's nodes say this of a block that is still to come, where others answer null.
	if ClassOf(err) == NotReady && strings.Contains(err.Error(), "cannot query unfinalized data") {
		err = ErrMissing
	}
	return usable(block, err)
}

// BlockAt returns the block that the answering node has at a height.
func (c *Client) BlockAt(ctx context.Context, height uint64) (*Block, error) {
	return c.Block(ctx, hexutil.EncodeUint64(height))
}

// BlockByHash returns a block, canonical or not.
func (c *Client) BlockByHash(ctx context.Context, hash common.Hash) (*Block, error) {
	block, err := usable(Ask[Block](ctx, c, "eth_getBlockByHash", hash, false))
	if err == nil && block.Hash != hash {
		return nil, ErrMissing
	}
	return block, err
}

// Ancestors returns from one to count blocks before the one with this height and parent, newest first,
// each linked to the next by its hash. The height must be at least count.
func (c *Client) Ancestors(ctx context.Context, height uint64, parent common.Hash, count uint64) ([]*Block, error) {
	heights := make([]hexutil.Uint64, count)
	for i := range heights {
		heights[i] = hexutil.Uint64(height - 1 - uint64(i))
	}
	var blocks []*Block
	params := func(h hexutil.Uint64) []any { return []any{h, false} }
	for _, answer := range askEach[Block](ctx, c, "eth_getBlockByNumber", heights, params) {
		block, err := usable(answer.Value, answer.Err)
		if err != nil || block.Hash != parent {
			break
		}
		block.Number = heights[len(blocks)]
		blocks, parent = append(blocks, block), block.Parent
	}
	if len(blocks) > 0 {
		return blocks, nil
	}
	block, err := c.BlockByHash(ctx, parent)
	if err != nil {
		return nil, fmt.Errorf("block %d: %w", height-1, err)
	}
	// Its child's link says where it is, whatever it says itself.
	block.Number = heights[0]
	return []*Block{block}, nil
}

// Final returns the height of the newest final block, given the head's. With a finality tag it returns
// that block's hash too, which the caller must find on its own chain.
func (c *Client) Final(ctx context.Context, head uint64) (uint64, common.Hash, error) {
	if c.Finality.Tag == "" {
		return head - min(head, c.Finality.Depth-1), common.Hash{}, nil
	}
	block, err := c.Block(ctx, c.Finality.Tag)
	if err != nil {
		return 0, common.Hash{}, fmt.Errorf("the %s block: %w", c.Finality.Tag, err)
	}
	return block.Height(), block.Hash, nil
}

// SearchMargin is how far before finality a search for our hashes starts, so that a reorg which just
// passes finality cannot hide one.
const SearchMargin = 64

// FromBlock returns a height before which nothing that is signed from now on can be mined.
func (c *Client) FromBlock(ctx context.Context, head uint64) (uint64, error) {
	final, _, err := c.Final(ctx, head)
	return final - min(final, SearchMargin), err
}

// BlockTime guesses the pause between blocks, from 1 to 15 seconds. It takes the shortest recent pause,
// since some chains make blocks only on demand.
func (c *Client) BlockTime(ctx context.Context, head *Block) time.Duration {
	seconds, child := hexutil.Uint64(15), head
	ancestors, err := c.Ancestors(ctx, head.Height(), head.Parent, min(head.Height(), 4))
	if err != nil || len(ancestors) < 4 {
		return time.Second
	}
	for _, block := range ancestors {
		seconds, child = min(seconds, child.Time-block.Time), block
	}
	return time.Duration(max(seconds, 1)) * time.Second
}
