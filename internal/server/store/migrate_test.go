package store

import (
	"database/sql/driver"
	"testing"

	"modernc.org/sqlite"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// midway is called by the SQL function of that name.
var midway func()

func init() {
	sqlite.MustRegisterScalarFunction("midway", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		midway()
		return nil, nil
	})
}

func TestACrashDuringAMigrationLeavesTheFormatBefore(t *testing.T) {
	// It is larger than SQLite's cache, so part of it is on the disk by then.
	scripts := append(migrations(), `
		DELETE FROM rules;
		CREATE TABLE later AS SELECT zeroblob(4000000) AS filling;
		SELECT midway();`)
	original := crashed(t, used(t).path)
	var path string
	midway = func() { path = crashed(t, original) }
	testnet.Check(t, testnet.Must(open(t.Context(), original, reserveBeside(original), scripts))(t).Close())
	if size := testnet.Must(fileSize(path + "-wal"))(t); size < 1<<20 {
		t.Fatalf("the log has %d bytes, so the migration had not reached the disk", size)
	}

	const counts = "SELECT count(*) FROM rules UNION ALL SELECT count(*) FROM sqlite_schema WHERE name = 'later'"
	before := openAt(t, crashed(t, path))
	wantEqual(t, testnet.Must(query(t.Context(), before, lastColumn(1), counts))(t), []string{"1", "0"})

	midway = func() {}
	after := testnet.Must(open(t.Context(), path, reserveBeside(path), scripts))(t)
	wantEqual(t, testnet.Must(query(t.Context(), after, lastColumn(1), counts))(t), []string{"0", "1"})
	testnet.Check(t, after.Close())
	testnet.Check(t, Check(t.Context(), path))
}
