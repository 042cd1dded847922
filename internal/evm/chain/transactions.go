package chain

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
)

// Message is a call to simulate. It names no fees, so an empty key can simulate too.
type Message struct {
	From  string         `json:"from,omitempty"`
	To    string         `json:"to,omitempty"`
	Value *hexutil.Big   `json:"value,omitempty"`
	Data  hexutil.Bytes  `json:"data,omitempty"`
	Gas   hexutil.Uint64 `json:"gas,omitempty"`

	AccessList types.AccessList `json:"accessList,omitempty"`
}

// MessageOf returns what a try does, within gas if that is not zero.
func MessageOf(try *recordpb.Try, gas uint64) Message {
	message := Message{From: try.Signer, To: try.To, Data: try.Data, Gas: hexutil.Uint64(gas)}
	message.AccessList = accesslist.Stored(try.AccessList)
	if value := units.Stored(try.Value); value.Sign() > 0 {
		message.Value = (*hexutil.Big)(value)
	}
	return message
}

// RevertingSelfCallGas stands in for an estimate where a delegated account reverts a call to itself, which spends
// the nonce all the same.
const RevertingSelfCallGas = 200_000

// Estimate simulates each message on the latest block, and returns the gas that it needs.
func (c *Client) Estimate(ctx context.Context, messages ...Message) []Answer[hexutil.Uint64] {
	return askEach[hexutil.Uint64](ctx, c, "eth_estimateGas", messages, func(m Message) []any {
		return []any{m, Latest}
	})
}

// Simulate returns what a message returns.
func (c *Client) Simulate(ctx context.Context, message Message, at At) ([]byte, error) {
	return Ask[hexutil.Bytes](ctx, c, "eth_call", message, at)
}

// SimulateEach is Simulate for a batch.
func (c *Client) SimulateEach(ctx context.Context, messages []Message, at At) []Answer[hexutil.Bytes] {
	return askEach[hexutil.Bytes](ctx, c, "eth_call", messages, func(m Message) []any { return []any{m, at} })
}

// Send broadcasts signed transactions in order. It returns the head that the node had just before, and the
// calls with their outcomes; it has no outcomes if the head is unknown.
func (c *Client) Send(ctx context.Context, signed [][]byte) (uint64, []*Call, error) {
	var head *hexutil.Uint64
	calls := []*Call{{Method: "eth_blockNumber", Result: &head}}
	for _, data := range signed {
		calls = append(calls, &Call{Method: methodSend, Params: []any{hexutil.Bytes(data)}})
	}
	c.Do(ctx, calls...)
	if head == nil {
		return 0, nil, orMissing(calls[0].Err)
	}
	return uint64(*head), calls[1:], nil
}

// Has asks whether the node knows each transaction.
func (c *Client) Has(ctx context.Context, hashes []string) []Answer[bool] {
	answers := make([]Answer[bool], len(hashes))
	params := func(hash string) []any { return []any{hash} }
	for i, answer := range askEach[struct{}](ctx, c, "eth_getTransactionByHash", hashes, params) {
		answers[i].Value = answer.Err == nil
		if !IsMissing(answer.Err) {
			answers[i].Err = answer.Err
		}
	}
	return answers
}

// ErrNoToken means that the address has no code, or none that answers as an ERC-20 does.
var ErrNoToken = errors.New("no ERC-20 contract answers at its address")

func (c *Client) readWord(ctx context.Context, contract string, data []byte, at At) (*big.Int, error) {
	return asNumber(c.Simulate(ctx, Message{To: contract, Data: data}, at))
}

// asNumber reads the outcome of a call that returns one number.
func asNumber(word []byte, err error) (*big.Int, error) {
	if ClassOf(err) == Reverted || (err == nil && len(word) < 32) {
		return nil, ErrNoToken
	}
	if err != nil {
		return nil, err
	}
	return new(big.Int).SetBytes(word[:32]), nil
}

// Decimals asks a token for its decimals, once.
func (c *Client) Decimals(ctx context.Context, contract string) (uint8, error) {
	if known, ok := c.decimals.Load(contract); ok {
		return known.(uint8), nil
	}
	word, err := c.readWord(ctx, contract, token.DecimalsCall(), Latest)
	if err != nil {
		return 0, err
	}
	if word.BitLen() > 8 {
		return 0, ErrNoToken
	}
	c.decimals.Store(contract, uint8(word.Uint64()))
	return uint8(word.Uint64()), nil
}

// TokenBalance returns a holder's base units, and the same as whole tokens.
func (c *Client) TokenBalance(ctx context.Context, contract, holder string, at At) (*big.Int, string, error) {
	balance, err := c.readWord(ctx, contract, token.BalanceCall(holder), at)
	if err != nil {
		return nil, "", err
	}
	decimals, err := c.Decimals(ctx, contract)
	return balance, units.Whole(balance, decimals), err
}

// CheckGas fails as a node would if a gas limit is under the estimate, or over what a block holds.
func CheckGas(estimate, limit, blockGas uint64) error {
	if limit > blockGas || limit < estimate {
		const format = "it needs %d gas, has a limit of %d, and a block holds %d"
		return &Error{Class: Invalid, Message: fmt.Sprintf(format, estimate, limit, blockGas)}
	}
	return nil
}

// HasRole asks a contract that has OpenZeppelin's roles whether an account has one. With an error it reports false.
func (c *Client) HasRole(ctx context.Context, contract string, role common.Hash, account common.Address) (bool, error) {
	data, _ := contracts.Token().ABI.Pack("hasRole", role, account) // These types always pack.
	word, err := c.Simulate(ctx, Message{To: contract, Data: data}, Latest)
	return common.BytesToHash(word) == common.Hash{31: 1}, err
}
