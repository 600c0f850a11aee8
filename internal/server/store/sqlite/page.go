package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"math"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Records implements [store.RecordStore].
func (db *DB) Records(ctx context.Context, q store.RecordQuery) ([]filter.Record, error) {
	statement, args := pageStatement(q)
	return query(ctx, db, scanRecord, statement, args...)
}

// pageStatement returns the SQL for a page of records.
//
// The indexes have the records of each outcome in the order of their ids, so a page is a merge of
// one sorted list for each outcome. The queue of the recursive table holds the next id of each
// list, which is why no more than a page is read.
func pageStatement(q store.RecordQuery) (statement string, args []any) {
	cursor, order := cmp.Or(q.Cursor, math.MaxInt64), " DESC"
	if q.OldestFirst {
		cursor, order = q.Cursor, ""
	}
	// selectNext returns the SQL for the id that follows another one in the list of an outcome.
	selectNext := func(id string) string {
		from := fromClause(q.RecordFilter, "0") + " AND id < " + id
		if q.OldestFirst {
			from = fromClause(q.RecordFilter, id+" + 1")
		}
		return "SELECT (SELECT id" + from + " AND outcome = wanted ORDER BY id" + order + " LIMIT 1), wanted"
	}
	statement = withOutcomes(q.RecordFilter) + ", page (reached, wanted) AS (" +
		selectNext(":cursor") + " FROM outcomes UNION ALL " +
		selectNext("reached") + " FROM page WHERE reached IS NOT NULL ORDER BY 1" + order + " NULLS LAST LIMIT :limit) " +
		selectRecords + "WHERE id IN (SELECT reached FROM page) ORDER BY id" + order
	return statement, append(filterArgs(q.RecordFilter), sql.Named("cursor", cursor), sql.Named("limit", q.Limit))
}

// withAllOutcomes starts a statement with a table of every outcome that the session has, followed
// by NULL. Finding each one takes a single look-up in the index.
const withAllOutcomes = `WITH RECURSIVE outcomes (wanted) AS (
	SELECT min(outcome) FROM records WHERE session = :session
	UNION ALL
	SELECT (SELECT min(outcome) FROM records WHERE session = :session AND outcome > wanted) FROM outcomes WHERE wanted IS NOT NULL
) `

// withOutcomes starts a statement with a table of the outcomes that f selects.
func withOutcomes(f store.RecordFilter) string {
	if f.Outcome != "" {
		return "WITH RECURSIVE outcomes (wanted) AS (SELECT :outcome) "
	}
	return withAllOutcomes
}

// fromClause returns the FROM and WHERE clauses for the records that f selects, starting at the id
// that the SQL expression firstID gives. The caller adds the condition on the outcome.
func fromClause(f store.RecordFilter, firstID string) string {
	from := " FROM records INDEXED BY records_by_outcome WHERE session = :session"
	if f.Host != "" {
		from = " FROM records INDEXED BY records_by_host WHERE session = :session AND host = :host"
	}
	if f.Since.IsZero() {
		return from + " AND id >= " + firstID
	}
	return from + " AND time >= :since AND id >= max(" + firstID + ", (SELECT first FROM spans WHERE latest >= :since ORDER BY first LIMIT 1))"
}

// filterArgs returns the arguments for [withOutcomes] and [fromClause].
func filterArgs(f store.RecordFilter) []any {
	return []any{
		sql.Named("session", f.Session),
		sql.Named("host", f.Host),
		sql.Named("outcome", string(f.Outcome)),
		sql.Named("since", f.Since.UnixMicro()),
	}
}
