package store

import (
	"context"
	"database/sql"
	"errors"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/sandstile/sandstile/internal/server/reserve"
)

// A Change is one change to the sessions or the rules. Exactly one of its fields is set.
type Change struct {
	Session     *Session // a new session, or the new state of one
	Rule        *Rule    // a new rule
	RemovedRule string   // a rule's id
}

// Apply stores changes in their order, all of them or none.
func (s *Store) Apply(ctx context.Context, priority reserve.Priority, changes ...Change) error {
	return s.write(ctx, priority, func(ctx context.Context, tx *sql.Tx) (err error) {
		for _, c := range changes {
			switch {
			case c.Session != nil:
				err = putSession(ctx, tx, c.Session)
			case c.Rule != nil:
				err = insertRule(ctx, tx, c.Rule)
			default:
				_, err = tx.ExecContext(ctx, "DELETE FROM rules WHERE id = ?", c.RemovedRule)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// write runs change in one transaction, and again if room has to be made first. The end of
// ctx does not interrupt it, so an error always means that nothing was changed.
func (s *Store) write(ctx context.Context, priority reserve.Priority, change func(context.Context, *sql.Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	return s.withRoom(ctx, priority, func() error {
		tx, err := s.writer.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		if err := change(ctx, tx); err != nil {
			_ = tx.Rollback() // SQLite may have done so itself
			return err
		}
		return tx.Commit()
	})
}

// exec is write for a single essential statement.
func (s *Store) exec(ctx context.Context, statement string, args ...any) error {
	ctx = context.WithoutCancel(ctx)
	return s.withRoom(ctx, reserve.Essential, func() error {
		_, err := s.writer.ExecContext(ctx, statement, args...)
		return err
	})
}

// withRoom is the one way to the writer. It repeats a write that finds the volume full.
func (s *Store) withRoom(ctx context.Context, priority reserve.Priority, write func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.checkNotOverwritten()
	if err := s.Damage(); err != nil {
		return err
	}
	defer s.files.noteContent()
	if err := markFull(write()); !reserve.IsFull(err) {
		return s.noteDamage(err)
	}

	// Once the log has been moved into the file, its room is used again. That is not worth
	// the whole reserve, since the write can also go to the log's end.
	reserved, _, _ := s.reserve.Measure()
	if ahead, err := s.logAhead(ctx); err == nil && ahead <= reserved/2 {
		_ = s.reserve.Write(priority, func() error {
			_, err := s.writer.ExecContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
			return markFull(err)
		})
	}
	return s.noteDamage(s.reserve.Write(priority, func() error { return markFull(write()) }))
}

// logAhead returns how much the file will grow when the log is moved into it.
func (s *Store) logAhead(ctx context.Context) (int64, error) {
	var pages int64
	if err := s.readers.QueryRowContext(ctx, "PRAGMA page_count").Scan(&pages); err != nil {
		return 0, err
	}
	size, err := fileSize(s.path)
	return max(0, pages*pageSize-size), err
}

// Free returns how many bytes the volume has besides the reserve and what the database
// has yet to take. It may be negative.
func (s *Store) Free(ctx context.Context) (int64, error) {
	ahead, errLog := s.logAhead(ctx) // first, so that a checkpoint in between counts twice rather than not at all
	_, free, err := s.reserve.Measure()
	return free - ahead, errors.Join(errLog, err)
}

// A fullError is one of SQLite's that more room may cure.
type fullError struct{ error }

func (e fullError) Unwrap() []error { return []error{e.error, reserve.ErrFull} }

func markFull(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() {
		case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_WRITE: // the last is what a quota gives
			return fullError{err}
		}
	}
	return err
}
