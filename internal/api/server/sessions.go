package server

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
)

// sandboxRemovalTimeout limits how long ending a session waits for its sandbox to be removed.
const sandboxRemovalTimeout = 20 * time.Second

type listSessionsInput struct {
	State api.SessionState `query:"state" enum:"open" doc:"List only the open sessions. This works even when the database cannot be read"`
}

type environmentInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	environment.SandboxView
}

func (s *server) addSessionRoutes() {
	const path = "/v1/sessions/{session}"
	register(s, withStatusCreated(operation("open-session", http.MethodPost, "/v1/sessions", "Open a session")), s.openSession)
	register(s, operation("list-sessions", http.MethodGet, "/v1/sessions", "List the open and ended sessions"), s.listSessions)
	register(s, operation("get-session", http.MethodGet, path, "Get a session"), s.getSession)
	register(s, operation("change-session", http.MethodPatch, path, "Change an open session's token budget or models"), s.changeSession)
	register(s, s.withWarningResponse(operation("end-session", http.MethodDelete, path, "End a session and keep its Network list")), s.endSession)
	register(s, operation("get-environment", http.MethodGet, path+"/environment", "Get the variables and files that a session's sandbox needs"), s.getEnvironment)
}

func (s *server) openSession(ctx context.Context, in *jsonBody[api.SessionSpec]) (*jsonBody[api.OpenedSession], error) {
	opened, warnings, err := s.Sessions.Open(ctx, in.Body)
	if err != nil {
		return nil, err
	}
	if err := s.Export(ctx); err != nil {
		warnings = append(warnings, "the export is out of date: "+err.Error())
	}
	env, err := s.Sessions.Environment(ctx, opened.ID, environment.SandboxView{})
	return respond(api.OpenedSession{Session: opened, Environment: env, Warnings: warnings}, err)
}

func (s *server) listSessions(ctx context.Context, in *listSessionsInput) (*jsonBody[api.Page[api.Session]], error) {
	if in.State == api.StateOpen {
		return respondWithList(s.Sessions.OpenSessions(), nil)
	}
	// The usage of a session that has just ended is complete only once its records are stored.
	s.Records.Flush(ctx)
	return respondWithList(s.Sessions.Sessions(ctx))
}

func (s *server) getSession(ctx context.Context, in *sessionPath) (*jsonBody[api.Session], error) {
	s.Records.Flush(ctx) // This completes the usage, as in listSessions.
	return respond(s.Sessions.Find(ctx, in.Session))
}

func (s *server) changeSession(ctx context.Context, in *sessionInput[api.SessionChange]) (*jsonBody[api.ChangedSession], error) {
	changed, err := s.Sessions.Change(ctx, in.Session, in.Body)
	if err != nil {
		return nil, err
	}
	return respond(api.ChangedSession{Session: changed, Warning: s.Sessions.AwaitStored(ctx)}, nil)
}

func (s *server) endSession(ctx context.Context, in *sessionPath) (*huma.StreamResponse, error) {
	live, err := s.Sessions.Live(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	id := live.Rules.ID()
	if err := s.Sessions.End(ctx, id, api.EndingUser); err != nil {
		return nil, err
	}
	removalCtx, cancel := context.WithTimeout(ctx, sandboxRemovalTimeout)
	defer cancel()
	// A failure is harmless here, because the files of an ended session grant no access.
	_ = s.Export(ctx)
	warning := s.Sessions.AwaitStored(ctx)
	s.Sandboxes.AwaitRemoval(removalCtx, id)
	return respondWithWarning(warning), nil
}

func (s *server) getEnvironment(ctx context.Context, in *environmentInput) (*jsonBody[environment.Environment], error) {
	return respond(s.Sessions.Environment(ctx, in.Session, in.SandboxView))
}
