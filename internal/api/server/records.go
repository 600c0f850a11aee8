package server

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/store"
)

func describeRecord(r filter.Record) api.Record {
	record := api.Record{
		ID: r.ID, Session: r.Session, Time: r.Time.UTC().Truncate(time.Microsecond), Kind: r.Kind,
		Method: r.Method, Host: r.Host, Port: r.Port, Path: r.Path,
		Outcome: r.Outcome, Reason: r.Reason, Detail: r.Detail, Rule: r.Rule, NeededRule: r.NeededRule,
		Credential: r.Credential, Status: r.Status,
		Open: r.Open, BytesSent: r.BytesSent, BytesReceived: r.BytesReceived, DurationMS: r.Duration.Milliseconds(),
		FetchedBy: r.FetchedBy, Model: r.Model,
	}
	if usage := api.Usage(r.Usage); usage != (api.Usage{}) {
		record.Usage = &usage
	}
	if r.Address.IsValid() {
		record.Address = r.Address.String()
	}
	return record
}

func recordFilter(s api.Selection, session string) store.RecordFilter {
	return store.RecordFilter{Session: session, Host: s.CanonicalHost(), Outcome: s.Outcome, Since: s.Since}
}

type hostsInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	api.Selection
}

type recordsInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	api.Selection
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	Cursor string `query:"cursor" doc:"The previous page's next"`
	Order  string `query:"order" enum:"newest,oldest" default:"newest" doc:"Which come first"`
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

func (s *server) deleteRecords(ctx context.Context, in *deletionInput) (*body[api.Deletion], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	if found.State == api.StateOpen && in.Before.IsZero() {
		return nil, session.Errorf(session.ErrConflict,
			"session %q is open: end it first, or delete only its older records (`--older-than 1h`, or `before`); an earlier session of that name goes by its id", found.Name)
	}
	deleted, err := s.Records.Delete(ctx, found.ID, in.Before)
	return one(api.Deletion{Session: found.ID, Records: deleted.Records, Bytes: deleted.Bytes}, err)
}

func (s *server) listHosts(ctx context.Context, in *hostsInput) (*body[api.Page[api.HostSummary]], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	stored, err := s.Records.Hosts(ctx, recordFilter(in.Selection, found.ID))
	hosts := make([]api.HostSummary, len(stored))
	for i, host := range stored {
		hosts[i] = api.HostSummary(host)
		hosts[i].LastSeen = host.LastSeen.UTC()
	}
	return whole(hosts, err)
}

func (s *server) listRecords(ctx context.Context, in *recordsInput) (*body[api.Page[api.Record]], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	// One more than asked for tells whether there is a next page.
	q := store.RecordQuery{RecordFilter: recordFilter(in.Selection, found.ID), OldestFirst: in.Order == "oldest", Limit: in.Limit + 1}
	if in.Cursor != "" {
		if q.Past, err = strconv.ParseInt(in.Cursor, 10, 64); err != nil || q.Past < 1 {
			return nil, huma.Error422UnprocessableEntity("the cursor must be the next of an earlier page")
		}
	}
	records, err := s.Records.Records(ctx, q)
	if err != nil {
		return nil, err
	}

	var page api.Page[api.Record]
	if len(records) > in.Limit {
		records = records[:in.Limit]
		page.Next = strconv.FormatInt(records[in.Limit-1].ID, 10)
	}
	page.Items = make([]api.Record, len(records))
	for i, record := range records {
		page.Items[i] = describeRecord(record)
	}
	return &body[api.Page[api.Record]]{page}, nil
}
