package token

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
)

// The functions that a pack can stand in for.
const (
	mint         = "mint(address,uint256)"
	burnFrom     = "burnFrom(address,uint256)"
	transfer     = "transfer(address,uint256)"
	transferFrom = "transferFrom(address,address,uint256)"
)

var (
	packSelector = selector("pack((bytes16,address,address,address,uint256,uint32)[])")
	selectors    = map[string][]byte{
		mint: selector(mint), burnFrom: selector(burnFrom),
		transfer: selector(transfer), transferFrom: selector(transferFrom),
	}
)

// MoveBytes is the length of one move in a pack's calldata.
const MoveBytes = 6 * 32

// Tag names a request on chain, to those who have its mesh's key. Its first bytes name the key.
type Tag [16]byte

const keyBytes = 4

// TagOf is part of the stored format: a recovery finds payments by it.
func TagOf(key []byte, id string) (tag Tag) {
	fingerprint, keyed := sha256.Sum256(key), hmac.New(sha256.New, key)
	keyed.Write([]byte(id))
	copy(tag[:], append(fingerprint[:keyBytes], keyed.Sum(nil)...))
	return tag
}

// MadeWith reports whether a tag is of a key's.
func (t Tag) MadeWith(key []byte) bool {
	fingerprint := sha256.Sum256(key)
	return bytes.Equal(t[:keyBytes], fingerprint[:keyBytes])
}

// Move is what the packer does for one member. With no From it mints, and with no To it burns.
type Move struct {
	Tag                Tag
	Contract, From, To common.Address
	Amount             *big.Int
	Gas                uint32
}

// Packs reports whether a pack has the same effect as a record's own call.
func Packs(r *recordpb.Record) bool {
	switch request := r.Transaction.Request; r.Token.GetFunction() {
	case mint:
		return request.GetIssue() != nil
	case burnFrom:
		return request.GetRedeem() != nil
	case transfer, transferFrom:
		return request.GetTransfer() != nil
	}
	return false
}

// MoveOf returns such a record's move in a key's pack, with no tag and no gas.
func MoveOf(r *recordpb.Record, signer string) Move {
	from, to := parties(r.Transaction.Request, signer)
	return Move{
		Contract: common.HexToAddress(r.Token.Contract),
		From:     common.HexToAddress(from),
		To:       common.HexToAddress(to),
		Amount:   units.Stored(r.Token.Amount),
	}
}

func words(addresses ...common.Address) (data []byte) {
	for _, address := range addresses {
		data = append(data, common.LeftPadBytes(address[:], 32)...)
	}
	return data
}

func number(n *big.Int) []byte { return common.BigToHash(n).Bytes() }

// Encode returns the move as the calldata has it.
func (m Move) Encode() []byte {
	return slices.Concat(common.RightPadBytes(m.Tag[:], 32), words(m.Contract, m.From, m.To), number(m.Amount),
		number(big.NewInt(int64(m.Gas))))
}

// DecodeMove takes MoveBytes.
func DecodeMove(data []byte) Move {
	word := func(i int) []byte { return data[32*i : 32*(i+1)] }
	return Move{
		Tag:      Tag(data),
		Contract: common.BytesToAddress(word(1)),
		From:     common.BytesToAddress(word(2)),
		To:       common.BytesToAddress(word(3)),
		Amount:   new(big.Int).SetBytes(word(4)),
		Gas:      uint32(new(big.Int).SetBytes(word(5)).Uint64()),
	}
}

// Calldata returns the token's call by which a caller makes the move.
func (m Move) Calldata(caller common.Address) []byte {
	switch (common.Address{}) {
	case m.From:
		return slices.Concat(selectors[mint], words(m.To), number(m.Amount))
	case m.To:
		return slices.Concat(selectors[burnFrom], words(m.From), number(m.Amount))
	}
	if m.From == caller {
		return slices.Concat(selectors[transfer], words(m.To), number(m.Amount))
	}
	return slices.Concat(selectors[transferFrom], words(m.From, m.To), number(m.Amount))
}

// Impossible returns the move for more than anyone holds. A token that lets that pass answers false where others
// revert, so no simulation shows what the packer lacks for it.
func (m Move) Impossible() Move {
	m.Amount = new(big.Int).Lsh(big.NewInt(1), 255)
	return m
}

// Mints reports whether the move takes from nobody.
func (m Move) Mints() bool { return m.From == common.Address{} }

// Confirms reports whether a log is the Transfer event that the move must cause.
func (m Move) Confirms(contract common.Address, topics []common.Hash, data []byte) bool {
	return len(topics) == 3 && topics[0] == transferTopic && contract == m.Contract &&
		topics[1] == common.BytesToHash(m.From[:]) && topics[2] == common.BytesToHash(m.To[:]) &&
		bytes.Equal(data, number(m.Amount))
}

// Draws returns what the move takes when a packer makes it.
func (m Move) Draws(packer string) []Draw {
	contract := m.Contract.Hex()
	if m.Mints() {
		return []Draw{{Stock{contract, MinterAllowance, packer, ""}, m.Amount}}
	}
	holder := m.From.Hex()
	return []Draw{{Stock{contract, Balance, holder, ""}, m.Amount}, {Stock{contract, Allowance, holder, packer}, m.Amount}}
}

// packDraws sums the members' draws, withdrawn ones too, since an earlier attempt may be mined.
func packDraws(r *recordpb.Record) (draws []Draw) {
	type source struct{ contract, from common.Address }
	var sums []Move
	places := map[source]int{}
	for _, member := range r.Pack.Members {
		move := DecodeMove(member.Move)
		if place, known := places[source{move.Contract, move.From}]; known {
			sums[place].Amount.Add(sums[place].Amount, move.Amount)
		} else {
			places[source{move.Contract, move.From}] = len(sums)
			sums = append(sums, move)
		}
	}
	for _, sum := range sums {
		draws = append(draws, sum.Draws(r.Transaction.Request.GetCall().GetTo())...)
	}
	return draws
}

// PackData returns the packer's calldata for the members that are not withdrawn.
func PackData(members []*recordpb.Member) []byte {
	moves := make([]byte, 0, len(members)*MoveBytes)
	for _, member := range members {
		if !member.Withdrawn {
			moves = append(moves, member.Move...)
		}
	}
	return append(packHeader(len(moves)/MoveBytes), moves...)
}

func packHeader(moves int) []byte {
	return slices.Concat(packSelector, number(big.NewInt(32)), number(big.NewInt(int64(moves))))
}

// PackedMoves reads the packer's calldata. It takes only the one encoding that the mesh makes.
func PackedMoves(data []byte) (moves [][]byte, ok bool) {
	rest, ok := bytes.CutPrefix(data, packHeader(len(data)/MoveBytes))
	if !ok || len(rest)%MoveBytes != 0 {
		return nil, false
	}
	return slices.Collect(slices.Chunk(rest, MoveBytes)), true
}
