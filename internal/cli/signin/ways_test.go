//go:build unix

package signin

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func (f *fixture) configText() string { return string(assert.Must(os.ReadFile(f.configFile))(f.t)) }

func TestEveryProfileOfAnAgentHasWays(t *testing.T) {
	for _, profile := range inject.Profiles() {
		assert.Equal(t, len(providers[profile].ways) > 0, profile != "github-read")
	}
}

func TestPlainQuestionIsShort(t *testing.T) {
	f := newFixture(t)
	f.setVariables("AWS_REGION=us-east-1", "AWS_PROFILE=work", "GH_TOKEN="+realKey, "CLAUDE_CODE_USE_VERTEX=0")
	f.startServer("")
	shown, _ := f.runWizard(builtinAgent("claude"), "", "")
	assert.Contains(t, shown, "1  Paste an Anthropic API key", "2  Paste a one-year token", "3  Use a gateway or a cloud\r\nAnthropic's terms")
}

func TestWaysInTheEnvironmentComeFirstWithTheirValues(t *testing.T) {
	standIn := string(inject.NewStandIn())
	for variables, want := range map[string]string{
		"ANTHROPIC_API_KEY=k": "claude-api-key",
		"ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=https://api.anthropic.com/":                   "claude-api-key",
		"ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=https://llm.example.com":                      `claude-api-key, base_url: "https://llm.example.com"`,
		"ANTHROPIC_AUTH_TOKEN=k ANTHROPIC_BASE_URL=https://llm.example.com":                   `claude-gateway, base_url: "https://llm.example.com"`,
		"CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=acme":                           `claude-api-key, base_url: "https://acme.services.ai.azure.com/anthropic"`,
		"CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_PROFILE=work":                     "claude-bedrock, region: eu-west-1, aws_profile: work",
		"CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_BEARER_TOKEN_BEDROCK=k":           "claude-bedrock, region: eu-west-1",
		"CLAUDE_CODE_USE_VERTEX=true CLOUD_ML_REGION=global ANTHROPIC_VERTEX_PROJECT_ID=shop": "claude-vertex, project: shop, region: global, command: [gcloud, auth, print-access-token]",
		"OPENAI_BASE_URL=https://llm.example.com/v1 OPENAI_API_KEY=k":                         `codex-api-key, base_url: "https://llm.example.com/v1"`,
		"GEMINI_API_KEY=k":       "gemini-api-key",
		"COPILOT_GITHUB_TOKEN=k": "copilot",

		"GITHUB_TOKEN=k": "",
		"OPENAI_BASE_URL=https://llm.example.com/v1 OPENAI_API_KEY=" + standIn:               "",
		"CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_BEARER_TOKEN_BEDROCK=" + standIn: "",
	} {
		f := newFixture(t)
		f.install("gcloud", "exit 1")
		f.setVariables(strings.Fields(variables)...)
		options := findOptions(f.env, inject.Profiles(), "linux")
		if got := slices.IndexFunc(options, func(o option) bool { return !o.isNoticed }); got != min(len(want), 1) {
			t.Fatalf("%s: noticed %d ways", variables, got)
		}
		if want != "" {
			d := assert.Must(askParameters(t.Context(), f.env, options[0], "a"))(t)
			assert.Equal(t, config.FormatCredential(d), "{name: a, profile: "+want+"}")
		}
	}
}

func TestGatewayFromClaudeCodesSettingsIsSavedWithItsBackend(t *testing.T) {
	for _, host := range []string{"llm.corp.internal", "llm.corp.local:8443"} {
		f := newFixture(t)
		f.writeFile(".claude/settings.json", `{"env": {"TIMEOUT": 5, "ANTHROPIC_BASE_URL": "https://`+host+`/team", "ANTHROPIC_AUTH_TOKEN": "`+realKey+`"}}`)
		f.startServer("")
		shown, err := f.talk(f.find(builtinAgent("claude")), menuPrompt, "1\n", yesPrompt, "n\n")
		assert.Contains(t, shown, "as in your environment: "+host+", a copy of ANTHROPIC_AUTH_TOKEN from ")
		assert.ErrorContains(t, err, config.FormatBackend(host), "upstream.backends")
		f.wantNothingSaved()

		_, err = f.talk(f.find(builtinAgent("claude")), menuPrompt, "1\n", yesPrompt, "y\n")
		assert.NoError(t, err)
		f.wantCredentials("claude claude-gateway ok")
		assert.Equal(t, f.found.Hosts, []string{host})
		assert.Contains(t, f.configText(), config.FormatBackend(host))
	}
}

func TestVariableThatServeLacksIsCopiedOnlyWithAYes(t *testing.T) {
	for answer, health := range map[string]string{"n\n": "failed", "y\n": "ok"} {
		f := newFixture(t)
		f.setVariables("AWS_BEARER_TOKEN_BEDROCK=" + realKey)
		f.startServer("")
		_, err := f.talk(f.find(builtinAgent("claude")), menuPrompt, "1\n", "like us-east-1: ", "Ireland\neu-west-1\n", yesPrompt, answer)
		assert.Equal(t, err == nil, health == "ok")
		f.wantCredentials("claude claude-bedrock " + health)
		assert.Equal(t, strings.Contains(f.configText(), "env: AWS_BEARER_TOKEN_BEDROCK"), health == "failed")
	}
}

func TestGatewayIsAskedForAndABadURLIsNotShown(t *testing.T) {
	f := newFixture(t)
	f.setVariables("OPENAI_BASE_URL=https://llm.example.com/v1?key=" + realKey)
	f.startServer("")
	codex := builtinAgent("codex")
	shown, err := f.talk(f.find(codex), menuPrompt, "1\n", "like https://llm.example.com/v1: ", "https://llm.internal/v1\n", yesPrompt, "y\n", pastePrompt, "\x03")
	assert.Contains(t, shown, "in your environment cannot be used: base_url")
	assert.ErrorContains(t, err, "interrupted")
	f.wantNothingSaved()

	shown, err = f.talk(f.find(codex), menuPrompt, "3\n", menuPrompt, "2\n", "/openai/v1: ", "http://acme.example.com\nhttps://acme.example.com/openai/v1\n", pastePrompt, realKey+"\r")
	assert.NoError(t, err)
	assert.Contains(t, shown, "2  Use Azure OpenAI", "must start with https://", "If acme.example.com has a private address")
	assert.Contains(t, f.configText(), `base_url: "https://acme.example.com/openai/v1"`, "header: api-key", "codex-api-key-acme.example.com.secret")
}

func TestAnAgentWithManyProfilesReplacesNoOtherProvidersCredential(t *testing.T) {
	f := newFixture(t)
	f.install("gh", "echo "+realKey)
	f.writeFile(strings.TrimPrefix(f.configFile, f.home), "credentials: [{name: claude, profile: claude-api-key, file: gone}]")
	f.startServer("")
	own := agent.Definition{Name: "own", Profiles: agent.Profiles{{Name: "copilot"}, {Name: "claude-api-key"}}}
	_, err := f.runWizard(own, "2", "")
	assert.NoError(t, err)
	f.wantCredentials("copilot copilot ok", "claude claude-api-key failed")
}

func TestSavingKeepsTheGatewayOfAKeyInServesEnvironment(t *testing.T) {
	for shell, want := range map[string][]string{
		"https://llm.example.com/v1": {"claude claude-api-key ok", "codex codex-api-key ok"},
		"":                           {"claude claude-api-key ok"},
	} {
		f := newFixture(t)
		t.Setenv("OPENAI_API_KEY", realKey)
		t.Setenv("OPENAI_BASE_URL", "https://llm.example.com/v1")
		f.startServer("")
		t.Setenv("OPENAI_BASE_URL", shell)
		shown, err := f.runWizard(builtinAgent("claude"), "1", realKey+"\r")
		assert.NoError(t, err)
		f.wantCredentials(want...)
		assert.Contains(t, shown+f.configText(), "base_url")
	}
}
