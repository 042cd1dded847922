package watcher

import (
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestANodeIsAskedForTheFirstTransactionAndForEachPackThatWasSent(t *testing.T) {
	signed := func(hash string, pack *recordpb.Pack, sentAt *timestamppb.Timestamp) store.Versioned {
		tx := &txmeshv1.Transaction{Attempts: []*txmeshv1.Attempt{{Hash: hash, SentAt: sentAt}}}
		return store.Versioned{Record: &recordpb.Record{Transaction: tx, Try: &recordpb.Try{}, Pack: pack}}
	}
	sent, pack := &timestamppb.Timestamp{}, &recordpb.Pack{}
	open := []store.Versioned{
		signed("first", nil, sent), signed("alone", nil, sent), signed("pack", pack, sent), signed("unsent", pack, nil),
	}
	servicetest.Want(t, "the hashes", toRecheck(open), "[first pack]")
}
