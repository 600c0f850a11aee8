// Package store defines how sessions, rules and records are stored. It has the stored types and
// the interfaces that a database implements, and no SQL. Package sqlite is the implementation.
//
// Start with [Database]. These rules hold for every implementation, and the tests of this
// package check each one that they list:
//
//   - All methods are safe for concurrent use.
//   - A write is durable when its call returns, and a read sees every write that has returned.
//   - Times and durations are stored to the microsecond.
package store

import (
	"context"
	"io"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
)

// A Database is an open store. Each of its users depends only on the part that it needs.
type Database interface {
	SessionStore
	RecordStore
	Backuper

	// CheckStorage fails once the next start would not find what is being written, as when
	// the database's file was deleted. The failure is permanent. The server calls it regularly.
	CheckStorage() error
	// Close closes the store. No call may be in progress.
	Close() error
}

// A SessionStore stores sessions and rules.
type SessionStore interface {
	// Apply stores changes in order, in one transaction. Cancelling ctx does not interrupt
	// it, so an error always means that nothing was changed.
	Apply(ctx context.Context, priority Priority, changes ...Change) error

	// Sessions returns every session, oldest first.
	Sessions(ctx context.Context) ([]Session, error)
	// OpenSessions returns the sessions that have not ended, oldest first.
	OpenSessions(ctx context.Context) ([]Session, error)
	// FindSession returns the session with that id, or the newest one with that name.
	FindSession(ctx context.Context, idOrName string) (session Session, found bool, err error)

	// ActiveRules returns the rules that apply always or to an open session, oldest first.
	ActiveRules(ctx context.Context) ([]Rule, error)
	// SessionRules returns the rules of one session, open or ended, oldest first.
	SessionRules(ctx context.Context, sessionID string) ([]Rule, error)
}

// A RecordStore stores the records of the Network lists. The caller assigns the records' ids.
type RecordStore interface {
	// PutRecords stores records in one transaction, replacing any that have the same ids.
	// It adds counts to the hourly counts, and the usage of each complete record to that
	// record's session and model, so a record must be put as complete only once. Cancelling
	// ctx does not interrupt it, so an error always means that nothing was changed.
	PutRecords(ctx context.Context, records []filter.Record, counts HourlyCounts) error
	// CutOpenRecords completes every open record with the outcome failed, the reason cut and
	// the given detail. It is for the records that a crash left, and works on a full disk.
	CutOpenRecords(ctx context.Context, detail string) error

	// Records returns the page that q selects. Its cost depends on the size of the page, and
	// not on how many records the session has.
	Records(ctx context.Context, q RecordQuery) ([]filter.Record, error)
	// Hosts adds up the records that f selects by host, the most requested host first.
	Hosts(ctx context.Context, f RecordFilter) ([]api.HostSummary, error)
	// RuleUses returns the targets that a session needed rules for. It leaves out requests
	// that no rule can allow, and targets that were denied afterwards. It also leaves out a
	// CONNECT that says nothing about the rule that is needed: one whose TLS handshake failed,
	// or one whose requests have records of their own.
	RuleUses(ctx context.Context, sessionID string) ([]RuleUse, error)
	// LastRecordID returns the highest id that a record has ever had, even a deleted one.
	LastRecordID(ctx context.Context) (int64, error)
	// HourlyCounts returns the counts of the hour first and of all later hours.
	HourlyCounts(ctx context.Context, first Hour) (HourlyCounts, error)

	// Expire deletes the complete records that began before cutoff, and the hourly counts
	// before firstHour. It also deletes each session that ended before cutoff, with its rules,
	// unless the session is kept or still has records. Records dated after now, as by a wrong
	// clock, do not hold it up. It frees the space, and works on a full disk.
	Expire(ctx context.Context, cutoff, now time.Time, firstHour Hour) error
	// DeleteRecords deletes a session's complete records that began before cutoff, or all of
	// them if cutoff is zero. It frees the space, and works on a full disk. After an error,
	// the result counts what had been deleted by then.
	DeleteRecords(ctx context.Context, sessionID string, cutoff time.Time) (Deletion, error)

	// RecordSize estimates how many bytes a record takes once it is stored. Like SessionSize
	// and Err, it is called for every request and must do no I/O.
	RecordSize(record *filter.Record) int64
	// SessionSize returns the sum of RecordSize over a session's stored records.
	SessionSize(sessionID string) int64
	// FreeSpace returns how many more bytes of records there is room for. It may be negative.
	FreeSpace(ctx context.Context) (int64, error)
	// Err returns the permanent failure, such as corruption, because of which the next start
	// would not find what is written. It returns nil while the store is healthy.
	Err() error
}

// A Backuper copies a store while the store is in use.
type Backuper interface {
	// Backup writes a consistent snapshot as one file. It calls begin with the file's size,
	// and writes to the writer that begin returns. It blocks no write and needs no disk space.
	Backup(ctx context.Context, begin func(size int64) io.Writer) error
}
