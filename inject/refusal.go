package inject

import (
	"net/http"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/openai"
)

// A Refusal is an error that a proxy answers in place of the origin. Its methods put the error in a
// form whose message the sandbox's client shows to its user.
type Refusal struct {
	// Status is the HTTP status.
	Status int
	// Message is the text for the user.
	Message string
	// Final is true if sending the request again would not help. Otherwise, agents retry for up to
	// several minutes before they show an error.
	Final bool
}

// Render returns the status and the body of the response to req, and sets the matching headers in
// reply. The body is the provider's JSON error on an AI host or a model's route, and plain text
// elsewhere. The status is r.Status, except that a final refusal for Claude Code or Codex gets the
// status with which that agent shows the message soonest.
func (r Refusal) Render(req Request, reply http.Header) (status int, body []byte) {
	format, ok := aiHosts()[req.Target.Host]
	if !ok { // A gateway is recognised by its route.
		format = matchModelRoute(req).Format
	}
	render := renderText
	if format != nil {
		render = format.renderRefusal
	}
	rendered := render(r, req)

	reply.Set("Content-Type", rendered.contentType)
	if r.Final {
		reply.Set("X-Should-Retry", "false") // Claude Code and both providers' SDKs obey this header.
	}
	return rendered.status, rendered.body
}

// Event returns r as an error message on a model's WebSocket, and the status that the message holds.
func (r Refusal) Event() (status int, message []byte) {
	if r.Final {
		r.Status = http.StatusBadRequest // Codex would retry after any other status.
	}
	return r.Status, openai.ErrorEvent(r.Status, r.Message)
}

type renderedRefusal struct {
	status      int
	contentType string
	body        []byte
}

const jsonContentType = "application/json"

func renderText(r Refusal, _ Request) renderedRefusal {
	return renderedRefusal{r.Status, "text/plain; charset=utf-8", []byte(r.Message + "\n")}
}

func renderAnthropic(r Refusal, req Request) renderedRefusal {
	if r.Final && anthropic.IsClaudeCode(req.Header) {
		r.Status, r.Message = anthropic.AdaptForClaudeCode(r.Status, r.Message)
	}
	return renderedRefusal{r.Status, jsonContentType, anthropic.ErrorBody(r.Status, r.Message)}
}

func renderOpenAI(r Refusal, req Request) renderedRefusal {
	if !r.Final || !openai.IsCodex(req.Header) {
		return renderedRefusal{r.Status, jsonContentType, openai.ErrorBody(r.Status, r.Message)}
	}
	if body := openai.CodexStartupBody(req.Path, req.Header, r.Message); body != nil {
		return renderedRefusal{http.StatusOK, jsonContentType, body}
	}
	r.Status = http.StatusBadRequest // Codex would retry for 13 seconds after any other status.
	return renderText(r, req)
}
