package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/sandstile/sandstile/internal/server/diskreserve"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrations returns the migration scripts in the order of their names. A database's format is
// the number of scripts that it has run, and is stored as its user_version. A script must not
// change once it is released.
func migrations() (scripts []string) {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // Reading embedded files cannot fail.
	for _, name := range names {
		script, _ := migrationFiles.ReadFile(name)
		scripts = append(scripts, string(script))
	}
	return scripts
}

// migrate runs the scripts that a database of the given format has not run yet. Each script has
// its own transaction, so a crash leaves either one format or the next.
func (db *DB) migrate(ctx context.Context, format int, scripts []string) error {
	if format == 0 { // This setting works only before the first table is created.
		if err := db.exec(ctx, "PRAGMA auto_vacuum = INCREMENTAL"); err != nil {
			return err
		}
	}
	if err := db.exec(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	for ; format < len(scripts); format++ {
		err := db.write(ctx, diskreserve.Essential, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, fmt.Sprintf("%s\nPRAGMA user_version = %d;", scripts[format], format+1))
			return err
		})
		if err != nil {
			return fmt.Errorf("migrating to format %d: %w", format+1, err)
		}
	}
	return nil
}
