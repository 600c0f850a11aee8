package sqlite

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/filter"
)

// rowsPerInsert spreads SQLite's cost per statement, such as the copy that it keeps of every
// changed page, over many rows.
const rowsPerInsert = 128

// insertRecords inserts or replaces a batch of records. Binding values is much of the cost, and
// most columns have one value throughout a batch, so those are bound once for each statement.
func insertRecords(ctx context.Context, tx *sql.Tx, records []filter.Record) error {
	// The id always counts as varying, so that each row has at least one value.
	var constant []column
	varying := []column{recordColumns[0]}
	for _, c := range recordColumns[1:] {
		if isConstant(c, records) {
			constant = append(constant, c)
		} else {
			varying = append(varying, c)
		}
	}

	statement := func(rows int) string {
		return "INSERT OR REPLACE INTO records (" + joinColumnNames(slices.Concat(constant, varying), ",") + ") " +
			"SELECT " + strings.Repeat("?,", len(constant)) + "* FROM (" + valuesClause(rows, len(varying)) + ")"
	}
	return insertRows(ctx, tx, records, statement, func(args []any, chunk []filter.Record) []any {
		for _, c := range constant {
			args = append(args, c.value(&chunk[0]))
		}
		for i := range chunk {
			for _, c := range varying {
				args = append(args, c.value(&chunk[i]))
			}
		}
		return args
	})
}

func isConstant(c column, records []filter.Record) bool {
	for i := 1; i < len(records); i++ {
		if !c.equal(&records[0], &records[i]) {
			return false
		}
	}
	return true
}

// insertRows inserts rows in chunks. The function statement returns the SQL for a number of rows,
// and appendArgs appends the arguments for a chunk. The end of tx closes the prepared statements.
func insertRows[Row any](ctx context.Context, tx *sql.Tx, rows []Row, statement func(rows int) string, appendArgs func([]any, []Row) []any) (err error) {
	var (
		prepared *sql.Stmt
		args     []any
	)
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		if prepared == nil || len(chunk) < rowsPerInsert {
			prepared, err = tx.PrepareContext(ctx, statement(len(chunk)))
			if err != nil {
				return err
			}
		}
		args = appendArgs(args[:0], chunk)
		if _, err := prepared.ExecContext(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// valuesClause returns SQL like "VALUES (?,?),(?,?)".
func valuesClause(rows, columns int) string {
	row := "(?" + strings.Repeat(",?", columns-1) + ")"
	return "VALUES " + row + strings.Repeat(","+row, rows-1)
}
