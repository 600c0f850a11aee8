package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// applicationID is the mark that the first migration puts on the file.
	applicationID = 0x53414e44
	// maxFullCheckSize is the largest database whose records are checked at a start. In a larger
	// one, only the other tables are.
	maxFullCheckSize = 32 << 20
)

// A corruptionError says what was found wrong with the database's file.
type corruptionError struct{ finding string }

func (e corruptionError) Error() string {
	return "it is damaged (" + e.finding + ") and is left as it is: restore a backup, or move it and its -wal file away to start afresh"
}

// markCorruption returns a corruptionError if err is SQLite's report of corruption, and otherwise err.
func markCorruption(err error) error {
	const primaryCodeMask = 0xff
	if e, ok := errors.AsType[*modernc.Error](err); ok {
		if code := e.Code() & primaryCodeMask; code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
			return corruptionError{e.Error()}
		}
	}
	return err
}

// rememberCorruption passes on the error of a call. If the error means corruption, every write
// fails from then on, because writing could spread it.
func (db *DB) rememberCorruption(err error) error {
	if corruption, ok := errors.AsType[corruptionError](markCorruption(err)); ok {
		db.corruptionErr.CompareAndSwap(nil, new(fmt.Errorf("database %s: %w", db.path, corruption)))
		return loadError(&db.corruptionErr)
	}
	return err
}

// checkBeforeOpen returns the format of the database at path, which is 0 for a new one. It fails
// if the database must not be used. It changes neither the file nor its WAL.
func checkBeforeOpen(ctx context.Context, path string, newestFormat int) (format int, err error) {
	size, err := fileSize(path)
	if err != nil {
		return 0, err
	}
	walSize, err := fileSize(path + "-wal")
	switch {
	case err != nil:
		return 0, err
	case size == 0 && walSize > 0: // SQLite would delete the WAL.
		return 0, corruptionError{"it is empty or missing, but its -wal file is not"}
	case size == 0:
		return 0, nil
	}

	pool := openReadOnly(path, walSize > 0)
	defer pool.Close()
	var application, objects int
	err = pool.QueryRowContext(ctx, "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id").
		Scan(&format, &application, &objects)
	switch {
	case err != nil:
		return 0, markCorruption(err)
	case format == 0 && objects == 0: // The first start was interrupted.
		return 0, nil
	case application != applicationID || format < 1:
		return 0, errors.New("it is not Sandstile's, and is left as it is: move it away, or use another state folder")
	case format > newestFormat:
		return 0, fmt.Errorf("it has format %d and this Sandstile knows only formats up to %d: use a newer Sandstile", format, newestFormat)
	case size+walSize <= maxFullCheckSize:
		return format, runCheck(ctx, pool, "SELECT * FROM pragma_quick_check")
	}
	return format, runCheck(ctx, pool, "SELECT quick_check FROM sqlite_schema, pragma_quick_check(name) WHERE type = 'table' AND name <> 'records'")
}

// Check reads all of a database that is not in use, such as a backup, and reports any corruption.
func Check(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	walSize, err := fileSize(path + "-wal")
	if err != nil {
		return err
	}
	pool := openReadOnly(path, walSize > 0)
	defer pool.Close()
	return runCheck(ctx, pool, "SELECT * FROM pragma_integrity_check")
}

func openReadOnly(path string, hasWAL bool) *sql.DB {
	options := url.Values{"mode": {"ro"}}
	if !hasWAL {
		options.Set("immutable", "1") // Otherwise SQLite would create a WAL.
	}
	return newPool(path, 1, options)
}

// runCheck runs one of SQLite's integrity checks, each of whose rows is a finding or "ok".
func runCheck(ctx context.Context, pool *sql.DB, statement string) error {
	return markCorruption(forEachRow(ctx, pool, func(rows *sql.Rows) error {
		finding, err := scanString(rows)
		if err != nil || finding == "ok" {
			return err
		}
		firstLine, _, _ := strings.Cut(strings.TrimPrefix(finding, "*** in database main ***\n"), "\n")
		return corruptionError{firstLine}
	}, statement))
}
