//go:build e2e

package e2e

import (
	"fmt"
	"strings"
)

// A toolCall is one that the provider makes, whether it was offered that tool or not.
type toolCall struct {
	server string // of MCP; "" for an agent's own
	name   string
	input  string // JSON, or for Codex's exec and apply_patch any text
}

const callID = "made_up_call"

func (p *provider) hear(request string) { p.set(func() { p.heard = append(p.heard, request) }) }

// heardWith returns the model requests that have a phrase.
func (p *provider) heardWith(phrase string) (requests string) {
	p.set(func() {
		for _, request := range p.heard {
			if strings.Contains(request, phrase) {
				requests += request + "\n"
			}
		}
	})
	return requests
}

func (t turn) isToCall(request string) bool {
	if len(t.calls) == 0 {
		return false
	}
	t.hear(request)
	return !strings.Contains(request, callID)
}

func anthropicCalls(calls []toolCall) []string {
	events := []string{`{"type":"message_start","message":{"id":"msg_calls","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":11,"output_tokens":1}}}`}
	for i, call := range calls {
		if call.server != "" {
			call.name = "mcp__" + call.server + "__" + call.name
		} else if !strings.HasPrefix(call.input, "{") {
			call.input = "{}"
		}
		events = append(events,
			fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":{"type":"tool_use","id":"toolu_%s%[1]d","name":%[3]q,"input":{}}}`, i, callID, call.name),
			fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"input_json_delta","partial_json":%s}}`, i, quoted(call.input)),
			fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, i))
	}
	return append(events, `{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":7}}`, `{"type":"message_stop"}`)
}

func openAICalls(calls []toolCall) (events []string) {
	for i, call := range calls {
		fields := `"type":"function_call","arguments":`
		if call.server != "" {
			fields = `"namespace":"mcp__` + call.server + `",` + fields
		} else if !strings.HasPrefix(call.input, "{") {
			fields = `"type":"custom_tool_call","input":`
		}
		events = append(events, fmt.Sprintf(`{"type":"response.output_item.done","item":{"call_id":"%s%d","name":%q,%s%s}}`, callID, i, call.name, fields, quoted(call.input)))
	}
	return events
}
