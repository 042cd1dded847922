// Package chain asks EVM nodes questions, and takes none of their answers for more than it says.
package chain

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/big"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// Transport carries calls to a chain's nodes.
type Transport interface {
	// Do sets the outcome of every call. Sends reach a node in their order.
	Do(ctx context.Context, calls ...*Call)
	// Demote prefers other regions to that of the named endpoint, or of InUse.
	Demote(endpoint string)
	Troubles() []Trouble
}

// Client is one chain: its settings, and the way to its nodes.
type Client struct {
	*config.Chain
	Transport

	// decimals holds a uint8 for each token address.
	decimals sync.Map
	// historySuffices says that the last market needed no suggestion from the node.
	historySuffices atomic.Bool
	dataFee         dataFeeSearch
	// floor, if set, returns the least tip that the nodes are known to take.
	floor func() *big.Int
}

// Set holds the clients by their chain's name.
type Set map[string]*Client

// Names lists the chains in order.
func (s Set) Names() []string { return slices.Sorted(maps.Keys(s)) }

// Rules returns the chain's limits on replacing.
func (c *Client) Rules() lifecycle.Rules {
	return lifecycle.Rules{
		AfterBlocks:    c.ReplaceAfterBlocks,
		After:          c.ReplaceAfter,
		Ceiling:        c.MaxFee,
		MarketMultiple: c.MaxMarketMultiple,
	}
}

// Margin returns what the chain adds to estimates.
func (c *Client) Margin() fees.Margin {
	return fees.Margin{Percent: c.GasMarginPercent, MinGas: c.MinGasMargin}
}

// GasLimit adds the chain's margin to an estimate, within what a block holds.
func (c *Client) GasLimit(estimate hexutil.Uint64, head *Block) uint64 {
	return c.Margin().Limit(uint64(estimate), 0, uint64(head.GasLimit))
}

// ErrMissing is a null answer. It may come from a lagging node, so it proves nothing.
var ErrMissing = &Error{Class: NotReady, Message: "the node does not have it"}

// IsMissing reports whether an error stands for a null answer.
func IsMissing(err error) bool { return errors.Is(err, ErrMissing) }

func orMissing(err error) error { return cmp.Or[error](err, ErrMissing) }

// Answer is one call's value or error. A null is ErrMissing.
type Answer[T any] struct {
	Value T
	Err   error
}

// askEach makes one batch of calls to a method, with the parameters that params gives for each item.
func askEach[T, Item any](
	ctx context.Context, c *Client, method string, items []Item, params func(Item) []any,
) []Answer[T] {
	if len(items) == 0 {
		return nil
	}
	values := make([]*T, len(items))
	calls := make([]*Call, len(items))
	for i, item := range items {
		calls[i] = &Call{Method: method, Params: params(item), Result: &values[i]}
	}
	c.Do(ctx, calls...)
	answers := make([]Answer[T], len(items))
	for i, value := range values {
		if calls[i].Err != nil || value == nil {
			answers[i].Err = orMissing(calls[i].Err)
		} else {
			answers[i].Value = *value
		}
	}
	return answers
}

// Ask makes one call.
func Ask[T any](ctx context.Context, c *Client, method string, params ...any) (T, error) {
	answer := askEach[T](ctx, c, method, []struct{}{{}}, func(struct{}) []any { return params })[0]
	return answer.Value, answer.Err
}

// At says which block's state a question is about.
type At any

// Latest is whatever block the node that answers has last.
const Latest = "latest"

// AtHash ties an answer to one block, whichever node is behind the URL.
func AtHash(hash common.Hash) At { return map[string]common.Hash{"blockHash": hash} }

// Nonces returns how many transactions each account has had mined.
func (c *Client) Nonces(ctx context.Context, accounts []string, at At) []Answer[hexutil.Uint64] {
	return askEach[hexutil.Uint64](ctx, c, "eth_getTransactionCount", accounts, func(account string) []any {
		return []any{account, at}
	})
}

// NoncesAround returns an account's nonce before and after a block. Some nodes answer for the latest block whichever
// is named, so it also names one that does not exist, and believes nothing of a node that answers for that.
func (c *Client) NoncesAround(
	ctx context.Context, account string, block *Block,
) (before, after Answer[hexutil.Uint64]) {
	var b batch
	ask := func(hash common.Hash) *promise[hexutil.Uint64] {
		return enqueue[hexutil.Uint64](&b, "eth_getTransactionCount", account, AtHash(hash))
	}
	atParent, atBlock, atNone := ask(block.Parent), ask(block.Hash), ask(common.MaxHash)
	atNone.Optional = true
	b.send(ctx, c)
	before.Value, before.Err = atParent.get()
	after.Value, after.Err = atBlock.get()
	if nonce, err := atNone.get(); err == nil && nonce >= before.Value {
		before.Err, after.Err = ErrMissing, ErrMissing
	}
	return before, after
}

// Balances returns each account's wei.
func (c *Client) Balances(ctx context.Context, accounts []string, at At) ([]*big.Int, error) {
	balances := make([]*big.Int, len(accounts))
	params := func(account string) []any { return []any{account, at} }
	for i, answer := range askEach[hexutil.Big](ctx, c, "eth_getBalance", accounts, params) {
		if answer.Err != nil {
			return nil, answer.Err
		}
		balances[i] = answer.Value.ToInt()
	}
	return balances, nil
}
