package fees

import (
	"math/big"
	"slices"
)

// Speed picks a percentile of recent tips.
type Speed int

// The speeds, in the order of Percentiles.
const (
	Slow Speed = iota
	Standard
	Fast
)

// Speeds are the names that requests use.
var Speeds = map[string]Speed{"slow": Slow, "standard": Standard, "fast": Fast}

// Percentiles of each block's tips stand for slow, standard and fast.
var Percentiles = [3]float64{10, 50, 90}

// Market is what inclusion costs now.
type Market struct {
	// Base is the next block's base fee, or zero on a chain without one.
	Base   *big.Int
	Tips   [3]*big.Int
	Legacy bool
	Data   DataPrice
	// Free means that the chain includes transactions that pay nothing.
	Free bool
	// Floor is nil unless the tips have been raised to one.
	Floor *big.Int
}

// MedianTips reduces the percentiles of recent blocks, which must not be empty, to one tip for each speed.
// The median keeps one block, such as the one with our own replacement, from moving the market.
func MedianTips(blocks [][3]*big.Int) (tips [3]*big.Int) {
	for speed := range tips {
		column := make([]*big.Int, len(blocks))
		for i, block := range blocks {
			column[i] = block[speed]
		}
		slices.SortFunc(column, (*big.Int).Cmp)
		tips[speed] = column[(len(column)-1)/2]
	}
	return tips
}

// SpreadTips makes three tips of a node's single suggestion.
func SpreadTips(suggested *big.Int) [3]*big.Int {
	return [3]*big.Int{suggested, Raise(suggested, 10), Raise(suggested, 25)}
}

// Price is the offer for a speed. Its cap outlasts a doubling of the base fee; a legacy price is paid in
// full, so it allows for one block's rise only.
func (m Market) Price(speed Speed) Fees {
	if m.Free {
		return Fees{Cap: new(big.Int), Tip: new(big.Int)}
	}
	// Other pools refuse a tip of zero.
	tip := Max(m.Tips[speed], big.NewInt(1))
	if m.Legacy {
		price := new(big.Int).Rsh(m.Base, 3)
		price.Add(price, m.Base).Add(price, tip)
		return Fees{Cap: price, Tip: price}
	}
	feeCap := new(big.Int).Lsh(m.Base, 1)
	return Fees{Cap: feeCap.Add(feeCap, tip), Tip: tip}
}

// Least is the fee cap below which nothing is being included.
func (m Market) Least() *big.Int {
	if m.Legacy {
		return new(big.Int).Add(m.Base, m.Tips[Slow])
	}
	if m.Floor != nil {
		return Max(m.Base, m.Floor)
	}
	return m.Base
}

// Outbids reports whether even the slow part of the market pays more than offer would.
func (m Market) Outbids(offer Fees) bool {
	paid := Min(offer.Tip, new(big.Int).Sub(offer.Cap, m.Base))
	return paid.Cmp(m.Tips[Slow]) < 0
}
