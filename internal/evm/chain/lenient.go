package chain

import (
	"bytes"
	"encoding/json"
	"math/big"
	"reflect"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// decode fills result from a node's answer. One that is not in Ethereum's exact form is read again with each value
// respelled. That guesses nothing: a value that has no one meaning still fails, and leaves result empty. Only a
// field with the tag lenient:"drop", which nothing is concluded from when it is missing, is left out instead.
func decode(answer []byte, result any) bool {
	if json.Unmarshal(answer, result) == nil {
		return true
	}
	target := reflect.ValueOf(result).Elem()
	target.SetZero()
	decoder := json.NewDecoder(bytes.NewReader(answer))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return false
	}
	respelled, err := json.Marshal(respell(value, target.Type()))
	if err != nil || json.Unmarshal(respelled, result) != nil {
		target.SetZero()
		return false
	}
	return true
}

// respell rewrites a JSON value in the form that a type takes.
func respell(value any, wanted reflect.Type) any {
	for wanted.Kind() == reflect.Pointer {
		wanted = wanted.Elem()
	}
	switch wanted {
	case reflect.TypeFor[hexutil.Uint64](), reflect.TypeFor[hexutil.Big]():
		return quantity(value)
	case reflect.TypeFor[common.Hash]():
		// Some nodes list whole transactions, whatever was asked.
		if object, ok := value.(map[string]any); ok {
			return object["hash"]
		}
	}
	if list, ok := value.([]any); ok && wanted.Kind() == reflect.Slice {
		for i, item := range list {
			list[i] = respell(item, wanted.Elem())
		}
	}
	if object, ok := value.(map[string]any); ok && wanted.Kind() == reflect.Struct {
		respellFields(object, wanted)
	}
	return value
}

func respellFields(object map[string]any, wanted reflect.Type) {
	for _, field := range reflect.VisibleFields(wanted) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch value := object[name]; {
		case value == nil, value == "", value == "0x":
			delete(object, name)
		case name == "status" && value == true:
			object[name] = "0x1"
		case name == "status" && value == false:
			object[name] = "0x0"
		default:
			object[name] = respell(value, field.Type)
			if field.Tag.Get("lenient") == "drop" && !fits(object[name], field.Type) {
				delete(object, name)
			}
		}
	}
}

func fits(value any, wanted reflect.Type) bool {
	text, err := json.Marshal(value)
	return err == nil && json.Unmarshal(text, reflect.New(wanted).Interface()) == nil
}

// quantity takes leading zeros, and JSON's numbers.
func quantity(value any) any {
	var number *big.Int
	switch v := value.(type) {
	case json.Number:
		number = parseDigits(string(v), 10)
	case string:
		if digits, isHex := strings.CutPrefix(v, "0x"); isHex {
			number = parseDigits(digits, 16)
		}
	}
	if number == nil {
		return value
	}
	return hexutil.EncodeBig(number)
}

// parseDigits returns nil for what is no number, or is longer than a word's.
func parseDigits(digits string, base int) *big.Int {
	if len(digits) > 78 {
		return nil
	}
	number, _ := new(big.Int).SetString(digits, base)
	return number
}
