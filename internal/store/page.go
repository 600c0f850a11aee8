package store

import (
	"context"
	"database/sql"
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
		return "WITH outcomes (wanted) AS (SELECT :outcome) "
	}
	return `WITH RECURSIVE outcomes (wanted) AS (
		SELECT min(outcome) FROM records WHERE session = :session
		UNION ALL
		SELECT (SELECT min(outcome) FROM records WHERE session = :session AND outcome > wanted) FROM outcomes WHERE wanted IS NOT NULL
	) `
}

// from selects what f does from the id first on, but leaves the outcome to the caller.
func (f RecordFilter) from(first int64) (string, []any) {
	from := " FROM records INDEXED BY records_by_outcome WHERE session = :session"
	if f.Host != "" {
		from = " FROM records INDEXED BY records_by_host WHERE session = :session AND host = :host"
	}
	if f.Since.IsZero() {
		from += " AND id >= :first"
	} else {
		from += " AND time >= :since AND id >= max(:first, (SELECT first FROM spans WHERE latest >= :since ORDER BY first LIMIT 1))"
	}
	return from, []any{
		sql.Named("session", f.Session), sql.Named("host", f.Host), sql.Named("outcome", string(f.Outcome)),
		sql.Named("since", f.Since.UnixMicro()), sql.Named("first", first),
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

func (q RecordQuery) statement() (string, []any) {
	from, args := q.from(0)
	order := " ORDER BY id DESC"
	switch {
	case q.OldestFirst:
		from, args = q.from(q.Past)
		from, order = from+" AND id <> :past", " ORDER BY id"
	case q.Past != 0:
		from += " AND id < :past"
	}
	page := order + " LIMIT :limit"
	ofOneOutcome := "SELECT id" + from + " AND outcome = wanted" + page
	ofAll := "SELECT id FROM outcomes CROSS JOIN records WHERE id IN (" + ofOneOutcome + ")" + page
	return q.outcomes() + "SELECT " + recordColumns + " FROM records WHERE id IN (" + ofAll + ")" + order,
		append(args, sql.Named("past", q.Past), sql.Named("limit", q.Limit))
}
