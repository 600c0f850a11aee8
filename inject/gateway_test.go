package inject_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// toolsOfPost returns the provider tools that a POST of a web search request asks for, or nil if it is not read.
func toolsOfPost(t *testing.T, key inject.Key, hostAndPath string) []string {
	t.Helper()
	req := newRead(t, "POST "+hostAndPath)
	req.Read, req.HasBody, req.Header = false, true, parseHeaders(key.StandIn, bearerHeader)
	swap := assert.Must(inject.Keyring{key}.Check(t.Context(), req))(t)
	if !swap.CarriesModelRequests() {
		return nil
	}
	return assert.Must(swap.ReadModelRequest(t.Context(), strings.NewReader(`{"tools":[{"type":"web_search_20250305"}]}`), req.Header))(t).Tools
}

func TestBaseURLMovesAProfileToAGateway(t *testing.T) {
	const base = "https://llm.example.com:8443/anthropic"
	for profile, header := range map[string]string{"claude-api-key": "X-Api-Key", "claude-gateway": "Authorization"} {
		key := fileKey(t, inject.Definition{Name: "gateway", Profile: profile, BaseURL: base + "/"}, realKey)
		keyring := inject.Keyring{key}
		assert.Contains(t, applySwap(t, key, "POST llm.example.com:8443/anthropic/v1/messages", bearerHeader, "X-Api-Key: {}").Header.Get(header), realKey)
		assert.Equal(t, toolsOfPost(t, key, "llm.example.com:8443/anthropic/v1/messages"), []string{"web_search"})
		assert.Equal(t, keyring.Env()["ANTHROPIC_BASE_URL"], base)
		assert.Equal(t, fmt.Sprint(key.Credential.Destinations()), "[llm.example.com:8443]")

		// The gateway's key never goes to the provider, although Claude Code still asks it about web pages.
		assert.Equal(t, mustSwap(t, key, "GET api.anthropic.com/api/web/domain_info").Credential(), "")
		for _, request := range []string{claudeMessages, "GET api.anthropic.com/api/claude_code/settings", "POST llm.example.com:8443/v1/messages"} {
			_, err := checkRequest(t, keyring, request, bearerHeader)
			assert.ErrorContains(t, err, "not listed")
		}
	}

	azure := inject.Definition{Name: "azure", Profile: "codex-api-key", BaseURL: "https://acme.example.com/openai/v1", Header: "api-key"}
	sent := applySwap(t, fileKey(t, azure, realKey), "POST acme.example.com/openai/v1/responses", bearerHeader).Header
	assert.Equal(t, []string{sent.Get("Api-Key"), sent.Get("Authorization")}, []string{realKey, ""})
}

func TestALaterGatewayDoesNotRedirectTheFirstCredential(t *testing.T) {
	for _, profile := range []string{"claude-api-key", "codex-api-key"} {
		env := inject.Keyring{
			fileKey(t, inject.Definition{Name: "direct", Profile: profile}, realKey),
			fileKey(t, inject.Definition{Name: "gateway", Profile: profile, BaseURL: "https://llm.example.com"}, realKey),
		}.Env()
		assert.Equal(t, env["ANTHROPIC_BASE_URL"]+env["OPENAI_BASE_URL"], "")
	}
}

func TestAPIMakesEveryBodyAModelRequest(t *testing.T) {
	d := inject.Definition{Name: "own", Host: "llm.example.com", Header: "X-Token", Routes: []string{"llm.example.com/*"}}
	assert.Equal(t, toolsOfPost(t, fileKey(t, d, realKey), "llm.example.com/ask"), nil)
	d.API = "anthropic"
	key := fileKey(t, d, realKey)
	assert.Equal(t, toolsOfPost(t, key, "llm.example.com/ask"), []string{"web_search"})
	_, err := checkRequest(t, inject.Keyring{key}, "POST llm.example.com/ask")
	assert.ErrorContains(t, err, "the request has none")
}

func TestValidateExplainsBadParameters(t *testing.T) {
	for want, d := range map[string]inject.Definition{
		"claude-gateway needs base_url": {Profile: "claude-gateway"},
		"base_url is only for these":    {Profile: "claude-oauth", BaseURL: "https://llm.example.com"},
		"must start with https://":      {Profile: "claude-gateway", BaseURL: "http://llm.example.com"},
		"with no user, query":           {Profile: "claude-gateway", BaseURL: "https://llm.example.com/?key=" + realKey},
		"leave out the final /v1,":      {Profile: "claude-gateway", BaseURL: "https://llm.example.com/api/v1/"},
		"the final /responses":          {Profile: "codex-api-key", BaseURL: "https://llm.example.com/v1/responses"},
		"under upstream.backends":       {Profile: "claude-gateway", BaseURL: "https://10.20.0.5"},
		"loopback":                      {Profile: "claude-gateway", BaseURL: "https://127.0.0.1:4000"},
		"sets host, header":             {Profile: "claude-api-key", Header: "X-Token"},
		`api: unknown format "cohere"`:  {Host: "a.example.com", Header: "X-Token", Routes: []string{"a.example.com"}, API: "cohere"},
		"renew is only for":             {Profile: "claude-api-key", Source: inject.Source{Renew: []string{"true"}}},
	} {
		d.Name, d.Source.File = "test", "key"
		err := d.Validate()
		assert.ErrorContains(t, err, want)
		if strings.Contains(fmt.Sprint(err), realKey) {
			t.Errorf("the error shows the key: %v", err)
		}
	}
}

func TestCodexKeyServesRegionalHosts(t *testing.T) {
	key := fileKey(t, codexAPIKey, realKey)
	assert.Equal(t, toolsOfPost(t, key, "eu.api.openai.com/v1/responses"), []string{"web_search"})
	_, err := checkRequest(t, inject.Keyring{key}, "POST eu.api.openai.com/v1/files", bearerHeader)
	assert.ErrorContains(t, err, "not listed")
}

func TestWorkspaceOriginIsLearntOnlyWithinOpenAIsDomains(t *testing.T) {
	const body = `{"accounts":[{"name":"\"workspace_backend_origin\":\"https://named.chatgpt.com\"","workspace_backend_origin":"https://gov.chatgpt.com"},
		{"workspace_backend_origin":"https://notchatgpt.com"},{"workspace_backend_origin":"http://plain.chatgpt.com"},{"workspace_backend_origin":"https://port.chatgpt.com:8443"}]}`
	key := fileKey(t, codexChatGPT, codexSignIn(jwt(fmt.Sprintf(`{"exp":%d}`, tomorrow.Unix())), "account-1"))
	served := func() (hosts []string) {
		for _, name := range []string{"gov.chatgpt.com", "named.chatgpt.com", "notchatgpt.com", "plain.chatgpt.com", "port.chatgpt.com"} {
			if (inject.Keyring{key}).ClaimsHost(assert.Must(allowlist.ParseHost(name))(t)) {
				hosts = append(hosts, name)
			}
		}
		return hosts
	}
	answer := func(request string) {
		res := newResponse(strings.NewReader(body))
		defer res.Body.Close()
		assert.NoError(t, mustSwap(t, key, request, bearerHeader).MaskReply(res))
		assert.Equal(t, string(assert.Must(io.ReadAll(res.Body))(t)), body)
	}
	answer("GET chatgpt.com/backend-api/wham/usage")
	assert.Equal(t, served(), nil)
	answer("GET chatgpt.com/backend-api/wham/accounts/check")
	assert.Equal(t, served(), []string{"gov.chatgpt.com"})

	assert.Equal(t, toolsOfPost(t, key, "gov.chatgpt.com/backend-api/codex/responses"), []string{"web_search"})
	assert.Equal(t, applySwap(t, key, http.MethodPost+" gov.chatgpt.com/backend-api/codex/responses", bearerHeader).Host, "gov.chatgpt.com")
	_, err := checkRequest(t, inject.Keyring{key}, "POST gov.chatgpt.com/backend-api/accounts/switch-workspace-token", bearerHeader)
	assert.ErrorContains(t, err, "hands out a real credential")
}
