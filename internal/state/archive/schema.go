package archive

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"strings"

	"github.com/txmesh/txmesh/internal/state/store"
)

// migrations are numbered from 1. One that a release has had must never change.
//
//go:embed migrations
var migrations embed.FS

// The types that the two databases spell differently. SQLite would round a long number, so it gets text.
var (
	sqliteTypes = strings.NewReplacer("{time}", "TEXT", "{exact}", "TEXT", "{json}", "TEXT", "{bytes}", "BLOB",
		"{clustered}", "WITHOUT ROWID")
	postgresTypes = strings.NewReplacer("{time}", "TIMESTAMPTZ", "{exact}", "NUMERIC", "{json}", "JSON",
		"{bytes}", "BYTEA", "{clustered}", "")
)

// migrate brings the schema up to date. With nothing to do it only reads, so most logins need no other right.
func (db *DB) migrate(ctx context.Context) error {
	if db.migrated.Load() {
		return nil
	}
	if db.path != "" {
		// Two connections that turn on the write-ahead log at once do not wait for each other.
		db.migrating.Lock()
		defer db.migrating.Unlock()
		if err := db.createFile(); err != nil {
			return err
		}
	}
	files, _ := migrations.ReadDir("migrations")
	version, err := db.version(ctx, db.readers)
	switch {
	case err != nil:
	case version > len(files):
		err = fmt.Errorf("its schema has version %d: %w", version, store.ErrNewerFormat)
	case version < len(files):
		err = db.upgrade(ctx, len(files))
	}
	db.migrated.Store(err == nil)
	return err
}

// version is 0 for a database without the schema.
func (db *DB) version(ctx context.Context, from querier) (version int, err error) {
	exists := "SELECT count(*) FROM sqlite_master WHERE name = 'archive'"
	if db.path == "" {
		exists = "SELECT count(*) FROM pg_tables WHERE tablename = 'archive' AND schemaname = ANY (current_schemas(false))"
	}
	scan := func(rows *sql.Rows) error { return rows.Scan(&version) }
	if err := db.each(ctx, from, exists, nil, scan); err != nil || version == 0 {
		return 0, err
	}
	err = db.each(ctx, from, "SELECT version FROM archive", nil, scan)
	return version, err
}

func (db *DB) upgrade(ctx context.Context, latest int) error {
	tx, err := db.writers.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	types := sqliteTypes
	if db.path == "" {
		types = postgresTypes
		_, err = tx.ExecContext(ctx, "SELECT pg_advisory_xact_lock(hashtext('txmesh migrations'))")
	}
	version, unread := db.version(ctx, tx)
	for err = errors.Join(err, unread); err == nil && version < latest; version++ {
		script, _ := migrations.ReadFile(fmt.Sprintf("migrations/%d.sql", version+1))
		_, err = tx.ExecContext(ctx, types.Replace(string(script))+fmt.Sprintf("UPDATE archive SET version = %d", version+1))
	}
	if err != nil {
		return fmt.Errorf("migrating its schema: %w", err)
	}
	return tx.Commit()
}
