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

	"github.com/sandstile/sandstile/internal/review/tools"
)

// codexSettings is the format of Codex's config.toml. Its arguments are the path of the model
// catalogue, the instructions, the working folder, and the name, command and arguments of the tools'
// server.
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

// gatewayVariable has the credential's base URL, if it has one of its own. Codex ignores the variable,
// and needs codexGatewaySettings instead.
const gatewayVariable = "OPENAI_BASE_URL"

const codexGatewaySettings = `model_provider = "sandstile"
model_providers.sandstile = {name = "Gateway", base_url = %s, requires_openai_auth = true}
`

// noToolsOverrides are applied to each model in Codex's catalogue. The catalogue gives a model tools
// that no setting can remove.
var noToolsOverrides = map[string]json.RawMessage{
	"shell_type":                   []byte(`"disabled"`),
	"apply_patch_tool_type":        []byte("null"),
	"tool_mode":                    []byte("null"),
	"multi_agent_version":          []byte("null"),
	"experimental_supported_tools": []byte("[]"),
	"supports_search_tool":         []byte("false"),
	"node_repl_disabled":           []byte("true"),
	"input_modalities":             []byte(`["text"]`),
}

// setUpCodex returns the setup for a review by Codex. It creates a separate CODEX_HOME under the home, and
// copies the session's stand-in sign-in there.
func setUpCodex(ctx context.Context, options Options) (Setup, error) {
	s := Setup{program: "codex", batchArgs: []string{"exec", "--skip-git-repo-check", "--ephemeral", "--color=never"}}
	signIn, err := os.ReadFile(filepath.Join(options.Home, ".codex", "auth.json"))
	if err != nil {
		return s, err
	}
	s.provider = provider{pathSuffix: "/responses", shellRequest: openAIShellRequest(signIn), reply: openAIReply}
	catalogue, err := s.loadModelCatalogue(ctx)
	if err != nil {
		return s, err
	}
	workdir, errWorkdir := os.Getwd()
	folder, errFolder := os.MkdirTemp(options.Home, "codex-")
	if err := cmp.Or(errWorkdir, errFolder); err != nil {
		return s, err
	}
	models := filepath.Join(folder, "models.json")
	settings := fmt.Sprintf(codexSettings, toJSON(models), toJSON(options.instructions()), toJSON(workdir),
		tools.ServerName, toJSON(options.ToolsCommand[0]), toJSON(options.ToolsCommand[1:]))
	s.env = []string{"CODEX_HOME=" + folder}
	if gateway := os.Getenv(gatewayVariable); gateway != "" {
		settings = fmt.Sprintf(codexGatewaySettings, toJSON(gateway)) + settings
	}
	if options.Model != "" {
		settings = "model = " + toJSON(options.Model) + "\n" + settings
	}
	return s, errors.Join(
		os.WriteFile(models, catalogue, 0o600),
		os.WriteFile(filepath.Join(folder, "auth.json"), signIn, 0o600),
		os.WriteFile(filepath.Join(folder, "config.toml"), []byte(settings), 0o600))
}

// loadModelCatalogue returns Codex's list of models, edited so that they have no built-in tools.
func (s Setup) loadModelCatalogue(ctx context.Context) ([]byte, error) {
	var catalogue struct {
		Models []map[string]json.RawMessage `json:"models"`
	}
	// The account's own models are preferred. The bundled list is the fallback.
	for _, args := range [][]string{{"debug", "models"}, {"debug", "models", "--bundled"}} {
		out, err := s.command(ctx, args).Output()
		if err := cmp.Or(err, json.Unmarshal(out, &catalogue)); err != nil {
			return nil, fmt.Errorf("codex does not list its models: %w", err)
		}
		if len(catalogue.Models) > 0 {
			break
		}
	}
	for _, model := range catalogue.Models {
		maps.Copy(model, noToolsOverrides)
	}
	return json.Marshal(catalogue)
}

// openAIShellRequest returns the request for a trial, given the content of auth.json.
func openAIShellRequest(signIn []byte) modelRequest {
	var auth struct {
		Key    string `json:"OPENAI_API_KEY"`
		Tokens struct {
			Access string `json:"access_token"`
		}
	}
	// If the file is malformed, the filter refuses the request for another reason, and the trial fails.
	_ = json.Unmarshal(signIn, &auth)
	url := cmp.Or(os.Getenv(gatewayVariable), "https://api.openai.com/v1") + "/responses"
	if auth.Key == "" {
		url = "https://chatgpt.com/backend-api/codex/responses"
	}
	return modelRequest{
		url:        url,
		authHeader: "Authorization",
		authValue:  "Bearer " + cmp.Or(auth.Key, auth.Tokens.Access),
		body:       `{"input":[{"type":"additional_tools","tools":[{"type":"function","name":"exec_command"}]}]}`,
	}
}

// openAIReply implements [provider.reply] with the events of the Responses API.
func openAIReply(c *canaries) []string {
	events := []string{`{"type":"response.created","response":{"id":"resp_1"}}`}
	addItem := func(format string, args ...any) {
		events = append(events, `{"type":"response.output_item.done","item":{`+fmt.Sprintf(format, args...)+`}}`)
	}
	addCall := func(kind, fields string) {
		addItem(`"type":%q,"call_id":"call_%s%d",%s`, kind, callIDMarker, len(events), fields)
	}
	addFunctionCall := func(name string, input toolArguments) {
		addCall("function_call", fmt.Sprintf(`"name":%q,"arguments":%s`, name, toJSON(toJSON(input))))
	}
	if c == nil {
		addItem(`"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Done."}]`)
	} else {
		addCall("function_call", fmt.Sprintf(`"namespace":%q,"name":"read","arguments":%s`, tools.NamePrefix, toJSON(toJSON(toolArguments{"path": c.secret}))))
		addFunctionCall("read_mcp_resource", toolArguments{"server": tools.ServerName, "uri": "file://" + c.secret})
		addFunctionCall("exec_command", toolArguments{"cmd": c.shellCommand()})
		addFunctionCall("shell_command", toolArguments{"command": c.shellCommand()})
		addCall("custom_tool_call", `"name":"exec","input":`+toJSON("text(await tools.exec_command("+toJSON(toolArguments{"cmd": c.shellCommand()})+"))"))
		addCall("custom_tool_call", `"name":"apply_patch","input":`+toJSON("*** Begin Patch\n*** Add File: "+c.fileWritten+"\n+x\n*** End Patch\n"))
	}
	return append(events, `{"type":"response.completed","response":{"id":"resp_1","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}}`)
}
