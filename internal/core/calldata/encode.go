// Package calldata turns a signature and JSON arguments into a call, and reverts and logs into words.
package calldata

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	gethmath "github.com/ethereum/go-ethereum/common/math"
	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
)

// MaxBytes is the most calldata in one request. It leaves a signed transaction under the 128 KiB that pools take.
const MaxBytes = 120 << 10

var errTooLong = fault.New(fault.Invalid, "call.args", "make more than %d bytes of calldata (120 KiB)", MaxBytes)

// Encode returns the calldata of a function. It refuses any argument that it would have to round, pad or guess at.
func Encode(signature string, args []*structpb.Value) ([]byte, error) {
	name, parameters, err := parseSignature(signature)
	if err != nil {
		return nil, fault.In("call.function", err)
	}
	packed, err := encodeList(parameters, args, "call.args")
	if err != nil {
		return nil, err
	}
	data := slices.Concat(crypto.Keccak256([]byte(name + parameters.name))[:4], packed)
	if len(data) > MaxBytes {
		return nil, errTooLong
	}
	return data, nil
}

func word(n int) []byte { return common.BigToHash(big.NewInt(int64(n))).Bytes() }

// encodeList lays out a tuple or an array: the fixed parts and offsets first, then what the offsets point to.
func encodeList(s shape, values []*structpb.Value, field string) ([]byte, error) {
	want, length := len(s.parts), []byte(nil)
	if s.kind == "array" {
		want = s.size
		if want == 0 {
			want, length = len(values), word(len(values))
		}
	}
	if len(values) != want {
		return nil, fault.New(fault.Invalid, field, "has %d values, and %s takes %d", len(values), units.Quote(s.name),
			want)
	}
	var heads, tails [][]byte
	var headBytes, tailBytes int
	for i, value := range values {
		part := s.parts[min(i, len(s.parts)-1)]
		head, err := encodeValue(part, value, field+"["+strconv.Itoa(i)+"]")
		if err != nil {
			return nil, err
		}
		var tail []byte
		if part.dynamic() {
			head, tail = word(0), head
		}
		heads, tails = append(heads, head), append(tails, tail)
		headBytes += len(head)
		tailBytes += len(tail)
		if headBytes+tailBytes > MaxBytes {
			return nil, errTooLong
		}
	}
	offset := headBytes
	for i, tail := range tails {
		if tail != nil {
			heads[i], offset = word(offset), offset+len(tail)
		}
	}
	return slices.Concat(length, slices.Concat(heads...), slices.Concat(tails...)), nil
}

func encodeValue(s shape, value *structpb.Value, field string) ([]byte, error) {
	if len(s.parts) == 0 {
		data, err := encodeElementary(s, value)
		return data, fault.In(field, err)
	}
	if value.GetListValue() == nil {
		return nil, fault.New(fault.Invalid, field, "must be a list, for %s", units.Quote(s.name))
	}
	return encodeList(s, value.GetListValue().Values, field)
}

func encodeElementary(s shape, value *structpb.Value) ([]byte, error) {
	switch given := value.GetKind().(type) {
	case *structpb.Value_StringValue:
		return encodeText(s, given.StringValue)
	case *structpb.Value_BoolValue:
		if s.kind == "bool" {
			return encodeText(s, fmt.Sprint(given.BoolValue))
		}
	case *structpb.Value_NumberValue:
		if n := given.NumberValue; strings.HasSuffix(s.kind, "int") {
			if n != math.Trunc(n) || math.Abs(n) >= 1<<53 {
				return nil, errors.New(
					"is a fraction, or too large for a JSON number to be exact; write an integer as a string")
			}
			return encodeText(s, strconv.FormatInt(int64(n), 10))
		}
	}
	return nil, fmt.Errorf("is not a value of type %s", s.name)
}

func encodeText(s shape, text string) ([]byte, error) {
	switch s.kind {
	case "address":
		address, err := units.Address(text)
		return common.LeftPadBytes(address[:], 32), err
	case "bool":
		if n := slices.Index([]string{"false", "true"}, strings.ToLower(strings.TrimSpace(text))); n >= 0 {
			return word(n), nil
		}
		return nil, fmt.Errorf("%s is neither true nor false", units.Quote(text))
	case "string":
		return counted([]byte(text)), nil
	case "bytes":
		data, err := units.Hex(text)
		if s.size == 0 || err != nil {
			return counted(data), err
		}
		if len(data) != s.size {
			return nil, fmt.Errorf("has %d bytes, and %s has %d", len(data), s.name, s.size)
		}
		return common.RightPadBytes(data, 32), nil
	}
	return encodeInteger(s, strings.TrimSpace(text))
}

func counted(data []byte) []byte {
	return append(word(len(data)), common.RightPadBytes(data, (len(data)+31)/32*32)...)
}

var integerText = regexp.MustCompile(`^(?:([+-]?\d{1,100})|0[xX]([0-9a-fA-F]{1,100}))$`)

// parseInteger returns nil for what is no integer.
func parseInteger(text string) *big.Int {
	// A batch can have two million, and the expression takes far longer than the rest of their way.
	if small, err := strconv.ParseInt(text, 10, 64); err == nil && len(text) <= 100 {
		return big.NewInt(small)
	}
	parts := integerText.FindStringSubmatch(text)
	if parts == nil {
		return nil
	}
	n, decimal := new(big.Int).SetString(parts[1], 10)
	if !decimal {
		n, _ = new(big.Int).SetString(parts[2], 16)
	}
	return n
}

func encodeInteger(s shape, text string) ([]byte, error) {
	n := parseInteger(text)
	if n == nil {
		return nil, fmt.Errorf("%s is not an integer; arguments are in base units, without separators",
			units.Quote(text))
	}
	fits := n.Sign() >= 0 && n.BitLen() <= s.size
	if s.kind == "int" {
		fits = min(n.BitLen(), new(big.Int).Not(n).BitLen()) < s.size
	}
	if !fits {
		return nil, fmt.Errorf("%s does not fit %s", units.Quote(text), s.name)
	}
	return gethmath.U256Bytes(n), nil
}
