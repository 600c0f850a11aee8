package store

import (
	"context"
	"database/sql"
	"time"
)

// expireChunk is how many records one transaction deletes. New records are
// written between two of them.
const expireChunk = 1000

// Expire deletes the complete records that began before cutoff, the sessions
// that ended before it and have no records or changes left, and the tallies before
// firstTally. It gives the space back to the file system.
func (s *Store) Expire(ctx context.Context, cutoff, now time.Time, firstTally Hour) error {
	for more := true; more; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.write(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
			more, err = expireRecords(ctx, tx, cutoff, now)
			return err
		}); err != nil {
			return err
		}
	}
	if err := s.exec(ctx, `
		DELETE FROM sessions WHERE ended < ? AND NOT kept AND NOT EXISTS (SELECT 1 FROM records WHERE session = sessions.id)`,
		cutoff.UnixMicro()); err != nil {
		return err
	}
	if err := s.exec(ctx, `
		DELETE FROM spans WHERE latest < ? AND NOT EXISTS (SELECT 1 FROM records WHERE id >= first AND id < first + ?)`,
		cutoff.UnixMicro(), spanSize); err != nil {
		return err
	}
	if err := s.exec(ctx, "DELETE FROM tallies WHERE hour < ?", firstTally); err != nil {
		return err
	}
	// The file shrinks only now. A passive checkpoint waits for no reader.
	return s.exec(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
}

// expireRecords looks only at the lowest ids. They rise with time, which spares
// every request an index on it. It steps past records that a wrong clock dated ahead.
func expireRecords(ctx context.Context, tx *sql.Tx, cutoff, now time.Time) (more bool, err error) {
	result, err := tx.ExecContext(ctx, `
		DELETE FROM records WHERE time < ? AND id IN (SELECT id FROM records WHERE NOT open AND time <= ? ORDER BY id LIMIT ?)`,
		cutoff.UnixMicro(), now.UnixMicro(), expireChunk)
	if err != nil {
		return false, err
	}
	deleted, err := result.RowsAffected()
	if err != nil || deleted == 0 {
		return false, err
	}
	// The pragma frees one page for each row that is read from it.
	pages, err := tx.QueryContext(ctx, "PRAGMA incremental_vacuum")
	if err != nil {
		return false, err
	}
	defer pages.Close()
	for pages.Next() {
	}
	return true, pages.Err()
}
