package inject

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/model"
)

// MaxModelRequest is the size of the largest model request that is read, once decoded.
const MaxModelRequest = model.MaxSize

// ContextWindow is the most input that any model is taken to read for one request.
const ContextWindow = model.ContextWindow

// Errors of [Swap.ReadModelRequest]. Any other but its context's means that the request
// is malformed. Their text repeats nothing that the request held.
var (
	ErrRequestTooLarge   = model.ErrTooLarge
	ErrRequestUnreadable = model.ErrUnreadable
)

// CarriesModelRequests reports whether the request's body, or each message of its
// WebSocket, must pass [Swap.ReadModelRequest] before it is sent.
func (s *Swap) CarriesModelRequests() bool { return s.route.provider != 0 }

// Tool returns the name of the provider's tool that the route itself is, or "".
func (s *Swap) Tool() string { return s.route.tool }

// A ModelRequest is what a request asks of the provider besides an answer.
type ModelRequest struct {
	Model   string
	Fetches []Fetch
	// Tools are the provider's own, named as in a rule.
	Tools []string
	// Offered are all the tools that the model is given, whoever runs them: a function by its
	// name, after that of each namespace and a dot, and any other as "type:" and its type.
	// They are the sandbox's text. Past 1,000 there is one that says so.
	Offered []string
	// Previous is the id of a stored response that it goes on from, or "".
	Previous string
	// Spends is false if it is known to cost no tokens.
	Spends bool
	// Answered is true if it spends them on a reply of its own. Most other messages on a
	// WebSocket are about a turn that is under way.
	Answered bool
	// Input leaves out what Previous stands for, until [ModelRequest.AddHistory] is called.
	Input Input
}

// An Input says how many tokens a model will read, as far as that is known beforehand.
type Input struct {
	Likely int64
	// Most is at least a [ContextWindow] where some of the input cannot be counted by its
	// size, as with an image, a URL or a tool that the provider runs.
	Most int64
}

// AddHistory adds the input that Previous stands for, which [ModelReply.History] has told.
func (r *ModelRequest) AddHistory(history Input) {
	r.Input.Likely += history.Likely
	r.Input.Most = max(r.Input.Most, r.Input.Likely, min(r.Input.Most+history.Most, max(history.Most, ContextWindow)))
}

// A Fetch is a URL that the provider would fetch.
type Fetch struct {
	Method string
	Target allowlist.Target
	Secure bool
	Path   string // without the query
}

// plainType has no parameter, like a charset or a boundary, by which the provider could
// find other keys in the same bytes.
var plainType = regexp.MustCompile(`(?i)^([\w.+-]+/[\w.+-]+(\s*;\s*charset=(utf-?8|"utf-?8"))?)?$`)

// plainForm is the type of an upload, with a boundary that every parser reads alike.
var plainForm = regexp.MustCompile(`^multipart/form-data; ?boundary=(?:([\w-]{1,70})|"([\w-]{1,70})")$`)

// ReadModelRequest reads a body that has arrived whole. A WebSocket's message has no header.
func (s *Swap) ReadModelRequest(ctx context.Context, body io.Reader, header http.Header) (ModelRequest, error) {
	read, err := s.readBody(ctx, body, header)
	if err != nil {
		return ModelRequest{}, err
	}
	request := ModelRequest{Model: read.Model, Tools: read.Tools, Offered: read.Offered, Previous: read.Previous, Input: Input{read.Tokens, read.MostTokens}}
	aboutATurn := s.webSocket && strings.HasPrefix(read.Type, "response.") && read.Type != "response.create"
	stopsATurn := aboutATurn && (read.Type == "response.cancel" || read.Type == "response.interrupt")
	request.Spends = !s.route.free && !stopsATurn
	request.Answered = request.Spends && !aboutATurn
	for _, fetch := range read.Fetches {
		request.Fetches = append(request.Fetches, Fetch(fetch))
	}
	return request, nil
}

func (s *Swap) readBody(ctx context.Context, body io.Reader, header http.Header) (model.Request, error) {
	types, coding := header["Content-Type"], strings.Join(header["Content-Encoding"], ",")
	if s.route.provider == model.OpenAIMedia && coding == "" {
		if form := plainForm.FindStringSubmatch(strings.Join(types, "\n")); form != nil {
			return model.ReadForm(ctx, body, form[1]+form[2])
		}
	}
	if slices.ContainsFunc(types, func(t string) bool { return !plainType.MatchString(t) }) {
		return model.Request{}, errors.New("its Content-Type has more than a type and charset=utf-8")
	}
	return model.ReadRequest(ctx, s.route.provider, body, coding)
}

// Usage counts tokens. No token is in two of the counts.
type Usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_tokens"`
	CacheWrite int64 `json:"cache_write_tokens"`
	// Estimated is true if the provider did not report all of it.
	Estimated bool `json:"estimated" doc:"The provider did not report all of it"`
}

// Total returns the sum of the counts.
func (u Usage) Total() int64 { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

// A ModelReply is written a reply as it passes, and keeps none of its text.
type ModelReply struct {
	reply *model.Reply
	input Input // of its request
	// On a WebSocket a warm-up may be completed with no output and no usage.
	mayBeFree bool
}

// NewModelReply returns a reader for the reply to request.
func (s *Swap) NewModelReply(request ModelRequest) *ModelReply {
	return &ModelReply{model.NewReply(s.route.provider), request.Input, s.webSocket}
}

// Write never fails or waits.
func (r *ModelReply) Write(p []byte) (int, error) { return r.reply.Write(p) }

// ID returns the id of the response that the provider named last, or "".
func (r *ModelReply) ID() string { return r.reply.ID }

// Model returns the one that answered, or "".
func (r *ModelReply) Model() string { return r.reply.Model }

// Done reports whether the provider has ended the reply.
func (r *ModelReply) Done() bool { return r.reply.Done }

// ReportedInput returns the tokens of input that the provider has reported so far, cached or not.
func (r *ModelReply) ReportedInput() int64 {
	u := r.reply.Usage
	return u.Input + u.CacheRead + u.CacheWrite
}

// History returns the input that a later request takes on by naming this response.
func (r *ModelReply) History() Input {
	switch u := r.Usage(); {
	case u.Estimated: // so its hidden output is not known
		return Input{u.Total(), ContextWindow}
	case u.Total() == 0: // a warm-up
		return r.input
	default:
		return Input{u.Total(), u.Total()}
	}
}

// Usage returns what the reply costs if it ends here.
func (r *ModelReply) Usage() Usage {
	u := r.reply.Estimate(model.Request{Tokens: r.input.Likely})
	if r.mayBeFree && r.reply.Done && !r.reply.Failed && u.Output == 0 {
		u = r.reply.Usage
	}
	reported := r.reply.Done && u == r.reply.Usage
	return Usage{u.Input, u.Output, u.CacheRead, u.CacheWrite, !reported}
}
