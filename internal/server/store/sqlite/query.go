package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// A querier is a pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, statement string, args ...any) (*sql.Rows, error)
}

// forEachRow runs a statement and calls visit for each row, until visit fails.
func forEachRow(ctx context.Context, q querier, visit func(*sql.Rows) error, statement string, args ...any) error {
	rows, err := q.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// query runs a statement and returns the result of scan for each row.
func query[T any](ctx context.Context, db *DB, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	return queryPool(ctx, db, db.readers, scan, statement, args...)
}

// queryPool is [query] on a given pool of db.
func queryPool[T any](ctx context.Context, db *DB, pool *sql.DB, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	var results []T
	err := forEachRow(ctx, pool, func(rows *sql.Rows) error {
		result, err := scan(rows)
		results = append(results, result)
		return err
	}, statement, args...)
	if err != nil {
		return nil, db.rememberCorruption(err)
	}
	return results, nil
}

func scanString(rows *sql.Rows) (s string, err error) {
	err = rows.Scan(&s)
	return s, err
}

// rowsPerInsert spreads SQLite's cost per statement, such as the copy that it keeps of every
// changed page, over many rows.
const rowsPerInsert = 128

// insertRows runs an INSERT for rows, many at a time. The %s in format stands for the list after VALUES.
func insertRows(ctx context.Context, tx *sql.Tx, format string, rows [][]any) (err error) {
	var prepared *sql.Stmt // The end of tx closes it.
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		if prepared == nil || len(chunk) < rowsPerInsert {
			row := "(?" + strings.Repeat(",?", len(chunk[0])-1) + ")"
			prepared, err = tx.PrepareContext(ctx, fmt.Sprintf(format, row+strings.Repeat(","+row, len(chunk)-1)))
			if err != nil {
				return err
			}
		}
		if _, err := prepared.ExecContext(ctx, slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}
