// Package bedrock describes the wire format of Claude on Amazon Bedrock. The bodies are those of package
// anthropic, but the model is in the path, a request for a token count is wrapped (count.go), and a
// streamed reply comes in binary frames (stream.go).
package bedrock

import (
	"context"
	"fmt"
	"io"
	"regexp"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// Format is the [wire.Format] of Claude on Bedrock.
type Format struct{}

var (
	countRoute  = wire.Route{Suffix: "/count-tokens", Free: true}
	routes      = []wire.Route{{Suffix: "/invoke-with-response-stream"}, {Suffix: "/invoke"}, countRoute}
	modelInPath = regexp.MustCompile(`/model/([^/]+)/[^/]+$`)
)

// Routes implements [wire.Format].
func (Format) Routes() []wire.Route { return routes }

// ReadRequest implements [wire.Format].
func (Format) ReadRequest(ctx context.Context, r wire.Request, body io.Reader) (model.Request, error) {
	name, err := anthropic.ModelInPath(modelInPath, r.Path)
	if err != nil {
		return model.Request{}, err
	}
	var request model.Request
	if r.Route == countRoute {
		request, err = readCountRequest(ctx, r, body)
	} else {
		request, err = wire.ReadJSON(ctx, anthropic.Requests, r, body)
	}
	anthropic.SetModel(&request, name)
	return request, err
}

// Replies implements [wire.Format].
func (Format) Replies(wire.Route) reply.Format { return anthropic.Replies }

// RenderRefusal implements [wire.Format].
func (Format) RenderRefusal(refusal wire.Refusal, r wire.Request) wire.Reply {
	refusal = anthropic.AdaptForCloud(refusal, r.Header)
	return wire.JSONReply(refusal.Status, fmt.Appendf(nil, `{"message":%s}`+"\n", model.QuoteJSON(refusal.Message)))
}
