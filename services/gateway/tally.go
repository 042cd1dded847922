package gateway

import (
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/txmesh/txmesh/internal/core/fault"
)

// No valid request comes near these, so they only spare the parser what would be refused after it.
const (
	// maxNesting is above the deepest arguments that a function's signature can describe.
	maxNesting = 40
	// maxValues is for one request. The most calldata has 3,840 words, and each may be in 8 lists.
	maxValues = 50_000
	// maxObjects is for a body. A batch of the longest sequences has 103 for each item.
	maxObjects = 120_000
)

// These are the bytes of memory that the parts of a body come to, from parsing it until it is answered.
const (
	callWeight = 32 << 10
	byteWeight = 12
	itemWeight = 6 << 10
	// An argument of 2 bytes is parsed, and becomes a word of calldata that is stored, and is repeated in hex.
	valueWeight = 400
)

// tally counts the parts of a body without building them, which could take a hundred times its size.
type tally struct {
	// list names the field that has a batch's items. It is empty for any other request.
	list                          string
	bytes, items, objects, values int
	// earlier is how many values came before the present item.
	earlier int

	// The rest is where the last piece of JSON ended.
	depth           int
	quoted, escaped bool
	// expected says that the next token starts an item of a list or a member of an object.
	expected bool
}

func (t *tally) weight() int64 {
	return callWeight + int64(t.bytes)*byteWeight + int64(t.items)*itemWeight + int64(t.values)*valueWeight
}

// count notes a value, which is an item of a batch if it is at the top.
func (t *tally) count(top bool) error {
	if top && t.list != "" {
		t.items++
		t.earlier = t.values
	}
	t.values++
	switch {
	case t.items > maxBatch:
		return tooLarge(codes.InvalidArgument, t.list, "has more than %d items, the most allowed", maxBatch)
	case t.objects > maxObjects:
		return tooLarge(codes.ResourceExhausted, "body", "has more than %d objects, the most allowed", maxObjects)
	case t.values-t.earlier > maxValues:
		field := "body"
		if t.items > 0 {
			field = fmt.Sprintf("%s[%d]", t.list, t.items-1)
		}
		return tooLarge(codes.ResourceExhausted, field, "has more than %d values, the most allowed", maxValues)
	}
	return nil
}

// json counts the next piece of a body. What is malformed is left to the parser, which stops there.
func (t *tally) json(piece []byte) error {
	t.bytes += len(piece)
	for _, c := range piece {
		if t.quoted {
			t.quoted = t.escaped || c != '"'
			t.escaped = !t.escaped && c == '\\'
			continue
		}
		if c <= ' ' {
			continue
		}
		if t.expected && c != ']' && c != '}' {
			if err := t.count(t.depth == 2); err != nil {
				return err
			}
		}
		t.expected = c == ',' || c == '[' || c == '{'
		switch c {
		case '"':
			t.quoted = true
		case '{':
			t.objects++
			t.depth++
		case '[':
			t.depth++
		case '}', ']':
			t.depth--
		}
	}
	return nil
}

// protobuf counts a whole message, as json would count its other spelling.
func (t *tally) protobuf(data []byte, message protoreflect.MessageDescriptor) error {
	t.bytes += len(data)
	return t.fields(data, message, 0)
}

func (t *tally) fields(data []byte, message protoreflect.MessageDescriptor, depth int) error {
	if depth > maxNesting {
		return fault.New(fault.Invalid, "body", "nests more than %d deep", maxNesting)
	}
	wrapper := message.FullName() == "google.protobuf.Value"
	if !wrapper && !message.IsMapEntry() && message.FullName() != "google.protobuf.ListValue" {
		t.objects++
	}
	for first := true; len(data) > 0; first = false {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			return fault.New(fault.Invalid, "body", "is not a protobuf message")
		}
		encoded := data[:length]
		data = data[length:]
		field := message.Fields().ByNumber(number)
		if field == nil {
			continue
		}
		// A wrapper and what it holds are one value.
		if !wrapper || !first {
			if err := t.count(depth == 0); err != nil {
				return err
			}
		}
		if field.Message() != nil && kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(encoded)
			inner, _ := protowire.ConsumeBytes(encoded[tagLength:])
			if err := t.fields(inner, field.Message(), depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
