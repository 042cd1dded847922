package archive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Row is a record as the archive has it. Of two rows for one record, that from the later log is the newer, and within
// a log that with the higher revision.
type Row struct {
	ID         string
	RestoredNs int64
	Revision   uint64
	Data       []byte

	// record is Data decoded, if that is at hand.
	record *lifecycle.Record
}

// Record decodes the row.
func (r Row) Record() (store.Versioned, error) {
	if r.record != nil {
		return store.Versioned{Record: r.record, Revision: r.Revision}, nil
	}
	return store.FromArchive(r.ID, store.Message{Revision: r.Revision, Data: r.Data})
}

// Copy stores records that have ended. If the archive was complete up to one revision, it then is up to another.
func (db *DB) Copy(ctx context.Context, owner store.Owner, records []store.Ended, after, through uint64) error {
	return db.change(ctx, len(records), func(w *writer, status *Status) error {
		if err := w.putOwned(status, owner, records); err != nil {
			return err
		}
		if status.Copied < after {
			return fmt.Errorf("it has gone back from revision %d to %d", after, status.Copied)
		}
		status.Copied = max(status.Copied, through)
		return nil
	})
}

// Keep makes sure that the archive has some records, and returns a new round that stands for having them.
func (db *DB) Keep(ctx context.Context, owner store.Owner, records []store.Ended) (round int64, err error) {
	err = db.change(ctx, len(records), func(w *writer, status *Status) error {
		if err := w.putOwned(status, owner, records); err != nil {
			return err
		}
		status.Round = max(status.Round+1, time.Now().UnixMicro())
		round = status.Round
		return nil
	})
	return round, err
}

// Load stores the rows of a mesh's backup.
func (db *DB) Load(ctx context.Context, mesh string, rows []Row) error {
	return db.change(ctx, len(rows), func(w *writer, status *Status) error {
		if status.Mesh != "" && status.Mesh != mesh {
			return status.Serves(store.Owner{Mesh: mesh})
		}
		status.Mesh = mesh
		// The backup's version wins over a later one. Only the bank can have changed it, and is heard again.
		return w.put(rows, true)
	})
}

// writer is a transaction that has the archive to itself.
type writer struct {
	*DB
	ctx context.Context
	tx  *sql.Tx
}

func (w *writer) putOwned(status *Status, owner store.Owner, records []store.Ended) error {
	if err := status.Serves(owner); err != nil {
		return err
	}
	status.Copied = status.CopiedOf(owner)
	status.Mesh, status.RestoredNs = owner.Mesh, owner.RestoredNs
	rows := make([]Row, len(records))
	for i, record := range records {
		rows[i] = Row{record.ID(), owner.RestoredNs, record.Revision, record.Data, record.Record}
	}
	return w.put(rows, false)
}

// put keeps the newest row of each record, unless it is to overrule. A repeat never replaces its first record.
func (w *writer) put(rows []Row, overrule bool) error {
	newest := map[string]Row{}
	for _, row := range rows {
		newest[row.ID] = row
	}
	ids := slices.Sorted(maps.Keys(newest))
	known, _, err := w.find(w.ctx, w.tx, ids)
	if err != nil {
		return err
	}
	var added tables
	for _, id := range ids {
		row := newest[id]
		old, replaces := known[id]
		age := cmp.Or(cmp.Compare(row.RestoredNs, old.RestoredNs), cmp.Compare(row.Revision, old.Revision))
		if replaces && (age == 0 || (age < 0 && !overrule)) {
			continue
		}
		record, err := row.Record()
		if errors.Is(err, store.ErrGarbage) {
			// A damaged row of a backup must still keep its id from being used again.
			added.aliases = append(added.aliases, []any{row.ID, row.Data})
			continue
		} else if err != nil {
			return err
		}
		if replaces {
			earlier, err := old.Record()
			if err != nil || !lifecycle.IsTransaction(record.Record) || earlier.Position().At != record.Position().At {
				continue
			}
			if err := w.remove(earlier); err != nil {
				return err
			}
		}
		added.add(row, record)
	}
	return added.insert(w)
}

func (w *writer) remove(record store.Versioned) (err error) {
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = w.tx.ExecContext(w.ctx, w.spell(statement), args...)
		}
	}
	at := record.Position()
	for terms := range slices.Chunk(books.Terms(record.Record), 500) {
		exec("DELETE FROM terms WHERE created_ns = ? AND place = ? AND term IN "+placeholders(len(terms)),
			append([]any{at.At, at.Place}, anys(terms)...)...)
	}
	exec("DELETE FROM movements WHERE created_ns = ? AND transaction_id = ?", at.At, record.ID())
	exec("DELETE FROM fees WHERE created_ns = ? AND transaction_id = ?", at.At, record.ID())
	exec("DELETE FROM transactions WHERE id = ?", record.ID())
	return err
}

// insert adds rows, which have a value for each of the table's columns.
func (w *writer) insert(table string, rows [][]any) error {
	if len(rows) == 0 {
		return nil
	}
	// SQLite's driver binds long statements slowly, and PostgreSQL is a round trip away.
	most, verb := 4000, "INSERT"
	if w.path != "" {
		// Any error ends the transaction, so SQLite need not journal each statement to undo it alone.
		most, verb = 100, "INSERT OR FAIL"
	}
	perStatement, values := most/len(rows[0]), placeholders(len(rows[0]))
	var statement *sql.Stmt
	for chunk := range slices.Chunk(rows, perStatement) {
		if statement == nil || len(chunk) < perStatement {
			text := verb + " INTO " + table + " VALUES " + values + strings.Repeat(","+values, len(chunk)-1)
			var err error
			// The transaction's end closes it.
			if statement, err = w.tx.PrepareContext(w.ctx, w.spell(text+" ON CONFLICT DO NOTHING")); err != nil {
				return err
			}
		}
		// SQLite's driver starts a goroutine for each statement that can be cancelled.
		ctx := w.ctx
		if w.path != "" {
			ctx = context.WithoutCancel(ctx)
		}
		if _, err := statement.ExecContext(ctx, slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}
