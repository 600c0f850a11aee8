// Package store keeps sessions, rules and records in one SQLite file. It holds
// all of the project's SQL. A write is on disk when its call returns.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver

	"github.com/sandstile/sandstile/internal/server/reserve"
)

const (
	maxReaders  = 4
	maxScanners = 2
	// pageSize is SQLite's default.
	pageSize = 4096
)

// A Store is an open database.
type Store struct {
	// MigratedFrom is the earlier format that Open found, or 0 if there was nothing to migrate.
	MigratedFrom int

	path     string
	writer   *sql.DB // one connection, so that writes queue here and not on SQLite's lock
	readers  *sql.DB
	scanners *sql.DB // for reads that grow with the records, so that no page waits for one
	reserve  *reserve.Reserve

	writing sync.Mutex // held through each write
	files   files
	sizes   sizes

	damage, loss atomic.Pointer[error]
}

// Open opens the database at path, making and migrating it as needed. One that is
// damaged, newer or another program's is left as it is. Only one process may have it open.
// Writes draw on room when the volume is full.
func Open(ctx context.Context, path string, room *reserve.Reserve) (*Store, error) {
	s, err := open(ctx, path, room, migrations())
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", path, err)
	}
	return s, nil
}

func open(ctx context.Context, path string, room *reserve.Reserve, scripts []string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	var format int
	if err := room.Write(reserve.Essential, func() (err error) { // reading a log makes an index of it
		format, err = inspect(ctx, path, len(scripts))
		return markFull(err)
	}); err != nil {
		return nil, err
	}
	reserved, _, err := room.Measure()
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, reserve: room}
	if format < len(scripts) {
		s.MigratedFrom = format
	}
	if err := s.files.open(path); err != nil {
		return nil, err
	}

	// With temp_store in memory, no statement's journal goes to a file of its own.
	// A backup copies whole pages, so what is deleted is zeroed where that takes no further write.
	// On macOS only a full sync empties the drive's own cache. Other systems ignore those two settings.
	// The log is kept small enough for the reserve to take it in, and shrinks again after a long read.
	s.writer = connect(path, 1, url.Values{"_txlock": {"immediate"}, "_pragma": {
		"synchronous(FULL)", "fullfsync(ON)", "checkpoint_fullfsync(ON)", "foreign_keys(ON)", "temp_store(MEMORY)", "secure_delete(FAST)",
		fmt.Sprintf("wal_autocheckpoint(%d)", reserved/4/pageSize), fmt.Sprintf("journal_size_limit(%d)", reserved/2),
	}})
	s.readers = connect(path, maxReaders, url.Values{"mode": {"ro"}})
	s.scanners = connect(path, maxScanners, url.Values{"mode": {"ro"}})
	if err = s.migrate(ctx, format, scripts); err == nil {
		err = errors.Join(s.loadSizes(ctx), s.files.noteLog(path))
	}
	if err != nil {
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
	ctx := context.Background()
	// The last connection to close moves the log into the file, unless it is read-only.
	if s.Damage() != nil {
		_, _ = s.readers.ExecContext(ctx, "PRAGMA user_version") // so that there is one
		return errors.Join(s.writer.Close(), s.scanners.Close(), s.readers.Close(), s.files.close())
	}
	err := errors.Join(s.scanners.Close(), s.readers.Close())
	if s.loss.Load() != nil {
		// SQLite leaves the log of a file that has moved, and would apply it to the next file at that path.
		_, _ = s.writer.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	}
	return errors.Join(err, s.writer.Close(), s.files.close())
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
