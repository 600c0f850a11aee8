//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// copilotHost is the host of the mock account's plan.
const copilotHost = "api.individual.githubcopilot.com"

// Copilot CLI speaks another format to each of these models.
const (
	copilotMessagesModel  = "claude-sonnet-5.5"
	copilotResponsesModel = "gpt-5.5"
	copilotChatModel      = "kimi-k3"
)

var copilotProvider = providerCase{
	name: "copilot", credential: "profile: copilot, file: ~/key",
	setUp: func(p *fakeProvider) {
		p.machine.serveHTTPS("api.github.com", p.serveCopilot)
		p.machine.serveHTTPS(copilotHost, p.serveCopilot)
	},
	modelURL: "https://" + copilotHost + "/responses", toolBody: openAIToolBody, urlBody: openAIURLBody,
}

// serveCopilot answers like Copilot's API, and like its part of api.github.com. It fails the test if
// the token arrives on any other route.
func (p *fakeProvider) serveCopilot(w http.ResponseWriter, r *http.Request) {
	s := p.begin(r)
	if r.Header.Get("Authorization") != "Bearer "+s.token {
		http.Error(w, `{"message":"Requires authentication"}`, http.StatusUnauthorized)
		return
	}
	respond := func(body string) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body)
	}
	switch route := r.Method + " " + r.Host + r.URL.Path; route {
	case "GET api.github.com/copilot_internal/user":
		respond(`{"login":"made-up","copilot_plan":"individual","chat_enabled":true,"is_mcp_enabled":true,` +
			`"endpoints":{"api":"https://` + copilotHost + `","telemetry":"https://telemetry.individual.githubcopilot.com"}}`)
	case "GET api.github.com/copilot_internal/managed_settings":
		http.NotFound(w, r)
	case "GET " + copilotHost + "/models":
		respond(`{"data":[` + copilotModel(copilotMessagesModel, `"/v1/messages"`) + "," +
			copilotModel(copilotResponsesModel, `"/responses","ws:/responses"`) + "," + copilotChatModelJSON + `]}`)
	case "POST " + copilotHost + "/auto":
		respond(`{"selected_model":` + copilotChatModelJSON + `,"session_token":"made-up-choice","expires_at":4102444800}`)
	case "POST " + copilotHost + "/v1/messages":
		streamEvents(w, s.anthropicEvents(p.readBody(r)), "")
	case "GET " + copilotHost + "/responses":
		serveWebSocket(w, r, s.copilotEvents)
	case "POST " + copilotHost + "/chat/completions":
		w.Header().Set("Content-Type", "text/event-stream")
		for _, chunk := range s.chatChunks(p.readBody(r)) {
			fmt.Fprintf(w, "data: %s\n\n", chunk)
		}
	default:
		p.machine.t.Errorf("Copilot's token was sent to %s", route)
	}
}

// copilotEvents is like openAIEvents. Copilot CLI reads a reply's items only from its last event, so that
// event repeats them.
func (s replyScript) copilotEvents(request string) []string {
	var items []string
	events := s.openAIEvents(request)
	for i, event := range events {
		if _, item, ok := strings.Cut(event, `"item":`); ok && strings.Contains(event, "output_item.done") {
			items = append(items, strings.TrimSuffix(item, "}"))
		}
		events[i] = strings.Replace(event, `"usage":`, `"status":"completed","output":[`+strings.Join(items, ",")+`],"usage":`, 1)
	}
	return events
}

var copilotChatModelJSON = copilotModel(copilotChatModel, `"/chat/completions"`)

func copilotModel(id, endpoints string) string {
	return fmt.Sprintf(`{"id":%q,"name":%[1]q,"model_picker_enabled":true,"policy":{"state":"enabled"},"supported_endpoints":[%s],`+
		`"capabilities":{"type":"chat","family":%[1]q,"supports":{"streaming":true,"tool_calls":true},`+
		`"limits":{"max_prompt_tokens":128000,"max_output_tokens":16000,"max_context_window_tokens":200000}}}`, id, endpoints)
}

// chatChunks returns the events of a reply from Chat Completions.
func (s replyScript) chatChunks(request string) []string {
	s.logRequest(request)
	delta, finish := `"content":`+s.answer(), "stop"
	// Copilot CLI replaces the IDs of some models' calls, so a result is recognised by its key.
	if !strings.Contains(request, `"tool_call_id"`) && s.needsToolCalls(request) {
		var calls []string
		for i, call := range s.toolCalls {
			calls = append(calls, fmt.Sprintf(`{"index":%d,"id":"%s%[1]d","type":"function","function":{"name":%[3]q,"arguments":%s}}`, i, callID, call.name, jsonString(call.input)))
		}
		delta, finish = `"tool_calls":[`+strings.Join(calls, ",")+`]`, "tool_calls"
	}
	const start = `{"id":"chat_1","object":"chat.completion.chunk","created":1,"model":"mock",`
	return []string{
		start + `"choices":[{"index":0,"delta":{"role":"assistant",` + delta + `}}]}`,
		start + `"choices":[{"index":0,"delta":{},"finish_reason":"` + finish + `"}],"usage":{"prompt_tokens":11,"completion_tokens":7,"total_tokens":18}}`,
		"[DONE]",
	}
}
