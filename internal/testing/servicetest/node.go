package servicetest

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

// Endpoint is the node's name.
const Endpoint = "eu"

const gwei = 1e9

// Node is a chain.Transport whose blocks hold what the test mines, and are final at once unless Unfinal is set.
// Its tip is 1 gwei.
type Node struct {
	BaseFee, Balance int64
	Estimate         uint64
	// Fail, if set, may return a call's error in a node's words.
	Fail func(call *chain.Call) string
	// OnSend, if set, is given the bytes that the node takes.
	OnSend func(signed []byte)
	// Offered has the bytes of each send, taken or not.
	Offered [][]byte
	// Demoted has the endpoints that were demoted.
	Demoted []string
	// Unfinal is how far the finalized tag is behind the head.
	Unfinal uint64
	// Calls counts all that it was asked.
	Calls int

	blocks   [][]*chain.Transaction
	nonces   map[common.Address]hexutil.Uint64
	receipts map[common.Hash]*chain.Receipt
	sent     map[common.Hash]*chain.Transaction
}

func newNode() *Node {
	return &Node{
		BaseFee:  10 * gwei,
		Balance:  1e18,
		Estimate: 21_000,
		blocks:   make([][]*chain.Transaction, 1),
		nonces:   map[common.Address]hexutil.Uint64{},
		receipts: map[common.Hash]*chain.Receipt{},
		sent:     map[common.Hash]*chain.Transaction{},
	}
}

// Height is the head's.
func (n *Node) Height() uint64 { return uint64(len(n.blocks) - 1) }

// Grow adds empty blocks.
func (n *Node) Grow(blocks int) {
	n.blocks = append(n.blocks, make([][]*chain.Transaction, blocks)...)
}

// Nonce returns how many transactions an account has had mined.
func (n *Node) Nonce(account string) uint64 { return uint64(n.nonces[common.HexToAddress(account)]) }

// Mine adds a block with one transaction, at its sender's next nonce.
func (n *Node) Mine(tx chain.Transaction, status hexutil.Uint64) {
	height := hexutil.Uint64(len(n.blocks))
	tx.Block, tx.BlockHash = &height, new(blockHash(uint64(height)))
	tx.Nonce = n.nonces[tx.From]
	n.nonces[tx.From]++
	n.blocks = append(n.blocks, []*chain.Transaction{&tx})
	n.sent[tx.Hash] = &tx
	n.receipts[tx.Hash] = &chain.Receipt{Hash: tx.Hash, BlockHash: *tx.BlockHash, Status: &status, Logs: []chain.Log{}}
}

func blockHash(height uint64) common.Hash {
	return common.BigToHash(new(big.Int).SetUint64(height + 1))
}

// Demote notes the endpoint.
func (n *Node) Demote(endpoint string) { n.Demoted = append(n.Demoted, endpoint) }

// Troubles has none.
func (*Node) Troubles() []chain.Trouble { return nil }

// Do answers through JSON, as a node would.
func (n *Node) Do(_ context.Context, calls ...*chain.Call) {
	for _, call := range calls {
		call.Endpoint = Endpoint
		n.Calls++
		if call.Method == "eth_sendRawTransaction" {
			n.Offered = append(n.Offered, call.Params[0].(hexutil.Bytes))
		}
		if n.Fail != nil {
			if words := n.Fail(call); words != "" {
				call.Err = &chain.Error{Class: chain.Classify(-32000, words), Message: words}
				continue
			}
		}
		answer, err := json.Marshal(n.answer(call))
		if err == nil && call.Result != nil {
			err = json.Unmarshal(answer, call.Result)
		}
		call.Err = err
	}
}

func (n *Node) answer(call *chain.Call) any {
	switch call.Method {
	case "eth_blockNumber":
		return hexutil.Uint64(n.Height())
	case "eth_getBlockByNumber":
		return n.block(n.heightOf(fmt.Sprint(call.Params[0])), call.Params[1].(bool))
	case "eth_getTransactionCount":
		return hexutil.Uint64(n.Nonce(call.Params[0].(string)))
	case "eth_getBalance":
		return hexutil.Uint64(n.Balance)
	case "eth_gasPrice":
		return hexutil.Uint64(n.BaseFee + gwei)
	case "eth_estimateGas":
		return hexutil.Uint64(n.Estimate)
	case "eth_getTransactionReceipt":
		return n.receipts[call.Params[0].(common.Hash)]
	case "eth_getTransactionByHash":
		return n.sent[common.HexToHash(fmt.Sprint(call.Params[0]))]
	case "eth_sendRawTransaction":
		if n.OnSend != nil {
			n.OnSend(call.Params[0].(hexutil.Bytes))
		}
	}
	return nil
}

func (n *Node) heightOf(tag string) uint64 {
	if tag == "finalized" {
		return n.Height() - min(n.Height(), n.Unfinal)
	}
	if height, err := hexutil.DecodeUint64(tag); err == nil {
		return height
	}
	return n.Height()
}

func (n *Node) block(height uint64, full bool) any {
	transactions := []any{}
	for _, tx := range n.blocks[height] {
		if full {
			transactions = append(transactions, tx)
		} else {
			transactions = append(transactions, tx.Hash)
		}
	}
	return map[string]any{
		"number":        hexutil.Uint64(height),
		"hash":          blockHash(height),
		"parentHash":    blockHash(height - 1),
		"timestamp":     hexutil.Uint64(height),
		"gasLimit":      hexutil.Uint64(30_000_000),
		"baseFeePerGas": hexutil.Uint64(n.BaseFee),
		"transactions":  transactions,
	}
}
