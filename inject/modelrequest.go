package inject

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// MaxModelRequest is the size in bytes of the largest model request that is read. It applies both
// before and after decompression.
const MaxModelRequest = model.MaxSize

// ContextWindow is the most input tokens that any model is assumed to read for one request.
const ContextWindow = model.ContextWindow

// An error from [Swap.ReadModelRequest] is the context's error, or wraps one of these, or else means
// that the request is malformed. Its text quotes nothing from the request.
var (
	// ErrRequestTooLarge means that the request exceeds [MaxModelRequest] or a limit on its structure.
	ErrRequestTooLarge = model.ErrTooLarge
	// ErrRequestUnreadable means that reading the body failed.
	ErrRequestUnreadable = model.ErrUnreadable
)

// A ModelRequest summarises what a request to a model asks of the provider.
type ModelRequest struct {
	// Model is the name of the requested model.
	Model string
	// Models lists every model that the request could use, with its fallbacks and those of its tools. An
	// empty name stands for one that is unknown, as when the request leaves the choice to the provider.
	Models []string
	// Fetches lists the URLs that the provider would fetch.
	Fetches []Fetch
	// Tools lists the tools that the provider would run, by their names in a tool: rule.
	Tools []string
	// Offered lists all tools that the model is given, whoever runs them. A function is listed by
	// its name, prefixed by each of its namespaces and a dot. Any other tool is listed as "type:"
	// and its type. After 1,000 tools, one last entry says that there are more. The sandbox chooses
	// these names, and they may hold any character.
	Offered []string
	// Previous is the ID of the stored response that the request continues, or "".
	Previous string
	// Spends is false if the request is known to cost no tokens.
	Spends bool
	// Answered is true if the request spends tokens on a reply of its own. It is false for a
	// WebSocket message that only steers or cancels a response that is already under way.
	Answered bool
	// Input estimates the input tokens. It excludes the history that Previous refers to until
	// [ModelRequest.AddHistory] is called.
	Input Input
}

// A Fetch is an HTTP request that the provider would make on behalf of the sandbox.
type Fetch struct {
	// Method is GET, or POST for an MCP server.
	Method string
	Target allowlist.Target
	// Secure is true for an https URL.
	Secure bool
	// Path is the URL's path as written, without the query.
	Path string
}

// An Input says how many tokens a model will read, as far as that is known before a request is sent.
type Input struct {
	// Likely is the best estimate.
	Likely int64
	// Most is an upper bound. It is at least [ContextWindow] if the request's size does not limit
	// the input, as with an image, a URL or a provider tool.
	Most int64
}

// AddHistory adds the input that Previous refers to. The caller gets history from
// [ModelReply.History] of that earlier response.
func (r *ModelRequest) AddHistory(history Input) {
	r.Input.Likely += history.Likely
	// A model reads at most one context window, unless the history has proved that it reads more.
	combined := min(r.Input.Most+history.Most, max(history.Most, ContextWindow))
	r.Input.Most = max(r.Input.Most, r.Input.Likely, combined)
}

// CarriesModelRequests reports whether the request's body, or each message on its WebSocket, must be
// checked with [Swap.ReadModelRequest] before it is sent.
func (s *Swap) CarriesModelRequests() bool { return s.modelRoute.isRead }

// Tool returns the name of the provider tool that the route itself runs, whatever the body says. It
// returns "" for most routes.
func (s *Swap) Tool() string { return s.modelRoute.Tool }

// toolRequests describes the body on a route that runs a tool. The tool's rule covers all of it but the model.
var toolRequests = schema.New(schema.Fields{
	"model": {String: schema.RecordModel}, "input": schema.Opaque, "commands": schema.Opaque, "settings": schema.Opaque,
}, schema.Opaque)

// ReadModelRequest reads a request's body or a WebSocket message. The header is nil for a message. On a
// route with a [Swap.Tool], it finds only the models.
//
// The whole body must have arrived already. Only a few large requests are read at a time, so a body
// that waits for its client would hold up others. See [ErrRequestTooLarge] for the errors.
func (s *Swap) ReadModelRequest(ctx context.Context, body io.Reader, header http.Header) (ModelRequest, error) {
	route := s.modelRoute
	described := wire.Request{Route: route.Route, Path: s.path, Header: header, IsMessage: s.webSocket}
	if route.Tool != "" {
		parsed, err := wire.ReadJSON(ctx, toolRequests, described, body)
		return ModelRequest{Model: parsed.Model, Models: listModels(parsed, true)}, err
	}
	if !route.isRead {
		return ModelRequest{}, errors.New("its provider is not known")
	}
	parsed, err := route.format.ReadRequest(ctx, described, body)
	if err != nil {
		return ModelRequest{}, err
	}
	spends := !route.isFree && !parsed.Cancels
	request := ModelRequest{
		Model:    parsed.Model,
		Models:   listModels(parsed, spends && !parsed.Steers),
		Tools:    parsed.Tools,
		Offered:  parsed.Offered,
		Previous: parsed.Previous,
		Spends:   spends,
		Answered: spends && !parsed.Steers,
		Input:    Input{Likely: parsed.Tokens, Most: parsed.MaxTokens},
	}
	for _, fetch := range parsed.Fetches {
		request.Fetches = append(request.Fetches, Fetch(fetch))
	}
	return request, nil
}

// listModels returns [ModelRequest.Models]. If the request needs a model and names none, that one is unknown.
func listModels(parsed model.Request, needsModel bool) []string {
	if parsed.Model == "" && !needsModel {
		return parsed.OtherModels
	}
	return append([]string{parsed.Model}, parsed.OtherModels...)
}
