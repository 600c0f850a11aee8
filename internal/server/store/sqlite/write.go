package sqlite

import (
	"context"
	"database/sql"
	"errors"

	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/sandstile/sandstile/internal/server/diskreserve"
)

// write runs change in one transaction. It runs change again if it has to free space first.
// Cancelling ctx does not interrupt it, so an error always means that nothing was changed.
func (db *DB) write(ctx context.Context, priority diskreserve.Priority, change func(context.Context, *sql.Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	return db.withWriter(ctx, priority, func() error {
		tx, err := db.writer.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		if err := change(ctx, tx); err != nil {
			_ = tx.Rollback() // SQLite may have rolled back already.
			return err
		}
		return tx.Commit()
	})
}

// exec is [DB.write] for a single statement of essential priority.
func (db *DB) exec(ctx context.Context, statement string, args ...any) error {
	ctx = context.WithoutCancel(ctx)
	return db.withWriter(ctx, diskreserve.Essential, func() error {
		_, err := db.writer.ExecContext(ctx, statement, args...)
		return err
	})
}

// withWriter calls write, which may use db.writer, unless the database is corrupt. Every write
// goes through here. If the volume is full, it frees space from the reserve and calls write again.
func (db *DB) withWriter(ctx context.Context, priority diskreserve.Priority, write func() error) error {
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	db.detectOverwrite()
	if err := loadError(&db.corruptionErr); err != nil {
		return err
	}
	defer db.files.rememberFingerprint()
	if err := markDiskFull(write()); !diskreserve.IsFull(err) {
		return db.rememberCorruption(err)
	}

	// After a checkpoint, SQLite reuses the space of the WAL. That is not worth more than half of
	// the reserve, since the write can also be appended to the WAL.
	reserveSize, _, _ := db.reserve.Measure()
	if growth, err := db.checkpointGrowth(ctx); err == nil && growth <= reserveSize/2 {
		_ = db.reserve.Write(priority, func() error {
			_, err := db.writer.ExecContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
			return markDiskFull(err)
		})
	}
	return db.rememberCorruption(db.reserve.Write(priority, func() error { return markDiskFull(write()) }))
}

// checkpointGrowth returns by how many bytes the next checkpoint will grow the main file.
func (db *DB) checkpointGrowth(ctx context.Context) (int64, error) {
	var pages int64
	if err := db.readers.QueryRowContext(ctx, "PRAGMA page_count").Scan(&pages); err != nil {
		return 0, err
	}
	size, err := fileSize(db.path)
	return max(0, pages*pageSize-size), err
}

// FreeSpace implements [store.RecordStore]. It returns the volume's free space, less the reserve
// and what the next checkpoint will take.
func (db *DB) FreeSpace(ctx context.Context) (int64, error) {
	// In this order, a checkpoint between the two calls is counted twice rather than not at all.
	growth, growthErr := db.checkpointGrowth(ctx)
	_, free, err := db.reserve.Measure()
	return free - growth, errors.Join(growthErr, err)
}

// A diskFullError is an error of SQLite that more space may cure.
type diskFullError struct{ error }

func (e diskFullError) Unwrap() []error { return []error{e.error, diskreserve.ErrFull} }

// markDiskFull makes [diskreserve.IsFull] recognise SQLite's errors for a full volume or quota.
func markDiskFull(err error) error {
	if e, ok := errors.AsType[*modernc.Error](err); ok {
		switch e.Code() {
		case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_WRITE: // A quota gives the last one.
			return diskFullError{err}
		}
	}
	return err
}
