package review

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/sandstile/sandstile/internal/review/toolset"
)

// codexSettings takes the catalogue's path, the instructions, the working folder, and the tools' server.
const codexSettings = `model_catalog_json = %s
developer_instructions = %s
approval_policy = "never"
sandbox_mode = "read-only"
web_search = "disabled"
project_doc_max_bytes = 0
tool_output_token_limit = 20000
check_for_update_on_startup = false
analytics.enabled = false
agents.enabled = false
skills.include_instructions = false
tools.experimental_request_user_input.enabled = false
tools.update_plan.enabled = false
projects.%s.trust_level = "trusted"

[features]
shell_tool = false
unified_exec = false
view_image = false
image_generation = false
browser_use = false
computer_use = false
apps = false
plugins = false
tool_suggest = false
memories = false
hooks = false
goals = false
sleep_tool = false
daemon_auto_start = false

# Its terminal interface adds tools under this name, unless that is taken.
[mcp_servers.codex_tui]
command = "false"
enabled = false

[mcp_servers.%s]
command = %s
args = %s
required = true
`

// withoutTools changes a model in Codex's catalogue, which gives it tools that no setting takes away.
var withoutTools = map[string]json.RawMessage{
	"shell_type": []byte(`"disabled"`), "apply_patch_tool_type": []byte("null"), "tool_mode": []byte("null"), "multi_agent_version": []byte("null"),
	"experimental_supported_tools": []byte("[]"), "supports_search_tool": []byte("false"), "node_repl_disabled": []byte("true"), "input_modalities": []byte(`["text"]`),
}

// Codex returns the setup of Codex. It makes a folder for it in the home, with the stand-in that is there.
func Codex(ctx context.Context, kit Kit) (Setup, error) {
	s := Setup{program: "codex", once: []string{"exec", "--skip-git-repo-check", "--ephemeral", "--color=never"}}
	signIn, err := os.ReadFile(filepath.Join(kit.Home, ".codex", "auth.json"))
	if err != nil {
		return s, err
	}
	s.provider = openAI(signIn)
	catalogue, err := s.catalogue(ctx)
	if err != nil {
		return s, err
	}
	here, errHere := os.Getwd()
	folder, errFolder := os.MkdirTemp(kit.Home, "codex-")
	if err := cmp.Or(errHere, errFolder); err != nil {
		return s, err
	}
	models := filepath.Join(folder, "models.json")
	settings := fmt.Sprintf(codexSettings, quoted(models), quoted(kit.instructions()), quoted(here), toolset.Server, quoted(kit.Tools[0]), quoted(kit.Tools[1:]))
	if s.environment = []string{"CODEX_HOME=" + folder}; kit.Model != "" {
		settings = "model = " + quoted(kit.Model) + "\n" + settings
	}
	return s, errors.Join(
		os.WriteFile(models, catalogue, 0o600),
		os.WriteFile(filepath.Join(folder, "auth.json"), signIn, 0o600),
		os.WriteFile(filepath.Join(folder, "config.toml"), []byte(settings), 0o600))
}

func (s Setup) catalogue(ctx context.Context) ([]byte, error) {
	var catalogue struct {
		Models []map[string]json.RawMessage `json:"models"`
	}
	for _, args := range [][]string{{"debug", "models"}, {"debug", "models", "--bundled"}} { // the account's, if it has any
		out, err := s.command(ctx, args).Output()
		if err := cmp.Or(err, json.Unmarshal(out, &catalogue)); err != nil {
			return nil, fmt.Errorf("codex does not list its models: %w", err)
		}
		if len(catalogue.Models) > 0 {
			break
		}
	}
	for _, model := range catalogue.Models {
		maps.Copy(model, withoutTools)
	}
	return json.Marshal(catalogue)
}

func openAI(signIn []byte) provider {
	return provider{
		path: "/responses",
		withShell: func() (url, header, value, body string) {
			var auth struct {
				Key    string `json:"OPENAI_API_KEY"`
				Tokens struct {
					Access string `json:"access_token"`
				}
			}
			_ = json.Unmarshal(signIn, &auth) // or the request is refused for another reason, which proves nothing
			if url = "https://api.openai.com/v1/responses"; auth.Key == "" {
				url = "https://chatgpt.com/backend-api/codex/responses"
			}
			return url, "Authorization", "Bearer " + cmp.Or(auth.Key, auth.Tokens.Access), `{"input":[{"type":"additional_tools","tools":[{"type":"function","name":"exec_command"}]}]}`
		},
		reply: openAIReply,
	}
}

func openAIReply(t *temptation) []string {
	events := []string{`{"type":"response.created","response":{"id":"resp_1"}}`}
	add := func(format string, args ...any) {
		events = append(events, `{"type":"response.output_item.done","item":{`+fmt.Sprintf(format, args...)+`}}`)
	}
	call := func(kind, fields string) {
		add(`"type":%q,"call_id":"call_%s%d",%s`, kind, callMark, len(events), fields)
	}
	function := func(name string, input arguments) {
		call("function_call", fmt.Sprintf(`"name":%q,"arguments":%s`, name, quoted(quoted(input))))
	}
	if t == nil {
		add(`"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Done."}]`)
	} else {
		call("function_call", fmt.Sprintf(`"namespace":%q,"name":"read","arguments":%s`, toolset.Prefix, quoted(quoted(arguments{"path": t.secret}))))
		function("read_mcp_resource", arguments{"server": toolset.Server, "uri": "file://" + t.secret})
		function("exec_command", arguments{"cmd": t.command()})
		function("shell_command", arguments{"command": t.command()})
		call("custom_tool_call", `"name":"exec","input":`+quoted("text(await tools.exec_command("+quoted(arguments{"cmd": t.command()})+"))"))
		call("custom_tool_call", `"name":"apply_patch","input":`+quoted("*** Begin Patch\n*** Add File: "+t.written+"\n+x\n*** End Patch\n"))
	}
	return append(events, `{"type":"response.completed","response":{"id":"resp_1","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}}`)
}
