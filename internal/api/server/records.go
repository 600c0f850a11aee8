package server

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/store"
)

type listHostsInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	api.RecordFilter
}

type listRecordsInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	api.RecordFilter
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	Cursor string `query:"cursor" doc:"The value of next in the previous page"`
	Order  string `query:"order" enum:"newest,oldest" default:"newest" doc:"Whether the newest or the oldest records come first"`
}

type deleteRecordsInput struct {
	Session string    `path:"session" doc:"A session's id or name"`
	Before  time.Time `query:"before" doc:"Delete only the records that began before this time, in RFC 3339 format. It is required for an open session"`
}

func (s *server) addRecordRoutes() {
	register(s, operation("list-requests", http.MethodGet, "/v1/sessions/{session}/requests", "List the records of a session's Network list"), s.listRecords)
	register(s, operation("list-hosts", http.MethodGet, "/v1/sessions/{session}/hosts", "List the totals of a session's records for each host"), s.listHosts)
	register(s, operation("delete-requests", http.MethodDelete, "/v1/sessions/{session}/requests", "Delete a session's records to free disk space"), s.deleteRecords)
}

func (s *server) deleteRecords(ctx context.Context, in *deleteRecordsInput) (*jsonBody[api.Deletion], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	if found.State == api.StateOpen && in.Before.IsZero() {
		return nil, session.Errorf(session.ErrConflict,
			"session %q is open: end it first, or delete only its older records (`--older-than 1h`, or `before`); an earlier session of that name goes by its id", found.Name)
	}
	deleted, err := s.Records.Delete(ctx, found.ID, in.Before)
	return respond(api.Deletion{Session: found.ID, Records: deleted.Records, Bytes: deleted.Bytes}, err)
}

func (s *server) listHosts(ctx context.Context, in *listHostsInput) (*jsonBody[api.Page[api.HostSummary]], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	return respondWithList(s.Records.Hosts(ctx, storeFilter(in.RecordFilter, found.ID)))
}

func (s *server) listRecords(ctx context.Context, in *listRecordsInput) (*jsonBody[api.Page[api.Record]], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	// Fetching one extra record shows whether there is a next page.
	q := store.RecordQuery{RecordFilter: storeFilter(in.RecordFilter, found.ID), OldestFirst: in.Order == "oldest", Limit: in.Limit + 1}
	if in.Cursor != "" {
		q.Cursor, err = strconv.ParseInt(in.Cursor, 10, 64)
		if err != nil || q.Cursor < 1 {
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
		page.Items[i] = api.NewRecord(record)
	}
	return respond(page, nil)
}

func storeFilter(s api.RecordFilter, sessionID string) store.RecordFilter {
	return store.RecordFilter{Session: sessionID, Host: s.CanonicalHost(), Outcome: s.Outcome, Since: s.Since}
}
