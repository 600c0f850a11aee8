package store

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/sandstile/sandstile/filter"
)

// A RecordFilter selects some of one session's records.
type RecordFilter struct {
	Session string
	Host    string         // optional
	Outcome filter.Outcome // optional
	Since   time.Time      // optional
}

// outcomes starts a statement with a table of the outcomes to look for. Without one
// in f they are all that the session has, found with one step in the index each.
func (f RecordFilter) outcomes() string {
	if f.Outcome != "" {
		return "WITH RECURSIVE outcomes (wanted) AS (SELECT :outcome) "
	}
	return `WITH RECURSIVE outcomes (wanted) AS (
		SELECT min(outcome) FROM records WHERE session = :session
		UNION ALL
		SELECT (SELECT min(outcome) FROM records WHERE session = :session AND outcome > wanted) FROM outcomes WHERE wanted IS NOT NULL
	) `
}

// from selects what f does from the id first on, but leaves the outcome to the caller.
// first is SQL.
func (f RecordFilter) from(first string) (string, []any) {
	from := " FROM records INDEXED BY records_by_outcome WHERE session = :session"
	if f.Host != "" {
		from = " FROM records INDEXED BY records_by_host WHERE session = :session AND host = :host"
	}
	if f.Since.IsZero() {
		from += " AND id >= " + first
	} else {
		from += " AND time >= :since AND id >= max(" + first + ", (SELECT first FROM spans WHERE latest >= :since ORDER BY first LIMIT 1))"
	}
	return from, []any{
		sql.Named("session", f.Session), sql.Named("host", f.Host), sql.Named("outcome", string(f.Outcome)),
		sql.Named("since", f.Since.UnixMicro()),
	}
}

// A RecordQuery selects a page of records.
type RecordQuery struct {
	RecordFilter
	OldestFirst bool
	Past        int64 // optional: the id of the previous page's last record
	Limit       int
}

// Records returns the page that q selects. Its cost depends on the page's size, and
// not on the session's.
func (s *Store) Records(ctx context.Context, q RecordQuery) ([]filter.Record, error) {
	statement, args := q.statement()
	return query(ctx, s, scanRecord, statement, args...)
}

// statement merges the outcomes, each of which an index has in the order of ids. The
// queue of the recursion holds the next id of each, so no more than a page is read.
func (q RecordQuery) statement() (string, []any) {
	past, order := cmp.Or(q.Past, math.MaxInt64), " DESC"
	if q.OldestFirst {
		past, order = q.Past, ""
	}
	from, args := q.from("0")
	next := func(past string) string {
		beyond := from + " AND id < " + past
		if q.OldestFirst {
			beyond, _ = q.from(past + " + 1")
		}
		return "SELECT (SELECT id" + beyond + " AND outcome = wanted ORDER BY id" + order + " LIMIT 1), wanted"
	}
	return q.outcomes() + ", page (reached, wanted) AS (" +
			next(":past") + " FROM outcomes UNION ALL " +
			next("reached") + " FROM page WHERE reached IS NOT NULL ORDER BY 1" + order + " NULLS LAST LIMIT :limit" +
			") SELECT " + recordColumns + " FROM records WHERE id IN (SELECT reached FROM page) ORDER BY id" + order,
		append(args, sql.Named("past", past), sql.Named("limit", q.Limit))
}
