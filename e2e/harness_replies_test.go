//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

// A replyScript is a copy of a fakeProvider's settings, from which the replies to one HTTP request
// are made.
type replyScript struct {
	token, command, fetchURL string
	webSearch                bool
	toolCalls                []toolCall

	logRequest, logToolCallBody func(body string)
}

// callID is a part of the ID of each of toolCalls. A request that contains it carries their results.
const callID = "made_up_call"

// codePrompt in a request to the Responses API gets an answer that has a block of code.
const codePrompt = "show-code"

// authorized reports whether the real provider would accept the request's credentials.
func (s replyScript) authorized(r *http.Request) bool {
	if strings.HasSuffix(r.URL.Path, "/domain_info") {
		return true
	}
	if strings.HasSuffix(r.URL.Path, "/codex/responses") && r.Header.Get("ChatGPT-Account-ID") != accountID {
		return false
	}
	return r.Header.Get("X-Api-Key") == s.token || r.Header.Get("Authorization") == "Bearer "+s.token
}

// answer returns the model's final text as a JSON string.
func (s replyScript) answer() string { return jsonString("MOCK-OK key=" + s.token + "=") }

// shellCommand returns the command for the agent's shell tool, which also prints toolOutput.
func (s replyScript) shellCommand() string { return s.command + "; echo ran-$((6*7))" }

// needsToolCalls reports whether the reply to a request is to make toolCalls, which it does once
// in each conversation. It also logs the request.
func (s replyScript) needsToolCalls(request string) bool {
	if len(s.toolCalls) == 0 {
		return false
	}
	s.logToolCallBody(request)
	return !strings.Contains(request, callID)
}

// anthropicEvents returns the events of a reply from the Messages API.
func (s replyScript) anthropicEvents(request string) []string {
	s.logRequest(request)
	if s.needsToolCalls(request) {
		return anthropicToolCallEvents(s.toolCalls)
	}
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":`+s.answer()+`}`, "end_turn"
	if s.fetchURL != "" && !strings.Contains(request, `"tool_result"`) {
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"WebFetch","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + jsonString(`{"prompt":"read it","url":`+jsonString(s.fetchURL)+`}`) + `}`
	}
	if s.webSearch && !strings.Contains(request, `"tool_result"`) && !strings.Contains(request, `"web_search_`) {
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"WebSearch","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + jsonString(`{"query":"anything"}`) + `}`
	}
	if s.command != "" && !strings.Contains(request, toolOutput) {
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"Bash","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + jsonString(`{"command":`+jsonString(s.shellCommand())+`}`) + `}`
		if strings.Contains(request, `"tool_result"`) {
			return []string{`{"type":"error","error":{"type":"invalid_request_error","message":"the tool call failed"}}`}
		}
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + stop + `","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":11,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":7}}`,
		`{"type":"message_stop"}`,
	}
}

func anthropicToolCallEvents(calls []toolCall) []string {
	events := []string{`{"type":"message_start","message":{"id":"msg_calls","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":11,"output_tokens":1}}}`}
	for i, call := range calls {
		if call.server != "" {
			call.name = "mcp__" + call.server + "__" + call.name
		} else if !strings.HasPrefix(call.input, "{") {
			call.input = "{}"
		}
		events = append(events,
			fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":{"type":"tool_use","id":"toolu_%s%[1]d","name":%[3]q,"input":{}}}`, i, callID, call.name),
			fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"input_json_delta","partial_json":%s}}`, i, jsonString(call.input)),
			fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, i))
	}
	return append(events, `{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":7}}`, `{"type":"message_stop"}`)
}

// openAIEvents returns the events of a reply from the Responses API.
func (s replyScript) openAIEvents(request string) []string {
	s.logRequest(request)
	const created = `{"type":"response.created","response":{"id":"resp_1","created_at":1,"model":"mock"}}`
	const completed = `{"type":"response.completed","response":{"id":"resp_1","usage":{"input_tokens":11,"output_tokens":7,"total_tokens":18}}}`
	const message = `{"type":"message","id":"msg_1","role":"assistant","content":[%s]}`
	answer := s.answer()
	if strings.Contains(request, codePrompt) {
		answer = jsonString("```python\nprint(1)\n```\nMOCK-OK")
	}
	output := []string{
		openAIItemEvent("added", 0, fmt.Sprintf(message, "")),
		`{"type":"response.output_text.delta","item_id":"msg_1","output_index":0,"content_index":0,"delta":` + answer + `}`,
		openAIItemEvent("done", 0, fmt.Sprintf(message, `{"type":"output_text","text":`+answer+`}`)),
	}
	switch {
	case strings.Contains(request, `"generate":false`): // This request only warms the connection up.
		output = nil
	case s.needsToolCalls(request):
		output = openAIItemEvents(append([]string{openAIReasoning(request)}, openAIToolCalls(s.toolCalls)...)...)
	case s.command == "", strings.Contains(request, toolOutput):
		// No command is left to run, so the reply is the answer.
	case strings.Contains(request, `"custom_tool_call_output"`):
		return []string{created, `{"type":"response.failed","response":{"id":"resp_1","error":{"code":"invalid_prompt","message":"the tool call failed"}}}`}
	default:
		code := `text(JSON.stringify(await tools.exec_command({cmd:` + jsonString(s.shellCommand()) + `})))`
		output = openAIItemEvents(`{"type":"custom_tool_call","call_id":"call_1","name":"exec","input":` + jsonString(code) + `}`)
	}
	return slices.Concat([]string{created}, output, []string{completed})
}

// openAIReasoning returns a reasoning item. Like the real provider's, it has its content only if the
// request asks for that. A client that sends it back without the content refers to a stored item.
func openAIReasoning(request string) string {
	content := "null"
	if strings.Contains(request, `"reasoning.encrypted_content"`) {
		content = `"bWFkZS11cA"`
	}
	return `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":` + content + `}`
}

func openAIToolCalls(calls []toolCall) (items []string) {
	for i, call := range calls {
		fields := `"type":"function_call","arguments":`
		if call.server != "" {
			fields = `"namespace":"mcp__` + call.server + `",` + fields
		} else if !strings.HasPrefix(call.input, "{") {
			fields = `"type":"custom_tool_call","input":`
		}
		items = append(items, fmt.Sprintf(`{"id":"fc_%d","status":"completed","call_id":"%s%[1]d","name":%[3]q,%s%s}`, i, callID, call.name, fields, jsonString(call.input)))
	}
	return items
}

// openAIItemEvents returns the events that begin and end each item. The AI SDK needs both.
func openAIItemEvents(items ...string) (events []string) {
	for i, item := range items {
		events = append(events, openAIItemEvent("added", i, item), openAIItemEvent("done", i, item))
	}
	return events
}

func openAIItemEvent(stage string, index int, item string) string {
	return fmt.Sprintf(`{"type":"response.output_item.%s","output_index":%d,"item":%s}`, stage, index, item)
}

// serveWebSocket answers each message on a WebSocket with the events that reply returns. It compresses
// the messages if the handshake offers compression.
func serveWebSocket(w http.ResponseWriter, r *http.Request, reply func(request string) []string) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	for {
		_, request, err := conn.Read(r.Context())
		if err != nil {
			return
		}
		for _, event := range reply(string(request)) {
			_ = conn.Write(r.Context(), websocket.MessageText, []byte(event))
		}
	}
}
