package chain

import (
	"context"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/core/fees"
)

// oracleBlocks is how many recent blocks set the price.
const oracleBlocks = 20

type feeHistory struct {
	BaseFees []*hexutil.Big   `json:"baseFeePerGas"`
	Fullness []float64        `json:"gasUsedRatio"`
	Rewards  [][]*hexutil.Big `json:"reward"`
}

// HeadAndMarket returns the latest block, and what inclusion costs after it, as a rule in one round trip.
func (c *Client) HeadAndMarket(ctx context.Context) (*Block, fees.Market, error) {
	var b batch
	latest := enqueue[Block](&b, "eth_getBlockByNumber", Latest, false)
	prices := c.askPrices(&b)
	b.send(ctx, c)
	head, err := usable(latest.get())
	if err != nil {
		return nil, fees.Market{}, err
	}
	market, err := c.readPrices(ctx, head, prices)
	return head, market, err
}

// Market prices inclusion from the tips in recent blocks. Where those are empty, or the node has no fee
// history, the node's own suggestion stands in.
func (c *Client) Market(ctx context.Context, head *Block) (fees.Market, error) {
	var b batch
	prices := c.askPrices(&b)
	b.send(ctx, c)
	return c.readPrices(ctx, head, prices)
}

// prices are the calls that a market is made of.
type prices struct {
	history *promise[feeHistory]
	dataFee func() (fees.DataPrice, error)
	// price and tip are the node's suggestions, and nil unless they were asked for.
	price, tip *promise[hexutil.Big]
}

func (c *Client) askPrices(b *batch) *prices {
	p := &prices{history: enqueue[feeHistory](b, "eth_feeHistory", hexutil.Uint64(oracleBlocks), Latest, fees.Percentiles)}
	p.dataFee = c.dataFee.ask(b)
	if !c.historySuffices.Load() {
		p.askSuggestion(b)
	}
	return p
}

func (p *prices) askSuggestion(b *batch) {
	p.price = enqueue[hexutil.Big](b, "eth_gasPrice")
	p.tip = enqueue[hexutil.Big](b, "eth_maxPriorityFeePerGas")
}

func (c *Client) readPrices(ctx context.Context, head *Block, p *prices) (market fees.Market, err error) {
	market = fees.Market{Base: new(big.Int), Legacy: c.Legacy || head.BaseFee == nil}
	if market.Data, err = p.dataFee(); err != nil {
		return market, err
	}
	if history, _ := p.history.get(); head.BaseFee != nil {
		market.Base = history.nextBaseFee(head)
	}
	if market.Tips, market.Free, err = c.tips(ctx, head, market.Base, p); err != nil {
		return market, err
	}
	if c.floor != nil {
		market = market.Above(c.floor())
	}
	return market, nil
}

// tips also reports whether gas is free: there is no base fee, and nobody tips or the node asks for no tip.
func (c *Client) tips(ctx context.Context, head *Block, base *big.Int, p *prices) ([3]*big.Int, bool, error) {
	history, _ := p.history.get()
	// One or two blocks are too few to outvote an odd one.
	if samples := history.samples(); len(samples) >= 3 {
		tips := fees.MedianTips(samples)
		free := base.Sign() == 0 && tips[fees.Fast].Sign() == 0
		if free || tips[fees.Standard].Sign() > 0 {
			c.historySuffices.Store(true)
			return tips, free, nil
		}
	}
	c.historySuffices.Store(false)
	tip, err := c.suggestedTip(ctx, head, base, p)
	if err != nil {
		return [3]*big.Int{}, false, err
	}
	return fees.SpreadTips(tip), base.Sign() == 0 && tip.Sign() == 0, nil
}

func (c *Client) suggestedTip(ctx context.Context, head *Block, base *big.Int, p *prices) (*big.Int, error) {
	if p.price == nil {
		var b batch
		p.askSuggestion(&b)
		b.send(ctx, c)
	}
	price, err := p.price.get()
	if err != nil {
		return nil, fmt.Errorf("the gas price: %w", err)
	}
	if tip, err := p.tip.get(); err == nil && head.BaseFee != nil && price.ToInt().Sign() > 0 {
		return tip.ToInt(), nil
	}
	return fees.Max(new(big.Int).Sub(price.ToInt(), base), new(big.Int)), nil
}

func (h feeHistory) nextBaseFee(head *Block) *big.Int {
	if n := len(h.BaseFees); n > 0 && h.BaseFees[n-1] != nil {
		return h.BaseFees[n-1].ToInt()
	}
	return head.BaseFee.ToInt()
}

// samples returns the percentiles of each block that is not empty.
func (h feeHistory) samples() (samples [][3]*big.Int) {
	for i, tips := range h.Rewards {
		used := i < len(h.Fullness) && h.Fullness[i] > 0
		if used && len(tips) == 3 && !slices.Contains(tips, nil) {
			samples = append(samples, [3]*big.Int{tips[0].ToInt(), tips[1].ToInt(), tips[2].ToInt()})
		}
	}
	return samples
}
