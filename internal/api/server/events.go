package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session"
)

const (
	// keepAliveInterval is short enough for the idle limits of proxies in between.
	keepAliveInterval = 20 * time.Second
	// stallTimeout is how long a reader may take nothing before it is dropped.
	stallTimeout = 10 * time.Second
)

type eventsInput struct {
	Session     string `query:"session" doc:"Only this session's events, and rules that apply always"`
	LastEventID int64  `header:"Last-Event-ID" doc:"Resume after this event"`
}

func (s *server) addEventRoutes() {
	op := operation("follow-events", http.MethodGet, "/v1/events", "Follow changes as server-sent events")
	op.Description = "The events request, pending, rule and session carry the thing's new state. " +
		"The event reset says that some were missed, so lists must be read again."
	var data []*huma.Schema
	for _, t := range []reflect.Type{
		reflect.TypeFor[api.Record](), reflect.TypeFor[api.Pending](), reflect.TypeFor[api.RuleChange](), reflect.TypeFor[api.Session](),
	} {
		data = append(data, s.api.OpenAPI().Components.Schemas.Schema(t, true, ""))
	}
	op.Responses = answers("text/event-stream", &huma.Schema{OneOf: data})

	route(s, op, func(ctx context.Context, in *eventsInput) (*huma.StreamResponse, error) {
		stream := eventStream{feed: s.Feed, sessions: s.Sessions, lastID: in.LastEventID}
		if in.LastEventID == 0 {
			stream.lastID = s.Feed.latest()
		}
		if in.Session != "" {
			found, err := s.Sessions.Find(ctx, in.Session)
			if err != nil {
				return nil, err
			}
			stream.session = found.ID
		}
		return streamed(&stream), nil
	})
}

// An eventStream is one reader's place in the feed.
type eventStream struct {
	feed     *Feed
	sessions *session.Registry
	session  string // its id, or "" for all
	lastID   int64
}

func (s *eventStream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	controller := http.NewResponseController(w)
	out := deadlineWriter{w, stallTimeout}
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()

	for !pastDeadline(r.Context()) {
		reading := s.feed.since(s.lastID)
		if isRevoked(r.Context()) || s.write(out, reading) != nil || controller.Flush() != nil {
			return
		}
		_ = controller.SetWriteDeadline(time.Time{})
		if reading.more == nil {
			return
		}
		select {
		case <-reading.more:
		case <-keepAlive.C:
			_, _ = io.WriteString(out, ": still here\n\n") // the next flush reports a failure
		case <-revocation(r.Context()):
			return
		case <-r.Context().Done():
			return
		}
	}
}

// pastDeadline reads the wall clock, since ctx's timer stops while a laptop sleeps.
func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

func (s *eventStream) write(w io.Writer, r reading) error {
	s.lastID = r.after
	if r.missed {
		if err := writeEvent(w, s.lastID, api.ResetEvent, struct{}{}); err != nil {
			return err
		}
	}
	for _, e := range r.events {
		var err error
		s.lastID++
		switch {
		case e.record != nil && s.wants(e.record.Session):
			err = writeEvent(w, s.lastID, api.RequestEvent, describeRecord(*e.record))
		case e.pending != nil && s.wants(e.pending.Session):
			err = writeEvent(w, s.lastID, api.PendingEvent, s.sessions.WithCautions(*e.pending))
		case e.rule != nil && (e.rule.Scope == api.ScopeAlways || s.wants(e.rule.Session)):
			err = writeEvent(w, s.lastID, api.RuleEvent, e.rule)
		case e.session != nil && s.wants(e.session.ID):
			err = writeEvent(w, s.lastID, api.SessionEvent, e.session)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *eventStream) wants(session string) bool { return s.session == "" || s.session == session }

func writeEvent[T any](w io.Writer, id int64, name api.EventType, data T) error {
	line, err := json.Marshal(data) // which holds no line break
	if err == nil {
		_, err = fmt.Fprintf(w, "id: %d\nevent: %s\ndata: %s\n\n", id, name, line)
	}
	return err
}
