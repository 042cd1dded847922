package store

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/recordpb"
)

const shelfPrefix = "bank."

// Shelf is one sort of the bank's values. They are many, so no view holds them. A name is part of a subject.
type Shelf[T proto.Message] string

// The shelves.
const (
	// Accounts are named by AccountName.
	Accounts Shelf[*recordpb.Account] = "account"
	// Files are named by their number.
	Files Shelf[*recordpb.File] = "file"
	// Traces are named by the last seven digits of a trace number.
	Traces Shelf[*recordpb.Trace] = "trace"
	// Orphans are named by their entry's identification and direction.
	Orphans Shelf[*recordpb.Orphan] = "orphan"
	// Inbounds are named by the hash of their content.
	Inbounds Shelf[*recordpb.Inbound] = "inbound"
)

// AccountName names a client's account, whose id must be valid.
func AccountName(client, id string) string { return client + "." + id }

func (k Shelf[T]) key(name string) string { return shelfPrefix + string(k) + "." + name }

// Of returns the name and the value of a stored message, if it is on this shelf.
func (k Shelf[T]) Of(message Message) (name string, value T, ok bool) {
	if name, ok = strings.CutPrefix(message.Key, k.key("")); !ok {
		return "", value, false
	}
	document, err := parseDocument[T](message)
	return name, document.Value, err == nil
}

// Read returns the newest revision of each value.
func (k Shelf[T]) Read(ctx context.Context, s *Store, names ...string) ([]Document[T], error) {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = k.key(name)
	}
	return readDocuments[T](ctx, s, keys)
}

// Fetch is Read for one value.
func (k Shelf[T]) Fetch(ctx context.Context, s *Store, name string) (Document[T], error) {
	documents, err := k.Read(ctx, s, name)
	if err != nil {
		return Document[T]{}, err
	}
	return documents[0], nil
}
