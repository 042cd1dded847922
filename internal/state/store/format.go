package store

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/s2"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// Every stored value starts with magic and one byte that is its format.
const (
	magic = "txm"
	// plain is protobuf.
	plain = 1
	// packed is protobuf in an S2 block. NATS keeps ten seconds of writes in memory, so their size sets its own.
	packed = 2
	// archiving is protobuf that only a store with an archive has, so that the releases which know none refuse it.
	archiving = 16

	// minPacked is the shortest protobuf that has enough repeats to be worth packing.
	minPacked = 256
	// maxPacked is the longest that is packed, so no value can unpack to more.
	maxPacked = 1 << 20
)

var (
	// ErrGarbage means that no release of txmesh wrote the value.
	ErrGarbage = errors.New("it is not a value that txmesh stores")
	// ErrNewerFormat means that a later release did.
	ErrNewerFormat = errors.New("a newer txmesh wrote it; upgrade this one")
)

// scratch is room for a value on its way between the two forms.
type scratch struct{ plain, packed []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Encode gives a value the store's format.
func Encode(value proto.Message) (data []byte, err error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	if s.plain, err = (proto.MarshalOptions{}).MarshalAppend(s.plain[:0], value); err != nil {
		return nil, err
	}
	format, body := byte(plain), s.plain
	if checkpoint, ok := value.(*recordpb.LiveCheckpoint); ok && checkpoint.Archived {
		format = archiving
	} else if len(body) >= minPacked && len(body) <= maxPacked {
		s.packed = s2.Encode(s.packed[:cap(s.packed)], body)
		if len(s.packed) < len(body)*7/8 {
			format, body = packed, s.packed
		}
	}
	return append(append(append(make([]byte, 0, len(magic)+1+len(body)), magic...), format), body...), nil
}

// Decode fails with ErrGarbage or ErrNewerFormat, and then leaves the value empty.
func Decode(message Message, value proto.Message) error {
	err := decode(proto.UnmarshalOptions{}, message, value)
	if err == nil {
		err = misshapen(message, checkValue(message, value))
	}
	if err != nil {
		proto.Reset(value)
	}
	return err
}

// skim is Decode for a value that is never written back, and passes over the fields that it lacks.
func skim(message Message, value proto.Message) error {
	return decode(proto.UnmarshalOptions{DiscardUnknown: true}, message, value)
}

func decode(options proto.UnmarshalOptions, message Message, value proto.Message) error {
	body, ours := bytes.CutPrefix(message.Data, []byte(magic))
	switch {
	case !ours || len(body) == 0:
	case body[0] > packed && body[0] < ' ' && body[0] != archiving:
		return fmt.Errorf("%s has format %d: %w", message.Key, body[0], ErrNewerFormat)
	case (body[0] == plain || body[0] == archiving) && options.Unmarshal(body[1:], value) == nil:
		return nil
	case body[0] == packed && unpack(options, body[1:], value):
		return nil
	}
	return fmt.Errorf("%s: %w", message.Key, ErrGarbage)
}

func unpack(options proto.UnmarshalOptions, block []byte, value proto.Message) bool {
	if size, err := s2.DecodedLen(block); err != nil || size < minPacked || size > maxPacked {
		return false
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	var err error
	s.plain, err = s2.Decode(s.plain[:cap(s.plain)], block)
	return err == nil && options.Unmarshal(s.plain, value) == nil
}
