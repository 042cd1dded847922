package calldata

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/contracts"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const maxDecodedBytes = 16 << 10

// Decoder knows the functions, errors and events of the mesh's own contracts and of a chain's configured ABIs.
type Decoder struct {
	errors  map[[4]byte]abi.Error
	methods map[[4]byte]abi.Method
	// events has several for one topic where they differ in what is indexed, as ERC-20's and ERC-721's Transfer do.
	events map[common.Hash][]abi.Event
}

// NewDecoder takes JSON files through read, each a bare ABI or a compiler's artifact that has one under "abi".
func NewDecoder(files []string, read func(string) ([]byte, error)) (*Decoder, error) {
	d := &Decoder{
		errors:  map[[4]byte]abi.Error{},
		methods: map[[4]byte]abi.Method{},
		events:  map[common.Hash][]abi.Event{},
	}
	d.add(commonErrors())
	d.add(contracts.Token().ABI)
	d.add(contracts.Gateway().ABI)
	d.add(contracts.Inbox().ABI)
	d.add(contracts.Executor().ABI)
	d.add(contracts.Packer().ABI)
	d.add(contracts.Teleporter())
	for i, file := range files {
		text, err := read(file)
		if err != nil {
			return nil, fmt.Errorf("abis[%d]: %w", i, err)
		}
		var artifact struct{ ABI json.RawMessage }
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
		if json.Unmarshal(text, &artifact) == nil {
			text = artifact.ABI
		}
		parsed, err := abi.JSON(bytes.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("abis[%d]: %s holds no ABI: %w", i, file, err)
		}
		d.add(parsed)
	}
	return d, nil
}

func (d *Decoder) add(parsed abi.ABI) {
	for _, e := range parsed.Errors {
		d.errors[[4]byte(e.ID[:4])] = e
	}
	for _, method := range parsed.Methods {
		d.methods[[4]byte(method.ID)] = method
	}
	for _, event := range parsed.Events {
		d.events[event.ID] = append(d.events[event.ID], event)
	}
}

// Event decodes a log, or returns its topics and data if no ABI describes it.
func (d *Decoder) Event(address common.Address, topics []common.Hash, data []byte) *txmeshv1.Event {
	if len(topics) > 0 && len(data) <= maxDecodedBytes {
		for _, known := range d.events[topics[0]] {
			if args, ok := eventArgs(known, topics[1:], data); ok {
				return &txmeshv1.Event{Address: address.Hex(), Name: known.RawName, Args: args}
			}
		}
	}
	event := &txmeshv1.Event{Address: address.Hex(), Data: hexutil.Encode(data)}
	for _, topic := range topics {
		event.Topics = append(event.Topics, topic.Hex())
	}
	return event
}

func eventArgs(event abi.Event, topics []common.Hash, data []byte) (map[string]string, bool) {
	values, err := Unpack(event.Inputs, data)
	if err != nil || len(values)+len(topics) != len(event.Inputs) {
		return nil, false
	}
	args := make(map[string]string, len(event.Inputs))
	for _, input := range event.Inputs {
		if !input.Indexed {
			args[input.Name], values = text(values[0]), values[1:]
			continue
		}
		// Of a string, an array or a tuple, a topic holds only the hash.
		var value any = topics[0]
		if slices.Contains([]byte{abi.AddressTy, abi.BoolTy, abi.IntTy, abi.UintTy, abi.FixedBytesTy}, input.Type.T) {
			unpacked, err := abi.Arguments{{Type: input.Type}}.Unpack(topics[0][:])
			if err != nil {
				return nil, false
			}
			value = unpacked[0]
		}
		args[input.Name], topics = text(value), topics[1:]
	}
	return args, true
}

// text writes a single value bare, and an array or a tuple as JSON.
func text(value any) string {
	plain := plainOf(reflect.ValueOf(value))
	if single, ok := plain.(string); ok {
		return single
	}
	encoded, _ := json.Marshal(plain)
	return string(encoded)
}

func plainOf(v reflect.Value) any {
	switch kind := v.Kind(); {
	case v.Type().Implements(reflect.TypeFor[fmt.Stringer]()):
	case kind == reflect.Struct:
		fields := map[string]any{}
		for field, value := range v.Fields() {
			fields[cmp.Or(field.Tag.Get("json"), field.Name)] = plainOf(value)
		}
		return fields
	case kind == reflect.Slice || kind == reflect.Array:
		// The library gives bytes and uint8[] one type, so both come as hex.
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return fmt.Sprintf("0x%x", v.Interface())
		}
		items := make([]any, v.Len())
		for i := range items {
			items[i] = plainOf(v.Index(i))
		}
		return items
	}
	// Protobuf refuses to store a string that is not UTF-8, which would jam the record.
	return strings.ToValidUTF8(fmt.Sprint(v.Interface()), "\ufffd")
}
