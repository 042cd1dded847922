package chain

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// bodiesAtOnce keeps a reply with whole blocks small.
const bodiesAtOnce = 8

// Transaction is one that a block holds.
type Transaction struct {
	Hash      common.Hash     `json:"hash"`
	From      common.Address  `json:"from"`
	To        *common.Address `json:"to"`
	Nonce     hexutil.Uint64  `json:"nonce"`
	Value     *hexutil.Big    `json:"value"`
	Input     hexutil.Bytes   `json:"input"`
	Gas       hexutil.Uint64  `json:"gas"`
	Price     *hexutil.Big    `json:"gasPrice"`
	FeeCap    *hexutil.Big    `json:"maxFeePerGas"`
	Tip       *hexutil.Big    `json:"maxPriorityFeePerGas"`
	BlockHash *common.Hash    `json:"blockHash"`
	Block     *hexutil.Uint64 `json:"blockNumber"`
	// Accesses is not a types.AccessList, which refuses an entry whose keys are null.
	Accesses []struct {
		Address     common.Address
		StorageKeys []common.Hash
	} `json:"accessList"`
}

// AccessList is nil if the transaction has none.
func (t *Transaction) AccessList() (list types.AccessList) {
	for _, entry := range t.Accesses {
		list = append(list, types.AccessTuple(entry))
	}
	return list
}

// Body is a block with the transactions of some senders.
type Body struct {
	Block
	Sent []*Transaction
}

// Bodies returns the block with this height and hash, and perhaps some of its ancestors, newest first. Other
// senders' transactions are not decoded, so that no type of theirs can be in the way.
func (c *Client) Bodies(
	ctx context.Context, height uint64, hash common.Hash, wanted func(common.Address) bool,
) (bodies []Body, err error) {
	type full struct {
		Block
		Transactions []json.RawMessage `json:"transactions"`
	}
	heights := make([]hexutil.Uint64, min(bodiesAtOnce, height+1))
	for i := range heights {
		heights[i] = hexutil.Uint64(height - uint64(i))
	}
	answers := askEach[full](ctx, c, "eth_getBlockByNumber", heights,
		func(h hexutil.Uint64) []any { return []any{h, true} })
	if answers[0].Value.Hash != hash {
		answers[0].Value, answers[0].Err = Ask[full](ctx, c, "eth_getBlockByHash", hash, true)
	}
	for _, answer := range answers {
		block := answer.Value
		if answer.Err != nil || block.Hash != hash || hidesTransactions(&block.Block, block.Transactions) {
			break
		}
		body := Body{Block: block.Block}
		for _, raw := range block.Transactions {
			var sender struct{ From *common.Address }
			tx := new(Transaction)
			if json.Unmarshal(raw, &sender) != nil {
				return nil, fmt.Errorf("block %d came without its transactions' senders", block.Number)
			}
			if sender.From == nil || !wanted(*sender.From) {
				continue
			}
			if err := json.Unmarshal(raw, tx); err != nil {
				return nil, fmt.Errorf("a transaction of block %d: %w", block.Number, err)
			}
			tx.BlockHash, tx.Block = &body.Hash, &body.Number
			body.Sent = append(body.Sent, tx)
		}
		bodies, hash = append(bodies, body), block.Parent
	}
	if len(bodies) == 0 {
		return nil, fmt.Errorf("block %d: %w", height, orMissing(answers[0].Err))
	}
	return bodies, nil
}

// Transactions returns what the node says of each hash.
func (c *Client) Transactions(ctx context.Context, hashes []common.Hash) []Answer[Transaction] {
	return askEach[Transaction](ctx, c, "eth_getTransactionByHash", hashes,
		func(hash common.Hash) []any { return []any{hash} })
}
