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

	_ "modernc.org/sqlite" // the driver
)

const maxReaders = 4

// A Store is an open database.
type Store struct {
	writer  *sql.DB // one connection, so that writes queue here and not on SQLite's lock
	readers *sql.DB
}

// Open opens the database at path, making and migrating it as needed. Only one
// process may have it open.
func Open(ctx context.Context, path string) (*Store, error) {
	s, err := open(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", path, err)
	}
	return s, nil
}

func open(ctx context.Context, path string) (*Store, error) {
	// SQLite would make it readable by all. Its side files copy this mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}

	s := &Store{}
	// With temp_store in memory, no statement's journal goes to a file of its own.
	if s.writer, err = connect(path, 1, "synchronous(FULL)", "foreign_keys(ON)", "temp_store(MEMORY)"); err != nil {
		return nil, err
	}
	if s.readers, err = connect(path, maxReaders, "query_only(ON)"); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func connect(path string, connections int, pragmas ...string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	name := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), // also before a drive letter
		RawQuery: url.Values{"_pragma": append(pragmas, "busy_timeout(5000)"), "_txlock": {"immediate"}}.Encode(),
	}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	return db, nil
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

// write runs change in one transaction. The end of ctx does not interrupt it, so
// an error always means that nothing was changed.
func (s *Store) write(ctx context.Context, change func(context.Context, *sql.Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := change(ctx, tx); err != nil {
		_ = tx.Rollback() // SQLite may have done so itself
		return err
	}
	return tx.Commit()
}

// exec is write for a single statement.
func (s *Store) exec(ctx context.Context, statement string, args ...any) error {
	_, err := s.writer.ExecContext(context.WithoutCancel(ctx), statement, args...)
	return err
}

// query returns what scan makes of each row.
func query[T any](ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	rows, err := s.readers.QueryContext(ctx, statement, args...)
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
