package explain

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
)

var lacks = map[string]string{
	calldata.KindPaused:    "the token is paused",
	calldata.KindBlocked:   "an address is blocked",
	calldata.KindBalance:   "a balance is too low",
	calldata.KindAllowance: "an allowance is too low",
	calldata.KindRole:      "the key lacks a role",
}

// revert leaves out the contract's own words, which the failure has.
func revert(r *lifecycle.Record) string {
	failure, words := r.Transaction.Failure, "it reverted"
	if failure.Step != nil {
		words = fmt.Sprintf("its step %d reverted", uint64(*failure.Step)+1)
	}
	if lack := lacks[failure.Kind]; lack != "" {
		words += " as " + lack
	}
	amounts, symbol := ErrorAmounts(r)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		parts = append(parts, strings.TrimSpace(name+" "+amounts[name]+" "+symbol))
	}
	if len(parts) > 0 {
		words += " (" + strings.Join(parts, ", ") + ")"
	}
	return words
}

// ErrorAmounts returns the amounts of a revert for a balance or an allowance in whole tokens, and the token's name if
// the request has it.
func ErrorAmounts(r *lifecycle.Record) (amounts map[string]string, symbol string) {
	failure := r.Transaction.Failure
	if failure.GetKind() != calldata.KindBalance && failure.GetKind() != calldata.KindAllowance {
		return nil, ""
	}
	movements := books.Movements(r)
	if int(failure.GetStep()) >= len(movements) || (len(movements) > 1 && failure.Step == nil) {
		return nil, ""
	}
	failed := movements[failure.GetStep()]
	decimals, known := decimalsOf(r, failed)
	if !known {
		return nil, ""
	}
	amounts = map[string]string{}
	for name, value := range failure.ErrorArgs {
		if base, isNumber := new(big.Int).SetString(value, 10); isNumber && name != "message" {
			amounts[name] = units.Whole(base, decimals)
		}
	}
	return amounts, failed.Token
}

// decimalsOf asks no chain: a token action has its amount in both units.
func decimalsOf(r *lifecycle.Record, m books.Movement) (decimals uint8, known bool) {
	if m.Token == "" {
		stored, known := r.Decimals[m.To]
		return uint8(stored), known
	}
	whole, err := decimal.NewFromString(m.Amount)
	if err != nil || whole.IsZero() {
		return 0, false
	}
	return uint8(len(m.BaseUnits) - whole.NumDigits() - int(whole.Exponent())), true
}
