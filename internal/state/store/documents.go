package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const documentPrefix = "doc."

// Kind is one sort of document. Documents are few and small, so every view holds them all. A name is part
// of a subject: it must come from the mesh, never from a user's text.
type Kind[T proto.Message] string

// The kinds of document.
const (
	// Meshes has one document, named by Only.
	Meshes Kind[*recordpb.Mesh] = "mesh"
	// Lanes are named by LaneName.
	Lanes Kind[*recordpb.Lane] = "lane"
	// Spendings are named by LaneName too, or by ClientName.
	Spendings Kind[*recordpb.Spending] = "spending"
	// Keys are named by their address.
	Keys Kind[*recordpb.Key] = "key"
	// APIKeys are named by their hash.
	APIKeys Kind[*recordpb.ApiKey] = "api-key"
	// Chains and Treasuries are named by their chain.
	Chains     Kind[*recordpb.Chain]    = "chain"
	Treasuries Kind[*recordpb.Treasury] = "treasury"
	// Bindings and Floors are named by their chain too.
	Floors   Kind[*recordpb.Floor]   = "floor"
	Bindings Kind[*recordpb.Binding] = "binding"
	// Pauses are named by a chain, by TheBank, or by a key's address, which is longer than a chain's name can be.
	Pauses Kind[*recordpb.Pause] = "pause"
	// Recoveries are named by their chain.
	Recoveries Kind[*recordpb.Recovery] = "recovery"
	// Banks and Announcements have one document each, named by Only.
	Banks         Kind[*recordpb.Bank]      = "bank"
	Announcements Kind[*recordpb.Announced] = "announced"
	// Archives has one document, named by Only, which is the store's mark.
	Archives Kind[*recordpb.Archive] = "archive"
	// Alerts are named by their id.
	Alerts Kind[*txmeshv1.Alert] = "alert"

	checkpoints Kind[*recordpb.LiveCheckpoint] = "live"
)

// Only names the document of a kind that has just one.
const Only = "only"

// TheBank stands for the bank where a chain is named. No chain can have this name.
const TheBank = "_bank"

// LaneName names the lane of a key on a chain.
func LaneName(chain, signer string) string { return chain + "." + signer }

// ClientName names what a client has spent. No chain can have its first part as a name.
func ClientName(client string) string { return "_client." + client }

// Document is a value as of one revision, and the caller's to change. One that is not stored is empty, with revision 0.
type Document[T proto.Message] struct {
	Value    T
	Revision uint64
	key      string
}

// Pending is a document to be committed together with records.
type Pending interface{ message() (Message, error) }

// Ahead is a commit's only document, to be stored by itself before the records. If it loses, so do they. If they lose,
// it stays.
type Ahead struct{ Pending }

func (d Document[T]) message() (Message, error) {
	data, err := Encode(d.Value)
	return Message{Key: d.key, Revision: d.Revision, Data: data}, err
}

func messagesOf[P Pending](documents []P) (messages []Message, err error) {
	messages = make([]Message, len(documents))
	for i := 0; i < len(documents) && err == nil; i++ {
		messages[i], err = documents[i].message()
	}
	return messages, err
}

// parseDocument gives an empty value for one that is not stored.
func parseDocument[T proto.Message](message Message) (Document[T], error) {
	var none T
	document := Document[T]{
		Value:    none.ProtoReflect().New().Interface().(T),
		Revision: message.Revision,
		key:      message.Key,
	}
	if message.Revision == 0 && message.Data == nil {
		return document, nil
	}
	return document, Decode(message, document.Value)
}

func (k Kind[T]) key(name string) string { return documentPrefix + string(k) + "." + name }

// Of returns the name and the value of a stored message, if it is a document of this kind.
func (k Kind[T]) Of(message Message) (name string, value T, ok bool) {
	return Collection[T]{Prefix: k.key("")}.Of(message)
}

// Get returns a document as the view has it.
func (k Kind[T]) Get(s *Store, name string) Document[T] {
	s.View.mu.RLock()
	message := s.View.documents[string(k)][name]
	s.View.mu.RUnlock()
	message.Key = k.key(name)
	// The view holds only what decodes, or nothing in place of garbage.
	document, _ := parseDocument[T](message)
	if message.Revision != 0 && message.Data == nil {
		assumeStopped(document.Value)
	}
	return document
}

// Names lists the view's documents of this kind, in order.
func (k Kind[T]) Names(s *Store) []string {
	s.View.mu.RLock()
	defer s.View.mu.RUnlock()
	documents := s.View.documents[string(k)]
	return slices.DeleteFunc(slices.Sorted(maps.Keys(documents)), func(name string) bool {
		return documents[name].Data == nil
	})
}

// All returns the view's documents of this kind, in the order of their names.
func (k Kind[T]) All(s *Store) []T {
	names := k.Names(s)
	values := make([]T, len(names))
	for i, name := range names {
		values[i] = k.Get(s, name).Value
	}
	return values
}

// Fetch returns a document's newest revision.
func (k Kind[T]) Fetch(ctx context.Context, s *Store, name string) (Document[T], error) {
	messages, err := s.Log.Read(ctx, []string{k.key(name)}, true)
	if err != nil {
		return Document[T]{}, err
	}
	s.View.learn(nil, messages)
	document, err := parseDocument[T](messages[0])
	if errors.Is(err, ErrGarbage) {
		return k.Get(s, name), nil
	}
	return document, err
}

// Mend writes the view's last good value of a document back over garbage, if that is still its newest revision.
func (s *Store) Mend(ctx context.Context, garbage Message) error {
	kind, name, _ := strings.Cut(strings.TrimPrefix(garbage.Key, documentPrefix), ".")
	s.View.mu.RLock()
	good := s.View.documents[kind][name]
	s.View.mu.RUnlock()
	if good.Revision != garbage.Revision || good.Data == nil {
		return nil
	}
	_, err := s.Log.Write(ctx, []Message{good}, false)
	return err
}

// Put stores a document if it still has its revision, and reports whether it did.
func (k Kind[T]) Put(ctx context.Context, s *Store, document Document[T]) (bool, error) {
	return s.put(ctx, false, document)
}

// Update applies change to a document's newest revision until it is stored, or change reports false.
func (k Kind[T]) Update(ctx context.Context, s *Store, name string, change func(T) bool) (T, error) {
	for {
		document, err := k.Fetch(ctx, s, name)
		if err != nil || !change(document.Value) {
			return document.Value, err
		}
		if won, err := k.Put(ctx, s, document); won || err != nil {
			return document.Value, err
		}
	}
}

// KeysOf returns the signing keys that may be used on a chain, retired ones and the treasury included.
func (s *Store) KeysOf(chain string) []*recordpb.Key {
	return slices.DeleteFunc(Keys.All(s), func(key *recordpb.Key) bool { return !lifecycle.SignsOn(key, chain) })
}

// LaneDocument is a lane's claims as of one revision.
type LaneDocument = Document[*recordpb.Lane]

// ErrRival means that another writer changed a value first.
var ErrRival = errors.New("another writer came first")

// PutAll stores all of some values, or fails with ErrRival and stores none.
func (s *Store) PutAll(ctx context.Context, documents ...Pending) error {
	won, err := s.put(ctx, true, documents...)
	if !won && err == nil {
		return ErrRival
	}
	return err
}

// put takes one document, or several that are written atomically. The view learns of the outcome either way.
func (s *Store) put(ctx context.Context, atomic bool, documents ...Pending) (won bool, err error) {
	messages, err := messagesOf(documents)
	if err != nil {
		return false, err
	}
	revisions, err := s.Log.Write(ctx, messages, atomic)
	if err != nil {
		return false, err
	}
	if revisions[0] == 0 {
		return false, s.refresh(ctx, messages)
	}
	for i, revision := range revisions {
		messages[i].Revision = revision
	}
	s.View.learn(nil, messages)
	return true, nil
}

// PutEach stores each value that still has its revision. It returns ErrRival if any had not.
func PutEach[T proto.Message](ctx context.Context, s *Store, documents []Document[T]) error {
	messages, err := messagesOf(documents)
	if err != nil {
		return err
	}
	revisions, err := s.Log.Write(ctx, messages, false)
	if slices.Contains(revisions, 0) {
		return ErrRival
	}
	return err
}
