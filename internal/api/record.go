package api

import (
	"net/url"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
)

// A Record is one line of a Network list: the wire form of a [filter.Record].
//
// To show another field, add it here and in [NewRecord]. The fields' order is also the order
// of the CSV columns. The web page takes its columns from the schema's required fields, so
// no field except Usage may be omitempty.
type Record struct {
	ID            int64          `json:"id"`
	Session       string         `json:"session" doc:"The session's id"`
	Time          time.Time      `json:"time"`
	Kind          filter.Kind    `json:"kind" enum:"http,tunnel,intercepted"`
	Method        string         `json:"method"`
	Host          string         `json:"host"`
	Port          uint16         `json:"port"`
	Path          string         `json:"path" doc:"The request's path, without the query"`
	Address       string         `json:"address" doc:"The IP address and port that were dialled"`
	Outcome       filter.Outcome `json:"outcome" enum:"pending,allowed,blocked,refused,failed"`
	Reason        filter.Reason  `json:"reason"`
	Detail        string         `json:"detail" doc:"A human-readable explanation of the reason"`
	Rule          string         `json:"rule" doc:"The rule that allowed or denied the request"`
	NeededRule    string         `json:"needed_rule" doc:"The rule that a person was offered in order to allow the request"`
	Credential    string         `json:"credential" doc:"The name of the credential that was added to the request"`
	Status        int            `json:"status"`
	Open          bool           `json:"open" doc:"Whether the request is still in progress. Until it ends, its byte counts and duration are zero"`
	BytesSent     int64          `json:"bytes_sent"`
	BytesReceived int64          `json:"bytes_received"`
	DurationMS    int64          `json:"duration_ms"`
	FetchedBy     string         `json:"fetched_by" doc:"The provider's host, if this record is for a URL that a model request asked the provider to fetch"`
	Model         string         `json:"model"`
	Usage         *inject.Usage  `json:"usage,omitempty" doc:"The tokens that were used. It is present only for a model request that was sent"`
	Backend       string         `json:"backend" doc:"The URL of the backend that serves the host, if the configuration names one"`
}

// NewRecord converts one of the filter's records to its wire form.
func NewRecord(r filter.Record) Record {
	record := Record{
		ID:            r.ID,
		Session:       r.Session,
		Time:          r.Time.UTC().Truncate(time.Microsecond),
		Kind:          r.Kind,
		Method:        r.Method,
		Host:          r.Host,
		Port:          r.Port,
		Path:          r.Path,
		Outcome:       r.Outcome,
		Reason:        r.Reason,
		Detail:        r.Detail,
		Rule:          r.Rule,
		NeededRule:    r.NeededRule,
		Credential:    r.Credential,
		Status:        r.Status,
		Open:          r.Open,
		BytesSent:     r.BytesSent,
		BytesReceived: r.BytesReceived,
		DurationMS:    r.Duration.Milliseconds(),
		FetchedBy:     r.FetchedBy,
		Model:         r.Model,
		Backend:       r.Backend,
	}
	if r.Address.IsValid() {
		record.Address = r.Address.String()
	}
	if r.Usage != (inject.Usage{}) {
		record.Usage = new(r.Usage)
	}
	return record
}

// A RecordFilter holds the query parameters that select records from a Network list. The
// zero value selects every record.
type RecordFilter struct {
	Host    string         `query:"host" doc:"Select only the records for this host"`
	Outcome filter.Outcome `query:"outcome" enum:"pending,allowed,blocked,refused,failed" doc:"Select only the records with this outcome"`
	Since   time.Time      `query:"since" doc:"Select only the records from this time on, in RFC 3339 format"`
}

// Query encodes s as URL query parameters.
func (s RecordFilter) Query() url.Values {
	query := url.Values{"host": {s.Host}, "outcome": {string(s.Outcome)}}
	if !s.Since.IsZero() {
		query.Set("since", s.Since.Format(time.RFC3339Nano))
	}
	return query
}

// Matches reports whether s selects r.
func (s RecordFilter) Matches(r Record) bool {
	return (s.Host == "" || r.Host == s.CanonicalHost()) &&
		(s.Outcome == "" || r.Outcome == s.Outcome) &&
		!r.Time.Before(s.Since)
}

// CanonicalHost returns s.Host in the spelling that records use, however the user typed it.
func (s RecordFilter) CanonicalHost() string {
	if rule, err := allowlist.ParseRule(s.Host); err == nil {
		if target, ok := rule.Target(0); ok {
			return target.Host.String()
		}
	}
	return s.Host
}

// A HostSummary holds the totals of one host's records.
type HostSummary struct {
	Host          string    `json:"host"`
	Requests      int       `json:"requests"`
	Pending       int       `json:"pending"`
	Allowed       int       `json:"allowed"`
	Blocked       int       `json:"blocked"`
	Refused       int       `json:"refused"`
	Failed        int       `json:"failed"`
	BytesSent     int64     `json:"bytes_sent"`
	BytesReceived int64     `json:"bytes_received"`
	LastSeen      time.Time `json:"last_seen"`
}

// A Deletion reports how many of a session's records were deleted.
type Deletion struct {
	Session string `json:"session" doc:"The session's id"`
	Records int    `json:"records"`
	Bytes   int64  `json:"bytes" doc:"The approximate disk space that the deleted records used"`
}
