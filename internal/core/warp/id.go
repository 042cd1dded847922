// Package warp reads Avalanche's Warp messages, and checks their validators' signatures.
package warp

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/big"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/units"
)

// ID names a blockchain, a subnet or a Warp message. The zero value is the subnet of the primary network.
type ID [32]byte

const (
	alphabet      = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
	checksumBytes = 4
	longestCB58   = 50
)

var base = big.NewInt(int64(len(alphabet)))

// ParseID reads CB58, or 0x hex. Its errors do not quote the text, which may be a misplaced key.
func ParseID(text string) (ID, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return ID{}, errors.New("is missing")
	}
	if data, err := units.Hex(text); err == nil && len(data) == len(ID{}) {
		return ID(data), nil
	}
	errForm := errors.New("is neither CB58 nor 0x and 64 hex digits")
	if len(text) > longestCB58 {
		return ID{}, errForm
	}
	number := new(big.Int)
	for _, letter := range text {
		digit := strings.IndexRune(alphabet, letter)
		if digit < 0 {
			return ID{}, errForm
		}
		number.Mul(number, base)
		number.Add(number, big.NewInt(int64(digit)))
	}
	zeros := len(text) - len(strings.TrimLeft(text, alphabet[:1]))
	data := append(make([]byte, zeros), number.Bytes()...)
	if len(data) != len(ID{})+checksumBytes {
		return ID{}, errForm
	}
	id := ID(data)
	if id.String() != text {
		return ID{}, errors.New("has a wrong checksum; look for a typing error")
	}
	return id, nil
}

// String returns CB58: base 58 of the id and the end of its SHA-256.
func (id ID) String() string {
	digest := sha256.Sum256(id[:])
	data := slices.Concat(id[:], digest[len(digest)-checksumBytes:])
	var letters []byte
	number, digit := new(big.Int).SetBytes(data), new(big.Int)
	for number.Sign() > 0 {
		number.DivMod(number, base, digit)
		letters = append(letters, alphabet[digit.Int64()])
	}
	slices.Reverse(letters)
	zeros := len(data) - len(bytes.TrimLeft(data, "\x00"))
	return strings.Repeat(alphabet[:1], zeros) + string(letters)
}

// MarshalText writes CB58, as Avalanche's APIs take it.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText is ParseID.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

// Number stands for a blockchain where routes go by numbers. Two ids may share one, so it proves nothing.
func (id ID) Number() uint64 {
	digest := sha256.Sum256(id[:])
	return binary.BigEndian.Uint64(digest[:])
}
