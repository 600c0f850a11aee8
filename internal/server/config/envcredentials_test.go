package config

import (
	"os"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// TestMain keeps a developer's own keys and gateways out of the tests.
func TestMain(m *testing.M) {
	for _, c := range envCredentials {
		_ = os.Unsetenv(c.variable)
		_ = os.Unsetenv(c.gatewayVariable)
	}
	m.Run()
}

func TestAKeyFromTheEnvironmentGoesOnlyToItsGateway(t *testing.T) {
	const key, backend = "ANTHROPIC_API_KEY=k ", "upstream: {backends: [{host: llm.internal, url: https://llm.internal}]}"
	for _, test := range []struct{ variables, file, want, warning string }{
		{variables: key + "ANTHROPIC_BASE_URL=https://llm.example.com/", want: "claude-api-key https://llm.example.com"},
		{variables: key + "ANTHROPIC_AUTH_TOKEN=t ANTHROPIC_BASE_URL=https://llm.example.com", want: "claude-gateway https://llm.example.com"},
		{variables: key + "ANTHROPIC_AUTH_TOKEN=t", want: "claude-api-key"},
		{variables: key + "ANTHROPIC_BASE_URL=https://api.anthropic.com/", want: "claude-api-key"},
		{variables: "OPENAI_API_KEY=k OPENAI_BASE_URL=https://llm.example.com/v1", want: "codex-api-key https://llm.example.com/v1"},
		{variables: "GEMINI_API_KEY=k GOOGLE_GEMINI_BASE_URL=https://llm.example.com", want: "gemini-api-key https://llm.example.com"},
		{variables: "COPILOT_GITHUB_TOKEN=k", want: "copilot"},
		{variables: "GH_TOKEN=k GITHUB_TOKEN=k AWS_BEARER_TOKEN_BEDROCK=k CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=us-east-1"},
		{variables: key + "ANTHROPIC_BASE_URL=http://localhost:4000", warning: "ANTHROPIC_API_KEY is not used, because of the gateway in ANTHROPIC_BASE_URL"},
		{variables: key + "ANTHROPIC_BASE_URL=https://u:hunter2@llm.example.com", warning: "with no user"},
		{variables: key + "ANTHROPIC_BASE_URL=https://llm.internal", warning: "upstream.backends"},
		{variables: key + "ANTHROPIC_BASE_URL=https://llm.internal", file: backend, want: "claude-api-key https://llm.internal"},
		{variables: key + "ANTHROPIC_BASE_URL=http://localhost:4000", file: "credentials: []"},
		{variables: "OPENAI_API_KEY=k OPENAI_BASE_URL=https://llm.example.com CODEX_API_KEY=" + string(inject.NewStandIn()), warning: "`sandstile env`"},
	} {
		t.Run(test.variables, func(t *testing.T) {
			path := newConfigFile(t, test.file)
			if test.file == "" {
				path = ""
				t.Setenv("XDG_CONFIG_HOME", t.TempDir())
			}
			for variable := range strings.FieldsSeq(test.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			c := assert.Must(Load(path))(t)
			var got []string
			for _, d := range c.Credentials {
				got = append(got, strings.TrimSpace(d.Profile+" "+d.BaseURL))
			}
			assert.Equal(t, strings.Join(got, ", "), test.want)
			warnings := strings.Join(c.Warnings, "\n")
			if !strings.Contains(warnings, test.warning) || test.warning == "" && warnings != "" || strings.Contains(warnings, "hunter2") {
				t.Errorf("got the warnings %q, want %q", warnings, test.warning)
			}
		})
	}
}
