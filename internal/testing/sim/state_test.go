package sim

import (
	"maps"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/testing/audit"
)

const (
	tokenName     = "DEMO"
	tokenDecimals = 2
)

var (
	tokenAddress  = common.HexToAddress("0x7070707070707070707070707070707070707070")
	transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))
	signing       = types.NewLondonSigner(big.NewInt(chainID))

	mint, burnFrom         = selector("mint(address,uint256)"), selector("burnFrom(address,uint256)")
	transfer, transferFrom = selector("transfer(address,uint256)"), selector("transferFrom(address,address,uint256)")
	decimals, balanceOf    = selector("decimals()"), selector("balanceOf(address)")
	allowance, paused      = selector("allowance(address,address)"), selector("paused()")
	minterAllowance        = selector("minterAllowance(address)")
)

func selector(signature string) string { return string(crypto.Keccak256([]byte(signature))[:4]) }

func bigOf(n int64) *big.Int { return big.NewInt(n) }

// transaction is a call, and if it has a hash, a signed one. Every amount of the model fits 63 bits.
type transaction struct {
	hash                    common.Hash
	from, to                common.Address
	nonce                   uint64
	gas, value, feeCap, tip int64
	data                    []byte
}

func parse(signed []byte) *transaction {
	tx := new(types.Transaction)
	must(tx.UnmarshalBinary(signed))
	from, err := types.Sender(signing, tx)
	must(err)
	return &transaction{
		hash: tx.Hash(), from: from, to: *tx.To(), nonce: tx.Nonce(), gas: int64(tx.Gas()), data: tx.Data(),
		value: tx.Value().Int64(), feeCap: tx.GasFeeCap().Int64(), tip: tx.GasTipCap().Int64(),
	}
}

func (tx *transaction) maxCost() int64 { return tx.gas*tx.feeCap + tx.value }

type holding struct {
	nonce       uint64
	wei, tokens int64
}

// state is the accounts after a block, and the conditions that its transactions met.
type state struct {
	accounts                              map[common.Address]holding
	paused, mute, costlyToken, costlyData bool
}

func (s state) clone() state {
	s.accounts = maps.Clone(s.accounts)
	return s
}

func (s state) add(address common.Address, wei, tokens int64) {
	h := s.accounts[address]
	s.accounts[address] = holding{h.nonce, h.wei + wei, h.tokens + tokens}
}

func (s state) intrinsicGas(tx *transaction) int64 {
	gas := 21_000 + 16*int64(len(tx.data))
	if s.costlyData {
		gas += 70_000
	}
	return gas
}

// outcome is what a call would do.
type outcome struct {
	gas      int64
	reverted bool
	outOfGas bool
	moved    []audit.Transfer
	members  []member
}

func (o outcome) succeeded() bool { return !o.reverted && !o.outOfGas }

// evaluate changes nothing. Every sender is an operator of the token.
func (s state) evaluate(tx *transaction) outcome {
	o := outcome{gas: s.intrinsicGas(tx)}
	if tx.to == packerAddress {
		o = s.evaluatePack(tx, o)
	}
	if tx.to == tokenAddress {
		o.gas += 30_000
		if s.costlyToken {
			o.gas += 40_000
		}
		move := tokenMove(tx)
		lacks := big.NewInt(s.accounts[move.From].tokens).Cmp(move.Amount) < 0
		o.reverted = s.paused || (move.From != common.Address{} && lacks)
		if !o.reverted && !s.mute {
			o.moved = []audit.Transfer{move}
		}
	}
	if tx.gas != 0 && tx.gas < o.gas {
		return outcome{gas: tx.gas, outOfGas: true}
	}
	return o
}

func tokenMove(tx *transaction) audit.Transfer {
	party := func(i int) common.Address { return common.BytesToAddress(tx.data[4+32*i:][:32]) }
	move := audit.Transfer{Token: tokenAddress, Amount: new(big.Int).SetBytes(tx.data[len(tx.data)-32:])}
	switch string(tx.data[:4]) {
	case mint:
		move.To = party(0)
	case burnFrom:
		move.From = party(0)
	case transfer:
		move.From, move.To = tx.from, party(0)
	case transferFrom:
		move.From, move.To = party(0), party(1)
	default:
		panic("the token has no such function")
	}
	return move
}

func (s state) admits(tx *transaction, baseFee int64) bool {
	sender := s.accounts[tx.from]
	return tx.nonce == sender.nonce && tx.feeCap >= baseFee && tx.maxCost() <= sender.wei &&
		tx.gas >= s.intrinsicGas(tx)
}

func (s state) apply(tx *transaction, price int64) outcome {
	o, sender := s.evaluate(tx), s.accounts[tx.from]
	s.accounts[tx.from] = holding{sender.nonce + 1, sender.wei - o.gas*price, sender.tokens}
	if o.succeeded() {
		s.add(tx.from, -tx.value, 0)
		s.add(tx.to, tx.value, 0)
	}
	s.move(o.moved)
	return o
}

func (s state) move(moves []audit.Transfer) {
	for _, move := range moves {
		s.add(move.From, 0, -move.Amount.Int64())
		s.add(move.To, 0, move.Amount.Int64())
	}
}
