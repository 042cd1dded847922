package fees

import (
	"math/big"
	"time"
)

const (
	// A floor halves after floorHolds. Each time that it proves to have fallen too soon, it holds twice as long.
	floorHolds   = time.Minute
	maxDoublings = 5
	// floorHalvings is how often a floor halves before it is forgotten.
	floorHalvings = 12
	// smallTip is one below which a guess rises by more than doubling, since no chain's minimum is a few wei.
	smallTip = 10_000_000
)

// Floor is the least tip that a chain's nodes were found to take, where recent blocks suggest less. The zero value is
// none.
type Floor struct {
	Tip       *big.Int
	LearnedAt time.Time
	// Confirmations counts how often in a row it was learned again after it had decayed.
	Confirmations uint32
}

func (f Floor) halvings(now time.Time) time.Duration {
	return max(now.Sub(f.LearnedAt), 0) / (floorHolds << min(f.Confirmations, maxDoublings))
}

// At returns the floor as it has decayed by a time, or zero.
func (f Floor) At(now time.Time) *big.Int {
	if f.Tip == nil || f.halvings(now) >= floorHalvings {
		return new(big.Int)
	}
	return new(big.Int).Rsh(f.Tip, uint(f.halvings(now)))
}

// Raised returns the floor after a node has been found to want a tip.
func (f Floor) Raised(tip *big.Int, now time.Time) Floor {
	next := Floor{Tip: tip, LearnedAt: now}
	if f.At(now).Sign() > 0 {
		next.Confirmations = min(f.Confirmations+uint32(min(f.halvings(now), 1)), maxDoublings)
	}
	return next
}

// Above raises the market's tips to a floor.
func (m Market) Above(floor *big.Int) Market {
	if floor.Sign() == 0 {
		return m
	}
	m.Floor, m.Free = floor, false
	for speed, tip := range m.Tips {
		m.Tips[speed] = Max(tip, floor)
	}
	return m
}

// Underbid is an offer that a node refused as too low, and what the node said.
type Underbid struct {
	Offer Fees
	Gas   uint64
	Words string
	// Suggested has the tips that the node suggests.
	Suggested []*big.Int
}

// WantedTip returns the floor that a refusal shows: the one that it names, or else the least that the node suggests,
// or else a guess. A number above the ceiling is taken for something else than a price. It returns nil if the offer
// was short of the base fee, or of what the market now offers anyway.
func (m Market) WantedTip(u Underbid, ceiling *big.Int) *big.Int {
	refused := u.Offer.Tip
	if m.Legacy {
		refused = new(big.Int).Sub(u.Offer.Cap, m.Base)
	}
	if u.Offer.Cap.Cmp(m.Base) < 0 || blamesBaseFee(u.Words) || refused.Cmp(m.Tips[Slow]) < 0 {
		return nil
	}
	if named, isTip := namedMinimum(u.Words, u.Gas); named != nil && named.Cmp(ceiling) <= 0 {
		if !isTip {
			named = new(big.Int).Sub(named, m.Base)
		}
		if named.Cmp(refused) > 0 {
			return named
		}
	}
	var wanted *big.Int
	for _, tip := range u.Suggested {
		if tip.Cmp(refused) > 0 && (wanted == nil || tip.Cmp(wanted) < 0) {
			wanted = tip
		}
	}
	if wanted == nil {
		wanted = Raise(refused, 100)
		if refused.Cmp(big.NewInt(smallTip)) < 0 {
			wanted = Raise(refused, 1500)
		}
	}
	// A node that refuses everything must not take every payment to the ceiling. One can still climb there alone.
	wanted = Min(wanted, new(big.Int).Rsh(ceiling, 2))
	if wanted.Cmp(refused) <= 0 {
		return nil
	}
	return wanted
}
