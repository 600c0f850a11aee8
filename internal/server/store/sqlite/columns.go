package sqlite

import (
	"database/sql"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/sandstile/sandstile/filter"
)

// recordColumns maps each field of [filter.Record] to its column in the table records. Selects,
// inserts, scans and the size estimate are all derived from it. The id must come first.
//
// To store a new field, add a line here and a migration that adds the column with a default.
var recordColumns = []column{
	integerColumn("id", func(r *filter.Record) *int64 { return &r.ID }),
	textColumn("session", func(r *filter.Record) *string { return &r.Session }),
	encodedColumn("time", func(r *filter.Record) *time.Time { return &r.Time }, time.Time.UnixMicro, decodeTime),
	textColumn("kind", func(r *filter.Record) *filter.Kind { return &r.Kind }),
	textColumn("method", func(r *filter.Record) *string { return &r.Method }),
	textColumn("host", func(r *filter.Record) *string { return &r.Host }),
	integerColumn("port", func(r *filter.Record) *uint16 { return &r.Port }),
	textColumn("path", func(r *filter.Record) *string { return &r.Path }),
	boolColumn("read", func(r *filter.Record) *bool { return &r.Read }),
	encodedColumn("address", func(r *filter.Record) *netip.AddrPort { return &r.Address }, encodeAddress, decodeAddress),
	textColumn("outcome", func(r *filter.Record) *filter.Outcome { return &r.Outcome }),
	textColumn("reason", func(r *filter.Record) *filter.Reason { return &r.Reason }),
	textColumn("detail", func(r *filter.Record) *string { return &r.Detail }),
	textColumn("rule", func(r *filter.Record) *string { return &r.Rule }),
	textColumn("needed_rule", func(r *filter.Record) *string { return &r.NeededRule }),
	textColumn("credential", func(r *filter.Record) *string { return &r.Credential }),
	integerColumn("status", func(r *filter.Record) *int { return &r.Status }),
	boolColumn("open", func(r *filter.Record) *bool { return &r.Open }),
	integerColumn("bytes_sent", func(r *filter.Record) *int64 { return &r.BytesSent }),
	integerColumn("bytes_received", func(r *filter.Record) *int64 { return &r.BytesReceived }),
	encodedColumn("duration", func(r *filter.Record) *time.Duration { return &r.Duration }, time.Duration.Microseconds, decodeDuration),
	textColumn("fetched_by", func(r *filter.Record) *string { return &r.FetchedBy }),
	textColumn("model", func(r *filter.Record) *string { return &r.Model }),
	integerColumn("input_tokens", func(r *filter.Record) *int64 { return &r.Usage.Input }),
	integerColumn("output_tokens", func(r *filter.Record) *int64 { return &r.Usage.Output }),
	integerColumn("cache_read_tokens", func(r *filter.Record) *int64 { return &r.Usage.CacheRead }),
	integerColumn("cache_write_tokens", func(r *filter.Record) *int64 { return &r.Usage.CacheWrite }),
	boolColumn("estimated", func(r *filter.Record) *bool { return &r.Usage.Estimated }),
}

// selectRecords starts a statement whose rows [scanRecord] reads.
var selectRecords = "SELECT " + joinColumnNames(recordColumns, ", ") + " FROM records "

// A column connects a field of a record to a column of the table records.
type column struct {
	name string
	// equal reports whether two records have the same value in the field.
	equal func(a, b *filter.Record) bool
	// value returns the field as one of the driver's own types, which need no reflection.
	value func(*filter.Record) any
	// scanTarget returns the argument of [sql.Rows.Scan] that sets the field.
	scanTarget func(*filter.Record) any
	// textLength returns the length of the field. It is nil unless the field is a string.
	textLength func(*filter.Record) int
}

func newColumn[Field comparable](name string, field func(*filter.Record) *Field, value func(*filter.Record) any) column {
	return column{
		name:       name,
		equal:      func(a, b *filter.Record) bool { return *field(a) == *field(b) },
		value:      value,
		scanTarget: func(r *filter.Record) any { return field(r) },
	}
}

func textColumn[Field ~string](name string, field func(*filter.Record) *Field) column {
	c := newColumn(name, field, func(r *filter.Record) any { return string(*field(r)) })
	c.textLength = func(r *filter.Record) int { return len(*field(r)) }
	return c
}

func integerColumn[Field int | int64 | uint16](name string, field func(*filter.Record) *Field) column {
	return newColumn(name, field, func(r *filter.Record) any { return int64(*field(r)) })
}

func boolColumn(name string, field func(*filter.Record) *bool) column {
	return newColumn(name, field, func(r *filter.Record) any { return *field(r) })
}

// encodedColumn is for a field whose type SQLite does not have.
func encodedColumn[Field comparable, Stored string | int64](
	name string, field func(*filter.Record) *Field, encode func(Field) Stored, decode func(Stored) (Field, error),
) column {
	c := newColumn(name, field, func(r *filter.Record) any { return encode(*field(r)) })
	c.scanTarget = func(r *filter.Record) any {
		return scannerFunc(func(value any) (err error) {
			stored, ok := value.(Stored)
			if !ok {
				return fmt.Errorf("got a %T, want a %T", value, stored)
			}
			*field(r), err = decode(stored)
			return err
		})
	}
	return c
}

// A scannerFunc adapts a function to [sql.Scanner].
type scannerFunc func(value any) error

func (f scannerFunc) Scan(value any) error { return f(value) }

func decodeTime(microseconds int64) (time.Time, error) { return time.UnixMicro(microseconds), nil }

func decodeDuration(microseconds int64) (time.Duration, error) {
	return time.Duration(microseconds) * time.Microsecond, nil
}

func encodeAddress(address netip.AddrPort) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

func decodeAddress(text string) (netip.AddrPort, error) {
	if text == "" {
		return netip.AddrPort{}, nil
	}
	return netip.ParseAddrPort(text)
}

func joinColumnNames(columns []column, separator string) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return strings.Join(names, separator)
}

func scanRecord(rows *sql.Rows) (filter.Record, error) {
	var record filter.Record
	targets := make([]any, len(recordColumns))
	for i, c := range recordColumns {
		targets[i] = c.scanTarget(&record)
	}
	err := rows.Scan(targets...)
	return record, err
}
