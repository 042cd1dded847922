package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// Charge is what one transaction takes of one daily cap, in whole tokens or coins.
type Charge struct {
	// Counter names what is counted, and Rule is the cap's key in the settings.
	Counter, Rule string
	Amount, Limit decimal.Decimal
}

// Add returns a day's total with an amount more, unless that passes the cap. An empty total is zero.
func (c Charge) Add(total string, amount decimal.Decimal) (string, error) {
	before, _ := decimal.NewFromString(total)
	sum := before.Add(amount)
	if amount.IsPositive() && sum.GreaterThan(c.Limit) {
		return total, fmt.Errorf("%s: it would make %s today, and the limit is %s", c.Rule, sum, c.Limit)
	}
	return sum.String(), nil
}

// Merge adds charges to those that have each counter once.
func Merge(charges, more []Charge) []Charge {
	for _, charge := range more {
		if i := slices.IndexFunc(charges, func(c Charge) bool { return c.Counter == charge.Counter }); i >= 0 {
			charges[i].Amount = charges[i].Amount.Add(charge.Amount)
		} else {
			charges = append(charges, charge)
		}
	}
	return charges
}

// Today returns the day that counts are for. A replica whose clock is behind must not open yesterday again.
func Today(stored string, now time.Time) string { return max(stored, now.UTC().Format(time.DateOnly)) }

// Charges returns what a try that has passed Check takes of its key's daily caps, with each counter once.
func (r Rules) Charges(lane string, try *recordpb.Try) (charges []Charge) {
	if r.chain == nil {
		return nil
	}
	tx := Unsigned(try, nil, 0)
	parts := r.steps(tx)
	if parts == nil {
		parts = []*types.Transaction{tx}
	}
	coins, tokens := decimal.Zero, map[string]decimal.Decimal{}
	for _, part := range parts {
		coins = coins.Add(decimal.NewFromBigInt(part.Value(), -18))
		if part.To() == nil {
			continue
		}
		if contract, amount, err := r.call(part); err == nil {
			tokens[contract.Address] = tokens[contract.Address].Add(decimal.NewFromBigInt(amount, -int32(contract.Decimals)))
		}
	}
	if limit := r.chain.MaxValuePerDay; limit != nil && coins.IsPositive() {
		charges = append(charges, Charge{lane, r.path + ".max-value-per-day", coins, decimal.NewFromBigInt(limit, -18)})
	}
	for _, contract := range r.chain.Contracts {
		if amount := tokens[contract.Address]; contract.LimitPerDay != nil && amount.IsPositive() {
			charges = append(charges, Charge{
				Counter: lane + "." + contract.Address,
				Rule:    r.path + ".contracts." + contract.Name + ".max-amount-per-day",
				Amount:  amount,
				Limit:   decimal.NewFromBigInt(contract.LimitPerDay, -int32(contract.Decimals)),
			})
		}
	}
	return charges
}
