package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// applicationID is what the first migration marks the file with.
	applicationID = 0x53414e44
	// maxCheckedWhole is the size up to which a start reads the records too.
	maxCheckedWhole = 32 << 20
)

// A damageError is what was found wrong with a file.
type damageError struct{ finding string }

func (e damageError) Error() string {
	return "it is damaged (" + e.finding + ") and is left as it is: restore a backup, or move it and its -wal file away to start afresh"
}

// asDamage returns a damageError if that is what SQLite means by err, or else err.
func asDamage(err error) error {
	const primaryCode = 0xff
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		if code := e.Code() & primaryCode; code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
			return damageError{e.Error()}
		}
	}
	return err
}

// Damage returns the damage that a call has run into, or nil. From then on every write
// fails, since writing could spread it.
func (s *Store) Damage() error {
	if err := s.damage.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) noteDamage(err error) error {
	if damage, ok := errors.AsType[damageError](asDamage(err)); ok {
		s.damage.CompareAndSwap(nil, new(fmt.Errorf("database %s: %w", s.path, damage)))
		return s.Damage()
	}
	return err
}

// inspect returns the format of the database at path, which is 0 for a new one, or why it
// must not be used. It changes neither the file nor its log.
func inspect(ctx context.Context, path string, newest int) (format int, err error) {
	size, err := fileSize(path)
	if err != nil {
		return 0, err
	}
	logSize, err := fileSize(path + "-wal")
	switch {
	case err != nil:
		return 0, err
	case size == 0 && logSize > 0: // SQLite would delete the log
		return 0, damageError{"it is empty or missing, but its -wal file is not"}
	case size == 0:
		return 0, nil
	}

	db := connectToLook(path, logSize > 0)
	defer db.Close()
	var application, objects int
	err = db.QueryRowContext(ctx, "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id").
		Scan(&format, &application, &objects)
	switch {
	case err != nil:
		return 0, asDamage(err)
	case format == 0 && objects == 0: // a first start that was cut short
		return 0, nil
	case application != applicationID || format < 1:
		return 0, errors.New("it is not Sandstile's, and is left as it is: move it away, or use another state folder")
	case format > newest:
		return 0, fmt.Errorf("it has format %d and this Sandstile knows only formats up to %d: use a newer Sandstile", format, newest)
	case size+logSize <= maxCheckedWhole:
		return format, check(ctx, db, "SELECT * FROM pragma_quick_check")
	}
	return format, check(ctx, db, "SELECT quick_check FROM sqlite_schema, pragma_quick_check(name) WHERE type = 'table' AND name <> 'records'")
}

// Check reads all of a database that is not in use, and reports any damage.
func Check(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	logSize, err := fileSize(path + "-wal")
	if err != nil {
		return err
	}
	db := connectToLook(path, logSize > 0)
	defer db.Close()
	return check(ctx, db, "SELECT * FROM pragma_integrity_check")
}

func connectToLook(path string, hasLog bool) *sql.DB {
	if hasLog {
		return connect(path, 1, url.Values{"mode": {"ro"}})
	}
	return connect(path, 1, url.Values{"mode": {"ro"}, "immutable": {"1"}}) // or SQLite would make one
}

// check runs one of SQLite's checks, whose rows are findings or "ok".
func check(ctx context.Context, db *sql.DB, statement string) error {
	_, err := collect(ctx, db, func(rows *sql.Rows) (finding string, err error) {
		if err = rows.Scan(&finding); err == nil && finding != "ok" {
			first, _, _ := strings.Cut(strings.TrimPrefix(finding, "*** in database main ***\n"), "\n")
			err = damageError{first}
		}
		return finding, err
	}, statement)
	return asDamage(err)
}

// fileSize returns 0 for a file that does not exist.
func fileSize(path string) (int64, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case err != nil:
		return 0, err
	}
	return info.Size(), nil
}
