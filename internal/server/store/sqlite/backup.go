package sqlite

import (
	"context"
	"database/sql"
	"io"
)

// Backup implements [store.Backuper]. It copies the pages in one read transaction, so the
// result is a database that needs no WAL.
func (db *DB) Backup(ctx context.Context, begin func(size int64) io.Writer) error {
	tx, err := db.slowReaders.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var size int64
	if err := tx.QueryRowContext(ctx, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").Scan(&size); err != nil {
		return err
	}
	pages, err := tx.QueryContext(ctx, "SELECT data FROM sqlite_dbpage ORDER BY pgno")
	if err != nil {
		return err
	}
	defer pages.Close()

	w := begin(size)
	for pages.Next() {
		var page []byte
		if err := pages.Scan(&page); err != nil {
			return err
		}
		if _, err := w.Write(page); err != nil {
			return err
		}
	}
	return pages.Err()
}
