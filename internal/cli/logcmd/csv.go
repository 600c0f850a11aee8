package logcmd

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// A csvWriter writes structs of type T as CSV. The columns have the names and the order of T's
// JSON fields, so a new field of api.Record needs no change here.
type csvWriter[T any] struct {
	out     *csv.Writer
	columns []csvColumn
}

type csvColumn struct {
	name  string
	index []int // the field's position, for reflect.Value.FieldByIndexErr
}

// newCSVWriter writes the header, and returns a writer for the rows.
func newCSVWriter[T any](out io.Writer) (*csvWriter[T], error) {
	w := &csvWriter[T]{out: csv.NewWriter(out), columns: csvColumns(reflect.TypeFor[T](), nil)}
	return w, w.writeCells(format.Each(w.columns, func(column csvColumn) string { return column.name }))
}

// csvColumns returns a column for each JSON field of a struct. The fields of a nested struct, such
// as a record's usage, become columns of their own.
func csvColumns(structType reflect.Type, parentIndex []int) []csvColumn {
	var columns []csvColumn
	for field := range structType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" {
			continue
		}
		index := slices.Concat(parentIndex, field.Index)
		fieldType := field.Type
		if fieldType.Kind() == reflect.Pointer {
			fieldType = fieldType.Elem()
		}
		if fieldType.Kind() == reflect.Struct && fieldType != reflect.TypeFor[time.Time]() {
			columns = append(columns, csvColumns(fieldType, index)...)
		} else {
			columns = append(columns, csvColumn{cmp.Or(name, field.Name), index})
		}
	}
	return columns
}

// cell returns the column's text for one struct. It is empty if there is a nil pointer on the way to the value.
func (c csvColumn) cell(item reflect.Value) string {
	field, err := item.FieldByIndexErr(c.index)
	if err != nil {
		return ""
	}
	field = reflect.Indirect(field)
	if !field.IsValid() {
		return ""
	}
	if t, ok := reflect.TypeAssert[time.Time](field); ok {
		return t.Format(time.RFC3339Nano)
	}
	return fmt.Sprint(field.Interface())
}

func (w *csvWriter[T]) write(items ...T) error {
	for _, item := range items {
		value := reflect.ValueOf(item)
		if err := w.writeCells(format.Each(w.columns, func(column csvColumn) string { return column.cell(value) })); err != nil {
			return err
		}
	}
	return nil
}

// writeCells writes one line and flushes it, so that a reader of --follow gets it at once.
func (w *csvWriter[T]) writeCells(cells []string) error {
	return w.out.WriteAll([][]string{format.Each(cells, escapeFormulas)})
}

// formulaStart matches where a spreadsheet would start a formula: at the start of a cell, and
// after a semicolon, at which it splits cells in many countries.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[-+=@])`)

// escapeFormulas puts an apostrophe before whatever a spreadsheet could run as a formula.
func escapeFormulas(text string) string {
	return formulaStart.ReplaceAllString(console.Escape(text), "$1'$2")
}
