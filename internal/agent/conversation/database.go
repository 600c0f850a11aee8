package conversation

import (
	"archive/tar"
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // SQLite driver

	"github.com/sandstile/sandstile/internal/changes/tarstream"
)

// A Database is an SQLite file in which an agent keeps conversations.
type Database struct {
	// Path is relative to the home.
	Path string `json:"path" yaml:"path"`
	// Scrub has SQL statements that remove from the saved copy what is no part of a conversation.
	Scrub []string `json:"scrub,omitzero" yaml:"scrub"`
}

// serializer is the part of the driver's connection that converts a database to and from bytes.
type serializer interface {
	Serialize() ([]byte, error)
	Deserialize(content []byte) error
}

// packDatabase adds a copy of db to the archive, as one file that needs no write-ahead log. The copy
// is consistent even if the agent is writing, or was killed. It is made in memory, because the home is
// mounted read-only.
func packDatabase(archive tarstream.Writer, root *os.Root, db Database) (found bool, _ error) {
	info, err := root.Lstat(db.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false, err
	}
	// Without a log, no program has the database open. SQLite would try to create a log unless it is told so.
	options := "mode=ro"
	if _, err := root.Lstat(db.Path + "-wal"); err != nil {
		options = "immutable=1"
	}
	source := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(filepath.Join(root.Name(), db.Path)), RawQuery: options + "&_pragma=busy_timeout(5000)"}

	ctx := context.Background()
	content, err := serializeAfter(ctx, source.String(), func(conn *sql.Conn) error {
		// This opens a transaction, so that all pages are from one moment.
		_, err := conn.ExecContext(ctx, "BEGIN; SELECT count(*) FROM sqlite_schema")
		return err
	})
	if err == nil {
		content, err = serializeAfter(ctx, ":memory:", func(conn *sql.Conn) error { return loadAndScrub(ctx, conn, content, db.Scrub) })
	}
	if err != nil {
		return false, fmt.Errorf("copying the database %s: %w", db.Path, err)
	}
	header := &tar.Header{Name: db.Path, Size: int64(len(content)), Mode: 0o600, ModTime: info.ModTime()}
	return true, archive.AddEntry(header, bytes.NewReader(content))
}

// serializeAfter opens a database, calls prepare, and returns the database's content.
func serializeAfter(ctx context.Context, source string, prepare func(*sql.Conn) error) (content []byte, _ error) {
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := prepare(conn); err != nil {
		return nil, err
	}
	err = conn.Raw(func(driverConn any) (err error) {
		content, err = driverConn.(serializer).Serialize()
		return err
	})
	return content, err
}

// loadAndScrub loads content into a database in memory, and runs the statements there.
func loadAndScrub(ctx context.Context, conn *sql.Conn, content []byte, statements []string) error {
	// These two bytes of the header select the journal, and a database in memory cannot have a write-ahead log.
	const journalOffset, rollbackJournal = 18, "\x01\x01"
	copy(content[min(journalOffset, len(content)):], rollbackJournal)
	if err := conn.Raw(func(driverConn any) error { return driverConn.(serializer).Deserialize(content) }); err != nil {
		return err
	}
	for _, statement := range statements {
		// Another version of the agent may lack a table.
		if _, err := conn.ExecContext(ctx, statement); err != nil && !strings.Contains(err.Error(), "no such table") {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	// Deleted rows would otherwise stay in the file's free space.
	_, err := conn.ExecContext(ctx, "PRAGMA temp_store = MEMORY; VACUUM")
	return err
}
