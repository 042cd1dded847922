package calldata

import (
	"cmp"
	"fmt"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// maxShownBytes bounds the calldata whose arguments are decoded, since a list shows many calls.
const maxShownBytes = 1 << 10

// Function names what calldata calls: by an ABI, by one of a client's signatures, or else by its selector. The ABI
// comes first, as a harmless name can have any selector, and only it gives the arguments. The decoder may be nil.
func (d *Decoder) Function(data []byte, signatures []string) (name string, args map[string]string) {
	if len(data) < 4 {
		return "", nil
	}
	selector := [4]byte(data)
	for _, signature := range signatures {
		if named, _, err := Selector(signature); err == nil && named == selector {
			name = signature
		}
	}
	if d == nil || d.methods[selector].Sig == "" {
		return cmp.Or(name, hexutil.Encode(selector[:])), nil
	}
	method := d.methods[selector]
	if len(data) > maxShownBytes {
		return method.Sig, nil
	}
	values, err := Unpack(method.Inputs, data[4:])
	if err != nil {
		return method.Sig, nil
	}
	args = make(map[string]string, len(values))
	for i, value := range values {
		args[cmp.Or(method.Inputs[i].Name, fmt.Sprint("arg", i))] = text(value)
	}
	return method.Sig, args
}

// Canonical returns a signature as its selector spells it. It is empty for text that is none.
func Canonical(signature string) string {
	name, parameters, err := parseSignature(signature)
	if err != nil {
		return ""
	}
	return name + parameters.name
}
