package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
)

const (
	sandboxPath = "/v1/sessions/{session}/sandbox"
	// runPath is the path of one run of a sandbox, which the API calls a "stay".
	runPath = sandboxPath + "/stays/{stay}"
)

type runPathInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	RunID   string `path:"stay" doc:"The id that opening or resuming the sandbox has returned"`
}

type runInput[T any] struct {
	Session string `path:"session" doc:"A session's id or name"`
	RunID   string `path:"stay" doc:"The id that opening or resuming the sandbox has returned"`
	Body    T
}

// addSandboxRoutes adds the routes through which the command and the supervisor run a sandbox.
// Opening and resuming are not cancelled with their request, which could leave a session half open.
func (s *server) addSandboxRoutes() {
	register(s, operation("get-sandbox-settings", http.MethodGet, "/v1/sandboxes/settings", "Show the configured settings for sandboxes"),
		func(context.Context, *struct{}) (*jsonBody[sandbox.Settings], error) {
			return respond(s.Sandboxes.Settings(), nil)
		})
	register(s, operation("list-agents", http.MethodGet, "/v1/agents", "List the built-in and the configured agents"),
		func(context.Context, *struct{}) (*jsonBody[agent.Set], error) {
			return respond(s.Sessions.Agents(), nil)
		})
	register(s, withStatusCreated(operation("open-sandbox", http.MethodPost, "/v1/sandboxes", "Open a session for a sandbox that the caller will build")),
		func(ctx context.Context, in *jsonBody[api.OpenSandboxRequest]) (*jsonBody[api.SandboxRun], error) {
			return respond(s.Sandboxes.Open(context.WithoutCancel(ctx), in.Body.Session, in.Body.Plan))
		})
	register(s, withStatusCreated(operation("resume-sandbox", http.MethodPost, sandboxPath+"/stays", "Open a session with stored changes again, for a new sandbox")),
		func(ctx context.Context, in *sessionInput[api.ResumeSandboxRequest]) (*jsonBody[api.SandboxRun], error) {
			s.Records.Flush(ctx) // The resumed session continues from its stored token usage.
			return respond(s.Sandboxes.Resume(context.WithoutCancel(ctx), in.Session, in.Body.Plan, in.Body.Hold))
		})
	register(s, operation("start-sandbox", http.MethodPost, runPath+"/start", "Start a sandbox's relay and connect it to the filter"),
		func(ctx context.Context, in *runPathInput) (*struct{}, error) {
			return nil, s.Sandboxes.Start(ctx, in.Session, in.RunID)
		})
	register(s, operation("pulse-sandbox", http.MethodPost, runPath+"/pulse", "Send a heartbeat for a sandbox, and get its status"),
		func(ctx context.Context, in *runInput[api.Heartbeat]) (*jsonBody[api.SandboxStatus], error) {
			return respond(s.Sandboxes.Heartbeat(ctx, in.Session, in.RunID, in.Body))
		})
	register(s, operation("finish-sandbox", http.MethodPost, runPath+"/finish", "End a sandbox, store its changes and remove it"),
		func(ctx context.Context, in *runInput[api.FinishSandboxRequest]) (*jsonBody[api.Session], error) {
			return respond(s.Sandboxes.Finish(ctx, in.Session, in.RunID, in.Body.Ending))
		})
	register(s, operation("get-sandbox", http.MethodGet, sandboxPath, "Show what a session would be resumed from"),
		func(ctx context.Context, in *sessionPath) (*jsonBody[api.StoredSandbox], error) {
			return respond(s.Sandboxes.StoredSandbox(ctx, in.Session))
		})
	s.addDiscardRoutes()
	register(s, withBinaryResponse(operation("get-changes", http.MethodGet, sandboxPath+"/changes", "Get a sandbox's changes, in the format that diff and resume read")),
		func(ctx context.Context, in *sessionPath) (*huma.StreamResponse, error) {
			return respondWithFile(s.Sandboxes.Changes(ctx, in.Session))
		})
	register(s, withBinaryResponse(operation("get-conversation", http.MethodGet, sandboxPath+"/conversation", "Get a sandbox's conversation, in the format that resume reads")),
		func(ctx context.Context, in *sessionPath) (*huma.StreamResponse, error) {
			file, err := s.Sandboxes.Conversation(ctx, in.Session)
			return respondWithFile(file, nil, err)
		})
}
