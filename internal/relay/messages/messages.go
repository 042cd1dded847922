// Package messages stores cross-chain messages.
package messages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/shape"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// A cross-chain message is stored as msg.ID.CHAIN.MESSENGER. An empty value at src.HASH.ID.CHAIN.MESSENGER finds
// it by its source transaction.
const (
	Prefix       = "msg."
	sourcePrefix = "src."
)

// Versioned is a cross-chain message as of one revision, and the caller's to change.
type Versioned struct {
	*recordpb.MessageRecord
	// Revision is 0 for a message that is not stored.
	Revision uint64
}

// Key names the message in the store.
func (v Versioned) Key() string {
	return Prefix + v.Message.GetId() + "." + v.Message.GetChain() + "." + v.Message.GetMessenger()
}

// Summary is what the view knows of a message that is not delivered.
type Summary struct {
	Key                      string
	Revision                 uint64
	Chain, Messenger, Sender string
	Destination              uint64
	State                    txmeshv1.MessageState
	DeliveryID               string
	NotBefore                time.Time
	// Held says that it waits for something other than a time.
	Held bool
}

func decode(message store.Message) (Versioned, error) {
	stored := Versioned{MessageRecord: new(recordpb.MessageRecord), Revision: message.Revision}
	if err := store.Decode(message, stored.MessageRecord); err != nil {
		return Versioned{}, err
	}
	if stored.Key() != message.Key {
		return Versioned{}, fmt.Errorf("%s: %w", message.Key, store.ErrGarbage)
	}
	if flaw := shape.Message(stored.MessageRecord); flaw != nil {
		return Versioned{}, fmt.Errorf("%s: %w: %w", message.Key, store.ErrGarbage, flaw)
	}
	return stored, nil
}

// Open has a view keep the messages that are not delivered.
var Open = &store.Tracker[Summary]{Prefix: Prefix, OfValue: summarise}

func summarise(message store.Message) (*Summary, error) {
	stored, err := decode(message)
	m := stored.GetMessage()
	if err != nil || m.State == txmeshv1.MessageState_MESSAGE_STATE_DELIVERED {
		return nil, err
	}
	return &Summary{
		Key:         message.Key,
		Revision:    message.Revision,
		Chain:       m.Chain,
		Messenger:   m.Messenger,
		Sender:      m.Sender,
		Destination: lifecycle.Destination(m),
		State:       m.State,
		DeliveryID:  stored.DeliveryId,
		NotBefore:   stored.NotBefore.AsTime(),
		Held:        m.Cause != "" && stored.NotBefore == nil,
	}, nil
}

// Read returns those of the keys that exist, in order. Unless fresh, an answer may be stale.
func Read(ctx context.Context, s *store.Store, keys []string, fresh bool) ([]Versioned, error) {
	values, err := s.Log.Read(ctx, keys, fresh)
	var messages []Versioned
	for _, message := range values {
		if stored, err := decode(message); err == nil {
			messages = append(messages, stored)
		} else if errors.Is(err, store.ErrNewerFormat) {
			return nil, err
		}
	}
	return messages, err
}

// Add stores those that are not stored yet.
func Add(ctx context.Context, s *store.Store, now time.Time, records []*recordpb.MessageRecord) error {
	var keys []string
	var values []store.Message
	for _, record := range records {
		key := Versioned{MessageRecord: record}.Key()
		stamp := timestamppb.New(now)
		record.Message.CreatedAt = stamp
		record.Message.UpdatedAt = stamp
		data, err := store.Encode(record)
		finder, badFinder := store.Encode(new(emptypb.Empty))
		if err := errors.Join(err, badFinder); err != nil {
			return err
		}
		finderKey := sourcePrefix + record.Message.SourceTransaction + "." + strings.TrimPrefix(key, Prefix)
		keys = append(keys, finderKey, key)
		values = append(values, store.Message{Key: finderKey, Data: finder}, store.Message{Key: key, Data: data})
	}
	// One that exists would cost a whole batch its shared sync.
	stored, err := s.Log.Read(ctx, keys, false)
	if err != nil {
		return err
	}
	var missing []store.Message
	for i, value := range values {
		if stored[i].Revision == 0 {
			missing = append(missing, value)
		}
	}
	revisions, err := s.Log.Write(ctx, missing, false)
	if err != nil {
		return err
	}
	// A write also loses to a rival's that is still under way, and may yet fail.
	var lost []string
	for i, revision := range revisions {
		if revision == 0 {
			lost = append(lost, missing[i].Key)
		}
	}
	stored, err = s.Log.Read(ctx, lost, true)
	if err == nil && slices.ContainsFunc(stored, func(m store.Message) bool { return m.Revision == 0 }) {
		return errors.New("another writer is storing the same message")
	}
	return err
}

// Put stores each message that still has the revision that it was read at, and sets its new one, or 0.
func Put(ctx context.Context, s *store.Store, now time.Time, messages []Versioned) error {
	values := make([]store.Message, len(messages))
	for i, stored := range messages {
		stored.Message.UpdatedAt = timestamppb.New(now)
		data, err := store.Encode(stored.MessageRecord)
		if err != nil {
			return err
		}
		values[i] = store.Message{Key: stored.Key(), Revision: stored.Revision, Data: data}
	}
	revisions, err := s.Log.Write(ctx, values, false)
	for i, revision := range revisions {
		messages[i].Revision = revision
	}
	return err
}

// WithID returns the messages with an id, which must be hex. Two messengers can use the same id.
func WithID(ctx context.Context, log *store.JetStream, s *store.Store, id string) ([]Versioned, error) {
	return readUnder(ctx, log, s, Prefix+id+".", Prefix+id+".")
}

// Of returns the messages of a source transaction, whose hash must be hex.
func Of(ctx context.Context, log *store.JetStream, s *store.Store, hash string) ([]Versioned, error) {
	return readUnder(ctx, log, s, sourcePrefix+hash+".", Prefix)
}

func readUnder(
	ctx context.Context, log *store.JetStream, s *store.Store, prefix, newPrefix string,
) ([]Versioned, error) {
	keys, err := log.KeysUnder(ctx, prefix)
	if err != nil {
		return nil, err
	}
	for i := range keys {
		keys[i] = newPrefix + keys[i]
	}
	return Read(ctx, s, keys, true)
}
