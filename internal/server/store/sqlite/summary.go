package sqlite

import (
	"context"
	"database/sql"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Hosts implements [store.RecordStore].
func (db *DB) Hosts(ctx context.Context, f store.RecordFilter) ([]api.HostSummary, error) {
	from := fromClause(f, "0") + " AND outcome IN outcomes"
	if f == (store.RecordFilter{Session: f.Session}) {
		// This index has the records in the order of hosts, so grouping them needs no sort.
		from = " FROM records INDEXED BY records_by_host WHERE session = :session"
	}
	statement := withOutcomes(f) + `
		SELECT host, count(*), sum(outcome = 'pending'), sum(outcome = 'allowed'), sum(outcome = 'blocked'), sum(outcome = 'refused'),
			sum(outcome = 'failed'), sum(bytes_sent), sum(bytes_received), max(time)` +
		from + " GROUP BY host ORDER BY count(*) DESC, host"
	return queryPool(ctx, db, db.slowReaders, scanHostSummary, statement, filterArgs(f)...)
}

func scanHostSummary(rows *sql.Rows) (h api.HostSummary, err error) {
	err = rows.Scan(&h.Host, &h.Requests, &h.Pending, &h.Allowed, &h.Blocked, &h.Refused, &h.Failed, &h.BytesSent, &h.BytesReceived, timeField{&h.LastSeen})
	h.LastSeen = h.LastSeen.UTC()
	return h, err
}

// RuleUses implements [store.RecordStore].
func (db *DB) RuleUses(ctx context.Context, sessionID string) ([]store.RuleUse, error) {
	return queryPool(ctx, db, db.slowReaders, scanRuleUse, `
		WITH uses AS (
			SELECT host, port, iif(rule <> '' OR outcome = 'allowed', rule, needed_rule) AS used, min(read) AS read, max(id) AS last FROM records
			WHERE session = ?1 AND reason NOT IN ('denied', 'reserved_address', 'malformed')
				AND NOT (method = 'CONNECT' AND (reason = 'tls_error' OR outcome = 'allowed' AND (port = 80 OR kind <> 'tunnel')))
			GROUP BY 1, 2, 3
		), denials AS (
			SELECT host, port, max(id) AS last FROM records WHERE session = ?1 AND reason = 'denied' GROUP BY 1, 2
		)
		SELECT host, port, used, read FROM uses LEFT JOIN denials USING (host, port)
		WHERE used <> '' AND uses.last > coalesce(denials.last, 0)`, sessionID)
}

func scanRuleUse(rows *sql.Rows) (use store.RuleUse, err error) {
	err = rows.Scan(&use.Host, &use.Port, &use.Rule, &use.Read)
	return use, err
}
