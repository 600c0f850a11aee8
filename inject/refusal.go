package inject

import (
	"net/http"

	"github.com/sandstile/sandstile/inject/internal/openai"
	"github.com/sandstile/sandstile/inject/internal/wire"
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
// elsewhere. The status is r.Status, except that a final refusal for a known agent gets the
// status with which that agent shows the message soonest.
func (r Refusal) Render(req Request, reply http.Header) (status int, body []byte) {
	format := formatOfHost(req.Target.Host)
	if format == nil { // A gateway is recognised by its route.
		format = matchModelRoute(req, allFormats()).format
	}
	rendered := wire.TextReply(r.Status, r.Message)
	if format != nil {
		rendered = format.RenderRefusal(wire.Refusal(r), wire.Request{Path: req.Path, Header: req.Header})
	}

	reply.Set("Content-Type", rendered.ContentType)
	if r.Final {
		reply.Set("X-Should-Retry", "false") // Claude Code and both providers' SDKs obey this header.
		reply.Set("Retry-After-Ms", "0")     // A client that retries all the same may as well not wait.
	}
	return rendered.Status, rendered.Body
}

// Event returns r as an error message on a model's WebSocket, and the status that the message holds.
func (r Refusal) Event() (status int, message []byte) {
	if r.Final {
		r.Status = http.StatusBadRequest // Codex would retry after any other status.
	}
	return r.Status, openai.ErrorEvent(r.Status, r.Message)
}
