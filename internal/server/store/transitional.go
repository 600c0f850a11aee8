package store

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"

	_ "modernc.org/sqlite" // registers the driver
)

// Store is for callers that have yet to use [Backuper].
type Store struct{ Backuper }

// Check is for callers that have yet to use sqlite.Check.
func Check(ctx context.Context, path string) error {
	options := "?mode=ro&immutable=1"
	if logs, _ := filepath.Glob(path + "-wal"); len(logs) > 0 {
		options = "?mode=ro"
	}
	db, err := sql.Open("sqlite", "file:"+filepath.ToSlash(path)+options)
	if err != nil {
		return err
	}
	defer db.Close()
	var finding string
	if err := db.QueryRowContext(ctx, "PRAGMA integrity_check").Scan(&finding); err != nil || finding != "ok" {
		return fmt.Errorf("it is damaged (%s%v)", finding, err)
	}
	return nil
}
