// Package vertex describes the wire format of Claude on Google's Vertex AI. The bodies are those of
// package anthropic, but the model is in the path, and errors have Google's form.
package vertex

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/gemini"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// Format is the [wire.Format] of Claude on Vertex AI.
type Format struct{}

// tokenCounter takes the place of the model in a request for a token count, whose body names the real one.
const tokenCounter = "count-tokens"

var (
	routes = []wire.Route{
		{Suffix: ":streamRawPredict"},
		{Suffix: "/models/" + tokenCounter + ":rawPredict", Free: true},
		{Suffix: ":rawPredict"},
	}
	modelInPath = regexp.MustCompile(`/models/([^/]+):[^/:]+$`)
)

// Routes implements [wire.Format].
func (Format) Routes() []wire.Route { return routes }

// ReadRequest implements [wire.Format].
func (Format) ReadRequest(ctx context.Context, r wire.Request, body io.Reader) (model.Request, error) {
	name, err := anthropic.ModelInPath(modelInPath, r.Path)
	if err != nil {
		return model.Request{}, err
	}
	request, err := wire.ReadJSON(ctx, anthropic.Requests, r, body)
	if name != tokenCounter {
		anthropic.SetModel(&request, name)
	}
	return request, err
}

// CheckOptions implements [wire.OptionChecker]. Vertex has the same front end as the Gemini API.
func (Format) CheckOptions(rawQuery string, header http.Header) error {
	if (gemini.Format{}).CheckOptions(rawQuery, header) != nil {
		return errors.New("the routes of Vertex AI take and give only JSON, with no query parameter or X-Goog- header but those that the SDKs send")
	}
	return nil
}

// Replies implements [wire.Format].
func (Format) Replies(wire.Route) reply.Format { return anthropic.Replies }

// RenderRefusal implements [wire.Format].
func (Format) RenderRefusal(refusal wire.Refusal, r wire.Request) wire.Reply {
	refusal = anthropic.AdaptForCloud(refusal, r.Header)
	status := "UNAVAILABLE"
	switch refusal.Status {
	case http.StatusBadRequest:
		status = "INVALID_ARGUMENT"
	case http.StatusForbidden, http.StatusUnavailableForLegalReasons:
		status = "PERMISSION_DENIED"
	}
	body := fmt.Appendf(nil, `{"error":{"code":%d,"message":%s,"status":%q}}`+"\n", refusal.Status, model.QuoteJSON(refusal.Message), status)
	return wire.JSONReply(refusal.Status, body)
}
