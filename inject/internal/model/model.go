// Package model holds the types, limits and errors that the readers of model requests and replies
// share. Start with [Request].
//
// Each provider's wire format is a package of its own beside this one, such as anthropic. They
// describe their formats mostly as tables, which the packages below this one interpret:
//
//	schema   checks a JSON request against a provider's table, and fills in a Request
//	decode   decompresses a request, and keeps large requests from starving small ones
//	reply    finds the token usage in a reply as it streams by
//	jsonlex  splits JSON into tokens in constant memory
//
// None of these packages uses the network or decides whether a request is allowed.
package model

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/sandstile/sandstile/allowlist"
)

const (
	// ContextWindow is the most input tokens that any model is assumed to read for one request.
	ContextWindow = 1 << 20
	// BytesPerToken is the rule of thumb behind every estimate.
	BytesPerToken = 4
	// MediaTokens is the most that one inline image or file adds to an estimate.
	MediaTokens = 1600
)

// A Request summarises what a model request asks of the provider. Its strings hold only printable
// characters, except for those in Offered.
type Request struct {
	// Type is the top-level "type", such as response.create on a WebSocket. It is empty if the
	// request has none, or one longer than MaxTypeLength.
	Type string
	// Steers is true for a WebSocket message that concerns a response which is already under way, and
	// so gets no response of its own. Cancels is true if it only stops that response.
	Steers, Cancels bool
	// Model is the model's name, cut to MaxModelLength.
	Model string
	// OtherModels lists the further models that the request could use, such as fallbacks, each once and
	// cut like Model. An empty name stands for a model that is unknown.
	OtherModels []string
	// Fetches lists each URL that the provider would fetch once, in the order of the request.
	Fetches []Fetch
	// Tools lists each provider tool once, by its name in a tool: rule. The names match
	// [a-z][a-z0-9_]{0,63}.
	Tools []string
	// Offered lists all tools that the model is given, as inject.ModelRequest describes.
	Offered []string
	// Previous is the ID of the response that the request continues. The caller must check it,
	// because only the caller knows which IDs the session was given.
	Previous string
	// Tokens is an estimate of the input, and MaxTokens is an upper bound. Neither includes the
	// history that Previous refers to.
	Tokens, MaxTokens int64
}

// AddOtherModel adds a name to OtherModels. Past MaxOtherModels, a model counts as unknown.
func (r *Request) AddOtherModel(name string) {
	if len(r.OtherModels) >= MaxOtherModels && !slices.Contains(r.OtherModels, name) {
		name = ""
	}
	if !slices.Contains(r.OtherModels, name) {
		r.OtherModels = append(r.OtherModels, name)
	}
}

// A Fetch is an HTTP request that the provider would make on behalf of the sandbox.
type Fetch struct {
	Method string // GET, or POST for an MCP server
	Target allowlist.Target
	Secure bool   // true for https
	Path   string // as written, without query or fragment; "/" if empty
}

// TruncateName cuts a model's name to MaxModelLength bytes, at a character boundary.
func TruncateName(name []byte) string {
	return strings.ToValidUTF8(string(name[:min(len(name), MaxModelLength)]), "")
}

// IsPrintable reports whether every character of text is printable.
func IsPrintable(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// ErrorType returns the "type" that both providers put in the body of an error with that status.
func ErrorType(status int) string {
	switch status {
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusBadRequest:
		return "invalid_request_error"
	}
	return "api_error"
}

// QuoteJSON returns text as a JSON string.
func QuoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // Marshalling a string cannot fail.
	return string(quoted)
}
