package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/txmesh/txmesh/internal/state/store"
)

// Status is what an archive says of itself.
type Status struct {
	// Owner has no mesh until the first row is written. Its round is the Unix microsecond at which records last left
	// NATS, so rounds also order the archives of one mesh that have parted ways at a restore.
	store.Owner
	// Copied is the revision of the owner's log up to which every record that has ended is here.
	Copied uint64
}

const statusColumns = "a.mesh_id, a.restored_ns, a.round, a.copied"

func (s *Status) fields() []any { return []any{&s.Mesh, &s.RestoredNs, &s.Round, &s.Copied} }

// Serves fails with store.ErrWrongArchive unless the archive has all that has left a store.
func (s Status) Serves(owner store.Owner) error {
	moment := func(round int64) string { return time.UnixMicro(round).UTC().Format(time.RFC3339) }
	var flaw string
	switch {
	case s.Mesh != "" && s.Mesh != owner.Mesh:
		flaw = "it is another mesh's"
	case s.Round < owner.Round && s.Round == 0:
		flaw = "it is empty, or from before the first record left NATS; they were leaving until " + moment(owner.Round)
	case s.Round < owner.Round:
		flaw = fmt.Sprintf("it is older than NATS, and lacks the records that left between %s and %s", moment(s.Round),
			moment(owner.Round))
	case s.Mesh != "" && s.RestoredNs > owner.RestoredNs:
		return ErrAhead
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", store.ErrWrongArchive, flaw)
}

// CopiedOf is Copied for the log that a store has now.
func (s Status) CopiedOf(owner store.Owner) uint64 {
	if s.RestoredNs != owner.RestoredNs {
		return 0
	}
	return s.Copied
}

// Status reads it.
func (db *DB) Status(ctx context.Context) (status Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	err = db.read(ctx, "SELECT "+statusColumns+" FROM archive a", nil, func(rows *sql.Rows) error {
		return rows.Scan(status.fields()...)
	})
	return status, err
}

// change runs a transaction on so many records that has the archive to itself, and stores the status as it leaves that.
func (db *DB) change(ctx context.Context, records int, work func(*writer, *Status) error) (err error) {
	defer func() { err = db.explain(err) }()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout+time.Duration(records)*writeTimeoutEach)
	defer cancel()
	if err := db.migrate(ctx); err != nil {
		return err
	}
	tx, err := db.writers.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	locking := "SELECT " + statusColumns + " FROM archive a"
	if db.path == "" {
		locking += " FOR UPDATE"
	}
	var status Status
	if err := tx.QueryRowContext(ctx, locking).Scan(status.fields()...); errors.Is(err, sql.ErrNoRows) {
		return errNoStatus
	} else if err != nil {
		return err
	}
	if err := work(&writer{DB: db, ctx: ctx, tx: tx}, &status); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, db.spell("UPDATE archive SET mesh_id = ?, restored_ns = ?, round = ?, copied = ?"),
		status.Mesh, status.RestoredNs, status.Round, status.Copied)
	if err != nil {
		return err
	}
	return tx.Commit()
}

var errNoStatus = fmt.Errorf("%w: its table archive has been emptied", store.ErrWrongArchive)

// Adopt makes the archive a store's, and takes it to have all that has left that store.
func (db *DB) Adopt(ctx context.Context, owner store.Owner) error {
	return db.change(ctx, 0, func(_ *writer, status *Status) error {
		if status.Mesh != "" && status.Mesh != owner.Mesh {
			return status.Serves(owner)
		}
		owner.Round = max(owner.Round, status.Round)
		*status = Status{Owner: owner}
		return nil
	})
}
