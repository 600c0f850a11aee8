package nssdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	_ "modernc.org/sqlite" // the driver
)

// attributeRanges are the columns that NSS 3.87 makes, each range as its first and last
// attribute. NSS cannot store an attribute whose column is missing, and only its later
// versions add the columns that they need.
var attributeRanges = [][2]attribute{
	{0x0, 0x3}, {0x10, 0x12}, {0x80, 0x8b}, {0x90, 0x90}, {0x100, 0x10c}, {0x110, 0x111}, {0x120, 0x129}, {0x130, 0x134},
	{0x160, 0x166}, {0x170, 0x170}, {0x180, 0x181}, {0x200, 0x202}, {0x210, 0x210}, {0x300, 0x302}, {0x400, 0x406},
	{0x480, 0x482}, {0x500, 0x503}, {0x40000211, 0x40000212}, {0x80000001, 0x80000001}, {0xce534351, 0xce534358},
	{0xce534364, 0xce534369}, {0xce534373, 0xce534374}, {0xce536351, 0xce536360}, {0xce5363b4, 0xce5363b5}, {0xd5a0db00, 0xd5a0db00},
}

// A file is a copy in memory of one of a database's files, so SQLite never opens a
// path that a sandbox controls.
type file struct {
	db   *sql.DB
	conn *sql.Conn
}

// A serializer is the driver's connection.
type serializer interface {
	Serialize() ([]byte, error)
	Deserialize([]byte) error
}

// open makes a file with an empty table of objects if there is no content.
func open(ctx context.Context, content []byte, table string) (file, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return file{}, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return file{}, errors.Join(err, db.Close())
	}
	f := file{db, conn}
	if len(content) == 0 {
		_, err = conn.ExecContext(ctx, schema(table))
	} else {
		err = f.load(ctx, content)
	}
	if err != nil {
		f.close()
	}
	return f, err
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

// load takes content that a sandbox may have written. NSS's own schema has only plain
// tables and indexes, so one that could compute anything is refused.
func (f file) load(ctx context.Context, content []byte) error {
	if err := f.conn.Raw(func(conn any) error { return conn.(serializer).Deserialize(content) }); err != nil {
		return err
	}
	if _, err := f.conn.ExecContext(ctx, "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON"); err != nil {
		return err
	}
	var computes bool
	err := f.conn.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE
		NOT (sql LIKE 'CREATE TABLE %' OR sql LIKE 'CREATE INDEX %') OR sql LIKE '%(%(%')`).Scan(&computes)
	if err != nil {
		return err
	}
	if computes {
		return errors.New("it has a trigger, a view or an expression, which NSS never makes")
	}
	var verdict string
	if err := f.conn.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil || verdict != "ok" {
		return errors.Join(errors.New("it is damaged"), err)
	}
	return nil
}

func (f file) content() (content []byte, err error) {
	err = f.conn.Raw(func(conn any) error {
		content, err = conn.(serializer).Serialize()
		return err
	})
	return content, err
}

func (f file) close() { _, _ = f.conn.Close(), f.db.Close() }
