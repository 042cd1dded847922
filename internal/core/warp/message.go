package warp

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
)

// Precompile is the address at which Avalanche's EVM chains send and verify Warp messages.
var Precompile = common.HexToAddress("0x0200000000000000000000000000000000000005")

// The numbers by which Avalanche's codec names itself, a payload that a contract sent, and a signature.
var (
	codecVersion  = []byte{0, 0}
	addressedCall = []byte{0, 0, 0, 1}
	bitSetType    = []byte{0, 0, 0, 0}
)

const (
	networkIDBytes = 4
	signatureBytes = 96
	// endMark follows a message in an access list, ahead of the zeros that fill its last key.
	endMark = 0xff
)

// Message is what a contract has sent through the precompile.
type Message struct {
	Source  ID
	Sender  common.Address
	Payload []byte
	// Unsigned is all of it, as validators sign it.
	Unsigned []byte
}

// ID is the name by which nodes know the message.
func (m Message) ID() ID { return sha256.Sum256(m.Unsigned) }

// cutField splits off bytes that follow their length.
func cutField(data []byte) (field, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	length, rest := binary.BigEndian.Uint32(data), data[4:]
	if uint64(length) > uint64(len(rest)) {
		return nil, nil, false
	}
	return rest[:length], rest[length:], true
}

// Parse reads an unsigned message.
func Parse(unsigned []byte) (Message, error) {
	errMalformed := errors.New("is not a contract's Warp message")
	rest, ok := bytes.CutPrefix(unsigned, codecVersion)
	if !ok || len(rest) < networkIDBytes+len(ID{}) {
		return Message{}, errMalformed
	}
	source := ID(rest[networkIDBytes:])
	call, rest, ok := cutField(rest[networkIDBytes+len(source):])
	if !ok || len(rest) > 0 {
		return Message{}, errMalformed
	}
	call, ok = bytes.CutPrefix(call, slices.Concat(codecVersion, addressedCall))
	if !ok {
		return Message{}, errMalformed
	}
	sender, call, ok := cutField(call)
	if !ok || len(sender) != common.AddressLength {
		return Message{}, errMalformed
	}
	payload, rest, ok := cutField(call)
	if !ok || len(rest) > 0 {
		return Message{}, errMalformed
	}
	return Message{Source: source, Sender: common.Address(sender), Payload: payload, Unsigned: unsigned}, nil
}

// signature returns the parts that signed bytes add to the message. Signers has a bit for each validator.
func (m Message) signature(signed []byte) (signers *big.Int, aggregate []byte, err error) {
	rest, ok := bytes.CutPrefix(signed, m.Unsigned)
	if !ok {
		return nil, nil, errors.New("answers with another message")
	}
	rest, known := bytes.CutPrefix(rest, bitSetType)
	bits, aggregate, ok := cutField(rest)
	// Nodes refuse a whole transaction whose bits are padded.
	padded := len(bits) > 0 && bits[0] == 0
	if !known || !ok || padded || len(aggregate) != signatureBytes {
		return nil, nil, errors.New("answers with a malformed signature")
	}
	return new(big.Int).SetBytes(bits), aggregate, nil
}

// AccessList returns the list with which a transaction hands a signed message to the precompile, as its first.
func AccessList(signed []byte) types.AccessList {
	entry := types.AccessTuple{Address: Precompile}
	for chunk := range slices.Chunk(slices.Concat(signed, []byte{endMark}), common.HashLength) {
		entry.StorageKeys = append(entry.StorageKeys, common.Hash(common.RightPadBytes(chunk, common.HashLength)))
	}
	return types.AccessList{entry}
}
