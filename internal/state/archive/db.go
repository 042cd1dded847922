// Package archive keeps the transactions that have ended in SQL, moves them out of NATS, and lists across both.
package archive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // It registers its driver.

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// A request waits for a look-up, so that gives up soon.
	lookUpTimeout = 3 * time.Second
	// A write has writeTimeout, and writeTimeoutEach more for each record.
	writeTimeout     = 10 * time.Second
	writeTimeoutEach = 10 * time.Millisecond
	// restAfterTimeout is how long look-ups fail at once after one has got no answer.
	restAfterTimeout = 2 * time.Second
	maxReaders       = 4
)

// DB is an archive in SQLite or PostgreSQL. It connects, and migrates the schema, when it is first used.
type DB struct {
	// Name says where it is, and holds no secret.
	Name string

	// path is empty for PostgreSQL.
	path             string
	readers, writers *sql.DB
	lookUps          prepared
	migrating        sync.Mutex
	migrated         atomic.Bool
	timedOutAt       atomic.Int64
}

// Open returns nil if the settings have no archive.
func Open(settings *config.Config) (*DB, error) {
	if path := settings.ArchiveFile(); path != "" {
		return openSQLite(path)
	} else if settings.Archive.URL == "" {
		return nil, nil
	}
	server, err := pgx.ParseConfig(settings.Archive.URL)
	if err != nil {
		// The library's words may repeat the password.
		return nil, errors.New("archive.url: is no URL that PostgreSQL's client takes, or names a file that is missing")
	}
	server.User = cmp.Or(settings.Archive.User, server.User)
	server.Password = cmp.Or(settings.Archive.Password, server.Password)
	// A row that is committed may be the only one, whatever the server's default.
	server.RuntimeParams["synchronous_commit"] = cmp.Or(server.RuntimeParams["synchronous_commit"], "on")
	// A writer that hangs must not keep the lock.
	server.RuntimeParams["idle_in_transaction_session_timeout"] = "30s"
	db := &DB{
		Name:    fmt.Sprintf("PostgreSQL at %s:%d", server.Host, server.Port),
		readers: stdlib.OpenDB(*server),
		writers: stdlib.OpenDB(*server),
	}
	db.limit()
	return db, nil
}

func openSQLite(path string) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	source := "file:" + strings.NewReplacer("%", "%25", "?", "%3f", "#", "%23").Replace(path) +
		"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
	readers, noReaders := sql.Open("sqlite", source+"&_pragma=cache_size(-512)")
	writers, noWriters := sql.Open("sqlite", source+"&_pragma=cache_size(-4096)&_pragma=wal_autocheckpoint(16384)"+
		"&_pragma=journal_size_limit(100000000)")
	if err := errors.Join(noReaders, noWriters); err != nil {
		return nil, err
	}
	db := &DB{Name: "SQLite in " + path, path: path, readers: readers, writers: writers}
	db.lookUps.db = readers
	db.limit()
	return db, nil
}

func (db *DB) limit() {
	db.readers.SetMaxOpenConns(maxReaders)
	db.readers.SetMaxIdleConns(maxReaders)
	db.writers.SetMaxOpenConns(1)
}

// Close ends the connections.
func (db *DB) Close() error { return errors.Join(db.readers.Close(), db.writers.Close()) }

func (db *DB) createFile() error {
	if err := os.MkdirAll(filepath.Dir(db.path), 0o700); err != nil {
		return err
	}
	// Closing a file that SQLite has open would drop its locks, so one that exists is not touched.
	file, err := os.OpenFile(db.path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

// spell numbers the placeholders of a statement for PostgreSQL.
func (db *DB) spell(statement string) string {
	if db.path != "" {
		return statement
	}
	parts := strings.Split(statement, "?")
	for i := range len(parts) - 1 {
		parts[i] += "$" + strconv.Itoa(i+1)
	}
	return strings.Join(parts, "")
}

// placeholders returns so many, in brackets.
func placeholders(count int) string { return "(?" + strings.Repeat(",?", count-1) + ")" }

func anys[T any](values []T) []any {
	all := make([]any, len(values))
	for i, value := range values {
		all[i] = value
	}
	return all
}

// querier is the readers, or a transaction.
type querier interface {
	QueryContext(ctx context.Context, statement string, args ...any) (*sql.Rows, error)
}

// each calls take for each row of a query's answer.
func (db *DB) each(ctx context.Context, from querier, statement string, args []any, take func(*sql.Rows) error) error {
	rows, err := from.QueryContext(ctx, db.spell(statement), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := take(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// read is each, on the readers of an archive that is migrated.
func (db *DB) read(ctx context.Context, statement string, args []any, take func(*sql.Rows) error) error {
	err := db.migrate(ctx)
	if err == nil {
		err = db.each(ctx, db.readers, statement, args, take)
	}
	return db.explain(err)
}

// explain names the archive in an error. The database may have been replaced, so its schema is looked at again.
func (db *DB) explain(err error) error {
	if err == nil {
		return nil
	}
	if !errors.Is(err, store.ErrWrongArchive) {
		db.migrated.Store(false)
	}
	return fmt.Errorf("the archive: %w", err)
}
