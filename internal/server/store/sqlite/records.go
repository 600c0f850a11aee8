package sqlite

import (
	"context"
	"database/sql"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

// PutRecords implements [store.RecordStore].
func (db *DB) PutRecords(ctx context.Context, records []filter.Record, counts store.HourlyCounts) error {
	return db.putRecords(ctx, diskreserve.Bulk, records, counts)
}

// CutOpenRecords implements [store.RecordStore].
func (db *DB) CutOpenRecords(ctx context.Context, detail string) error {
	records, err := query(ctx, db, scanRecord, selectRecords+"WHERE open")
	if err != nil {
		return err
	}
	for i := range records {
		r := &records[i]
		r.Open = false
		r.Outcome, r.Reason, r.Detail = filter.Failed, filter.Cut, detail
	}
	return db.putRecords(ctx, diskreserve.Essential, records, nil)
}

func (db *DB) putRecords(ctx context.Context, priority diskreserve.Priority, records []filter.Record, counts store.HourlyCounts) error {
	return db.writeRecords(ctx, priority, func(ctx context.Context, tx *sql.Tx, deltas sizeDeltas) error {
		if err := deltas.subtractReplaced(ctx, tx, records); err != nil {
			return err
		}
		rows := make([][]any, len(records))
		for i := range records {
			rows[i] = recordFields(&records[i])
			deltas[records[i].Session] += db.RecordSize(&records[i])
			if err := addUsage(ctx, tx, &records[i]); err != nil {
				return err
			}
		}
		if err := insertRows(ctx, tx, insertRecords, rows); err != nil {
			return err
		}
		if err := updateSpans(ctx, tx, records); err != nil {
			return err
		}
		return addHourlyCounts(ctx, tx, counts)
	})
}

// addUsage adds the usage of a complete record to its session, and to its model there.
func addUsage(ctx context.Context, tx *sql.Tx, r *filter.Record) error {
	u := r.Usage
	if r.Open || u == (inject.Usage{}) {
		return nil
	}
	_, err := tx.ExecContext(ctx, `
		UPDATE sessions SET input_tokens = input_tokens + ?, output_tokens = output_tokens + ?,
			cache_read_tokens = cache_read_tokens + ?, cache_write_tokens = cache_write_tokens + ?, estimated = estimated OR ?
		WHERE id = ?`, u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Estimated, r.Session)
	if err != nil || r.Model == "" {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO model_usage SELECT id, ?2, ?3, ?4, ?5, ?6, ?7 FROM sessions
		WHERE id = ?1 AND (SELECT count(*) FROM model_usage WHERE session = ?1 AND model != ?2) < ?8
		ON CONFLICT DO UPDATE SET input_tokens = input_tokens + ?3, output_tokens = output_tokens + ?4,
			cache_read_tokens = cache_read_tokens + ?5, cache_write_tokens = cache_write_tokens + ?6, estimated = estimated OR ?7`,
		r.Session, r.Model, u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Estimated, filter.MaxUsageModels)
	return err
}

// spanSize is how many ids share a row of the table spans. It is part of the stored format.
const spanSize = 2048

// updateSpans keeps the latest time in each span of ids. A query uses the spans to turn a time into
// the id at which to start looking.
func updateSpans(ctx context.Context, tx *sql.Tx, records []filter.Record) error {
	latestByFirstID := map[int64]int64{}
	for i := range records {
		firstID := records[i].ID / spanSize * spanSize
		latestByFirstID[firstID] = max(latestByFirstID[firstID], records[i].Time.UnixMicro())
	}
	var rows [][]any
	for firstID, latest := range latestByFirstID {
		rows = append(rows, []any{firstID, latest})
	}
	return insertRows(ctx, tx, "INSERT INTO spans (first, latest) VALUES %s ON CONFLICT DO UPDATE SET latest = max(latest, excluded.latest)", rows)
}

// addHourlyCounts adds to the hourly counts, which are in the table tallies.
func addHourlyCounts(ctx context.Context, tx *sql.Tx, counts store.HourlyCounts) error {
	var rows [][]any
	for key, count := range counts {
		rows = append(rows, []any{key.SessionID, key.Hour, count})
	}
	return insertRows(ctx, tx, "INSERT INTO tallies (session, hour, records) VALUES %s ON CONFLICT DO UPDATE SET records = records + excluded.records", rows)
}

// HourlyCounts implements [store.RecordStore].
func (db *DB) HourlyCounts(ctx context.Context, first store.Hour) (store.HourlyCounts, error) {
	counts := store.HourlyCounts{}
	err := forEachRow(ctx, db.readers, func(rows *sql.Rows) error {
		var key store.SessionHour
		var count int
		err := rows.Scan(&key.SessionID, &key.Hour, &count)
		counts[key] = count
		return err
	}, "SELECT session, hour, records FROM tallies WHERE hour >= ?", first)
	return counts, db.rememberCorruption(err)
}

// LastRecordID implements [store.RecordStore].
func (db *DB) LastRecordID(ctx context.Context) (int64, error) {
	var id int64
	err := db.readers.QueryRowContext(ctx, "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'records'").Scan(&id)
	return id, db.rememberCorruption(err)
}
