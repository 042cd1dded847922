// Package accesslist reads and stores the access lists of EIP-2930. Order and repeats are always kept, since on
// Avalanche an entry's keys are a message to a precompile.
package accesslist

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Entries is a list as a request has it.
type Entries = []*txmeshv1.AccessListEntry

// Normalize checks entries, and gives each address and key its one spelling. Errors name a place under field.
func Normalize(field string, entries Entries) error {
	for i, entry := range entries {
		address, err := units.Address(entry.GetAddress())
		if err != nil {
			return fault.In(fmt.Sprintf("%s[%d].address", field, i), err)
		}
		entry.Address = address.Hex()
		for j, text := range entry.StorageKeys {
			key, err := units.Hex(text)
			if err != nil || len(key) != common.HashLength {
				return fault.New(fault.Invalid, fmt.Sprintf("%s[%d].storage_keys[%d]", field, i, j),
					"%s is not 0x and 64 hex digits", units.Quote(text))
			}
			entry.StorageKeys[j] = common.Hash(key).Hex()
		}
	}
	return nil
}

// Parse reads JSON as nodes write it: the list, or the answer of eth_createAccessList that holds it.
func Parse(text string) (Entries, error) {
	const form = `is not JSON like [{"address": "0x…", "storageKeys": ["0x…"]}]`
	list := []byte(text)
	for _, name := range []string{"result", "accessList"} {
		var answer map[string]json.RawMessage
		if json.Unmarshal(list, &answer) == nil && answer[name] != nil {
			list = answer[name]
		}
	}
	var given []struct {
		Address   string
		Camel     []string `json:"storageKeys"`
		SnakeCase []string `json:"storage_keys"`
	}
	decoder := json.NewDecoder(bytes.NewReader(list))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&given)
	_, otherShape := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case otherShape, errors.Is(err, io.EOF), err == nil && given == nil:
		return nil, errors.New(form)
	case err != nil || !json.Valid(list):
		return nil, fmt.Errorf("%s: %w", form, cmp.Or(err, errors.New("text follows the list")))
	}
	var entries Entries
	for _, entry := range given {
		if len(entry.Camel) > 0 && len(entry.SnakeCase) > 0 {
			return nil, errors.New("has an entry with both storageKeys and storage_keys")
		}
		keys := slices.Concat(entry.Camel, entry.SnakeCase)
		entries = append(entries, &txmeshv1.AccessListEntry{Address: entry.Address, StorageKeys: keys})
	}
	return entries, nil
}

// FromEntries converts entries that are in their normal form.
func FromEntries(entries Entries) (list types.AccessList) {
	for _, entry := range entries {
		// Nodes refuse null in place of no keys.
		keys := make([]common.Hash, len(entry.StorageKeys))
		for i, key := range entry.StorageKeys {
			keys[i] = common.HexToHash(key)
		}
		list = append(list, types.AccessTuple{Address: common.HexToAddress(entry.Address), StorageKeys: keys})
	}
	return list
}

// ToEntries returns a list in a request's normal form.
func ToEntries(list types.AccessList) (entries Entries) {
	for _, tuple := range list {
		entry := &txmeshv1.AccessListEntry{Address: tuple.Address.Hex()}
		for _, key := range tuple.StorageKeys {
			entry.StorageKeys = append(entry.StorageKeys, key.Hex())
		}
		entries = append(entries, entry)
	}
	return entries
}

// Encode returns the bytes that a try stores, which are those of the signed transaction. An empty list has none.
func Encode(list types.AccessList) []byte {
	if len(list) == 0 {
		return nil
	}
	encoded, _ := rlp.EncodeToBytes(list) // This type always encodes.
	return encoded
}

// Stored undoes Encode. It returns nil for any other bytes.
func Stored(encoded []byte) types.AccessList {
	if len(encoded) == 0 {
		return nil
	}
	var list types.AccessList
	if rlp.DecodeBytes(encoded, &list) != nil || len(list) == 0 {
		return nil
	}
	return list
}
