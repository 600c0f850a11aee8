package inject_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestSignInGivesOnlyItsTokenAccountAndExpiry(t *testing.T) {
	token := jwt(fmt.Sprintf(`{"exp":%d,"https://api.openai.com/auth":{"chatgpt_account_id":"from-token"}}`, tomorrow.Unix()))
	for _, test := range []struct {
		definition       inject.Definition
		content, request string
		token, account   string
		expires          time.Time
	}{
		{claudeOAuth, claudeSignIn(realKey, tomorrow), claudeMessages, realKey, "", tomorrow},
		{claudeOAuth, "\uFEFF" + strings.ReplaceAll(claudeSignIn(realKey, tomorrow), "\n", "\r\n"), claudeMessages, realKey, "", tomorrow},
		{claudeOAuth, `{"claudeAiOauth":{"accessToken":"` + realKey + `","expiresAt":null}}`, claudeMessages, realKey, "", time.Time{}},
		{claudeOAuth, fmt.Sprintf("%x\n", claudeSignIn(realKey, tomorrow)), claudeMessages, realKey, "", tomorrow},
		{claudeOAuth, "\xff\xfea\x00b\x00\r\x00\n\x00", claudeMessages, "ab", "", time.Time{}},
		{claudeOAuth, "\uFEFF" + realKey + "\n", claudeMessages, realKey, "", time.Time{}},
		{codexAPIKey, `{"OPENAI_API_KEY":"` + realKey + `","tokens":null}`, "POST api.openai.com/v1/responses", realKey, "", time.Time{}},
		{codexChatGPT, codexSignIn(token, "from-file"), codexResponses, token, "from-file", tomorrow},
		{codexChatGPT, token, codexResponses, token, "from-token", tomorrow},
		{codexChatGPT, codexSignIn(realKey, "a\r\nX-Evil: 1"), codexResponses, realKey, "", time.Time{}},
	} {
		key := fileKey(t, test.definition, test.content)
		headers := []string{bearerHeader}
		want := parseHeaders("", "Authorization: Bearer "+test.token, "Accept-Encoding: identity")
		if test.definition.Profile == codexChatGPT.Profile {
			headers = append(headers, "ChatGPT-Account-ID: theirs", "Chatgpt_account_id: theirs")
		}
		if test.account != "" {
			want.Set("ChatGPT-Account-ID", test.account)
		}
		if got := applySwap(t, key, test.request, headers...).Header; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s sent %v, want %v", test.content, got, want)
		}
		if got := key.Credential.Status(t.Context()); got.Health != inject.Healthy || !got.Expires.Equal(test.expires) {
			t.Errorf("%s is %+v, want it to expire at %s", test.content, got, test.expires)
		}
	}
}

func TestSignInOfTheWrongKindIsRefused(t *testing.T) {
	for _, test := range []struct {
		definition    inject.Definition
		content, want string
	}{
		{claudeAPIKey, strings.ReplaceAll(claudeSignIn(realKey, tomorrow), "\n", ""), "a sign-in for the profile claude-oauth"},
		{searchAPI, codexSignIn(realKey, "a"), "a sign-in for the profile codex-chatgpt"},
		{codexAPIKey, codexSignIn(realKey, "a"), "a sign-in for the profile codex-chatgpt"},
		{searchAPI, `{"token":"` + realKey + `"}`, "give the credential alone"},
		{claudeOAuth, "[" + codexSignIn(realKey, "a") + "]", "inside something else"},
		{claudeOAuth, strconv.Quote(claudeSignIn(realKey, tomorrow)), "inside something else"},
		{searchAPI, "password: " + codexSignIn(realKey, "a"), "inside something else"},
		{claudeAPIKey, "ANTHROPIC_API_KEY=" + realKey, "the token alone"},
		{codexAPIKey, `"` + realKey + `"`, "the token alone"},
		{claudeOAuth, `{"mcpOAuth":{}}`, "no token in claudeAiOauth.accessToken"},
		{claudeOAuth, claudeSignIn(realKey, tomorrow)[:70], "not complete"},
		{codexChatGPT, codexSignIn(string(inject.NewStandIn()), "a"), "holds a stand-in"},
	} {
		test.definition.Source.File = writeTempFile(t, test.content)
		_, err := inject.Load(t.Context(), test.definition)
		assert.ErrorContains(t, err, test.want)
		if strings.Contains(fmt.Sprint(err), "made-up") {
			t.Errorf("the error shows the content: %v", err)
		}
	}
}

func TestFindSignInDetectsOnlyRealCredentials(t *testing.T) {
	sandboxAuthFile := inject.Keyring{fileKey(t, codexChatGPT, codexSignIn(realKey, "a"))}.Files(t.Context())[".codex/auth.json"]
	for _, test := range []struct {
		name, content string
		isReal        bool
	}{
		{".claude/.credentials.json", claudeSignIn(realKey, time.Time{}), true},
		{".claude.json", `{"primaryApiKey":"made-up"}`, true},
		{".claude.json", `{"oauthAccount":{"accountUuid":"made-up"}}`, true},
		{".codex/auth.json", `{"OPENAI_API_KEY":"made-up"}`, true},
		{".codex/auth.json", codexSignIn(string(inject.NewStandIn()), "a"), true}, // The refresh token is real.
		{"auth.json", `{"OPENAI_API_KEY":"made-up"}`, true},                       // This is the agent's own directory.
		{"settings.json", "// another program's", false},
		{".codex/auth.json", sandboxAuthFile, false},
		{".codex/auth.json", "", false},
		{".claude/.credentials.json", `{"mcpOAuth":{}}`, false},
		{".claude.json", `{"numStartups":3}`, false},
	} {
		got := assert.Must(inject.FindSignIn(fstest.MapFS{test.name: {Data: []byte(test.content)}}))(t)
		if (got == test.name) != test.isReal {
			t.Errorf("%s with %s: found %q", test.name, test.content, got)
		}
	}
	_, err := inject.FindSignIn(fstest.MapFS{".codex/auth.json": {Data: []byte(`{"tokens":{"acc`)}})
	assert.ErrorContains(t, err, ".codex/auth.json", "may hold a real sign-in")
}
