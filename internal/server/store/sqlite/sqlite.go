// Package sqlite implements [store.Database] in one SQLite file. It has all of the project's
// SQL, and the migrations.
//
// Start with [Open]. Every write goes through write.go, and columns.go lists the fields of a
// record. "The WAL" is SQLite's write-ahead log, the file whose name ends in -wal.
package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

const (
	maxReaders     = 4
	maxSlowReaders = 2
	// pageSize is SQLite's default.
	pageSize = 4096
)

// A DB is an open SQLite database. The contracts of its methods are in package store.
type DB struct {
	// MigratedFrom is the older format that [Open] found, or 0 if there was nothing to migrate.
	MigratedFrom int

	path    string
	reserve *diskreserve.Reserve

	// writer has one connection, so that writes queue here and not on SQLite's lock.
	writer  *sql.DB
	readers *sql.DB
	// slowReaders run the reads whose time grows with the number of records, so that they
	// hold up no other read.
	slowReaders *sql.DB

	writeMu sync.Mutex // held during each write
	files   files
	sizes   sizeCache

	// Each of these keeps the first error of its kind.
	corruptionErr atomic.Pointer[error]
	lostFileErr   atomic.Pointer[error]
}

var _ store.Database = (*DB)(nil)

// Open opens the database at path, and creates or migrates it as needed. It refuses, and does
// not change, a file that is corrupt, has a newer format or belongs to another program. Only
// one process may have the database open. Writes use the reserve when the volume is full.
func Open(ctx context.Context, path string, reserve *diskreserve.Reserve) (*DB, error) {
	db, err := open(ctx, path, reserve, migrations())
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", path, err)
	}
	return db, nil
}

func open(ctx context.Context, path string, reserve *diskreserve.Reserve, scripts []string) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Even this read needs space, because SQLite writes an index of the WAL.
	var format int
	err = reserve.Write(diskreserve.Essential, func() (err error) {
		format, err = checkBeforeOpen(ctx, path, len(scripts))
		return markDiskFull(err)
	})
	if err != nil {
		return nil, err
	}
	reserveSize, _, err := reserve.Measure()
	if err != nil {
		return nil, err
	}

	db := &DB{path: path, reserve: reserve}
	if format < len(scripts) {
		db.MigratedFrom = format
	}
	if err := db.files.open(path); err != nil {
		return nil, err
	}
	db.writer = newPool(path, 1, writerOptions(reserveSize))
	db.readers = newPool(path, maxReaders, url.Values{"mode": {"ro"}})
	db.slowReaders = newPool(path, maxSlowReaders, url.Values{"mode": {"ro"}})

	err = db.migrate(ctx, format, scripts)
	if err == nil {
		err = errors.Join(db.loadSizes(ctx), db.files.rememberWAL(path))
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func writerOptions(reserveSize int64) url.Values {
	return url.Values{"_txlock": {"immediate"}, "_pragma": {
		"synchronous(FULL)",
		// On macOS only a full sync flushes the drive's own cache. Other systems ignore these two.
		"fullfsync(ON)",
		"checkpoint_fullfsync(ON)",
		"foreign_keys(ON)",
		// This keeps a statement's journal out of a file of its own.
		"temp_store(MEMORY)",
		// A backup copies whole pages, so deleted data is zeroed where that takes no extra write.
		"secure_delete(FAST)",
		// The WAL stays small enough for the reserve to hold it, and shrinks again after a long read.
		fmt.Sprintf("wal_autocheckpoint(%d)", reserveSize/4/pageSize),
		fmt.Sprintf("journal_size_limit(%d)", reserveSize/2),
	}}
}

// newPool returns a pool of connections to an absolute path. The pool opens the file on first use.
func newPool(path string, connections int, options url.Values) *sql.DB {
	options.Add("_pragma", "busy_timeout(5000)")
	name := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), // A drive letter needs a slash before it too.
		RawQuery: options.Encode(),
	}
	pool, _ := sql.Open("sqlite", name.String()) // Open fails only for an unknown driver.
	pool.SetMaxOpenConns(connections)
	return pool
}

// Err implements [store.RecordStore].
func (db *DB) Err() error {
	return cmp.Or(loadError(&db.lostFileErr), loadError(&db.corruptionErr))
}

func loadError(p *atomic.Pointer[error]) error {
	if err := p.Load(); err != nil {
		return *err
	}
	return nil
}

// Close implements [store.Database].
func (db *DB) Close() error {
	ctx := context.Background()
	// The last connection to close checkpoints the WAL, unless it is read-only. A corrupt file
	// must stay as it is, so a reader is opened here and closed last.
	if loadError(&db.corruptionErr) != nil {
		_, _ = db.readers.ExecContext(ctx, "PRAGMA user_version")
		return errors.Join(db.writer.Close(), db.slowReaders.Close(), db.readers.Close(), db.files.close())
	}
	err := errors.Join(db.slowReaders.Close(), db.readers.Close())
	if loadError(&db.lostFileErr) != nil {
		// SQLite leaves the WAL of a file that has moved, and would apply it to the next file at that path.
		_, _ = db.writer.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	}
	return errors.Join(err, db.writer.Close(), db.files.close())
}
