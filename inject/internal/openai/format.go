package openai

import (
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// Format is the [wire.Format] of OpenAI's APIs.
type Format struct{}

var (
	mediaRoutes = []wire.Route{
		{Suffix: "/images/generations"},
		{Suffix: "/images/edits"},
		{Suffix: "/images/variations"},
		{Suffix: "/v1/moderations", Free: true},
	}
	routes = append([]wire.Route{
		{Suffix: "/responses"},
		{Suffix: "/responses/compact"},
		{Suffix: "/responses/input_tokens", Free: true},
		{Suffix: "/chat/completions"},
		{Suffix: "/alpha/search", Tool: string(schema.WebSearch)},
	}, mediaRoutes...)
)

// Routes implements [wire.Format].
func (Format) Routes() []wire.Route { return routes }

// ReadRequest implements [wire.Format].
func (Format) ReadRequest(ctx context.Context, r wire.Request, body io.Reader) (model.Request, error) {
	if slices.Contains(mediaRoutes, r.Route) {
		if boundary := FormBoundary(r.Header["Content-Type"]); boundary != "" && r.ContentEncoding() == "" {
			return ReadForm(ctx, body, boundary)
		}
		return wire.ReadJSON(ctx, MediaRequests, r, body)
	}
	request, err := wire.ReadJSON(ctx, Requests, r, body)
	if r.IsMessage {
		classifyMessage(&request)
	}
	return request, err
}

// Replies implements [wire.Format].
func (Format) Replies(route wire.Route) reply.Format {
	if slices.Contains(mediaRoutes, route) {
		return MediaReplies
	}
	return Replies
}

// RenderRefusal implements [wire.Format].
func (Format) RenderRefusal(refusal wire.Refusal, r wire.Request) wire.Reply {
	if !refusal.Final || !isCodex(r.Header) {
		return wire.JSONReply(refusal.Status, errorBody(refusal.Status, refusal.Message))
	}
	if body := codexStartupBody(r.Path, r.Header, refusal.Message); body != nil {
		return wire.JSONReply(http.StatusOK, body)
	}
	return wire.TextReply(http.StatusBadRequest, refusal.Message) // Codex would retry for 13 seconds after any other status.
}
