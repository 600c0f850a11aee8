// Package store keeps sessions, rules and records in one SQLite file. It holds
// all of the project's SQL. A write is on disk when its call returns.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver
)

const (
	maxReaders  = 4
	maxScanners = 2
)

// A Store is an open database.
type Store struct {
	path     string
	writer   *sql.DB // one connection, so that writes queue here and not on SQLite's lock
	readers  *sql.DB
	scanners *sql.DB // for reads that grow with the records, so that no page waits for one
	damage   atomic.Pointer[error]
}

// Open opens the database at path, making and migrating it as needed. One that is
// damaged, newer or another program's is left as it is. Only one process may have it open.
func Open(ctx context.Context, path string) (*Store, error) {
	s, err := open(ctx, path, migrations())
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", path, err)
	}
	return s, nil
}

func open(ctx context.Context, path string, scripts []string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	format, err := inspect(ctx, path, len(scripts))
	if err != nil {
		return nil, err
	}
	// SQLite would make it readable by all. Its side files copy this mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}

	s := &Store{
		path: path,
		// With temp_store in memory, no statement's journal goes to a file of its own.
		// The size limit shrinks a log that has grown behind a long read.
		// A backup copies whole pages, so what is deleted is zeroed where that takes no further write.
		writer: connect(path, 1, url.Values{"_txlock": {"immediate"}, "_pragma": {
			"synchronous(FULL)", "foreign_keys(ON)", "temp_store(MEMORY)", "journal_size_limit(8388608)", "secure_delete(FAST)",
		}}),
		readers:  connect(path, maxReaders, url.Values{"mode": {"ro"}}),
		scanners: connect(path, maxScanners, url.Values{"mode": {"ro"}}),
	}
	if err := s.migrate(ctx, format, scripts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// connect takes an absolute path. The file is opened only when it is needed.
func connect(path string, connections int, options url.Values) *sql.DB {
	options.Add("_pragma", "busy_timeout(5000)")
	name := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), // also before a drive letter
		RawQuery: options.Encode(),
	}
	db, _ := sql.Open("sqlite", name.String()) // which fails only for an unknown driver
	db.SetMaxOpenConns(connections)
	return db
}

// Close closes the database.
func (s *Store) Close() error {
	// The last connection to close moves the log into the file, unless it is read-only.
	if s.Damage() != nil {
		_, _ = s.readers.ExecContext(context.Background(), "PRAGMA user_version") // so that there is one
		return errors.Join(s.writer.Close(), s.scanners.Close(), s.readers.Close())
	}
	return errors.Join(s.scanners.Close(), s.readers.Close(), s.writer.Close())
}

// write runs change in one transaction. The end of ctx does not interrupt it, so
// an error always means that nothing was changed.
func (s *Store) write(ctx context.Context, change func(context.Context, *sql.Tx) error) error {
	if err := s.Damage(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return s.noteDamage(err)
	}
	if err := change(ctx, tx); err != nil {
		_ = tx.Rollback() // SQLite may have done so itself
		return s.noteDamage(err)
	}
	return s.noteDamage(tx.Commit())
}

// exec is write for a single statement.
func (s *Store) exec(ctx context.Context, statement string, args ...any) error {
	if err := s.Damage(); err != nil {
		return err
	}
	_, err := s.writer.ExecContext(context.WithoutCancel(ctx), statement, args...)
	return s.noteDamage(err)
}

// unchanged tells whoever asked for a change that a failed write left no part of it.
func unchanged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w, so nothing was changed", err)
}

// query returns what scan makes of each row.
func query[T any](ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	results, err := collect(ctx, s.readers, scan, statement, args...)
	return results, s.noteDamage(err)
}

// longQuery is query for a statement that may read all of a session's records.
func longQuery[T any](ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	results, err := collect(ctx, s.scanners, scan, statement, args...)
	return results, s.noteDamage(err)
}

func collect[T any](ctx context.Context, db *sql.DB, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var results []T
	for rows.Next() {
		result, err := scan(rows)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, rows.Err()
}
