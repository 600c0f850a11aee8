// Package copilot describes what GitHub Copilot's API adds to the formats of Anthropic and OpenAI,
// which its routes to a model speak: the routes that choose a model, and the errors that Copilot CLI shows.
package copilot

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/openai"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// Format is the [wire.Format] of Copilot's API.
type Format struct{}

// routes has only the router behind the model "auto", which reads the prompt and answers with a model's
// name. The other routes are recognised on every credential, and their own formats read them.
var routes = []wire.Route{
	{Suffix: "/auto", Free: true},
	{Suffix: "/models/session", Free: true},
	{Suffix: "/models/session/intent", Free: true},
}

// Routes implements [wire.Format].
func (Format) Routes() []wire.Route { return routes }

// ReadRequest implements [wire.Format]. The router's requests have no published schema, so they are searched
// for the keys that name a URL, a tool or a stored object in any format. Anthropic's table does that, and
// unlike OpenAI's it takes "prompt" for text.
func (Format) ReadRequest(ctx context.Context, r wire.Request, body io.Reader) (model.Request, error) {
	return wire.ReadJSON(ctx, anthropic.Requests, r, body)
}

// Replies implements [wire.Format].
func (Format) Replies(wire.Route) reply.Format { return openai.Replies }

// RenderRefusal implements [wire.Format].
func (Format) RenderRefusal(refusal wire.Refusal, r wire.Request) wire.Reply {
	// After a 403, Copilot CLI hides the message and tells its user to sign in again.
	if refusal.Final && strings.HasPrefix(r.Header.Get("User-Agent"), "copilot/") {
		refusal.Status = http.StatusBadRequest
	}
	if strings.HasPrefix(r.Path, "/v1/messages") {
		return anthropic.Format{}.RenderRefusal(refusal, r)
	}
	return openai.Format{}.RenderRefusal(refusal, r)
}
