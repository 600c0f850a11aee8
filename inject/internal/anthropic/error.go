package anthropic

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// errorBody returns an error in the JSON form whose message Anthropic's clients show.
func errorBody(status int, message string) []byte {
	return fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s}}`+"\n", model.ErrorType(status), model.QuoteJSON(message))
}

// isClaudeCode reports whether a request with these headers comes from Claude Code.
func isClaudeCode(header http.Header) bool {
	userAgent := strings.ToLower(header.Get("User-Agent"))
	return strings.HasPrefix(userAgent, "claude-cli/") || strings.HasPrefix(userAgent, "claude-code/")
}

// AdaptForClaudeCode changes a final refusal so that Claude Code shows its message at once. It leaves a
// refusal for another client as it is.
func AdaptForClaudeCode(refusal wire.Refusal, header http.Header) wire.Refusal {
	if !refusal.Final || !isClaudeCode(header) {
		return refusal
	}
	// After a 502, Claude Code retries the request for its settings for 18 seconds, and then blames Anthropic.
	refusal.Status = min(refusal.Status, http.StatusForbidden)
	// Claude Code replaces any message that names this header by one of its own.
	refusal.Message = strings.ReplaceAll(refusal.Message, "X-Api-Key", "the key's header")
	return refusal
}
