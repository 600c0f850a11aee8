package store

import (
	"time"

	"github.com/sandstile/sandstile/filter"
)

// A RecordFilter selects some of one session's records.
type RecordFilter struct {
	Session string         // the session's id
	Host    string         // optional
	Outcome filter.Outcome // optional
	Since   time.Time      // optional
}

// A RecordQuery selects a page of records, in the order of their ids.
type RecordQuery struct {
	RecordFilter
	OldestFirst bool
	Cursor      int64 // the id of the previous page's last record, or 0 for the first page
	Limit       int
}

// A RuleUse is a target together with a rule that allowed requests to it, or was offered for them.
type RuleUse struct {
	Host string
	Port uint16
	Rule string
	Read bool // whether all of those requests only fetch
}

// A Deletion counts the records that a call has deleted.
type Deletion struct {
	Records int
	Bytes   int64 // as counted by [RecordStore.RecordSize]
}

// An Hour is a number of hours since the Unix epoch.
type Hour int64

// HourOf returns the hour that t is in.
func HourOf(t time.Time) Hour { return Hour(t.Unix() / 3600) }

// A SessionHour is one hour of one session.
type SessionHour struct {
	SessionID string
	Hour      Hour
}

// HourlyCounts are the numbers of records that sessions made in each hour. They let the daily
// limit on records survive a restart without a count over the records.
type HourlyCounts map[SessionHour]int
