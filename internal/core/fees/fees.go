// Package fees is the arithmetic of gas limits and prices. Amounts are wei per gas.
package fees

import (
	"math/big"
	"slices"
)

// MinBumpPercent is how much more a pool wants, on both fields, to replace a transaction.
const MinBumpPercent = 10

// Fees is an offer. On a legacy chain both fields are the gas price.
type Fees struct {
	Cap *big.Int
	Tip *big.Int
}

// Raise returns n plus percent, rounded up, and at least n plus one: a tip of 0 or 1 must rise too.
func Raise(n *big.Int, percent uint64) *big.Int {
	raised := new(big.Int).Mul(n, new(big.Int).SetUint64(100+percent))
	raised.Add(raised, big.NewInt(99)).Div(raised, big.NewInt(100))
	return Max(raised, new(big.Int).Add(n, big.NewInt(1)))
}

// Bump returns fees that a pool accepts in place of old: percent higher and no lower than target, as far
// as ceiling allows. It reports false if even the least that a pool accepts would pass ceiling.
func Bump(old, target Fees, percent uint64, ceiling *big.Int) (Fees, bool) {
	if Raise(old.Cap, MinBumpPercent).Cmp(ceiling) > 0 {
		return Fees{}, false
	}
	percent = max(percent, MinBumpPercent)
	wanted := Fees{Cap: Max(Raise(old.Cap, percent), target.Cap), Tip: Max(Raise(old.Tip, percent), target.Tip)}
	return wanted.Under(ceiling), true
}

// Under lowers the fees to a ceiling. An offer that is too near it to be replaced can never have its tip raised,
// so it tips at least a sixteenth of its cap: a small tip would jam the lane long after a spike had passed.
func (f Fees) Under(ceiling *big.Int) Fees {
	feeCap, tip := Min(f.Cap, ceiling), f.Tip
	if Raise(feeCap, MinBumpPercent).Cmp(ceiling) > 0 {
		tip = Max(tip, new(big.Int).Rsh(feeCap, 4))
	}
	return Fees{Cap: feeCap, Tip: Min(tip, feeCap)}
}

// Cost is the most that a transaction can take from its sender, apart from an L1 data fee.
func Cost(gas uint64, feeCap, value *big.Int) *big.Int {
	cost := new(big.Int).SetUint64(gas)
	return cost.Mul(cost, feeCap).Add(cost, value)
}

// maxTransactionGas is the cap of EIP-7825. A margin must not push a transaction that fits over it.
const maxTransactionGas = 1 << 24

// Margin is what is added to an estimate, since state changes between estimate and inclusion.
type Margin struct {
	Percent uint64
	MinGas  uint64
}

// Limit returns the gas limit for an estimate: with the margin, and atLeast, as far as a block allows.
func (m Margin) Limit(estimate, atLeast, blockLimit uint64) uint64 {
	limit := max(estimate+max(estimate*m.Percent/100, m.MinGas), atLeast)
	if estimate <= maxTransactionGas {
		limit = min(limit, maxTransactionGas)
	}
	return max(estimate, min(limit, blockLimit))
}

// Max returns the greater argument itself.
func Max(a, b *big.Int) *big.Int {
	if a.Cmp(b) >= 0 {
		return a
	}
	return b
}

// Min returns the lesser argument itself.
func Min(a, b *big.Int) *big.Int {
	if a.Cmp(b) <= 0 {
		return a
	}
	return b
}

// Divide splits a total by weights into shares that add up to it exactly. If all weights are 0, the shares are alike.
func Divide(total *big.Int, weights []uint64) []*big.Int {
	var all uint64
	for _, weight := range weights {
		all += weight
	}
	if all == 0 && len(weights) > 0 {
		return Divide(total, slices.Repeat([]uint64{1}, len(weights)))
	}
	shares, given := make([]*big.Int, len(weights)), new(big.Int)
	var soFar uint64
	for i, weight := range weights {
		soFar += weight
		due := new(big.Int).Mul(total, new(big.Int).SetUint64(soFar))
		due.Div(due, new(big.Int).SetUint64(all))
		shares[i], given = new(big.Int).Sub(due, given), due
	}
	return shares
}

// PackGas is the most gas that a pack is signed for. A builder takes a transaction only while the block has room for
// all of its limit.
func PackGas(blockLimit uint64) uint64 { return min(blockLimit/5, maxTransactionGas) }
