// Package store keeps records and documents, which change only by compare-and-set, and a view of the live ones.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
)

// Message is one revision of a key. Revisions are positions in one log, so they order all keys. A key that
// does not exist has revision 0.
type Message struct {
	Key      string
	Revision uint64
	Data     []byte
}

// Log is where revisions are durable.
type Log interface {
	// Read returns the newest revision of each key, in their order. Unless fresh, an answer may be stale.
	Read(ctx context.Context, keys []string, fresh bool) ([]Message, error)
	// Write stores each message whose Revision is still its key's newest, and returns the new revisions, with
	// 0 for those that lost. If atomic, all lose when one does. After an error the outcomes are unknown.
	Write(ctx context.Context, messages []Message, atomic bool) ([]uint64, error)
	// Append adds to the list index.
	Append(ctx context.Context, entries []Message) error
}

// Every stored value starts with magic and one byte that is its format version.
const (
	magic  = "txm"
	format = 1
)

var (
	// ErrGarbage means that no release of txmesh wrote the value.
	ErrGarbage = errors.New("it is not a value that txmesh stores")
	// ErrNewerFormat means that a later release did.
	ErrNewerFormat = errors.New("a newer txmesh wrote it; upgrade this one")
)

func encode(value proto.Message) ([]byte, error) {
	data := make([]byte, 0, len(magic)+1+proto.Size(value))
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(append(append(data, magic...), format), value)
}

func decode(message Message, value proto.Message) error {
	body, ours := bytes.CutPrefix(message.Data, []byte(magic))
	switch {
	case ours && len(body) > 0 && body[0] > format && body[0] < ' ':
		return fmt.Errorf("%s has format %d: %w", message.Key, body[0], ErrNewerFormat)
	case !ours || len(body) == 0 || body[0] != format || proto.Unmarshal(body[1:], value) != nil:
		return fmt.Errorf("%s: %w", message.Key, ErrGarbage)
	}
	return nil
}

// Encode gives a value in another stream the store's format.
func Encode(value proto.Message) ([]byte, error) { return encode(value) }

// Decode fails with ErrGarbage or ErrNewerFormat.
func Decode(subject string, data []byte, value proto.Message) error {
	return decode(Message{Key: subject, Data: data}, value)
}
