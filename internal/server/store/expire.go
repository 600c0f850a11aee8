package store

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/sandstile/sandstile/internal/server/reserve"
)

const (
	// expireChunk is the most records that one transaction deletes. New records are
	// written between two of them.
	expireChunk = 1000
	// roomPerDeletion is more than deleting one record adds to the log.
	roomPerDeletion = 4 * pageSize
)

// Expire deletes the complete records that began before cutoff, the sessions
// that ended before it and have no records or changes left, and the tallies before
// firstTally. It gives the space back to the file system.
func (s *Store) Expire(ctx context.Context, cutoff, now time.Time, firstTally Hour) error {
	// This looks only at the lowest ids. They rise with time, which spares every request
	// an index on it. It steps past records that a wrong clock dated ahead.
	if _, err := s.deleteRecords(ctx, "time < :cutoff AND id IN (SELECT id FROM records WHERE NOT open AND time <= :now ORDER BY id LIMIT :limit)",
		sql.Named("cutoff", cutoff.UnixMicro()), sql.Named("now", now.UnixMicro())); err != nil {
		return err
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
	if err := s.exec(ctx, "DELETE FROM sizes WHERE bytes = 0"); err != nil {
		return err
	}
	if err := s.exec(ctx, "DELETE FROM tallies WHERE hour < ?", firstTally); err != nil {
		return err
	}
	// The file shrinks only now. A passive checkpoint waits for no reader.
	return s.exec(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
}

// Deleted counts the records that a call has deleted.
type Deleted struct {
	Records int
	Bytes   int64 // of their sessions' sizes
}

// DeleteRecords deletes a session's complete records that began before cutoff, or with a
// zero cutoff all of them. It gives the space back to the file system.
func (s *Store) DeleteRecords(ctx context.Context, session string, cutoff time.Time) (deleted Deleted, err error) {
	before := int64(math.MaxInt64)
	if !cutoff.IsZero() {
		before = cutoff.UnixMicro()
	}
	// One outcome at a time, so that no chunk steps over the records that stay of another.
	f := RecordFilter{Session: session}
	outcomes, err := query(ctx, s, func(rows *sql.Rows) (outcome string, err error) { return outcome, rows.Scan(&outcome) },
		f.outcomes()+"SELECT wanted FROM outcomes WHERE wanted IS NOT NULL", sql.Named("session", session))
	if err != nil {
		return deleted, err
	}
	for _, outcome := range outcomes {
		some, err := s.deleteRecords(ctx, `id IN (SELECT id FROM records INDEXED BY records_by_outcome
			WHERE session = :session AND outcome = :outcome AND time < :before AND NOT open LIMIT :limit)`,
			sql.Named("session", session), sql.Named("outcome", outcome), sql.Named("before", before))
		deleted.Records, deleted.Bytes = deleted.Records+some.Records, deleted.Bytes+some.Bytes
		if err != nil {
			return deleted, err
		}
	}
	return deleted, s.exec(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
}

// deleteRecords deletes those that condition selects, :limit at a time, until it selects
// none. Each transaction fits into the reserve.
func (s *Store) deleteRecords(ctx context.Context, condition string, args ...any) (all Deleted, err error) {
	reserved, _, _ := s.reserve.Measure() // its size is known even if the volume's is not
	args = append(args, sql.Named("limit", min(expireChunk, reserved/roomPerDeletion)))
	for ctx.Err() == nil {
		var chunk Deleted
		err := s.writeRecords(ctx, reserve.Essential, func(ctx context.Context, tx *sql.Tx, grown growth) (err error) {
			chunk, err = subtractRows(ctx, tx, grown, "DELETE FROM records WHERE "+condition+" RETURNING "+sizeColumns, args...)
			if err != nil || chunk.Records == 0 {
				return err
			}
			return releaseFreePages(ctx, tx)
		})
		if err != nil || chunk.Records == 0 {
			return all, err
		}
		all.Records, all.Bytes = all.Records+chunk.Records, all.Bytes+chunk.Bytes
	}
	return all, ctx.Err()
}

func releaseFreePages(ctx context.Context, tx *sql.Tx) error {
	// The pragma frees one page for each row that is read from it.
	pages, err := tx.QueryContext(ctx, "PRAGMA incremental_vacuum")
	if err != nil {
		return err
	}
	defer pages.Close()
	for pages.Next() {
	}
	return pages.Err()
}
