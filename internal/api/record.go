package api

import (
	"net/url"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
)

func (s Selection) Query() url.Values {
	query := url.Values{"host": {s.Host}, "outcome": {string(s.Outcome)}}
	if !s.Since.IsZero() {
		query.Set("since", s.Since.Format(time.RFC3339Nano))
	}
	return query
}

// A Record is one line of a Network list. Every field but usage is always present.
type Record struct {
	ID            int64          `json:"id"`
	Session       string         `json:"session" doc:"The session's id"`
	Time          time.Time      `json:"time"`
	Kind          filter.Kind    `json:"kind" enum:"http,tunnel,intercepted"`
	Method        string         `json:"method"`
	Host          string         `json:"host"`
	Port          uint16         `json:"port"`
	Path          string         `json:"path" doc:"Without the query"`
	Address       string         `json:"address" doc:"The address and port that were dialled"`
	Outcome       filter.Outcome `json:"outcome" enum:"pending,allowed,blocked,refused,failed"`
	Reason        filter.Reason  `json:"reason"`
	Detail        string         `json:"detail" doc:"The reason in plain words"`
	Rule          string         `json:"rule" doc:"The rule that decided"`
	NeededRule    string         `json:"needed_rule" doc:"The rule that a person was offered for it"`
	Credential    string         `json:"credential" doc:"The name of the credential that was put on"`
	Status        int            `json:"status"`
	Open          bool           `json:"open" doc:"The request is not over, so its bytes and duration are still zero"`
	BytesSent     int64          `json:"bytes_sent"`
	BytesReceived int64          `json:"bytes_received"`
	DurationMS    int64          `json:"duration_ms"`
	FetchedBy     string         `json:"fetched_by" doc:"The provider's host, if this is a URL in a model request that the provider was to fetch"`
	Model         string         `json:"model"`
	Usage         *Usage         `json:"usage,omitempty" doc:"Of a model request that was sent"`
}

// A Selection narrows a Network list. Its zero value is all of it.
type Selection struct {
	Host    string         `query:"host"`
	Outcome filter.Outcome `query:"outcome" enum:"pending,allowed,blocked,refused,failed"`
	Since   time.Time      `query:"since" doc:"The earliest time, as in RFC 3339"`
}

// Has reports whether r is selected.
func (s Selection) Has(r Record) bool {
	return (s.Host == "" || r.Host == s.CanonicalHost()) && (s.Outcome == "" || r.Outcome == s.Outcome) && !r.Time.Before(s.Since)
}

// CanonicalHost is as records have it, however it was typed.
func (s Selection) CanonicalHost() string {
	if rule, err := allowlist.ParseRule(s.Host); err == nil {
		if target, ok := rule.Target(0); ok {
			return target.Host.String()
		}
	}
	return s.Host
}

// A HostSummary adds up a host's records.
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

// A Deletion says how much a call has deleted.
type Deletion struct {
	Session string `json:"session" doc:"The session's id"`
	Records int    `json:"records"`
	Bytes   int64  `json:"bytes" doc:"About what they took on the disk"`
}
