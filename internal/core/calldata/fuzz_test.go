package calldata

import (
	"bytes"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/proto"
)

// marshalling describes a type to go-ethereum.
func marshalling(s shape) abi.ArgumentMarshaling {
	switch s.kind {
	case "array":
		element := marshalling(s.parts[0])
		element.Type += s.name[strings.LastIndex(s.name, "["):]
		return element
	case "tuple":
		tuple := abi.ArgumentMarshaling{Type: "tuple"}
		for i, part := range s.parts {
			component := marshalling(part)
			component.Name = fmt.Sprint("part", i)
			tuple.Components = append(tuple.Components, component)
		}
		return tuple
	}
	return abi.ArgumentMarshaling{Type: s.name}
}

// sameInteger reports whether a decoded integer is the one that was typed.
func sameInteger(typed string, decoded any) bool {
	digits, base := strings.ToLower(strings.TrimSpace(typed)), 10
	if rest, isHex := strings.CutPrefix(digits, "0x"); isHex {
		digits, base = rest, 16
	}
	want, ok := new(big.Int).SetString(digits, base)
	return ok && want.String() == fmt.Sprint(decoded)
}

// A call that is encoded has the selector, the layout and the integers that go-ethereum gives it. Lines are arguments.
func FuzzCall(f *testing.F) {
	address := common.Address{1}.Hex()
	f.Add("approve(address,uint256)", address+"\n1000000")
	f.Add("function pay(address payable to, int8 n, bytes memory data) external;", address+"\n-128\n0x01")
	f.Add("f((uint,string)[] a, bool[2], bytes2)", `[["0x10","a"],[2,""]]`+"\n[true,\"false\"]\n0xabcd")
	f.Add("f(tuple(uint8[][1],string))", `[[["010"]],"é"]`)
	f.Add("f(uint8)", "256")
	f.Add("f(uint[0])", "[]")
	f.Add("f()", "")
	f.Fuzz(func(t *testing.T, signature, lines string) {
		name, parameters, err := parseSignature(signature)
		if err != nil {
			return
		}
		_, again, err := parseSignature("function " + name + parameters.name)
		if err == nil && again.name != parameters.name {
			t.Fatalf("%s is read again as %s", parameters.name, again.name)
		}
		words := strings.FieldsFunc(lines, func(c rune) bool { return c == '\n' })
		values, err := Arguments(signature, words)
		if err != nil {
			return
		}
		data, err := Encode(signature, values)
		if err != nil {
			return
		}
		var inputs abi.Arguments
		var types []string
		for _, part := range marshalling(parameters).Components {
			kind, err := abi.NewType(part.Type, "", part.Components)
			if err != nil {
				t.Fatalf("%q has a type that go-ethereum refuses: %v", signature, err)
			}
			inputs = append(inputs, abi.Argument{Type: kind})
			types = append(types, kind.String())
		}
		selector := crypto.Keccak256([]byte(name + "(" + strings.Join(types, ",") + ")"))[:4]
		if len(data) > MaxBytes || !bytes.HasPrefix(data, selector) {
			t.Fatalf("%q gives %d bytes that start with %x, not %x", signature, len(data), data[:4], selector)
		}
		decoded, err := Unpack(inputs, data[4:])
		if err != nil {
			t.Fatalf("%q with %q does not decode: %v", signature, words, err)
		}
		if packed, err := inputs.Pack(decoded...); err != nil || !bytes.Equal(packed, data[4:]) {
			t.Fatalf("%q with %q gives %x, and go-ethereum %x, %v", signature, words, data[4:], packed, err)
		}
		for i, part := range parameters.parts {
			if strings.HasSuffix(part.kind, "int") && !sameInteger(words[i], decoded[i]) {
				t.Fatalf("%q is encoded as %v", words[i], decoded[i])
			}
		}
	})
}

// Any contract can revert with, or log, any bytes. Their wording must stay in proportion, and be fit to store.
func FuzzRevertAndEvent(f *testing.F) {
	const nested = `[{"type":"error","name":"E","inputs":[{"name":"a","type":"string[][]"}]},
		{"type":"event","name":"L","inputs":[{"name":"a","type":"string[][]"}]}]`
	decoder, err := NewDecoder([]string{"nested.json"}, func(string) ([]byte, error) { return []byte(nested), nil })
	if err != nil {
		f.Fatal(err)
	}
	for signature, argument := range map[string]string{
		"Error(string)": "not today\xff", "Panic(uint256)": "17", "E(string[][])": `[["a","b"],[]]`,
	} {
		values, _ := Arguments(signature, []string{argument})
		data, err := Encode(signature, values)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	topics := []common.Hash{crypto.Keccak256Hash([]byte("L(string[][])"))}
	f.Fuzz(func(t *testing.T, data []byte) {
		event := decoder.Event(common.Address{1}, topics, data[min(4, len(data)):])
		event.Name = decoder.Revert(data).GetDetail()
		stored, err := proto.Marshal(event)
		if err != nil || len(stored) > 1024+20*len(data) {
			t.Fatalf("%d bytes are worded in %d: %v", len(data), len(stored), err)
		}
	})
}
