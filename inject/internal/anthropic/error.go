package anthropic

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
)

// ErrorBody returns an error in the JSON form whose message Anthropic's clients show.
func ErrorBody(status int, message string) []byte {
	return fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s}}`+"\n", model.ErrorType(status), model.QuoteJSON(message))
}

// IsClaudeCode reports whether a request with these headers comes from Claude Code.
func IsClaudeCode(header http.Header) bool {
	userAgent := strings.ToLower(header.Get("User-Agent"))
	return strings.HasPrefix(userAgent, "claude-cli/") || strings.HasPrefix(userAgent, "claude-code/")
}

// AdaptForClaudeCode changes a permanent error so that Claude Code shows its message at once.
func AdaptForClaudeCode(status int, message string) (int, string) {
	// After a 502, Claude Code retries the request for its settings for 18 seconds, and then blames Anthropic.
	status = min(status, http.StatusForbidden)
	// Claude Code replaces any message that names this header by one of its own.
	message = strings.ReplaceAll(message, "X-Api-Key", "the key's header")
	return status, message
}
