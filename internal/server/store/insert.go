package store

import (
	"context"
	"database/sql"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/filter"
)

// rowsPerInsert spreads what SQLite does for each statement, such as keeping a copy of
// every page that it changes.
const rowsPerInsert = 128

// A column is one of the table records.
type column struct {
	name  string
	same  func(a, b *filter.Record) bool
	value func(*filter.Record) any // of one of the driver's own types, which spares it reflection
}

func columnOf[F comparable, V string | int64 | bool](name string, field func(*filter.Record) F, convert func(F) V) column {
	return column{
		name:  name,
		same:  func(a, b *filter.Record) bool { return field(a) == field(b) },
		value: func(r *filter.Record) any { return convert(field(r)) },
	}
}

func text[F ~string](name string, field func(*filter.Record) F) column {
	return columnOf(name, field, func(f F) string { return string(f) })
}

func number[F int | int64 | uint16](name string, field func(*filter.Record) F) column {
	return columnOf(name, field, func(f F) int64 { return int64(f) })
}

func flag(name string, field func(*filter.Record) bool) column {
	return columnOf(name, field, func(f bool) bool { return f })
}

var (
	idColumn     = number("id", func(r *filter.Record) int64 { return r.ID })
	otherColumns = []column{
		text("session", func(r *filter.Record) string { return r.Session }),
		number("time", func(r *filter.Record) int64 { return r.Time.UnixMicro() }),
		text("kind", func(r *filter.Record) filter.Kind { return r.Kind }),
		text("method", func(r *filter.Record) string { return r.Method }),
		text("host", func(r *filter.Record) string { return r.Host }),
		number("port", func(r *filter.Record) uint16 { return r.Port }),
		text("path", func(r *filter.Record) string { return r.Path }),
		flag("read", func(r *filter.Record) bool { return r.Read }),
		columnOf("address", func(r *filter.Record) netip.AddrPort { return r.Address }, addressText),
		text("outcome", func(r *filter.Record) filter.Outcome { return r.Outcome }),
		text("reason", func(r *filter.Record) filter.Reason { return r.Reason }),
		text("detail", func(r *filter.Record) string { return r.Detail }),
		text("rule", func(r *filter.Record) string { return r.Rule }),
		text("needed_rule", func(r *filter.Record) string { return r.NeededRule }),
		text("credential", func(r *filter.Record) string { return r.Credential }),
		number("status", func(r *filter.Record) int { return r.Status }),
		flag("open", func(r *filter.Record) bool { return r.Open }),
		number("bytes_sent", func(r *filter.Record) int64 { return r.BytesSent }),
		number("bytes_received", func(r *filter.Record) int64 { return r.BytesReceived }),
		number("duration", func(r *filter.Record) int64 { return r.Duration.Microseconds() }),
		text("fetched_by", func(r *filter.Record) string { return r.FetchedBy }),
		text("model", func(r *filter.Record) string { return r.Model }),
		number("input_tokens", func(r *filter.Record) int64 { return r.Usage.Input }),
		number("output_tokens", func(r *filter.Record) int64 { return r.Usage.Output }),
		number("cache_read_tokens", func(r *filter.Record) int64 { return r.Usage.CacheRead }),
		number("cache_write_tokens", func(r *filter.Record) int64 { return r.Usage.CacheWrite }),
		flag("estimated", func(r *filter.Record) bool { return r.Usage.Estimated }),
	}
)

func addressText(address netip.AddrPort) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

// An insert puts a batch of records. Handing values to SQLite is a good part of the cost,
// and most columns have one value throughout a batch, so those are given once.
type insert struct {
	shared, own []column
}

func insertFor(records []filter.Record) insert {
	in := insert{own: []column{idColumn}}
	for _, c := range otherColumns {
		i := 1
		for i < len(records) && c.same(&records[0], &records[i]) {
			i++
		}
		if i < len(records) {
			in.own = append(in.own, c)
		} else {
			in.shared = append(in.shared, c)
		}
	}
	return in
}

func (in insert) statement(rows int) string {
	var names []string
	for _, c := range slices.Concat(in.shared, in.own) {
		names = append(names, c.name)
	}
	return "INSERT OR REPLACE INTO records (" + strings.Join(names, ",") + ") SELECT " + strings.Repeat("?,", len(in.shared)) +
		"* FROM (" + placeholders(rows, len(in.own)) + ")"
}

func (in insert) appendValues(values []any, records []filter.Record) []any {
	for _, c := range in.shared {
		values = append(values, c.value(&records[0]))
	}
	for i := range records {
		for _, c := range in.own {
			values = append(values, c.value(&records[i]))
		}
	}
	return values
}

func insertRecords(ctx context.Context, tx *sql.Tx, records []filter.Record) error {
	in := insertFor(records)
	return insertRows(ctx, tx, records, in.statement, in.appendValues)
}

// insertRows leaves it to the end of tx to close its statements.
func insertRows[Row any](ctx context.Context, tx *sql.Tx, rows []Row, text func(rows int) string, appendValues func([]any, []Row) []any) (err error) {
	var (
		statement *sql.Stmt
		values    []any
	)
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		if statement == nil || len(chunk) < rowsPerInsert {
			if statement, err = tx.PrepareContext(ctx, text(len(chunk))); err != nil {
				return err
			}
		}
		values = appendValues(values[:0], chunk)
		if _, err := statement.ExecContext(ctx, values...); err != nil {
			return err
		}
	}
	return nil
}

func placeholders(rows, columns int) string {
	row := "(?" + strings.Repeat(",?", columns-1) + ")"
	return "VALUES " + row + strings.Repeat(","+row, rows-1)
}
