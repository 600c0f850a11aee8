package nssdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	_ "modernc.org/sqlite" // SQLite driver
)

// attributeRanges lists the columns that NSS 3.87 creates, as ranges from a first to a last attribute.
// All are needed, because NSS cannot store an attribute whose column is missing, and only later
// versions add missing columns.
var attributeRanges = [][2]attribute{
	{0x0, 0x3}, {0x10, 0x12}, {0x80, 0x8b}, {0x90, 0x90}, {0x100, 0x10c}, {0x110, 0x111}, {0x120, 0x129}, {0x130, 0x134},
	{0x160, 0x166}, {0x170, 0x170}, {0x180, 0x181}, {0x200, 0x202}, {0x210, 0x210}, {0x300, 0x302}, {0x400, 0x406},
	{0x480, 0x482}, {0x500, 0x503}, {0x40000211, 0x40000212}, {0x80000001, 0x80000001}, {0xce534351, 0xce534358},
	{0xce534364, 0xce534369}, {0xce534373, 0xce534374}, {0xce536351, 0xce536360}, {0xce5363b4, 0xce5363b5}, {0xd5a0db00, 0xd5a0db00},
}

// A memoryDB is an in-memory copy of one of the database's files. Working on a copy means that SQLite
// never opens a path that a sandbox controls.
type memoryDB struct {
	db   *sql.DB
	conn *sql.Conn
}

// serializer is the part of the driver's connection that converts a database to and from bytes.
type serializer interface {
	Serialize() ([]byte, error)
	Deserialize([]byte) error
}

// openMemoryDB loads content. If content is empty, it creates a database with an empty table of
// objects.
func openMemoryDB(ctx context.Context, content []byte, table string) (memoryDB, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return memoryDB{}, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return memoryDB{}, errors.Join(err, db.Close())
	}
	m := memoryDB{db, conn}
	if len(content) == 0 {
		_, err = conn.ExecContext(ctx, schema(table))
	} else {
		err = m.load(ctx, content)
	}
	if err != nil {
		m.close()
	}
	return m, err
}

func schema(table string) string {
	var columns strings.Builder
	for _, r := range attributeRanges {
		for a := r[0]; a <= r[1]; a++ {
			fmt.Fprintf(&columns, ", a%x", a)
		}
	}
	return fmt.Sprintf(`PRAGMA page_size = 1024;
		CREATE TABLE %s (id PRIMARY KEY UNIQUE ON CONFLICT ABORT%s);
		CREATE INDEX issuer ON %[1]s (a81);
		CREATE INDEX subject ON %[1]s (a101);
		CREATE INDEX label ON %[1]s (a3);
		CREATE INDEX ckaid ON %[1]s (a102)`, table, &columns)
}

// load loads content that a sandbox may have written. NSS's schema has only ordinary tables and
// indexes, so a schema that could execute anything is refused.
func (m memoryDB) load(ctx context.Context, content []byte) error {
	if err := m.conn.Raw(func(conn any) error { return conn.(serializer).Deserialize(content) }); err != nil {
		return err
	}
	if _, err := m.conn.ExecContext(ctx, "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON"); err != nil {
		return err
	}
	var hasCode bool
	err := m.conn.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE
		NOT (sql LIKE 'CREATE TABLE %' OR sql LIKE 'CREATE INDEX %') OR sql LIKE '%(%(%')`).Scan(&hasCode)
	if err != nil {
		return err
	}
	if hasCode {
		return errors.New("it has a trigger, a view or an expression, which NSS never makes")
	}
	var checkResult string
	if err := m.conn.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&checkResult); err != nil || checkResult != "ok" {
		return errors.Join(errors.New("it is damaged"), err)
	}
	return nil
}

func (m memoryDB) serialize() (content []byte, err error) {
	err = m.conn.Raw(func(conn any) error {
		content, err = conn.(serializer).Serialize()
		return err
	})
	return content, err
}

func (m memoryDB) close() { _, _ = m.conn.Close(), m.db.Close() }

func (m memoryDB) insertObject(ctx context.Context, id int, o object) error {
	columns, values := "id", []any{id}
	for _, a := range slices.Sorted(maps.Keys(o)) {
		columns = fmt.Sprintf("%s, a%x", columns, a)
		values = append(values, o[a])
	}
	statement := "INSERT OR REPLACE INTO nssPublic (" + columns + ") VALUES (?" + strings.Repeat(", ?", len(o)) + ")"
	_, err := m.conn.ExecContext(ctx, statement, values...)
	return err
}
