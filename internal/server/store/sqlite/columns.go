package sqlite

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/sandstile/sandstile/filter"
)

// recordColumns maps each field of [filter.Record] to its column in the table records. Selects,
// inserts, scans and the size estimate are all derived from it.
//
// To store a new field, add a line here and a migration that adds the column with a default.
var recordColumns = []column{
	{"id", func(r *filter.Record) any { return &r.ID }},
	{"session", func(r *filter.Record) any { return &r.Session }},
	{"time", func(r *filter.Record) any { return timeField{&r.Time} }},
	{"kind", func(r *filter.Record) any { return (*string)(&r.Kind) }},
	{"method", func(r *filter.Record) any { return &r.Method }},
	{"host", func(r *filter.Record) any { return &r.Host }},
	{"port", func(r *filter.Record) any { return &r.Port }},
	{"path", func(r *filter.Record) any { return &r.Path }},
	{"read", func(r *filter.Record) any { return &r.Read }},
	{"address", func(r *filter.Record) any { return addressField{&r.Address} }},
	{"outcome", func(r *filter.Record) any { return (*string)(&r.Outcome) }},
	{"reason", func(r *filter.Record) any { return (*string)(&r.Reason) }},
	{"detail", func(r *filter.Record) any { return &r.Detail }},
	{"rule", func(r *filter.Record) any { return &r.Rule }},
	{"needed_rule", func(r *filter.Record) any { return &r.NeededRule }},
	{"credential", func(r *filter.Record) any { return &r.Credential }},
	{"status", func(r *filter.Record) any { return &r.Status }},
	{"open", func(r *filter.Record) any { return &r.Open }},
	{"bytes_sent", func(r *filter.Record) any { return &r.BytesSent }},
	{"bytes_received", func(r *filter.Record) any { return &r.BytesReceived }},
	{"duration", func(r *filter.Record) any { return durationField{&r.Duration} }},
	{"fetched_by", func(r *filter.Record) any { return &r.FetchedBy }},
	{"model", func(r *filter.Record) any { return &r.Model }},
	{"input_tokens", func(r *filter.Record) any { return &r.Usage.Input }},
	{"output_tokens", func(r *filter.Record) any { return &r.Usage.Output }},
	{"cache_read_tokens", func(r *filter.Record) any { return &r.Usage.CacheRead }},
	{"cache_write_tokens", func(r *filter.Record) any { return &r.Usage.CacheWrite }},
	{"estimated", func(r *filter.Record) any { return &r.Usage.Estimated }},
	{"backend", func(r *filter.Record) any { return &r.Backend }},
}

// A column connects a field of a record to a column of the table records.
type column struct {
	name string
	// field returns a pointer to the field, which serves both to insert and to scan it. It must be a
	// *string for text, so that the text counts towards the record's size.
	field func(*filter.Record) any
}

var (
	// selectRecords starts a statement whose rows [scanRecord] reads.
	selectRecords = "SELECT " + joinColumnNames(recordColumns, ", ") + " FROM records "
	// insertRecords is the format for [insertRows], whose rows come from [recordFields].
	insertRecords = "INSERT OR REPLACE INTO records (" + joinColumnNames(recordColumns, ", ") + ") VALUES %s"
)

func joinColumnNames(columns []column, separator string) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return strings.Join(names, separator)
}

// recordFields returns pointers to the fields of r, in the order of recordColumns.
func recordFields(r *filter.Record) []any {
	fields := make([]any, len(recordColumns))
	for i, c := range recordColumns {
		fields[i] = c.field(r)
	}
	return fields
}

func scanRecord(rows *sql.Rows) (record filter.Record, err error) {
	err = rows.Scan(recordFields(&record)...)
	return record, err
}

// These types store the fields whose types SQLite does not have. Each is a [driver.Valuer] and an [sql.Scanner].
type (
	timeField     struct{ time *time.Time }         // in microseconds since the Unix epoch
	durationField struct{ duration *time.Duration } // in microseconds
	addressField  struct{ address *netip.AddrPort } // as text, which is empty for no address
)

func (f timeField) Value() (driver.Value, error) { return f.time.UnixMicro(), nil }

func (f timeField) Scan(value any) error {
	var microseconds sql.NullInt64
	err := microseconds.Scan(value)
	*f.time = time.UnixMicro(microseconds.Int64)
	return err
}

func (f durationField) Value() (driver.Value, error) { return f.duration.Microseconds(), nil }

func (f durationField) Scan(value any) error {
	var microseconds sql.NullInt64
	err := microseconds.Scan(value)
	*f.duration = time.Duration(microseconds.Int64) * time.Microsecond
	return err
}

func (f addressField) Value() (driver.Value, error) {
	text, err := f.address.MarshalText()
	return string(text), err
}

func (f addressField) Scan(value any) error { return f.address.UnmarshalText(fmt.Append(nil, value)) }
