package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session"
)

const (
	eventStreamType = "text/event-stream"
	// keepAliveInterval is shorter than the usual idle timeouts of reverse proxies.
	keepAliveInterval = 20 * time.Second
	// eventStallTimeout is how long a client may stop reading before it is disconnected.
	eventStallTimeout = 10 * time.Second
)

type eventsInput struct {
	Session     string `query:"session" doc:"Send only the events of the session with this id or name, and of rules that apply to all sessions"`
	LastEventID int64  `header:"Last-Event-ID" doc:"Resume after the event with this id"`
}

func (s *server) addEventRoutes() {
	op := operation("follow-events", http.MethodGet, "/v1/events", "Follow changes as server-sent events")
	op.Description = "The events request, pending, rule and session contain the new state of a record, pending entry, rule or session. " +
		"The event reset means that events were missed, so the client must fetch its lists again."
	data := &huma.Schema{OneOf: []*huma.Schema{
		schemaFor[api.Record](s), schemaFor[api.Pending](s), schemaFor[api.RuleChange](s), schemaFor[api.Session](s),
	}}
	register(s, withResponse(op, eventStreamType, data), s.followEvents)
}

func (s *server) followEvents(ctx context.Context, in *eventsInput) (*huma.StreamResponse, error) {
	stream := &eventStream{feed: s.Feed, sessions: s.Sessions, lastID: in.LastEventID}
	if in.LastEventID == 0 {
		stream.lastID = s.Feed.latestID()
	}
	if in.Session != "" {
		found, err := s.Sessions.Find(ctx, in.Session)
		if err != nil {
			return nil, err
		}
		stream.sessionID = found.ID
	}
	return respondWithHandler(stream.ServeHTTP), nil
}

// An eventStream sends the feed's events to one client as server-sent events.
type eventStream struct {
	feed      *Feed
	sessions  *session.Registry
	sessionID string // empty for all sessions
	lastID    int64  // the id of the last event that was sent or skipped
}

func (s *eventStream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", eventStreamType)
	controller := http.NewResponseController(w)
	out := deadlineWriter{w, eventStallTimeout}
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()

	for !pastDeadline(r.Context()) {
		b := s.feed.readAfter(s.lastID)
		if isRevoked(r.Context()) || s.writeBatch(out, b) != nil || controller.Flush() != nil {
			return
		}
		_ = controller.SetWriteDeadline(time.Time{})
		if b.more == nil {
			return
		}
		select {
		case <-b.more:
		case <-keepAlive.C:
			// If this write fails, the next flush reports it.
			_, _ = io.WriteString(out, ": still here\n\n")
		case <-revocation(r.Context()):
			return
		case <-r.Context().Done():
			return
		}
	}
}

// pastDeadline reports whether ctx's deadline has passed on the wall clock. The context's own
// timer is not enough, because it stops while a laptop sleeps.
func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

func (s *eventStream) writeBatch(w io.Writer, b batch) error {
	s.lastID = b.previousID
	if b.missed {
		if err := writeEvent(w, s.lastID, api.ResetEvent, struct{}{}); err != nil {
			return err
		}
	}
	for _, e := range b.events {
		var err error
		s.lastID++
		switch {
		case e.record != nil && s.includes(e.record.Session):
			err = writeEvent(w, s.lastID, api.RequestEvent, api.NewRecord(*e.record))
		case e.pending != nil && s.includes(e.pending.Session):
			err = writeEvent(w, s.lastID, api.PendingEvent, s.sessions.WithCautions(*e.pending))
		case e.rule != nil && (e.rule.Scope == api.ScopeAlways || s.includes(e.rule.Session)):
			err = writeEvent(w, s.lastID, api.RuleEvent, e.rule)
		case e.session != nil && s.includes(e.session.ID):
			err = writeEvent(w, s.lastID, api.SessionEvent, e.session)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *eventStream) includes(sessionID string) bool {
	return s.sessionID == "" || s.sessionID == sessionID
}

func writeEvent[T any](w io.Writer, id int64, name api.EventType, data T) error {
	// Marshal never emits a line break, so one data line is enough.
	line, err := json.Marshal(data)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "id: %d\nevent: %s\ndata: %s\n\n", id, name, line)
	return err
}
