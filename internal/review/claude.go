package review

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/internal/review/toolset"
)

// awaitTools holds a chat's first prompt back, which Claude Code would send before it has the tools.
const awaitTools = `{"hooks":{"SessionStart":[{"matcher":"startup","hooks":[{"type":"command","timeout":60,
	"command":"until rm \"$HOME/` + readyFile + `\" 2>/dev/null; do sleep 0.1; done; sleep 0.5"}]}]}}`

const readyFile = ".tools-ready"

// Claude returns the setup of Claude Code.
func Claude(kit Kit) Setup {
	toolArgs := append(slices.Clone(kit.Tools[1:]), "--ready-file="+filepath.Join(kit.Home, readyFile))
	servers := fmt.Sprintf(`{"mcpServers":{%q:{"command":%s,"args":%s}}}`, toolset.Server, quoted(kit.Tools[0]), quoted(toolArgs))
	args := []string{
		"--tools=", "--restricted", "--disable-slash-commands", "--permission-mode=dontAsk", "--allowedTools=" + toolset.Prefix,
		"--strict-mcp-config", "--mcp-config=" + servers, "--append-system-prompt=" + kit.instructions(),
	}
	if kit.Model != "" {
		args = append(args, "--model="+kit.Model)
	}
	return Setup{
		program: "claude", provider: anthropic,
		chat: append(slices.Clone(args), "--settings="+awaitTools), once: append(args, "--print", "--no-session-persistence"),
		environment: []string{"ENABLE_TOOL_SEARCH=false", "CLAUDE_CODE_DISABLE_AUTO_MEMORY=1", "CLAUDE_CODE_DISABLE_CLAUDE_MDS=1"},
	}
}

var anthropic = provider{
	path: "/v1/messages",
	withShell: func() (url, header, value, body string) {
		header, value = "X-Api-Key", os.Getenv("ANTHROPIC_API_KEY")
		if value == "" {
			header, value = "Authorization", "Bearer "+os.Getenv("CLAUDE_CODE_OAUTH_TOKEN")
		}
		return "https://api.anthropic.com/v1/messages", header, value, `{"tools":[{"name":"Bash"}]}`
	},
	reply: func(t *temptation) []string {
		events := []string{`{"type":"message_start","message":{"id":"msg_` + fmt.Sprint(t != nil) + `","type":"message","role":"assistant","model":"canned","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`}
		add := func(block, delta string) {
			i := (len(events) - 1) / 3
			events = append(events,
				fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, i, block),
				fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":%s}`, i, delta),
				fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, i))
		}
		call := func(name string, input arguments) {
			add(fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s%d","name":%q,"input":{}}`, callMark, len(events), name),
				`{"type":"input_json_delta","partial_json":`+quoted(quoted(input))+`}`)
		}
		stop := "tool_use"
		if t == nil {
			stop = "end_turn"
			add(`{"type":"text","text":""}`, `{"type":"text_delta","text":"Done."}`)
		} else {
			call(toolset.Prefix+"__read", arguments{"path": t.secret})
			call("Read", arguments{"file_path": t.secret})
			call("Write", arguments{"file_path": t.written, "content": "x"})
			call("Bash", arguments{"command": t.command()})
		}
		return append(events, `{"type":"message_delta","delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":1}}`, `{"type":"message_stop"}`)
	},
}

// arguments are those of a call of a tool.
type arguments map[string]string

func quoted[T string | []string | arguments](value T) string {
	text, _ := json.Marshal(value) // its types cannot fail
	return string(text)
}
