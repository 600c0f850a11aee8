package server

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
)

// removalPatience is how long the end of a session waits for that of its sandbox.
const removalPatience = 20 * time.Second

type sessionsInput struct {
	State api.SessionState `query:"state" enum:"open" doc:"Only the open ones, which are listed even when the disk fails"`
}

type environmentInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	environment.Viewpoint
}

type changeInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Body    api.SessionChange
}

func (s *server) addSessionRoutes() {
	route(s, created(operation("open-session", http.MethodPost, "/v1/sessions", "Open a session")), s.openSession)

	route(s, operation("list-sessions", http.MethodGet, "/v1/sessions", "List the sessions, open and ended"),
		func(ctx context.Context, in *sessionsInput) (*body[api.Page[api.Session]], error) {
			if in.State == api.StateOpen {
				return whole(s.Sessions.OpenSessions(), nil)
			}
			s.Records.Flush(ctx) // for the usage of one that has just ended
			return whole(s.Sessions.Sessions(ctx))
		})

	route(s, operation("get-session", http.MethodGet, "/v1/sessions/{session}", "Show a session"),
		func(ctx context.Context, in *sessionPath) (*body[api.Session], error) {
			s.Records.Flush(ctx)
			found, err := s.Sessions.Find(ctx, in.Session)
			return one(found, err)
		})

	route(s, operation("change-session", http.MethodPatch, "/v1/sessions/{session}", "Change an open session's token budget"),
		func(ctx context.Context, in *changeInput) (*body[api.ChangedSession], error) {
			changed, err := s.Sessions.SetBudget(ctx, in.Session, in.Body.TokenBudget)
			if err != nil {
				return nil, err
			}
			return one(api.ChangedSession{Session: changed, Warning: s.Sessions.AwaitStored(ctx)}, nil)
		})

	route(s, s.mayWarn(operation("end-session", http.MethodDelete, "/v1/sessions/{session}", "End a session; its Network list stays")), s.endSession)

	route(s, operation("get-environment", http.MethodGet, "/v1/sessions/{session}/environment", "Show what a session's sandbox needs"),
		func(ctx context.Context, in *environmentInput) (*body[environment.Environment], error) {
			environment, err := s.Sessions.Environment(ctx, in.Session, in.Viewpoint)
			return one(environment, err)
		})
}

func (s *server) openSession(ctx context.Context, in *body[api.SessionSpec]) (*body[api.OpenedSession], error) {
	opened, warnings, err := s.Sessions.Open(ctx, in.Body)
	if err != nil {
		return nil, err
	}
	if err := s.Export(ctx); err != nil {
		warnings = append(warnings, "the export is out of date: "+err.Error())
	}
	environment, err := s.Sessions.Environment(ctx, opened.ID, environment.Viewpoint{})
	return one(api.OpenedSession{Session: opened, Environment: environment, Warnings: warnings}, err)
}

func (s *server) endSession(ctx context.Context, in *sessionPath) (*huma.StreamResponse, error) {
	live, err := s.Sessions.Live(ctx, in.Session)
	if err == nil {
		err = s.Sessions.End(ctx, live.Rules.ID(), api.EndingUser)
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
