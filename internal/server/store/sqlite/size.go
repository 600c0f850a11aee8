package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"sync"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

// These numbers and the formula in estimateSize are part of the stored format, because the
// migration that created the table sizes uses them too.
const (
	// rowOverhead covers a row's numbers, its address and what SQLite adds to it.
	rowOverhead = 80
	// openRecordAllowance is for the detail that an open record may still get.
	openRecordAllowance = 1100
	// indexOverhead is what SQLite adds to a record's keys in the two indexes.
	indexOverhead = 24
	// usablePageSize is how much of a page can hold rows.
	usablePageSize = pageSize - 8
)

// textColumns are the columns whose lengths count towards a record's size.
var textColumns = slices.DeleteFunc(slices.Clone(recordColumns), func(c column) bool {
	_, isText := c.field(new(filter.Record)).(*string)
	return !isText
})

// sizeExpressions is the SQL for a stored record's session and the arguments of [estimateSize].
// It must agree with [DB.RecordSize].
var sizeExpressions = "session, octet_length(" + joinColumnNames(textColumns, " || ") + "), " +
	"2 * octet_length(session || outcome) + octet_length(host), open"

// RecordSize implements [store.RecordStore].
func (*DB) RecordSize(r *filter.Record) int64 {
	textBytes := 0
	for _, c := range textColumns {
		textBytes += len(*c.field(r).(*string))
	}
	indexBytes := 2*(len(r.Session)+len(r.Outcome)) + len(r.Host)
	return estimateSize(textBytes, indexBytes, r.Open)
}

// estimateSize returns about how many bytes a record takes in the file. A page holds only whole
// rows, so the estimate includes the row's part of the unused space. It assumes that the pages of
// an index are two thirds full.
func estimateSize(textBytes, indexBytes int, open bool) int64 {
	row := textBytes + rowOverhead
	if open {
		row += openRecordAllowance
	}
	if row <= usablePageSize {
		row = pageSize / (usablePageSize / row)
	} else {
		row = pageSize * (row/usablePageSize + 1)
	}
	return int64(row + (indexBytes+indexOverhead)*3/2)
}

// A sizeCache is a copy of the table sizes in memory, since every request reads it.
type sizeCache struct {
	mu        sync.Mutex
	bySession map[string]int64
}

// SessionSize implements [store.RecordStore].
func (db *DB) SessionSize(sessionID string) int64 {
	db.sizes.mu.Lock()
	defer db.sizes.mu.Unlock()
	return db.sizes.bySession[sessionID]
}

func (db *DB) loadSizes(ctx context.Context) error {
	db.sizes.bySession = map[string]int64{}
	err := forEachRow(ctx, db.writer, func(rows *sql.Rows) error {
		var sessionID string
		var bytes int64
		err := rows.Scan(&sessionID, &bytes)
		db.sizes.bySession[sessionID] = bytes
		return err
	}, "SELECT session, bytes FROM sizes")
	return db.rememberCorruption(err)
}

func (c *sizeCache) add(deltas sizeDeltas) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for sessionID, delta := range deltas {
		c.bySession[sessionID] += delta
		if c.bySession[sessionID] == 0 {
			delete(c.bySession, sessionID)
		}
	}
}

// sizeDeltas say by how many bytes a transaction changes each session's size, by session id.
type sizeDeltas map[string]int64

// writeRecords is [DB.write] for a change that adds or deletes records. The change notes its effect
// on the sizes in deltas, and writeRecords updates the table and the cache.
func (db *DB) writeRecords(ctx context.Context, priority diskreserve.Priority, change func(context.Context, *sql.Tx, sizeDeltas) error) error {
	deltas := sizeDeltas{}
	err := db.write(ctx, priority, func(ctx context.Context, tx *sql.Tx) error {
		clear(deltas) // An earlier attempt may have found the disk full.
		if err := change(ctx, tx, deltas); err != nil {
			return err
		}
		var rows [][]any
		for sessionID, delta := range deltas {
			rows = append(rows, []any{sessionID, delta})
		}
		return insertRows(ctx, tx, "INSERT INTO sizes (session, bytes) VALUES %s ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes", rows)
	})
	if err != nil {
		return err
	}
	db.sizes.add(deltas)
	return nil
}

// subtractReplaced subtracts the sizes of the stored rows that records are about to replace.
func (d sizeDeltas) subtractReplaced(ctx context.Context, tx *sql.Tx, records []filter.Record) error {
	ids := make([]int64, len(records))
	for i := range records {
		ids[i] = records[i].ID
	}
	list, _ := json.Marshal(ids) // Encoding numbers cannot fail.
	_, err := d.subtractRows(ctx, tx, "SELECT "+sizeExpressions+" FROM records WHERE id IN (SELECT value FROM json_each(?))", string(list))
	return err
}

// subtractRows runs a statement that returns sizeExpressions, and subtracts the size of each row.
// It returns the totals.
func (d sizeDeltas) subtractRows(ctx context.Context, tx *sql.Tx, statement string, args ...any) (store.Deletion, error) {
	var total store.Deletion
	err := forEachRow(ctx, tx, func(rows *sql.Rows) error {
		var (
			sessionID             string
			textBytes, indexBytes int
			open                  bool
		)
		if err := rows.Scan(&sessionID, &textBytes, &indexBytes, &open); err != nil {
			return err
		}
		size := estimateSize(textBytes, indexBytes, open)
		d[sessionID] -= size
		total.Records++
		total.Bytes += size
		return nil
	}, statement, args...)
	return total, err
}
