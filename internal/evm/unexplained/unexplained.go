// Package unexplained stores the payments that a recovery finds on a chain, and that no record explains.
package unexplained

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Payments is the unexplained transactions of our keys that all do the same, as of one revision.
type Payments = store.Document[*recordpb.Strays]

// stored are named CHAIN.ROUND.DIGEST.
var stored = store.Collection[*recordpb.Strays]{Prefix: "stray."}

const pageSize = 1024

// groupOf names the chain's newest recovery.
func groupOf(s *store.Store, chain string) string {
	return fmt.Sprintf("%s.%d", chain, store.Recoveries.Get(s, chain).Value.Round)
}

// Digest names what a try does, whoever signs it. Two calls with the same data may differ in their access lists
// alone, as Teleporter's deliveries do. Digests are stored, so that of a try without one must not change.
func Digest(try *recordpb.Try) string {
	var text []byte
	if len(try.AccessList) > 0 {
		text = fmt.Appendf(text, "list %x ", try.AccessList)
	}
	digest := sha256.Sum256(fmt.Appendf(text, "%s %s %s", try.To, units.Stored(try.Value), try.Data))
	return hex.EncodeToString(digest[:16])
}

// Read returns the newest revision of a chain's payments with each digest.
func Read(ctx context.Context, s *store.Store, chain string, digests ...string) ([]Payments, error) {
	group := groupOf(s, chain)
	names := make([]string, len(digests))
	for i, digest := range digests {
		names[i] = group + "." + digest
	}
	return stored.Read(ctx, s, names...)
}

// Has reports whether an unexplained payment does what a try would.
func Has(ctx context.Context, s *store.Store, chain string, try *recordpb.Try) (bool, error) {
	equal, err := Read(ctx, s, chain, Digest(try))
	if err != nil {
		return false, err
	}
	return len(equal[0].Value.Hashes) > 0 || equal[0].Value.Overflowed, nil
}

// Put fails unless all still have their revisions.
func Put(ctx context.Context, s *store.Store, payments []Payments) error {
	err := store.PutEach(ctx, s, payments)
	if errors.Is(err, store.ErrRival) {
		return errors.New("another recovery is under way")
	}
	return err
}

// Each shows all of a chain's.
func Each(ctx context.Context, log *store.JetStream, s *store.Store, chain string, show func(*recordpb.Strays)) error {
	var last uint64
	for {
		page, more, err := stored.After(ctx, log, groupOf(s, chain), last, pageSize)
		if err != nil {
			return err
		}
		for _, payments := range page {
			show(payments.Value)
			last = payments.Revision
		}
		if !more {
			return nil
		}
	}
}
