package sqlite

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// copyAsCrashed returns a copy of an open database's files, which is what a kill would leave.
func copyAsCrashed(t *testing.T, path string) string {
	folder := t.TempDir()
	assert.NoError(t, os.CopyFS(folder, os.DirFS(filepath.Dir(path))))
	return filepath.Join(folder, filepath.Base(path))
}

// fileHashes returns the hashes of a database's files. It leaves out the -shm file, which SQLite
// rebuilds from the WAL.
func fileHashes(t *testing.T, path string) map[string]string {
	sums := map[string]string{}
	for _, name := range assert.Must(filepath.Glob(path + "*"))(t) {
		if !strings.HasSuffix(name, "-shm") {
			sums[name] = fmt.Sprintf("%x", sha256.Sum256(assert.Must(os.ReadFile(name))(t)))
		}
	}
	return sums
}

// openPopulated returns a database with some rows in its main file, and another in its WAL.
func openPopulated(t *testing.T) *DB {
	db := openAt(t, filepath.Join(t.TempDir(), "db"))
	assert.NoError(t, applySession(t, db, store.Session{ID: "s_1"}, store.Rule{ID: "r_1", SessionID: "s_1"}))
	assert.NoError(t, db.PutRecords(t.Context(), []filter.Record{{ID: 1, Session: "s_1"}}, nil))
	assert.NoError(t, db.exec(t.Context(), "PRAGMA wal_checkpoint(TRUNCATE)"))
	assert.NoError(t, db.exec(t.Context(), "INSERT INTO tallies VALUES ('s_1', 1, 1)"))
	return db
}

func rootPageOffset(t *testing.T, db *DB, table string) (offset int64) {
	assert.NoError(t, db.readers.QueryRowContext(t.Context(), "SELECT (rootpage - 1) * ? FROM sqlite_schema WHERE name = ?", pageSize, table).Scan(&offset))
	return offset
}

func corruptPage(t *testing.T, path string, offset int64) {
	file := assert.Must(os.OpenFile(path, os.O_WRONLY, 0))(t)
	assert.Must(file.WriteAt(bytes.Repeat([]byte("nonsense"), pageSize/8), offset))(t)
	assert.NoError(t, file.Close())
}

// enlarge makes a file too large for its records to be checked at a start.
func enlarge(t *testing.T, path string) { assert.NoError(t, os.Truncate(path, 2*maxFullCheckSize)) }

func TestOpenLeavesAnUnusableDatabaseUnchanged(t *testing.T) {
	for _, c := range []struct {
		name, statement string
		corrupt         func(*testing.T, *DB, string)
		want            string
	}{
		{name: "newer", statement: "PRAGMA user_version = 999", want: "use a newer Sandstile"},
		{name: "another program's", statement: "PRAGMA application_id = 0", want: "not Sandstile's"},
		{name: "tables and no format", statement: "PRAGMA user_version = 0", want: "not Sandstile's"},
		{name: "header", want: "damaged", corrupt: func(t *testing.T, _ *DB, path string) { corruptPage(t, path, 0) }},
		{name: "records", want: "damaged", corrupt: func(t *testing.T, db *DB, path string) { corruptPage(t, path, rootPageOffset(t, db, "records")) }},
		{name: "an index", want: "damaged", corrupt: func(t *testing.T, db *DB, path string) {
			corruptPage(t, path, rootPageOffset(t, db, "records_by_host"))
		}},
		{name: "truncated", want: "damaged", corrupt: func(t *testing.T, _ *DB, path string) { assert.NoError(t, os.Truncate(path, 5*pageSize)) }},
		{name: "rules of a large one", want: "damaged", corrupt: func(t *testing.T, db *DB, path string) {
			corruptPage(t, path, rootPageOffset(t, db, "rules"))
			enlarge(t, path)
		}},
	} {
		for _, end := range []string{"crash", "stop"} {
			t.Run(c.name+" after a "+end, func(t *testing.T) {
				db := openPopulated(t)
				assert.NoError(t, db.exec(t.Context(), c.statement))
				if end == "stop" {
					assert.NoError(t, db.exec(t.Context(), "PRAGMA wal_checkpoint(TRUNCATE)"))
				}
				path := copyAsCrashed(t, db.path)
				if end == "stop" {
					assert.NoError(t, os.Remove(path+"-wal"))
					assert.NoError(t, os.Remove(path+"-shm"))
				}
				if c.corrupt != nil {
					c.corrupt(t, db, path)
				}
				before := fileHashes(t, path)
				_, err := Open(t.Context(), path, reserveFor(path))
				assert.ErrorContains(t, err, path, c.want)
				wantEqual(t, fileHashes(t, path), before)
			})
		}
	}
}

func TestOpenKeepsAWALWhoseDatabaseIsMissing(t *testing.T) {
	path := copyAsCrashed(t, openPopulated(t).path)
	assert.NoError(t, os.Remove(path))
	before := fileHashes(t, path)
	_, err := Open(t.Context(), path, reserveFor(path))
	assert.ErrorContains(t, err, "its -wal file is not")
	wantEqual(t, fileHashes(t, path), before)
}

func TestCorruptionFoundLaterStopsAllWrites(t *testing.T) {
	for name, find := range map[string]func(*DB) error{
		"by a read": func(db *DB) error {
			_, err := db.Records(t.Context(), store.RecordQuery{RecordFilter: store.RecordFilter{Session: "s_1"}, Limit: 1})
			return err
		},
		"by a write": func(db *DB) error { return db.PutRecords(t.Context(), []filter.Record{{ID: 2}}, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			original := openPopulated(t)
			path := copyAsCrashed(t, original.path)
			corruptPage(t, path, rootPageOffset(t, original, "records"))
			enlarge(t, path)
			before := fileHashes(t, path)

			db := openAt(t, path)
			assert.ErrorContains(t, find(db), path, "damaged")
			assert.ErrorContains(t, db.Apply(t.Context(), store.Essential, store.Change{RemovedRuleID: "r_1"}), "damaged")
			assert.ErrorContains(t, applySession(t, db, store.Session{ID: "s_2", Name: "two"}), "damaged")
			assert.NoError(t, db.Close())
			wantEqual(t, fileHashes(t, path), before)
			assert.ErrorContains(t, Check(t.Context(), path), "damaged")
		})
	}
}
