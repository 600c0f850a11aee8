package server

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/server/session"
)

// removalPatience is how long the end of a session waits for that of its sandbox.
const removalPatience = 20 * time.Second

// An OpenedSession is a new session with all that its sandbox needs.
type OpenedSession struct {
	session.Session
	environment.Environment
	Warnings []string `json:"warnings,omitempty"`
}

// A ChangedSession is a session as a change has left it.
type ChangedSession struct {
	session.Session
	Warning string `json:"warning,omitempty" doc:"The change is in force, but not stored yet"`
}

type sessionsInput struct {
	State session.State `query:"state" enum:"open" doc:"Only the open ones, which are listed even when the disk fails"`
}

type environmentInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	environment.Viewpoint
}

type changeInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Body    session.Change
}

func (s *server) addSessionRoutes() {
	route(s, created(operation("open-session", http.MethodPost, "/v1/sessions", "Open a session")), s.openSession)

	route(s, operation("list-sessions", http.MethodGet, "/v1/sessions", "List the sessions, open and ended"),
		func(ctx context.Context, in *sessionsInput) (*body[Page[session.Session]], error) {
			if in.State == session.Open {
				return whole(s.Sessions.OpenSessions(), nil)
			}
			s.Records.Flush(ctx) // for the usage of one that has just ended
			return whole(s.Sessions.Sessions(ctx))
		})

	route(s, operation("get-session", http.MethodGet, "/v1/sessions/{session}", "Show a session"),
		func(ctx context.Context, in *sessionPath) (*body[session.Session], error) {
			s.Records.Flush(ctx)
			found, err := s.Sessions.Find(ctx, in.Session)
			return one(found, err)
		})

	route(s, operation("change-session", http.MethodPatch, "/v1/sessions/{session}", "Change an open session's token budget"),
		func(ctx context.Context, in *changeInput) (*body[ChangedSession], error) {
			changed, err := s.Sessions.SetBudget(ctx, in.Session, in.Body.TokenBudget)
			if err != nil {
				return nil, err
			}
			return one(ChangedSession{changed, s.Sessions.AwaitStored(ctx)}, nil)
		})

	route(s, s.mayWarn(operation("end-session", http.MethodDelete, "/v1/sessions/{session}", "End a session; its Network list stays")), s.endSession)

	route(s, operation("get-environment", http.MethodGet, "/v1/sessions/{session}/environment", "Show what a session's sandbox needs"),
		func(ctx context.Context, in *environmentInput) (*body[environment.Environment], error) {
			environment, err := s.Sessions.Environment(ctx, in.Session, in.Viewpoint)
			return one(environment, err)
		})
}

func (s *server) openSession(ctx context.Context, in *body[session.Spec]) (*body[OpenedSession], error) {
	opened, warnings, err := s.Sessions.Open(ctx, in.Body)
	if err != nil {
		return nil, err
	}
	if err := s.Export(ctx); err != nil {
		warnings = append(warnings, "the export is out of date: "+err.Error())
	}
	environment, err := s.Sessions.Environment(ctx, opened.ID, environment.Viewpoint{})
	return one(OpenedSession{opened, environment, warnings}, err)
}

func (s *server) endSession(ctx context.Context, in *sessionPath) (*huma.StreamResponse, error) {
	live, err := s.Sessions.Live(ctx, in.Session)
	if err == nil {
		err = s.Sessions.End(ctx, live.Rules.ID(), session.ByUser)
	}
	if err != nil {
		return nil, err
	}
	removal, cancel := context.WithTimeout(ctx, removalPatience)
	defer cancel()
	_ = s.Export(ctx) // what is left there opens nothing
	warning := s.Sessions.AwaitStored(ctx)
	s.Sandboxes.AwaitRemoval(removal, live.Rules.ID())
	return warned(warning), nil
}
