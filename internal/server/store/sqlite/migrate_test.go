package sqlite

import (
	"database/sql/driver"
	"testing"

	modernc "modernc.org/sqlite"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// duringMigration is called by the SQL function of that name.
var duringMigration func()

func init() {
	modernc.MustRegisterScalarFunction("duringMigration", 0, func(*modernc.FunctionContext, []driver.Value) (driver.Value, error) {
		duringMigration()
		return nil, nil
	})
}

func TestCrashDuringMigrationLeavesThePreviousFormat(t *testing.T) {
	// The new table is larger than SQLite's cache, so part of it is on the disk before the commit.
	scripts := append(migrations(), `
		DELETE FROM rules;
		CREATE TABLE later AS SELECT zeroblob(4000000) AS filling;
		SELECT duringMigration();`)
	original := copyAsCrashed(t, openPopulated(t).path)
	var path string
	duringMigration = func() { path = copyAsCrashed(t, original) }
	assert.NoError(t, assert.Must(open(t.Context(), original, reserveFor(original), scripts))(t).Close())
	if size := assert.Must(fileSize(path + "-wal"))(t); size < 1<<20 {
		t.Fatalf("the WAL has %d bytes, so the migration had not reached the disk", size)
	}

	const counts = "SELECT count(*) FROM rules UNION ALL SELECT count(*) FROM sqlite_schema WHERE name = 'later'"
	before := openAt(t, copyAsCrashed(t, path))
	wantEqual(t, assert.Must(query(t.Context(), before, scanString, counts))(t), []string{"1", "0"})

	duringMigration = func() {}
	after := assert.Must(open(t.Context(), path, reserveFor(path), scripts))(t)
	wantEqual(t, assert.Must(query(t.Context(), after, scanString, counts))(t), []string{"0", "1"})
	assert.NoError(t, after.Close())
	assert.NoError(t, Check(t.Context(), path))
}
