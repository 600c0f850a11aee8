package store

import (
	"context"
	"database/sql"
	"time"
)

// A HostSummary adds up the records for one host.
type HostSummary struct {
	Host                                                 string
	Requests, Pending, Allowed, Blocked, Refused, Failed int
	BytesSent, BytesReceived                             int64
	LastSeen                                             time.Time
}

// Hosts adds up the records that f selects, the most asked for host first.
func (s *Store) Hosts(ctx context.Context, f RecordFilter) ([]HostSummary, error) {
	from, args := f.from("0")
	from += " AND outcome IN outcomes"
	if f == (RecordFilter{Session: f.Session}) { // in the order of hosts, so that the records need no sorting
		from = " FROM records INDEXED BY records_by_host WHERE session = :session"
	}
	return longQuery(ctx, s, func(rows *sql.Rows) (h HostSummary, err error) {
		var last int64
		err = rows.Scan(&h.Host, &h.Requests, &h.Pending, &h.Allowed, &h.Blocked, &h.Refused, &h.Failed, &h.BytesSent, &h.BytesReceived, &last)
		h.LastSeen = time.UnixMicro(last)
		return h, err
	}, f.outcomes()+`SELECT host, count(*), sum(outcome = 'pending'), sum(outcome = 'allowed'), sum(outcome = 'blocked'), sum(outcome = 'refused'),
			sum(outcome = 'failed'), sum(bytes_sent), sum(bytes_received), max(time)`+
		from+" GROUP BY host ORDER BY count(*) DESC, host", args...)
}

// A Use is a target with a rule that allowed requests to it, or was offered for them.
type Use struct {
	Host string
	Port uint16
	Rule string
	Read bool // all of those requests only fetch
}

// Uses returns a session's, but for those that no rule can help, and those whose
// target was denied later on. It also leaves out each CONNECT that says nothing about the rule
// that is needed: one whose handshake failed, and one whose requests have records of their own.
func (s *Store) Uses(ctx context.Context, session string) ([]Use, error) {
	return longQuery(ctx, s, func(rows *sql.Rows) (u Use, err error) {
		return u, rows.Scan(&u.Host, &u.Port, &u.Rule, &u.Read)
	}, `WITH uses AS (
			SELECT host, port, iif(rule <> '' OR outcome = 'allowed', rule, needed_rule) AS used, min(read) AS read, max(id) AS last FROM records
			WHERE session = ?1 AND reason NOT IN ('denied', 'reserved_address', 'malformed')
				AND NOT (method = 'CONNECT' AND (reason = 'tls_error' OR outcome = 'allowed' AND (port = 80 OR kind <> 'tunnel')))
			GROUP BY 1, 2, 3
		), denials AS (
			SELECT host, port, max(id) AS last FROM records WHERE session = ?1 AND reason = 'denied' GROUP BY 1, 2
		)
		SELECT host, port, used, read FROM uses LEFT JOIN denials USING (host, port)
		WHERE used <> '' AND uses.last > coalesce(denials.last, 0)`, session)
}
