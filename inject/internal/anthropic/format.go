package anthropic

import (
	"context"
	"io"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/reply"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// Format is the [wire.Format] of the Messages API.
type Format struct{}

const batchSuffix = "/v1/messages/batches"

var routes = []wire.Route{
	{Suffix: "/v1/messages"},
	{Suffix: batchSuffix},
	{Suffix: "/v1/messages/count_tokens", Free: true},
}

// Routes implements [wire.Format].
func (Format) Routes() []wire.Route { return routes }

// ReadRequest implements [wire.Format].
func (Format) ReadRequest(ctx context.Context, r wire.Request, body io.Reader) (model.Request, error) {
	request, err := wire.ReadJSON(ctx, Requests, r, body)
	if r.Route.Suffix == batchSuffix && request.Model == "" && len(request.OtherModels) > 0 {
		request.Model = request.OtherModels[0] // Only the items of a batch name models.
	}
	return request, err
}

// Replies implements [wire.Format].
func (Format) Replies(wire.Route) reply.Format { return Replies }

// RenderRefusal implements [wire.Format].
func (Format) RenderRefusal(refusal wire.Refusal, r wire.Request) wire.Reply {
	refusal = AdaptForClaudeCode(refusal, r.Header)
	return wire.JSONReply(refusal.Status, errorBody(refusal.Status, refusal.Message))
}
