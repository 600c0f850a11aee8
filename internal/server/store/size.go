package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/reserve"
)

// These numbers, and the sums in recordSize, are part of the format: the migration that
// made the table sizes has them too.
const (
	// rowOverhead covers a row's numbers, its address and what SQLite adds to it.
	rowOverhead = 80
	// openAllowance is for the detail that an open record may still get.
	openAllowance = 1100
	// keysOverhead is what SQLite adds to a record's keys in the two indexes.
	keysOverhead = 24
	// pageRoom is how much of a page rows can have.
	pageRoom = pageSize - 8
)

// sizeColumns are a row's session and the arguments of recordSize.
const sizeColumns = `session,
	octet_length(session || kind || method || host || path || outcome || reason || detail || rule || needed_rule || credential || fetched_by || model),
	2 * octet_length(session || outcome) + octet_length(host), open`

// SizeOf returns about how many bytes a record takes in the database.
func SizeOf(r *filter.Record) int64 {
	text := len(r.Session) + len(r.Kind) + len(r.Method) + len(r.Host) + len(r.Path) + len(r.Outcome) + len(r.Reason) + len(r.Detail) +
		len(r.Rule) + len(r.NeededRule) + len(r.Credential) + len(r.FetchedBy) + len(r.Model)
	return recordSize(text, 2*(len(r.Session)+len(r.Outcome))+len(r.Host), r.Open)
}

// recordSize counts the room that a row leaves unused, since a page holds only whole rows.
// It takes the pages of an index to be two thirds full.
func recordSize(text, keys int, open bool) int64 {
	row := text + rowOverhead
	if open {
		row += openAllowance
	}
	if row <= pageRoom {
		row = pageSize / (pageRoom / row)
	} else {
		row = pageSize * (row/pageRoom + 1)
	}
	return int64(row + (keys+keysOverhead)*3/2)
}

// growth is by how many bytes a transaction changes the size of each session, by its id.
type growth map[string]int64

// sizes is the table of that name, kept in memory for the requests that ask.
type sizes struct {
	mu        sync.Mutex
	bySession map[string]int64
}

// Size returns about how many bytes a session's records take. It does not use the disk.
func (s *Store) Size(session string) int64 {
	s.sizes.mu.Lock()
	defer s.sizes.mu.Unlock()
	return s.sizes.bySession[session]
}

func (s *Store) loadSizes(ctx context.Context) error {
	s.sizes.bySession = map[string]int64{}
	_, err := collect(ctx, s.writer, func(rows *sql.Rows) (session string, err error) {
		var bytes int64
		err = rows.Scan(&session, &bytes)
		s.sizes.bySession[session] = bytes
		return session, err
	}, "SELECT session, bytes FROM sizes")
	return s.noteDamage(err)
}

// writeRecords is write for a change that adds or deletes records, and notes that in grown.
func (s *Store) writeRecords(ctx context.Context, priority reserve.Priority, change func(_ context.Context, _ *sql.Tx, grown growth) error) error {
	grown := growth{}
	if err := s.write(ctx, priority, func(ctx context.Context, tx *sql.Tx) error {
		clear(grown) // of an attempt that found no room
		if err := change(ctx, tx, grown); err != nil {
			return err
		}
		return addSizes(ctx, tx, grown)
	}); err != nil {
		return err
	}
	s.sizes.mu.Lock()
	defer s.sizes.mu.Unlock()
	for session, bytes := range grown {
		if s.sizes.bySession[session] += bytes; s.sizes.bySession[session] == 0 {
			delete(s.sizes.bySession, session)
		}
	}
	return nil
}

func addSizes(ctx context.Context, tx *sql.Tx, grown growth) error {
	text := func(rows int) string {
		return "INSERT INTO sizes (session, bytes) " + placeholders(rows, 2) + " ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes"
	}
	return insertRows(ctx, tx, slices.Collect(maps.Keys(grown)), text, func(values []any, sessions []string) []any {
		for _, session := range sessions {
			values = append(values, session, grown[session])
		}
		return values
	})
}

// subtractEarlierStates takes from grown the rows that records are about to replace.
func subtractEarlierStates(ctx context.Context, tx *sql.Tx, records []filter.Record, grown growth) error {
	var highest int64
	if err := tx.QueryRowContext(ctx, "SELECT coalesce(max(id), 0) FROM records").Scan(&highest); err != nil {
		return err
	}
	var ids []int64
	for i := range records {
		if records[i].ID <= highest {
			ids = append(ids, records[i].ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	list, _ := json.Marshal(ids) // numbers cannot fail
	_, err := subtractRows(ctx, tx, grown, "SELECT "+sizeColumns+" FROM records WHERE id IN (SELECT value FROM json_each(?))", string(list))
	return err
}

// subtractRows takes from grown the records whose sizeColumns a statement returns.
func subtractRows(ctx context.Context, tx *sql.Tx, grown growth, statement string, args ...any) (sum Deleted, err error) {
	rows, err := tx.QueryContext(ctx, statement, args...)
	if err != nil {
		return sum, err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			session    string
			text, keys int
			open       bool
		)
		if err := rows.Scan(&session, &text, &keys, &open); err != nil {
			return sum, err
		}
		size := recordSize(text, keys, open)
		grown[session] -= size
		sum.Records, sum.Bytes = sum.Records+1, sum.Bytes+size
	}
	return sum, rows.Err()
}
