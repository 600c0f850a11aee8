package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
)

const (
	opaqueType  = "application/octet-stream"
	sandboxPath = "/v1/sessions/{session}/sandbox"
	stayPath    = sandboxPath + "/stays/{stay}"
)

type resumeInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Body    api.Resumption
}

type stayPathInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	Stay    string `path:"stay"`
}

type stayInput[T any] struct {
	Session string `path:"session" doc:"A session's id or name"`
	Stay    string `path:"stay"`
	Body    T
}

func (s *server) addSandboxRoutes() {
	route(s, operation("get-sandbox-settings", http.MethodGet, "/v1/sandboxes/settings", "Show what the configuration says about sandboxes"),
		func(context.Context, *struct{}) (*body[sandbox.Settings], error) {
			return one(s.Sandboxes.Settings(), nil)
		})
	route(s, created(operation("open-sandbox", http.MethodPost, "/v1/sandboxes", "Open a session for a sandbox that the caller will make")),
		func(ctx context.Context, in *body[api.NewSandbox]) (*body[api.SandboxRun], error) {
			return one(s.Sandboxes.Open(context.WithoutCancel(ctx), in.Body.Session, in.Body.Plan))
		})
	route(s, created(operation("resume-sandbox", http.MethodPost, sandboxPath+"/stays", "Open a kept session again, for a new sandbox")),
		func(ctx context.Context, in *resumeInput) (*body[api.SandboxRun], error) {
			s.Records.Flush(ctx) // for its usage so far
			return one(s.Sandboxes.Resume(context.WithoutCancel(ctx), in.Session, in.Body.Plan, in.Body.Hold))
		})
	route(s, operation("start-sandbox", http.MethodPost, stayPath+"/start", "Join a sandbox's relay to the filter"),
		func(ctx context.Context, in *stayPathInput) (*struct{}, error) {
			return nil, s.Sandboxes.Start(ctx, in.Session, in.Stay)
		})
	route(s, operation("pulse-sandbox", http.MethodPost, stayPath+"/pulse", "Say that a sandbox's command is still there"),
		func(ctx context.Context, in *stayInput[api.Heartbeat]) (*body[api.SandboxStatus], error) {
			return one(s.Sandboxes.Heartbeat(ctx, in.Session, in.Stay, in.Body))
		})
	route(s, operation("finish-sandbox", http.MethodPost, stayPath+"/finish", "End a sandbox, store its changes and remove it"),
		func(ctx context.Context, in *stayInput[api.Finish]) (*body[api.Session], error) {
			return one(s.Sandboxes.Finish(ctx, in.Session, in.Stay, in.Body.Ending))
		})
	route(s, operation("get-sandbox", http.MethodGet, sandboxPath, "Show what a session would be resumed from"),
		func(ctx context.Context, in *sessionPath) (*body[api.KeptSandbox], error) {
			return one(s.Sandboxes.Kept(ctx, in.Session))
		})
	s.addDiscardRoutes()
	route(s, opaque(operation("get-changes", http.MethodGet, sandboxPath+"/changes", "Get a sandbox's changes, in the form that diff and resume read")),
		func(ctx context.Context, in *sessionPath) (*huma.StreamResponse, error) {
			return sendFile(s.Sandboxes.Changes(ctx, in.Session))
		})
	route(s, opaque(operation("get-conversation", http.MethodGet, sandboxPath+"/conversation", "Get a sandbox's conversation, in the form that resume reads")),
		func(ctx context.Context, in *sessionPath) (*huma.StreamResponse, error) {
			file, err := s.Sandboxes.Conversation(ctx, in.Session)
			return sendFile(file, nil, err)
		})
}
