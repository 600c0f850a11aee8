package sqlite

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

const (
	// maxDeleteChunk is the most records that one transaction deletes. New records are written
	// between those transactions.
	maxDeleteChunk = 1000
	// walBytesPerDeletion is an upper bound on what deleting one record adds to the WAL.
	walBytesPerDeletion = 4 * pageSize
)

// Expire implements [store.RecordStore].
func (db *DB) Expire(ctx context.Context, cutoff, now time.Time, firstHour store.Hour) error {
	// Ids rise with time, so only the lowest ids are examined. That saves an index on the time,
	// which every request would pay for.
	const expired = "time < :cutoff AND id IN (SELECT id FROM records WHERE NOT open AND time <= :now ORDER BY id LIMIT :limit)"
	if _, err := db.deleteInChunks(ctx, expired, sql.Named("cutoff", cutoff.UnixMicro()), sql.Named("now", now.UnixMicro())); err != nil {
		return err
	}
	if err := db.exec(ctx, `
		DELETE FROM sessions WHERE ended < :cutoff AND NOT kept AND NOT EXISTS (SELECT 1 FROM records WHERE session = sessions.id);
		DELETE FROM spans WHERE latest < :cutoff AND NOT EXISTS (SELECT 1 FROM records WHERE id >= first AND id < first + :span);
		DELETE FROM sizes WHERE bytes = 0;
		DELETE FROM tallies WHERE hour < :hour`,
		sql.Named("cutoff", cutoff.UnixMicro()), sql.Named("span", spanSize), sql.Named("hour", firstHour)); err != nil {
		return err
	}
	return db.shrinkFile(ctx)
}

// DeleteRecords implements [store.RecordStore].
func (db *DB) DeleteRecords(ctx context.Context, sessionID string, cutoff time.Time) (store.Deletion, error) {
	var total store.Deletion
	before := int64(math.MaxInt64)
	if !cutoff.IsZero() {
		before = cutoff.UnixMicro()
	}
	// The index is ordered by outcome. Deleting one outcome at a time keeps each chunk from
	// scanning past the remaining records of the earlier outcomes.
	outcomes, err := query(ctx, db, scanString, withAllOutcomes+"SELECT wanted FROM outcomes WHERE wanted IS NOT NULL", sql.Named("session", sessionID))
	if err != nil {
		return total, err
	}
	for _, outcome := range outcomes {
		deleted, err := db.deleteInChunks(ctx, `id IN (SELECT id FROM records INDEXED BY records_by_outcome
			WHERE session = :session AND outcome = :outcome AND time < :before AND NOT open LIMIT :limit)`,
			sql.Named("session", sessionID), sql.Named("outcome", outcome), sql.Named("before", before))
		total.Records += deleted.Records
		total.Bytes += deleted.Bytes
		if err != nil {
			return total, err
		}
	}
	return total, db.shrinkFile(ctx)
}

// deleteInChunks deletes the records that condition selects, :limit at a time, until it selects
// none. The limit is such that each transaction fits into the disk reserve.
func (db *DB) deleteInChunks(ctx context.Context, condition string, args ...any) (store.Deletion, error) {
	reserveSize, _, _ := db.reserve.Measure() // The size is known even if the volume cannot be measured.
	args = append(args, sql.Named("limit", min(maxDeleteChunk, reserveSize/walBytesPerDeletion)))
	var total store.Deletion
	for ctx.Err() == nil {
		var chunk store.Deletion
		err := db.writeRecords(ctx, diskreserve.Essential, func(ctx context.Context, tx *sql.Tx, deltas sizeDeltas) (err error) {
			chunk, err = deltas.subtractRows(ctx, tx, "DELETE FROM records WHERE "+condition+" RETURNING "+sizeExpressions, args...)
			if err != nil || chunk.Records == 0 {
				return err
			}
			// The pragma frees one page for each row that is read from it.
			return forEachRow(ctx, tx, func(*sql.Rows) error { return nil }, "PRAGMA incremental_vacuum")
		})
		if err != nil || chunk.Records == 0 {
			return total, err
		}
		total.Records += chunk.Records
		total.Bytes += chunk.Bytes
	}
	return total, ctx.Err()
}

// shrinkFile returns the freed pages to the file system, which happens only at a checkpoint.
// A passive checkpoint waits for no reader.
func (db *DB) shrinkFile(ctx context.Context) error {
	return db.exec(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
}
