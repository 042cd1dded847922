package books

import (
	"maps"
	"math/big"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Totals sums transactions exactly.
type Totals struct {
	sums *txmeshv1.Totals
	fees map[string]*big.Int
	// amounts are by chain, action and token.
	amounts map[[3]string]decimal.Decimal
}

// NewTotals has counted nothing.
func NewTotals() *Totals {
	return &Totals{
		sums:    &txmeshv1.Totals{States: map[string]uint64{}, Fees: map[string]string{}},
		fees:    map[string]*big.Int{},
		amounts: map[[3]string]decimal.Decimal{},
	}
}

// Add counts a transaction.
func (t *Totals) Add(r *lifecycle.Record) {
	tx := r.Transaction
	t.sums.Count++
	t.sums.States[lifecycle.Name(tx.State)]++
	if tx.TotalFeeIncomplete {
		t.sums.IncompleteFees++
	}
	if t.fees[tx.Chain] == nil {
		t.fees[tx.Chain] = new(big.Int)
	}
	t.fees[tx.Chain].Add(t.fees[tx.Chain], units.Stored(tx.TotalFeePaid))
	if tx.State != lifecycle.Succeeded {
		return
	}
	for _, m := range Movements(r) {
		if amount, err := decimal.NewFromString(m.Amount); err == nil {
			group := [3]string{tx.Chain, m.Action, m.Token}
			t.amounts[group] = t.amounts[group].Add(amount)
		}
	}
}

// Sums returns what has been counted.
func (t *Totals) Sums() *txmeshv1.Totals {
	for chain, fee := range t.fees {
		t.sums.Fees[chain] = fee.String()
	}
	t.sums.Amounts = nil
	inOrder := func(a, b [3]string) int { return slices.Compare(a[:], b[:]) }
	for _, group := range slices.SortedFunc(maps.Keys(t.amounts), inOrder) {
		t.sums.Amounts = append(t.sums.Amounts, &txmeshv1.AmountTotal{
			Chain:  group[0],
			Action: group[1],
			Token:  group[2],
			Amount: t.amounts[group].String(),
		})
	}
	return t.sums
}
