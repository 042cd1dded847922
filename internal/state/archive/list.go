package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	tokenForm = "at-%d-%d"
	// farBehind is the most revisions that a list copies itself while it could do without the archive.
	farBehind = 20_000
)

// List returns the page that a token names, or the first. It shows all that was stored before the call.
func (b *Books) List(ctx context.Context, filter books.Filter, size int, token string) (*store.Page, error) {
	after := books.Newest
	_, foreign := fmt.Sscanf(token, tokenForm, &after.At, &after.Place)
	switch indexed := strings.HasPrefix(token, "index-") && !b.Marked(); {
	case filter.OnlyUnfinished(), indexed, token == "" && !b.Serves(ctx):
		return b.Records.List(ctx, b.Store, filter, size, token)
	case b.DB == nil && b.Marked():
		return nil, store.ErrNoArchive
	case b.DB == nil, token != "" && foreign != nil:
		return nil, store.ErrPageToken
	}
	page := &store.Page{Size: size}
	for found, err := range b.search(ctx, filter, after, size+1) {
		if err != nil {
			return nil, err
		}
		if page.Full() {
			page.Next = fmt.Sprintf(tokenForm, after.At, after.Place)
			break
		}
		page.Add(found.Versioned)
		after = found.Position
	}
	return page, nil
}

// Serves reports whether lists come from the archive. Until the store is marked, the index has them too, and stands in
// while the archive is down or is being filled.
func (b *Books) Serves(ctx context.Context) bool {
	if b.Marked() || b.DB == nil {
		return b.Marked()
	}
	behind, err := b.Check(ctx)
	return err == nil && behind < farBehind
}

// search merges the live records with the archive's. The live ones are chosen first, so one that ends meanwhile is
// among them, in the archive, or both.
func (b *Books) search(
	ctx context.Context, filter books.Filter, after books.Position, stride int,
) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		live := func(func(store.Versioned, error) bool) {}
		var err error
		if !filter.OnlyEnded() {
			err = b.Records.Sync(ctx, b.View)
			live = b.Unfinished(ctx, filter, after)
		}
		if err := errors.Join(err, b.CatchUp(ctx)); err != nil {
			yield(Found{}, err)
			return
		}
		next, stop := iter.Pull2(b.DB.Search(ctx, filter, after, stride))
		defer stop()
		archived, err, more := next()
		for record, unread := range live {
			if unread != nil {
				yield(Found{}, unread)
				return
			}
			both := false
			for ; more && (err != nil || archived.Compare(record.Position()) >= 0); archived, err, more = next() {
				if !yield(archived, err) || err != nil {
					return
				}
				both = both || archived.ID() == record.ID()
			}
			if !both && filter.Matches(record.Record) && !yield(Found{record, record.Position()}, nil) {
				return
			}
		}
		for more && yield(archived, err) {
			archived, err, more = next()
		}
	}
}

// Totals sums all that match a filter.
func (b *Books) Totals(ctx context.Context, filter books.Filter) (*txmeshv1.Totals, error) {
	totals := books.NewTotals()
	if b.DB != nil && !filter.OnlyUnfinished() && b.Serves(ctx) {
		for found, err := range b.search(ctx, filter, books.Newest, chunkRows) {
			if err != nil {
				return nil, err
			}
			totals.Add(found.Record)
		}
		return totals.Sums(), nil
	}
	for token := ""; ; {
		page, err := b.List(ctx, filter, 1000, token)
		if err != nil {
			return nil, err
		}
		for _, record := range page.Records {
			totals.Add(record.Record)
		}
		if token = page.Next; token == "" {
			return totals.Sums(), nil
		}
	}
}

// Explains reports whether a transaction on a chain is an attempt of a record that the archive has, and that is not
// live. After a restore, that is one which ended after the backup.
func (b *Books) Explains(ctx context.Context, chain, hash string) (bool, error) {
	if b.DB == nil {
		return false, nil
	}
	filter := books.Filter{Chain: chain, Terms: []books.Term{books.Hash.Of(hash)}}
	for found, err := range b.DB.Search(ctx, filter, books.Newest, chunkRows) {
		if err != nil {
			return false, err
		}
		for _, attempt := range found.Transaction.Attempts {
			if attempt.Hash == hash && !b.View.Live(found.ID()) {
				return true, nil
			}
		}
	}
	return false, nil
}
