package store

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/reserve"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// crashed returns a copy of an open database's files, which is what a kill would leave.
func crashed(t *testing.T, path string) string {
	folder := t.TempDir()
	testnet.Check(t, os.CopyFS(folder, os.DirFS(filepath.Dir(path))))
	return filepath.Join(folder, filepath.Base(path))
}

// fingerprints leaves out the -shm file, which SQLite makes anew from the log.
func fingerprints(t *testing.T, path string) map[string]string {
	sums := map[string]string{}
	for _, name := range testnet.Must(filepath.Glob(path + "*"))(t) {
		if !strings.HasSuffix(name, "-shm") {
			sums[name] = fmt.Sprintf("%x", sha256.Sum256(testnet.Must(os.ReadFile(name))(t)))
		}
	}
	return sums
}

// used returns a store with something in its file, and something else in its log.
func used(t *testing.T) *Store {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	testnet.Check(t, putWithRules(t, s, Session{ID: "s_1"}, Rule{ID: "r_1", Session: "s_1"}))
	testnet.Check(t, s.PutRecords(t.Context(), []filter.Record{{ID: 1, Session: "s_1"}}, nil))
	testnet.Check(t, s.exec(t.Context(), "PRAGMA wal_checkpoint(TRUNCATE)"))
	testnet.Check(t, s.exec(t.Context(), "INSERT INTO tallies VALUES ('s_1', 1, 1)"))
	return s
}

func rootOf(t *testing.T, s *Store, table string) (offset int64) {
	testnet.Check(t, s.readers.QueryRowContext(t.Context(), "SELECT (rootpage - 1) * ? FROM sqlite_schema WHERE name = ?", pageSize, table).Scan(&offset))
	return offset
}

func scribble(t *testing.T, path string, offset int64) {
	file := testnet.Must(os.OpenFile(path, os.O_WRONLY, 0))(t)
	testnet.Must(file.WriteAt(bytes.Repeat([]byte("nonsense"), pageSize/8), offset))(t)
	testnet.Check(t, file.Close())
}

// enlarge makes a file too large for its records to be checked at a start.
func enlarge(t *testing.T, path string) { testnet.Check(t, os.Truncate(path, 2*maxCheckedWhole)) }

func TestADatabaseThatCannotBeUsedIsLeftAsItIs(t *testing.T) {
	for _, c := range []struct {
		name, statement string
		harm            func(*testing.T, *Store, string)
		want            string
	}{
		{name: "newer", statement: "PRAGMA user_version = 999", want: "use a newer Sandstile"},
		{name: "another program's", statement: "PRAGMA application_id = 0", want: "not Sandstile's"},
		{name: "tables and no format", statement: "PRAGMA user_version = 0", want: "not Sandstile's"},
		{name: "head", want: "damaged", harm: func(t *testing.T, _ *Store, path string) { scribble(t, path, 0) }},
		{name: "records", want: "damaged", harm: func(t *testing.T, s *Store, path string) { scribble(t, path, rootOf(t, s, "records")) }},
		{name: "an index", want: "damaged", harm: func(t *testing.T, s *Store, path string) { scribble(t, path, rootOf(t, s, "records_by_host")) }},
		{name: "truncated", want: "damaged", harm: func(t *testing.T, _ *Store, path string) { testnet.Check(t, os.Truncate(path, 5*pageSize)) }},
		{name: "rules of a large one", want: "damaged", harm: func(t *testing.T, s *Store, path string) {
			scribble(t, path, rootOf(t, s, "rules"))
			enlarge(t, path)
		}},
	} {
		for _, end := range []string{"crash", "stop"} {
			t.Run(c.name+" after a "+end, func(t *testing.T) {
				s := used(t)
				testnet.Check(t, s.exec(t.Context(), c.statement))
				if end == "stop" {
					testnet.Check(t, s.exec(t.Context(), "PRAGMA wal_checkpoint(TRUNCATE)"))
				}
				path := crashed(t, s.path)
				if end == "stop" {
					testnet.Check(t, os.Remove(path+"-wal"))
					testnet.Check(t, os.Remove(path+"-shm"))
				}
				if c.harm != nil {
					c.harm(t, s, path)
				}
				before := fingerprints(t, path)
				_, err := Open(t.Context(), path, reserveBeside(path))
				testnet.WantError(t, err, path, c.want)
				wantEqual(t, fingerprints(t, path), before)
			})
		}
	}
}

func TestALogWithoutItsDatabaseIsKept(t *testing.T) {
	path := crashed(t, used(t).path)
	testnet.Check(t, os.Remove(path))
	before := fingerprints(t, path)
	_, err := Open(t.Context(), path, reserveBeside(path))
	testnet.WantError(t, err, "its -wal file is not")
	wantEqual(t, fingerprints(t, path), before)
}

func TestDamageThatIsFoundLaterEndsAllWriting(t *testing.T) {
	for name, find := range map[string]func(*Store) error{
		"by a read": func(s *Store) error {
			_, err := s.Records(t.Context(), RecordQuery{RecordFilter: RecordFilter{Session: "s_1"}, Limit: 1})
			return err
		},
		"by a write": func(s *Store) error { return s.PutRecords(t.Context(), []filter.Record{{ID: 2}}, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			original := used(t)
			path := crashed(t, original.path)
			scribble(t, path, rootOf(t, original, "records"))
			enlarge(t, path)
			before := fingerprints(t, path)

			s := openAt(t, path)
			testnet.WantError(t, find(s), path, "damaged")
			testnet.WantError(t, s.Apply(t.Context(), reserve.Essential, Change{RemovedRule: "r_1"}), "damaged")
			testnet.WantError(t, s.PutSession(t.Context(), Session{ID: "s_2", Name: "two"}), "damaged")
			testnet.Check(t, s.Close())
			wantEqual(t, fingerprints(t, path), before)
			testnet.WantError(t, Check(t.Context(), path), "damaged")
		})
	}
}
