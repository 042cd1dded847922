package archive

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Activity hands over each acceptance and each end since a time, as the index would list it.
func (b *Books) Activity(ctx context.Context, since time.Time, take func(store.Listed)) error {
	if b.DB == nil {
		return store.ErrNoArchive
	}
	list := func(id, chain string, state txmeshv1.State, at int64) {
		entry := &recordpb.IndexEntry{At: timestamppb.New(time.Unix(0, at)), Ids: []string{id}}
		take(store.Listed{IndexEntry: entry, Chain: chain, State: state})
	}
	first := since.UnixNano()
	unsynced := b.Records.Sync(ctx, b.View)
	counted := map[string]bool{}
	accepted := func(e *store.Entry) bool { return e.Created >= first && e.Client != lifecycle.PackClient }
	for _, entry := range b.View.Select(accepted) {
		list(entry.ID, entry.Chain, txmeshv1.State_STATE_UNSPECIFIED, entry.Created)
		counted[entry.ID] = true
	}
	if err := errors.Join(unsynced, b.CatchUp(ctx)); err != nil {
		return err
	}
	const statement = "SELECT id, chain, state, created_ns, ended_ns FROM transactions WHERE ended_ns >= ?"
	return b.DB.read(ctx, statement, []any{first}, func(rows *sql.Rows) error {
		var id, chain, state string
		var created, ended int64
		if err := rows.Scan(&id, &chain, &state, &created, &ended); err != nil {
			return err
		}
		if created >= first && !counted[id] {
			list(id, chain, txmeshv1.State_STATE_UNSPECIFIED, created)
		}
		list(id, chain, txmeshv1.State(txmeshv1.State_value["STATE_"+strings.ToUpper(state)]), ended)
		return nil
	})
}
