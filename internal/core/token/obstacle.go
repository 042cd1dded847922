package token

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var kindOfMeasure = map[Measure]string{
	Paused:          calldata.KindPaused,
	Balance:         calldata.KindBalance,
	Allowance:       calldata.KindAllowance,
	MinterAllowance: calldata.KindAllowance,
}

// Pause is the draw that stands for a token not being paused.
func Pause(contract string) Draw {
	return Draw{Stock{Contract: contract, Measure: Paused}, new(big.Int)}
}

// Needs returns all that the action which reverted depends on: the record's own, or its sequence's step.
func Needs(r *recordpb.Record, signer string, revert *txmeshv1.Failure) []Draw {
	part := r
	if parts := Split(r); r.Sequence != nil && revert.Step != nil && int(*revert.Step) < len(parts) {
		part = parts[*revert.Step]
	}
	if part.Token == nil {
		return nil
	}
	return append([]Draw{Pause(part.Token.Contract)}, DrawsOf(part, Caller(r, signer))...)
}

// arithmetic is how a token reverts that checks nothing before it subtracts.
var arithmetic = regexp.MustCompile(`(?i)(over|under)flow`)

// Diagnose returns the kind of a revert that names no cause, by the token's numbers. Has returns nil for one that is
// not known.
func Diagnose(r *recordpb.Record, signer string, revert *txmeshv1.Failure, has func(Stock) *big.Int) string {
	underflowed := arithmetic.MatchString(revert.Detail)
	if revert.Kind != "" || (revert.ErrorName != "" && !underflowed) {
		return revert.Kind
	}
	for _, draw := range Needs(r, signer, revert) {
		switch number := has(draw.Stock); {
		case number == nil:
		case draw.Measure == Paused:
			if number.Sign() > 0 {
				return calldata.KindPaused
			}
		case draw.Measure == Allowance && !underflowed && r.Transaction.Request.GetTransfer() == nil:
			// Many tokens have no function to burn from a holder, which reverts without a word too.
		case number.Cmp(draw.Amount) < 0:
			return kindOfMeasure[draw.Measure]
		}
	}
	return ""
}

// Lacking returns the draw that a revert is about, if waiting can mend it: a pause, an allowance, or the balance of
// one of our keys. With no signer, the draw leaves the key's address empty.
func Lacking(
	r *recordpb.Record, signer string, revert *txmeshv1.Failure, ours func(address string) bool,
) (Draw, bool) {
	for _, draw := range Needs(r, signer, revert) {
		if kindOfMeasure[draw.Measure] == revert.Kind {
			return draw, draw.Measure != Balance || draw.Owner == "" || ours(draw.Owner)
		}
	}
	return Draw{}, false
}

// AllowedBy reports whether a reading of the draw's stock, which is nil if there is none, has nothing against it.
func (d Draw) AllowedBy(number *big.Int) bool {
	switch {
	case number == nil:
		return false
	case d.Measure == Paused:
		return number.Sign() == 0
	}
	return number.Cmp(d.Amount) >= 0
}

// Describe says what is wrong with a stock of a token that has this name. It gives no number, as those change.
func (s Stock) Describe(name string) string {
	const anyKey = "each signing key"
	switch s.Measure {
	case Balance:
		return fmt.Sprintf("%s has too little %s", cmp.Or(s.Owner, anyKey), name)
	case Allowance:
		return fmt.Sprintf("the allowance of %s that %s gives %s is too low", name, s.Owner, cmp.Or(s.Spender, anyKey))
	case MinterAllowance:
		return fmt.Sprintf("the allowance of %s to mint %s is too low", cmp.Or(s.Owner, anyKey), name)
	default:
		return name + " is paused"
	}
}
