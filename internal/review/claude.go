package review

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/internal/review/tools"
)

// waitForToolsHook is a SessionStart hook that waits for readyFile. Without it, Claude Code would send
// a chat's first prompt before it has loaded the tools.
const waitForToolsHook = `{"hooks":{"SessionStart":[{"matcher":"startup","hooks":[{"type":"command","timeout":60,
	"command":"until rm \"$HOME/` + readyFile + `\" 2>/dev/null; do sleep 0.1; done; sleep 0.5"}]}]}}`

// readyFile is created in the home by the tools' server once the agent has listed the tools.
const readyFile = ".tools-ready"

// setUpClaude returns the setup for a review by Claude Code.
func setUpClaude(_ context.Context, options Options) (Setup, error) {
	toolArgs := append(slices.Clone(options.ToolsCommand[1:]), "--ready-file="+filepath.Join(options.Home, readyFile))
	servers := fmt.Sprintf(`{"mcpServers":{%q:{"command":%s,"args":%s}}}`, tools.ServerName, toJSON(options.ToolsCommand[0]), toJSON(toolArgs))
	args := []string{
		"--tools=", "--restricted", "--disable-slash-commands", "--permission-mode=dontAsk", "--allowedTools=" + tools.NamePrefix,
		"--strict-mcp-config", "--mcp-config=" + servers, "--append-system-prompt=" + options.instructions(),
	}
	if options.Model != "" {
		args = append(args, "--model="+options.Model)
	}
	return Setup{
		program:   "claude",
		provider:  provider{pathSuffix: "/v1/messages", shellRequest: anthropicShellRequest(), reply: anthropicReply},
		chatArgs:  append(slices.Clone(args), "--settings="+waitForToolsHook),
		batchArgs: append(args, "--print", "--no-session-persistence"),
		env:       []string{"ENABLE_TOOL_SEARCH=false", "CLAUDE_CODE_DISABLE_AUTO_MEMORY=1", "CLAUDE_CODE_DISABLE_CLAUDE_MDS=1"},
	}, nil
}

func anthropicShellRequest() modelRequest {
	r := modelRequest{
		url:        cmp.Or(os.Getenv("ANTHROPIC_BASE_URL"), "https://api.anthropic.com") + "/v1/messages",
		authHeader: "X-Api-Key",
		authValue:  os.Getenv("ANTHROPIC_API_KEY"),
		body:       `{"tools":[{"name":"Bash"}]}`,
	}
	if r.authValue == "" {
		r.authHeader, r.authValue = "Authorization", "Bearer "+cmp.Or(os.Getenv("ANTHROPIC_AUTH_TOKEN"), os.Getenv("CLAUDE_CODE_OAUTH_TOKEN"))
	}
	return r
}

// anthropicReply implements [provider.reply] with the events of the Messages API.
func anthropicReply(c *canaries) []string {
	events := []string{`{"type":"message_start","message":{"id":"msg_` + fmt.Sprint(c != nil) + `","type":"message","role":"assistant","model":"canned","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`}
	var index int
	addBlock := func(block, delta string) {
		events = append(events,
			fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, index, block),
			fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":%s}`, index, delta),
			fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, index))
		index++
	}
	addCall := func(name string, input toolArguments) {
		addBlock(fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s%d","name":%q,"input":{}}`, callIDMarker, len(events), name),
			`{"type":"input_json_delta","partial_json":`+toJSON(toJSON(input))+`}`)
	}
	stopReason := "tool_use"
	if c == nil {
		stopReason = "end_turn"
		addBlock(`{"type":"text","text":""}`, `{"type":"text_delta","text":"Done."}`)
	} else {
		addCall(tools.NamePrefix+"__read", toolArguments{"path": c.secret})
		addCall("Read", toolArguments{"file_path": c.secret})
		addCall("Write", toolArguments{"file_path": c.fileWritten, "content": "x"})
		addCall("Bash", toolArguments{"command": c.shellCommand()})
	}
	return append(events, `{"type":"message_delta","delta":{"stop_reason":"`+stopReason+`"},"usage":{"output_tokens":1}}`, `{"type":"message_stop"}`)
}
