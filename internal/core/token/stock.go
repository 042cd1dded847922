package token

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
)

// Measure is a sort of number that a token keeps.
type Measure int

// The measures. Only some tokens have the last two.
const (
	Balance Measure = iota + 1
	Allowance
	// MinterAllowance is what a minter may still issue, as USDC has it.
	MinterAllowance
	// Paused is 1 while nothing may move.
	Paused
)

// Stock is one number of one token, on which it depends whether an action can go.
type Stock struct {
	Contract string
	Measure  Measure
	// Owner is the holder or the minter, and Spender is set for an allowance.
	Owner, Spender string
}

// Call is the calldata that reads the stock.
func (s Stock) Call() []byte {
	switch s.Measure {
	case Balance:
		return BalanceCall(s.Owner)
	case Allowance:
		return slices.Concat(selector("allowance(address,address)"), word(s.Owner).Bytes(), word(s.Spender).Bytes())
	case MinterAllowance:
		return append(selector("minterAllowance(address)"), word(s.Owner).Bytes()...)
	default:
		return selector("paused()")
	}
}

// WithoutKey puts a pin, which may be empty, in the place of a signer. An empty address stands for any signing key.
func (s Stock) WithoutKey(signer, pin string) Stock {
	switch signer {
	case s.Spender:
		s.Spender = pin
	case s.Owner:
		s.Owner = pin
	}
	return s
}

// DependsOnKey reports whether each signing key has a stock of its own in this one's place.
func (s Stock) DependsOnKey() bool {
	return s.Measure != Paused && (s.Owner == "" || (s.Measure == Allowance && s.Spender == ""))
}

// Draw is what a transaction takes from a stock.
type Draw struct {
	Stock
	Amount *big.Int
}

// Caller returns who calls a record's tokens when a key signs it.
func Caller(r *recordpb.Record, signer string) string {
	if r.Sequence != nil {
		return r.Sequence.Executor
	}
	return signer
}

// NamesHolder reports whether a function that burns can take another's tokens than the caller's.
func NamesHolder(function string) bool {
	_, parameters, _ := strings.Cut(function, "(")
	return strings.Contains(parameters, "address")
}

// DrawsOf returns what one action takes, such as a part that Split gives. An allowance is among it also where the
// caller's role needs none.
func DrawsOf(part *recordpb.Record, caller string) []Draw {
	if part.Token == nil {
		return nil
	}
	request, amount := part.Transaction.Request, units.Stored(part.Token.Amount)
	draw := func(measure Measure, owner, spender string) Draw {
		return Draw{Stock{part.Token.Contract, measure, owner, spender}, amount}
	}
	if request.GetIssue() != nil {
		return []Draw{draw(MinterAllowance, caller, "")}
	}
	holder, _ := parties(request, caller)
	if holder == caller {
		return []Draw{draw(Balance, holder, "")}
	}
	return []Draw{draw(Balance, holder, ""), draw(Allowance, holder, caller)}
}

// Draws returns how much a record needs of each stock when a key signs it. What an earlier step of a sequence has paid
// to a holder is not needed of that holder's balance.
func Draws(r *recordpb.Record, signer string) (draws []Draw) {
	if r.Pack != nil {
		return packDraws(r)
	}
	if r.Sequence == nil {
		return DrawsOf(r, signer)
	}
	taken := map[Stock]*big.Int{}
	take := func(stock Stock, amount *big.Int) *big.Int {
		if taken[stock] == nil {
			taken[stock] = new(big.Int)
		}
		return taken[stock].Add(taken[stock], amount)
	}
	for _, part := range Split(r) {
		for _, draw := range DrawsOf(part, r.Sequence.Executor) {
			needed := new(big.Int).Set(take(draw.Stock, draw.Amount))
			switch i := slices.IndexFunc(draws, func(d Draw) bool { return d.Stock == draw.Stock }); {
			case i < 0 && needed.Sign() > 0:
				draws = append(draws, Draw{draw.Stock, needed})
			case i >= 0 && needed.Cmp(draws[i].Amount) > 0:
				draws[i].Amount = needed
			}
		}
		if _, to := parties(part.Transaction.Request, ""); to != "" {
			paid := units.Stored(part.Token.Amount)
			take(Stock{Contract: part.Token.Contract, Measure: Balance, Owner: to}, paid.Neg(paid))
		}
	}
	return draws
}

// Available returns the most that many actions like one can move together, given the numbers of the stocks that it
// draws on with each key. It is nil if none limits them. Passed says that the action's simulation did.
func Available(numbers map[Stock]*big.Int, amount *big.Int, passed bool) (most *big.Int) {
	totals := map[Measure]*big.Int{}
	for stock, number := range numbers {
		totals[stock.Measure] = new(big.Int).Add(cmp.Or(totals[stock.Measure], new(big.Int)), number)
	}
	for measure, total := range totals {
		waived := measure == Allowance && total.Cmp(amount) < 0 && (passed || isLess(totals[Balance], amount))
		if measure != Paused && !waived && (most == nil || total.Cmp(most) < 0) {
			most = total
		}
	}
	return most
}

func isLess(number, than *big.Int) bool { return number != nil && number.Cmp(than) < 0 }

// Supply is a stock as it was read, and what is promised from it.
type Supply struct {
	// Has is nil if it is not known.
	Has *big.Int
	// Unlimited means that the token has no such stock, or does not hold this caller to it.
	Unlimited bool
	// InFlight is what planned transactions take that the reading may not show. Reserved is kept for the mints of
	// debits that are out.
	InFlight, Reserved big.Int
}

// Shortage is why a supply does not cover a draw.
type Shortage int

// The shortages.
const (
	Covered Shortage = iota
	// TakenInFlight ends by itself, once those transactions are mined or have ended.
	TakenInFlight
	// TakenByDebits can last for days.
	TakenByDebits
)

// Covers judges a draw whose simulation has passed, so that only what others will take can be against it. With
// reserved, it is itself one for which the supply is kept.
func (s *Supply) Covers(amount *big.Int, reserved bool) Shortage {
	others := new(big.Int).Set(&s.InFlight)
	if !reserved {
		others.Add(others, &s.Reserved)
	}
	switch {
	case s.Unlimited || others.Sign() == 0:
		return Covered
	case s.Has == nil:
		return TakenInFlight
	case s.Has.Cmp(others.Add(others, amount)) >= 0:
		return Covered
	case reserved || s.Reserved.Sign() == 0 || s.Has.Cmp(new(big.Int).Add(&s.Reserved, amount)) >= 0:
		return TakenInFlight
	}
	return TakenByDebits
}
