package inject_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestEnvAndFilesHoldOnlyStandIns(t *testing.T) {
	keyring := inject.Keyring{fileKey(t, claudeAPIKey, realKey), fileKey(t, codexAPIKey, realKey), fileKey(t, searchAPI, realKey), fileKey(t, claudeAPIKey, realKey), fileKey(t, claudeOAuth, realKey)}
	standIn := func(i int) string { return string(keyring[i].StandIn) }
	env := keyring.Env()
	maps.DeleteFunc(env, func(name, value string) bool { return strings.Contains(name, "_DISABLE_") && value == "1" })
	want := map[string]string{
		"ANTHROPIC_API_KEY": standIn(0), "OPENAI_API_KEY": standIn(1), "CODEX_API_KEY": standIn(1), "SEARCH_TOKEN": standIn(2), "CLAUDE_CODE_OAUTH_TOKEN": standIn(4),
	}
	if diff := cmp.Diff(want, env); diff != "" {
		t.Errorf("Env (-want +got):\n%s", diff)
	}
	files := keyring.Files(t.Context())
	assert.Contains(t, files[".codex/auth.json"], `"OPENAI_API_KEY": "`+standIn(1)+`"`)
	assert.Contains(t, files[".claude.json"], `["`+standIn(0)[len(standIn(0))-20:]+`"]`)
	if !strings.HasPrefix(standIn(0), "sandstile_") || standIn(0) == standIn(3) {
		t.Errorf("stand-ins %q and %q must be recognisable and differ", standIn(0), standIn(3))
	}
}

func TestFilesOfEveryProfileAreWellFormed(t *testing.T) {
	for _, definition := range []inject.Definition{claudeAPIKey, claudeOAuth, codexAPIKey, codexChatGPT} {
		files := inject.Keyring{fileKey(t, definition, realKey)}.Files(t.Context())
		for name, content := range files {
			if strings.HasSuffix(name, ".json") && !json.Valid([]byte(content)) || strings.Contains(content, realKey) {
				t.Errorf("%s has %s: %s", definition.Profile, name, content)
			}
		}
		if len(files) == 0 {
			t.Errorf("%s has no files", definition.Profile)
		}
	}
}

func TestCodexAuthFileHasAccountAndPlanButNoRealToken(t *testing.T) {
	key := fileKey(t, codexChatGPT, codexSignIn(realKey, "first"))
	writeSource(t, key, codexSignIn(realKey, "second"))
	content := inject.Keyring{key}.Files(t.Context())[".codex/auth.json"]

	var auth struct{ Tokens map[string]string }
	assert.NoError(t, json.Unmarshal([]byte(content), &auth))
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"https://api.openai.com/auth":{"chatgpt_plan_type":"business"}}`))
	want := map[string]string{"access_token": string(key.StandIn), "refresh_token": "", "account_id": "second", "id_token": "e30." + claims + ".x"}
	if diff := cmp.Diff(want, auth.Tokens); diff != "" {
		t.Errorf("tokens (-want +got):\n%s", diff)
	}
}

func TestClaudeEnvHasTheCurrentPlan(t *testing.T) {
	key := fileKey(t, claudeOAuth, realKey)
	for signIn, want := range map[string]string{
		`"subscriptionType":"max","rateLimitTier":"max_20x"`: "max max_20x",
		`"subscriptionType":"pro"`:                           "pro",
		`"subscriptionType":null`:                            "",
		`"subscriptionType":"$(x)"`:                          "",
	} {
		writeSource(t, key, `{"claudeAiOauth":{"accessToken":"`+realKey+`",`+signIn+`}}`)
		keyring := inject.Keyring{key}
		keyring.Files(t.Context())
		var got []string
		for _, name := range []string{"CLAUDE_CODE_SUBSCRIPTION_TYPE", "CLAUDE_CODE_RATE_LIMIT_TIER"} {
			if value, isSet := keyring.Env()[name]; isSet {
				got = append(got, value)
			}
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s gave %q, want %q", signIn, got, want)
		}
	}
}

func TestVariablesListsWhatCouldHoldOrOverrideTheCredential(t *testing.T) {
	t.Setenv("MY_TOKEN", realKey)
	d := claudeOAuth
	d.Source.Env, d.StandInEnv = "MY_TOKEN", "OTHER"
	got := loadKey(t, d).Credential.Variables()
	if want := []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "MY_TOKEN", "OTHER"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if env := fmt.Sprint(inject.Keyring{fileKey(t, claudeOAuth, realKey)}.Env()); strings.Contains(env, "OTHER") {
		t.Errorf("one credential's stand_in_env changed the profile: %s", env)
	}
}
