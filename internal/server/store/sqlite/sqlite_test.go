package sqlite

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 1000, time.UTC)

func openAt(t testing.TB, path string) *DB {
	db := assert.Must(Open(t.Context(), path, reserveFor(path)))(t)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func reserveFor(path string) *diskreserve.Reserve { return diskreserve.New(filepath.Dir(path)) }

func applySession(t *testing.T, db *DB, session store.Session, rules ...store.Rule) error {
	changes := []store.Change{{Session: &session}}
	for _, rule := range rules {
		changes = append(changes, store.Change{Rule: &rule})
	}
	return db.Apply(t.Context(), store.Ordinary, changes...)
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWriterUsesAWALAndFullSyncs(t *testing.T) {
	db := openAt(t, filepath.Join(t.TempDir(), "db"))
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "fullfsync": "1", "checkpoint_fullfsync": "1"} {
		wantEqual(t, assert.Must(queryPool(t.Context(), db, db.writer, scanString, "PRAGMA "+pragma))(t), []string{want})
	}
}

func TestExpireDeletesOldRowsAndShrinksTheFile(t *testing.T) {
	db := openAt(t, filepath.Join(t.TempDir(), "db"))
	old := noon.Add(-time.Hour)
	for _, session := range []store.Session{{ID: "s_open"}, {ID: "s_gone", Ended: old}, {ID: "s_recent", Ended: noon}, {ID: "s_kept", Ended: old, Kept: true}} {
		assert.NoError(t, applySession(t, db, session, store.Rule{ID: "r" + session.ID, SessionID: session.ID}))
	}
	records := []filter.Record{{ID: 1, Session: "s_open", Time: old, Open: true}}
	for range 3 * spanSize {
		records = append(records, filter.Record{ID: int64(len(records) + 1), Session: "s_gone", Time: old, Path: strings.Repeat("x", 200)})
	}
	records = append(records, filter.Record{ID: 9000, Session: "s_open", Time: noon})
	assert.NoError(t, db.PutRecords(t.Context(), records, store.HourlyCounts{{SessionID: "s_open", Hour: 1}: 1, {SessionID: "s_open", Hour: 2}: 1}))
	assert.NoError(t, db.exec(t.Context(), "PRAGMA wal_checkpoint"))
	full := assert.Must(fileSize(db.path))(t)
	column := func(statement string) []string {
		return assert.Must(query(t.Context(), db, scanString, statement))(t)
	}

	assert.NoError(t, db.Expire(t.Context(), noon, noon, 2))
	wantEqual(t, column("SELECT id FROM records ORDER BY id"), []string{"1", "9000"})
	wantEqual(t, column("SELECT id FROM sessions UNION ALL SELECT session FROM rules ORDER BY 1"), []string{"s_kept", "s_kept", "s_open", "s_open", "s_recent", "s_recent"})
	wantEqual(t, column("SELECT hour FROM tallies"), []string{"2"})
	wantEqual(t, column("SELECT first FROM spans"), []string{"0", "8192"})
	if size := assert.Must(fileSize(db.path))(t); size > 30*4096 || full < 60*4096 {
		t.Errorf("the file went from %d to %d bytes, want most of it given back", full, size)
	}

	assert.NoError(t, db.Expire(t.Context(), noon.Add(time.Hour), noon.Add(time.Hour), 2))
	wantEqual(t, assert.Must(db.LastRecordID(t.Context()))(t), 9000) // An id is never used again.
}
