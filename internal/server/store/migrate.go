package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/sandstile/sandstile/internal/server/reserve"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrations returns the scripts in the order of their names. A database's format is
// how many it has had, and is kept as its user_version. A released one never changes.
func migrations() []string {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // embedded files cannot fail
	scripts := make([]string, len(names))
	for i, name := range names {
		script, _ := migrationFiles.ReadFile(name)
		scripts[i] = string(script)
	}
	return scripts
}

// migrate gives each script a transaction, so a crash leaves one format or the next.
func (s *Store) migrate(ctx context.Context, format int, scripts []string) error {
	if format == 0 { // it must precede any table
		if err := s.exec(ctx, "PRAGMA auto_vacuum = INCREMENTAL"); err != nil {
			return err
		}
	}
	if err := s.exec(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	for ; format < len(scripts); format++ {
		if err := s.write(ctx, reserve.Essential, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, fmt.Sprintf("%s\nPRAGMA user_version = %d;", scripts[format], format+1))
			return err
		}); err != nil {
			return fmt.Errorf("migrating to format %d: %w", format+1, err)
		}
	}
	return nil
}
