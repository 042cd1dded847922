package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	rowColumns   = "t.id, t.restored_ns, t.revision, t.record"
	aliasColumns = "t.id, 0, 1, t.record"
	// chunkRows bounds what one query holds in memory, and how long it keeps a connection.
	chunkRows = 256
)

func (r *Row) fields() []any { return []any{&r.ID, &r.RestoredNs, &r.Revision, &r.Data} }

// revisionIn is the row's revision in a store's log. One from an earlier log is older than any there.
func (r Row) revisionIn(owner store.Owner) uint64 {
	if r.RestoredNs != owner.RestoredNs {
		return 1
	}
	return r.Revision
}

var errResting = errors.New("the archive: it gave no answer a moment ago")

// Find returns those of some records that it has, by their ids.
func (db *DB) Find(ctx context.Context, owner store.Owner, ids []string) (map[string]store.Message, error) {
	if time.Since(time.Unix(0, db.timedOutAt.Load())) < restAfterTimeout {
		return nil, errResting
	}
	bounded, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	var rows map[string]Row
	var statuses []Status
	err := db.migrate(bounded)
	if err == nil {
		rows, statuses, err = db.find(bounded, db.lookUpIn(len(ids)), ids)
	}
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		db.timedOutAt.Store(time.Now().UnixNano())
	}
	for i := 0; i < len(statuses) && err == nil; i++ {
		err = statuses[i].Serves(owner)
	}
	if err != nil {
		return nil, db.explain(err)
	}
	found := make(map[string]store.Message, len(rows))
	for id, row := range rows {
		found[id] = store.Message{Revision: row.revisionIn(owner), Data: row.Data}
	}
	return found, nil
}

// lookUpIn returns where to look for so many ids. PostgreSQL's client prepares statements by itself.
func (db *DB) lookUpIn(count int) querier {
	if db.path != "" && count == 1 {
		return &db.lookUps
	}
	return db.readers
}

// find reads the status in each query, so that an absence is never taken from a database that was just replaced.
func (db *DB) find(ctx context.Context, from querier, ids []string) (map[string]Row, []Status, error) {
	found := map[string]Row{}
	var statuses []Status
	for chunk := range slices.Chunk(ids, 100) {
		asked := len(statuses)
		statement := fmt.Sprintf("SELECT %[1]s, '', 0, 0, NULL FROM archive a "+
			"UNION ALL SELECT '', 0, 0, 0, %[2]s FROM transactions t WHERE id IN %[4]s "+
			"UNION ALL SELECT '', 0, 0, 0, %[3]s FROM aliases t WHERE id IN %[4]s",
			statusColumns, rowColumns, aliasColumns, placeholders(len(chunk)))
		err := db.each(ctx, from, statement, anys(slices.Concat(chunk, chunk)), func(rows *sql.Rows) error {
			var status Status
			var row Row
			err := rows.Scan(append(status.fields(), row.fields()...)...)
			if row.ID == "" {
				statuses = append(statuses, status)
			} else {
				found[row.ID] = row
			}
			return err
		})
		if err != nil {
			return nil, nil, err
		} else if len(statuses) == asked {
			return nil, nil, errNoStatus
		}
	}
	return found, statuses, nil
}

func (db *DB) rows(ctx context.Context, statement string, args ...any) (all []Row, err error) {
	err = db.read(ctx, fmt.Sprint(statement, " LIMIT ", chunkRows), args, func(rows *sql.Rows) error {
		all = append(all, Row{})
		return rows.Scan(all[len(all)-1].fields()...)
	})
	return all, err
}

// Each hands over every row that was there when it was called, and perhaps later ones.
func (db *DB) Each(ctx context.Context, owner store.Owner, take func(Row) error) error {
	err := db.eachByID(ctx, "SELECT "+aliasColumns+" FROM aliases t WHERE", take)
	if err == nil {
		err = db.eachByID(ctx, "SELECT "+rowColumns+" FROM transactions t WHERE", take)
	}
	if err != nil {
		return err
	}
	status, err := db.Status(ctx)
	if err != nil {
		return err
	}
	return db.explain(status.Serves(owner))
}

// EachUnsettled hands over the rows whose dollars still move.
func (db *DB) EachUnsettled(ctx context.Context, take func(Row) error) error {
	return db.eachByID(ctx, "SELECT "+rowColumns+" FROM transactions t WHERE NOT settled AND", take)
}

func (db *DB) eachByID(ctx context.Context, selection string, take func(Row) error) error {
	for last := ""; ; {
		rows, err := db.rows(ctx, selection+" id > ? ORDER BY id", last)
		if err != nil || len(rows) == 0 {
			return err
		}
		for _, row := range rows {
			if err := take(row); err != nil {
				return err
			}
			last = row.ID
		}
	}
}
