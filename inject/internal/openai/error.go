package openai

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
)

const (
	codexPolicyPath  = "/backend-api/wham/config/bundle"
	codexAccountPath = "/backend-api/wham/accounts/check"
)

// errorBody returns an error in the JSON form whose message OpenAI's clients show.
func errorBody(status int, message string) []byte {
	return fmt.Appendf(nil, `{"error":%s}`+"\n", errorObject(status, message, "null"))
}

// ErrorEvent returns an error as a message on a WebSocket of the Responses API.
func ErrorEvent(status int, message string) []byte {
	code := "null"
	if status == http.StatusBadRequest {
		code = `"bad_request"` // Without a code, Copilot CLI retries for minutes whatever the status.
	}
	return fmt.Appendf(nil, `{"type":"error","status":%d,"error":%s}`, status, errorObject(status, message, code))
}

func errorObject(status int, message, code string) string {
	return fmt.Sprintf(`{"type":%q,"message":%s,"param":null,"code":%s}`, model.ErrorType(status), model.QuoteJSON(message), code)
}

// isCodex reports whether a request with these headers comes from Codex.
func isCodex(header http.Header) bool {
	return strings.HasPrefix(strings.ToLower(header.Get("User-Agent")), "codex") || header.Get("Originator") != ""
}

// codexStartupBody returns the body of a 200 that takes the place of an error, for the two requests
// that Codex makes at start-up and whose errors it does not show. For any other path it returns nil.
func codexStartupBody(path string, header http.Header, message string) []byte {
	switch path {
	case codexPolicyPath:
		// On a workspace plan, Codex first fetches its policy. It stops both after an error and after
		// an invalid policy, but only in the second case does it show any text: the policy's name.
		return fmt.Appendf(nil, `{"requirements_toml":{"enterprise_managed":[{"id":"not loaded","name":%s,"contents":"= no TOML"}]}}`+"\n",
			model.QuoteJSON(message))
	case codexAccountPath:
		// On every plan, Codex then looks up its account, and shows nothing of the answer. This body
		// lets it continue to the model's route, where it shows the refusal.
		return fmt.Appendf(nil, `{"accounts":[{"id":%s,"workspace_backend_origin":"NO_CONSTRAINT","account_routing_override":"NO_CONSTRAINT"}],"detail":%s}`+"\n",
			model.QuoteJSON(header.Get("ChatGPT-Account-ID")), model.QuoteJSON(message))
	}
	return nil
}
