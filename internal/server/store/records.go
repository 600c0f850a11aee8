package store

import (
	"context"
	"database/sql"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/server/reserve"
)

const recordColumns = `id, session, time, kind, method, host, port, path, read, address, outcome, reason, detail,
	rule, needed_rule, credential, status, open, bytes_sent, bytes_received, duration, fetched_by, model, ` + usageColumns

const usageColumns = "input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, estimated"

const addUsage = `UPDATE sessions SET input_tokens = input_tokens + ?, output_tokens = output_tokens + ?,
	cache_read_tokens = cache_read_tokens + ?, cache_write_tokens = cache_write_tokens + ?, estimated = estimated OR ? WHERE id = ?`

// An Hour counts hours since the Unix epoch.
type Hour int64

// HourOf returns the hour that t is in.
func HourOf(t time.Time) Hour { return Hour(t.Unix() / 3600) }

// A SessionHour is one hour of one session.
type SessionHour struct {
	Session string
	Hour    Hour
}

// Tallies count new records.
type Tallies map[SessionHour]int

// PutRecords stores records, replacing earlier states of them, and adds to the
// tallies and to the sessions' usage and sizes, all in one transaction.
func (s *Store) PutRecords(ctx context.Context, records []filter.Record, tallies Tallies) error {
	return s.putRecords(ctx, reserve.Bulk, records, tallies)
}

func (s *Store) putRecords(ctx context.Context, priority reserve.Priority, records []filter.Record, tallies Tallies) error {
	return s.writeRecords(ctx, priority, func(ctx context.Context, tx *sql.Tx, grown growth) error {
		if err := subtractEarlierStates(ctx, tx, records, grown); err != nil {
			return err
		}
		if err := insertRecords(ctx, tx, records); err != nil {
			return err
		}
		for i := range records {
			grown[records[i].Session] += SizeOf(&records[i])
			if err := charge(ctx, tx, &records[i]); err != nil {
				return err
			}
		}
		if err := extendSpans(ctx, tx, records); err != nil {
			return err
		}
		return addTallies(ctx, tx, tallies)
	})
}

func addTallies(ctx context.Context, tx *sql.Tx, tallies Tallies) error {
	text := func(rows int) string {
		return "INSERT INTO tallies (session, hour, records) " + placeholders(rows, 3) +
			" ON CONFLICT DO UPDATE SET records = records + excluded.records"
	}
	return insertRows(ctx, tx, slices.Collect(maps.Keys(tallies)), text, func(values []any, hours []SessionHour) []any {
		for _, at := range hours {
			values = append(values, at.Session, int64(at.Hour), int64(tallies[at]))
		}
		return values
	})
}

// spanSize is how many ids share a row of the table spans. It is part of the format.
const spanSize = 2048

func extendSpans(ctx context.Context, tx *sql.Tx, records []filter.Record) error {
	latest := map[int64]int64{}
	for i := range records {
		first := records[i].ID / spanSize * spanSize
		latest[first] = max(latest[first], records[i].Time.UnixMicro())
	}
	for first, at := range latest {
		if _, err := tx.ExecContext(ctx, `
			INSERT INTO spans (first, latest) VALUES (?, ?)
			ON CONFLICT DO UPDATE SET latest = max(latest, excluded.latest)`, first, at); err != nil {
			return err
		}
	}
	return nil
}

// charge adds a record's usage to its session's, the one time that it is put as complete.
func charge(ctx context.Context, tx *sql.Tx, r *filter.Record) error {
	u := r.Usage
	if r.Open || u == (inject.Usage{}) {
		return nil
	}
	_, err := tx.ExecContext(ctx, addUsage, u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Estimated, r.Session)
	return err
}

func scanRecord(rows *sql.Rows) (filter.Record, error) {
	var (
		r            filter.Record
		at, duration int64
		address      string
	)
	err := rows.Scan(&r.ID, &r.Session, &at, &r.Kind, &r.Method, &r.Host, &r.Port, &r.Path, &r.Read, &address,
		&r.Outcome, &r.Reason, &r.Detail, &r.Rule, &r.NeededRule, &r.Credential, &r.Status, &r.Open,
		&r.BytesSent, &r.BytesReceived, &duration, &r.FetchedBy, &r.Model,
		&r.Usage.Input, &r.Usage.Output, &r.Usage.CacheRead, &r.Usage.CacheWrite, &r.Usage.Estimated)
	if err == nil && address != "" {
		r.Address, err = netip.ParseAddrPort(address)
	}
	r.Time, r.Duration = time.UnixMicro(at), time.Duration(duration)*time.Microsecond
	return r, err
}

// LastRecordID returns the highest id that a record has ever had.
func (s *Store) LastRecordID(ctx context.Context) (id int64, err error) {
	err = s.readers.QueryRowContext(ctx, "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'records'").Scan(&id)
	return id, s.noteDamage(err)
}

// CutOpenRecords completes the records that an earlier process left open, and charges
// their estimates.
func (s *Store) CutOpenRecords(ctx context.Context, detail string) error {
	open, err := query(ctx, s, scanRecord, "SELECT "+recordColumns+" FROM records WHERE open")
	if err != nil {
		return err
	}
	for i := range open {
		open[i].Open, open[i].Outcome, open[i].Reason, open[i].Detail = false, filter.Failed, filter.Cut, detail
	}
	return s.putRecords(ctx, reserve.Essential, open, nil)
}

// Tallies returns the tallies from first on.
func (s *Store) Tallies(ctx context.Context, first Hour) (Tallies, error) {
	tallies := Tallies{}
	_, err := query(ctx, s, func(rows *sql.Rows) (at SessionHour, err error) {
		var count int
		err = rows.Scan(&at.Session, &at.Hour, &count)
		tallies[at] = count
		return at, err
	}, "SELECT session, hour, records FROM tallies WHERE hour >= ?", first)
	return tallies, err
}
