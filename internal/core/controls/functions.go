package controls

import (
	"strings"

	"github.com/ethereum/go-ethereum/crypto"
)

// A party that is no argument is nobody, or the caller.
const (
	nobody = -1
	caller = -2
)

const allow = "grant an allowance of"

// function says which of its arguments are the parties and the amount.
type function struct {
	verb             string
	from, to, amount int
}

var (
	mint         = function{"issue", nobody, 0, 1}
	burnFrom     = function{"redeem", 0, nobody, 1}
	burn         = function{"redeem", caller, nobody, 0}
	transfer     = function{"transfer", caller, 0, 1}
	transferFrom = function{"transfer", 0, 1, 2}
	approve      = function{allow, caller, 0, 1}
)

type selector = [4]byte

func selectorOf(signature string) selector { return selector(crypto.Keccak256([]byte(signature))) }

var usual = map[selector]function{
	selectorOf("mint(address,uint256)"):                 mint,
	selectorOf("burnFrom(address,uint256)"):             burnFrom,
	selectorOf("burn(address,uint256)"):                 burnFrom,
	selectorOf("burn(uint256)"):                         burn,
	selectorOf("transfer(address,uint256)"):             transfer,
	selectorOf("transferFrom(address,address,uint256)"): transferFrom,
	selectorOf("approve(address,uint256)"):              approve,
	selectorOf("increaseAllowance(address,uint256)"):    approve,
}

// functionOf finds what calldata calls, among the functions of some tokens' settings and then the usual ones.
func functionOf(data []byte, tokens []Token) (function, bool) {
	if len(data) < 4 {
		return function{}, false
	}
	called := selector(data)
	for _, t := range tokens {
		switch called {
		case selectorOf(t.Mint):
			return mint, true
		case selectorOf(t.Transfer):
			return transfer, true
		case selectorOf(t.TransferFrom):
			return transferFrom, true
		case selectorOf(t.BurnFrom):
			if strings.Contains(t.BurnFrom, "address") {
				return burnFrom, true
			}
			return burn, true
		}
	}
	f, known := usual[called]
	return f, known
}

// harmless are the functions of a token that read, or that only take rights away.
var harmless = map[selector]bool{
	selectorOf("balanceOf(address)"):                 true,
	selectorOf("allowance(address,address)"):         true,
	selectorOf("decreaseAllowance(address,uint256)"): true,
	selectorOf("blacklist(address)"):                 true,
	selectorOf("removeMinter(address)"):              true,
	selectorOf("revokeRole(bytes32,address)"):        true,
}

// movesNothing also holds for a function with no arguments, such as pause, since that can name no recipient.
func movesNothing(data []byte) bool { return len(data) <= 4 || harmless[selector(data)] }
