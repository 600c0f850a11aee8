package server

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/store"
)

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
	Usage         *session.Usage `json:"usage,omitempty" doc:"Of a model request that was sent"`
}

func describeRecord(r filter.Record) Record {
	record := Record{
		ID: r.ID, Session: r.Session, Time: r.Time.UTC().Truncate(time.Microsecond), Kind: r.Kind,
		Method: r.Method, Host: r.Host, Port: r.Port, Path: r.Path,
		Outcome: r.Outcome, Reason: r.Reason, Detail: r.Detail, Rule: r.Rule, NeededRule: r.NeededRule,
		Credential: r.Credential, Status: r.Status,
		Open: r.Open, BytesSent: r.BytesSent, BytesReceived: r.BytesReceived, DurationMS: r.Duration.Milliseconds(),
		FetchedBy: r.FetchedBy, Model: r.Model,
	}
	if usage := session.Usage(r.Usage); usage != (session.Usage{}) {
		record.Usage = &usage
	}
	if r.Address.IsValid() {
		record.Address = r.Address.String()
	}
	return record
}

// A Selection narrows a Network list. Its zero value is all of it.
type Selection struct {
	Host    string         `query:"host"`
	Outcome filter.Outcome `query:"outcome" enum:"pending,allowed,blocked,refused,failed"`
	Since   time.Time      `query:"since" doc:"The earliest time, as in RFC 3339"`
}

// Has reports whether r is selected.
func (s Selection) Has(r Record) bool {
	return (s.Host == "" || r.Host == s.host()) && (s.Outcome == "" || r.Outcome == s.Outcome) && !r.Time.Before(s.Since)
}

// host is as records have it, however it was typed.
func (s Selection) host() string {
	if rule, err := allowlist.ParseRule(s.Host); err == nil {
		if target, ok := rule.Target(0); ok {
			return target.Host.String()
		}
	}
	return s.Host
}

func (s Selection) of(session string) store.RecordFilter {
	return store.RecordFilter{Session: session, Host: s.host(), Outcome: s.Outcome, Since: s.Since}
}

type hostsInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Selection
}

type recordsInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Selection
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	Cursor string `query:"cursor" doc:"The previous page's next"`
	Order  string `query:"order" enum:"newest,oldest" default:"newest" doc:"Which come first"`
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

func (s *server) addRecordRoutes() {
	route(s, operation("list-requests", http.MethodGet, "/v1/sessions/{session}/requests", "Read a session's Network list"), s.listRecords)
	route(s, operation("list-hosts", http.MethodGet, "/v1/sessions/{session}/hosts", "Add a session's Network list up by host"), s.listHosts)
	route(s, operation("delete-requests", http.MethodDelete, "/v1/sessions/{session}/requests", "Delete a session's records, and free their room"), s.deleteRecords)
}

type deletionInput struct {
	Session string    `path:"session" doc:"A session's id or name"`
	Before  time.Time `query:"before" doc:"Only the records that began before this time, as in RFC 3339; an open session needs it"`
}

// A Deletion says how much a call has deleted.
type Deletion struct {
	Session string `json:"session" doc:"The session's id"`
	Records int    `json:"records"`
	Bytes   int64  `json:"bytes" doc:"About what they took on the disk"`
}

func (s *server) deleteRecords(ctx context.Context, in *deletionInput) (*body[Deletion], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	if found.State == session.Open && in.Before.IsZero() {
		return nil, session.Errorf(session.ErrConflict,
			"session %q is open: end it first, or delete only its older records (`--older-than 1h`, or `before`); an earlier session of that name goes by its id", found.Name)
	}
	deleted, err := s.Records.Delete(ctx, found.ID, in.Before)
	return one(Deletion{found.ID, deleted.Records, deleted.Bytes}, err)
}

func (s *server) listHosts(ctx context.Context, in *hostsInput) (*body[Page[HostSummary]], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	stored, err := s.Records.Hosts(ctx, in.of(found.ID))
	hosts := make([]HostSummary, len(stored))
	for i, host := range stored {
		hosts[i] = HostSummary(host)
		hosts[i].LastSeen = host.LastSeen.UTC()
	}
	return whole(hosts, err)
}

func (s *server) listRecords(ctx context.Context, in *recordsInput) (*body[Page[Record]], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	// One more than asked for tells whether there is a next page.
	q := store.RecordQuery{RecordFilter: in.of(found.ID), OldestFirst: in.Order == "oldest", Limit: in.Limit + 1}
	if in.Cursor != "" {
		if q.Past, err = strconv.ParseInt(in.Cursor, 10, 64); err != nil || q.Past < 1 {
			return nil, huma.Error422UnprocessableEntity("the cursor must be the next of an earlier page")
		}
	}
	records, err := s.Records.Records(ctx, q)
	if err != nil {
		return nil, err
	}

	var page Page[Record]
	if len(records) > in.Limit {
		records = records[:in.Limit]
		page.Next = strconv.FormatInt(records[in.Limit-1].ID, 10)
	}
	page.Items = make([]Record, len(records))
	for i, record := range records {
		page.Items[i] = describeRecord(record)
	}
	return &body[Page[Record]]{page}, nil
}
