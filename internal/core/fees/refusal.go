package fees

import (
	"math/big"
	"regexp"
	"strings"
)

const amount = `(\d{1,30}(?:\.\d{1,18})?) ?([a-z]*)`

var (
	minimumWords = regexp.MustCompile(`(?:\bmin|required|at least|<)[a-z :=(]*?` + amount)
	capWords     = regexp.MustCompile(`configured cap \(` + amount)
	tipWords     = regexp.MustCompile(`tip|priority`)
	// The Cosmos SDK names the fee for all of the gas.
	totalWords   = regexp.MustCompile(`insufficient fee`)
	baseFeeWords = regexp.MustCompile(`(than|below) (the )?(block |current |required )?base ?fee|maxfeepergas too low`)
	oneCoin      = big.NewInt(1e18)
)

func blamesBaseFee(words string) bool { return baseFeeWords.MatchString(strings.ToLower(words)) }

// namedMinimum returns the wei per gas that a refusal asks for, or nil, and whether that is a tip or a whole price.
func namedMinimum(words string, gas uint64) (wei *big.Int, isTip bool) {
	words = strings.ToLower(words)
	// The words may name the refused amount too, which is the lesser.
	for _, found := range minimumWords.FindAllStringSubmatch(words, -1) {
		unit := big.NewInt(1)
		if found[2] == "gwei" {
			unit = big.NewInt(1e9)
		}
		if named := scaled(found[1], unit); wei == nil || named.Cmp(wei) > 0 {
			wei = named
		}
	}
	if wei != nil && totalWords.MatchString(words) {
		wei.Div(wei, new(big.Int).SetUint64(max(gas, 1))).Add(wei, big.NewInt(1))
		return wei, false
	}
	return wei, tipWords.MatchString(words)
}

func scaled(decimal string, unit *big.Int) *big.Int {
	value, _ := new(big.Rat).SetString(decimal) // The patterns let only decimals through.
	value.Mul(value, new(big.Rat).SetInt(unit))
	return new(big.Int).Div(value.Num(), value.Denom())
}

// TotalLimit returns the most wei that a node may take as a transaction's gas times its fee cap, after it has refused
// such a total. Where its words name none, that is a guess, which stays above needed for as long as it can.
func TotalLimit(words string, refused, needed *big.Int) *big.Int {
	if found := capWords.FindStringSubmatch(strings.ToLower(words)); found != nil {
		// The node rounds the cap for its message, so the named one may have been tried already.
		if named := scaled(found[1], oneCoin); named.Sign() > 0 && Raise(named, 1).Cmp(refused) < 0 {
			return named
		}
	}
	guess := new(big.Int).Sub(refused, new(big.Int).Rsh(refused, 2))
	if Raise(oneCoin, 1).Cmp(refused) < 0 {
		// It is the default of go-ethereum, Erigon, Besu and reth.
		guess = oneCoin
	}
	if Raise(needed, 1).Cmp(refused) < 0 {
		return Max(guess, needed)
	}
	return guess
}
