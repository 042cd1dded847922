package chain

import (
	"cmp"
	"context"
	"math/big"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/core/token"
)

// Survey is all that planning asks of the latest block. It costs one round trip.
type Survey struct {
	Accounts []string
	Stocks   []token.Stock
	Estimate []Message
	// InBulk says of the first messages whether each may be simulated by code at its sender's address, many in one call.
	// One that fails there costs a second round trip.
	InBulk []bool
}

// Findings answer a Survey, in its order.
type Findings struct {
	Accounts []Account
	// Stocks have ErrNoToken where the token keeps no such number.
	Stocks    []Answer[*big.Int]
	Estimates []Answer[hexutil.Uint64]
	// NoBulk means that the node does not simulate in bulk.
	NoBulk bool
}

// Account is an address's count of mined transactions and its wei, or else zeros and an error.
type Account struct {
	Nonce   uint64
	Balance *big.Int
	Err     error
}

// Survey asks one.
func (c *Client) Survey(ctx context.Context, survey Survey) (findings Findings) {
	var b batch
	nonces := enqueueEach[hexutil.Uint64](&b, "eth_getTransactionCount", survey.Accounts)
	balances := enqueueEach[hexutil.Big](&b, "eth_getBalance", survey.Accounts)
	stocks := make([]*promise[hexutil.Bytes], len(survey.Stocks))
	for i, stock := range survey.Stocks {
		stocks[i] = enqueue[hexutil.Bytes](&b, "eth_call", Message{To: stock.Contract, Data: stock.Call()}, Latest)
	}
	estimates := enqueueEstimates(&b, survey.Estimate, survey.InBulk)
	b.send(ctx, c)
	for i := range survey.Accounts {
		nonce, nonceErr := nonces[i].get()
		balance, balanceErr := balances[i].get()
		account := Account{Nonce: uint64(nonce), Balance: balance.ToInt(), Err: cmp.Or(nonceErr, balanceErr)}
		findings.Accounts = append(findings.Accounts, account)
	}
	for _, stock := range stocks {
		number, err := asNumber(stock.get())
		findings.Stocks = append(findings.Stocks, Answer[*big.Int]{Value: number, Err: err})
	}
	findings.Estimates, findings.NoBulk = estimates.get(ctx, c)
	return findings
}

// enqueueEach asks about each item at the latest block.
func enqueueEach[T, Item any](b *batch, method string, items []Item) []*promise[T] {
	promises := make([]*promise[T], len(items))
	for i, item := range items {
		promises[i] = enqueue[T](b, method, item, Latest)
	}
	return promises
}
