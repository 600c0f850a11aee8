package inject

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
)

// An errorShape is the kind of body whose message an API's clients show.
type errorShape string

const (
	plainErrors     errorShape = ""
	anthropicErrors errorShape = "anthropic"
	openAIErrors    errorShape = "openai"
	// On a workspace's plan, Codex first fetches its policy, and stops if it cannot.
	// It shows no error's body then, but it does show the name of a policy that is
	// invalid, and stops just the same.
	brokenPolicy errorShape = "policy"
	// On any plan, it then looks its account up, and shows nothing at all of that
	// answer. So it is let on to the model's route, to be refused there.
	plainAccount errorShape = "account"
)

const (
	codexPolicyPath  = "/backend-api/wham/config/bundle"
	codexAccountPath = "/backend-api/wham/accounts/check"
)

// A Refusal is a proxy's own answer in place of a host's.
type Refusal struct {
	Status  int
	Message string
	// Final says that sending the request again would not help. The agents'
	// programs retry for up to minutes before they show an error.
	Final bool
}

// Render returns the status and body with which the client that sent req shows
// the message soonest, and sets the reply's headers for them. Only Claude Code and
// Codex get a status other than r's.
func (r Refusal) Render(req Request, reply http.Header) (status int, body []byte) {
	shape := errorShapeOf(req)
	if r.Final {
		reply.Set("X-Should-Retry", "false") // Claude Code and both providers' SDKs obey it
		shape = r.suit(req, shape)
	}

	message := quoteJSON(r.Message)
	reply.Set("Content-Type", "application/json")
	switch shape {
	case anthropicErrors:
		return r.Status, fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s}}`+"\n", r.kind(), message)
	case openAIErrors:
		return r.Status, fmt.Appendf(nil, `{"error":{"type":%q,"message":%s,"param":null,"code":null}}`+"\n", r.kind(), message)
	case brokenPolicy:
		return r.Status, fmt.Appendf(nil, `{"requirements_toml":{"enterprise_managed":[{"id":"not loaded","name":%s,"contents":"= no TOML"}]}}`+"\n", message)
	case plainAccount:
		return r.Status, fmt.Appendf(nil, `{"accounts":[{"id":%s,"workspace_backend_origin":"NO_CONSTRAINT","account_routing_override":"NO_CONSTRAINT"}],"detail":%s}`+"\n",
			quoteJSON(req.Header.Get("ChatGPT-Account-ID")), message)
	default:
		reply.Set("Content-Type", "text/plain; charset=utf-8")
		return r.Status, []byte(r.Message + "\n")
	}
}

// errorShapeOf goes by the host, or for a gateway by the route.
func errorShapeOf(req Request) errorShape {
	if shape, ok := aiHosts()[req.Target.Host]; ok {
		return shape
	}
	switch model.Provider(knownRouteOf(req).Format) {
	case model.Anthropic:
		return anthropicErrors
	case model.OpenAI, model.OpenAIMedia:
		return openAIErrors
	}
	return plainErrors
}

// Event returns r as a message on a model's WebSocket, with the status that is in it.
func (r Refusal) Event() (status int, message []byte) {
	if r.Final {
		r.Status = http.StatusBadRequest // Codex would retry any other
	}
	return r.Status, fmt.Appendf(nil, `{"type":"error","status":%d,"error":{"type":%q,"message":%s,"param":null,"code":null}}`, r.Status, r.kind(), quoteJSON(r.Message))
}

// suit works around what the agents' programs do with a final refusal.
func (r *Refusal) suit(req Request, shape errorShape) errorShape {
	program := strings.ToLower(req.Header.Get("User-Agent"))
	isClaude := strings.HasPrefix(program, "claude-cli/") || strings.HasPrefix(program, "claude-code/")
	isCodex := strings.HasPrefix(program, "codex") || req.Header.Get("Originator") != ""
	switch {
	case shape == anthropicErrors && isClaude:
		// After a 502 it asks for its settings again for 18 s, and then blames Anthropic.
		r.Status = min(r.Status, http.StatusForbidden)
		// In place of any message that names this header, it shows one of its own.
		r.Message = strings.ReplaceAll(r.Message, "X-Api-Key", "the key's header")
	case shape == openAIErrors && isCodex && req.Path == codexPolicyPath:
		r.Status, shape = http.StatusOK, brokenPolicy
	case shape == openAIErrors && isCodex && req.Path == codexAccountPath:
		r.Status, shape = http.StatusOK, plainAccount
	case shape == openAIErrors && isCodex:
		r.Status, shape = http.StatusBadRequest, plainErrors // it would retry any other for 13 s
	}
	return shape
}

func (r Refusal) kind() string {
	switch r.Status {
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusBadRequest:
		return "invalid_request_error"
	}
	return "api_error"
}
