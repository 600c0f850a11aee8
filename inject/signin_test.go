package inject_test

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const (
	refreshToken   = "made-up-refresh-token"
	claudeMessages = "POST api.anthropic.com/v1/messages"
	codexResponses = "POST chatgpt.com/backend-api/codex/responses"
	bearer         = "Authorization: Bearer {}"
)

var tomorrow = time.Now().Add(24 * time.Hour).Truncate(time.Second)

func jwt(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".made-up-signature"
}

func claudeSignIn(token string, expires time.Time) string {
	return fmt.Sprintf("{\n  \"claudeAiOauth\": {\"accessToken\": %q, \"refreshToken\": %q, \"expiresAt\": %d}\n}", token, refreshToken, expires.UnixMilli())
}

func codexSignIn(token, account string) string {
	id := jwt(`{"email":"user@example.com","https://api.openai.com/auth":{"chatgpt_plan_type":"business"}}`)
	return fmt.Sprintf(`{"OPENAI_API_KEY":null,"tokens":{"id_token":%q,"access_token":%q,"refresh_token":%q,"account_id":%q}}`, id, token, refreshToken, account)
}

func TestEachKindOfSignInGivesItsTokenAndNoMore(t *testing.T) {
	token := jwt(fmt.Sprintf(`{"exp":%d,"https://api.openai.com/auth":{"chatgpt_account_id":"from-token"}}`, tomorrow.Unix()))
	for _, c := range []struct {
		definition       inject.Definition
		content, request string
		token, account   string
		expires          time.Time
	}{
		{oauth, claudeSignIn(realKey, tomorrow), claudeMessages, realKey, "", tomorrow},
		{oauth, "\uFEFF" + strings.ReplaceAll(claudeSignIn(realKey, tomorrow), "\n", "\r\n"), claudeMessages, realKey, "", tomorrow},
		{oauth, `{"claudeAiOauth":{"accessToken":"` + realKey + `","expiresAt":null}}`, claudeMessages, realKey, "", time.Time{}},
		{oauth, fmt.Sprintf("%x\n", claudeSignIn(realKey, tomorrow)), claudeMessages, realKey, "", tomorrow},
		{oauth, "\xff\xfea\x00b\x00\r\x00\n\x00", claudeMessages, "ab", "", time.Time{}},
		{oauth, "\uFEFF" + realKey + "\n", claudeMessages, realKey, "", time.Time{}},
		{codex, `{"OPENAI_API_KEY":"` + realKey + `","tokens":null}`, "POST api.openai.com/v1/responses", realKey, "", time.Time{}},
		{chatGPT, codexSignIn(token, "from-file"), codexResponses, token, "from-file", tomorrow},
		{chatGPT, token, codexResponses, token, "from-token", tomorrow},
		{chatGPT, codexSignIn(realKey, "a\r\nX-Evil: 1"), codexResponses, realKey, "", time.Time{}},
	} {
		key := load(t, c.definition, c.content)
		headers := []string{bearer}
		want := headerOf("", "Authorization: Bearer "+c.token, "Accept-Encoding: identity")
		if c.definition.Profile == chatGPT.Profile {
			headers = append(headers, "ChatGPT-Account-ID: theirs", "Chatgpt_account_id: theirs")
		}
		if c.account != "" {
			want.Set("ChatGPT-Account-ID", c.account)
		}
		if got := sent(t, key, c.request, headers...).Header; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s sent %v, want %v", c.content, got, want)
		}
		if got := key.Credential.Status(t.Context()); got.Health != inject.Healthy || !got.Expires.Equal(c.expires) {
			t.Errorf("%s is %+v, want it to expire at %s", c.content, got, c.expires)
		}
	}
}

func TestASignInOfAnotherKindIsNeverSentWhole(t *testing.T) {
	for _, c := range []struct {
		definition    inject.Definition
		content, want string
	}{
		{claude, strings.ReplaceAll(claudeSignIn(realKey, tomorrow), "\n", ""), "a sign-in for the profile claude-oauth"},
		{search, codexSignIn(realKey, "a"), "a sign-in for the profile codex-chatgpt"},
		{codex, codexSignIn(realKey, "a"), "a sign-in for the profile codex-chatgpt"},
		{search, `{"token":"` + realKey + `"}`, "give the credential alone"},
		{oauth, "[" + codexSignIn(realKey, "a") + "]", "inside something else"},
		{oauth, strconv.Quote(claudeSignIn(realKey, tomorrow)), "inside something else"},
		{search, "password: " + codexSignIn(realKey, "a"), "inside something else"},
		{claude, "ANTHROPIC_API_KEY=" + realKey, "the token alone"},
		{codex, `"` + realKey + `"`, "the token alone"},
		{oauth, `{"mcpOAuth":{}}`, "no token in claudeAiOauth.accessToken"},
		{oauth, claudeSignIn(realKey, tomorrow)[:70], "not complete"},
		{chatGPT, codexSignIn(string(inject.NewStandIn()), "a"), "holds a stand-in"},
	} {
		c.definition.Source.File = fileWith(t, c.content)
		_, err := inject.Load(t.Context(), c.definition)
		if testnet.WantError(t, err, c.want); strings.Contains(fmt.Sprint(err), "made-up") {
			t.Errorf("the error shows the content: %v", err)
		}
	}
}

func TestFindSignIn(t *testing.T) {
	ours := inject.Keyring{load(t, chatGPT, codexSignIn(realKey, "a"))}.Files(t.Context())[".codex/auth.json"]
	for _, c := range []struct {
		name, content string
		real          bool
	}{
		{".claude/.credentials.json", claudeSignIn(realKey, time.Time{}), true},
		{".claude.json", `{"primaryApiKey":"made-up"}`, true},
		{".claude.json", `{"oauthAccount":{"accountUuid":"made-up"}}`, true},
		{".codex/auth.json", `{"OPENAI_API_KEY":"made-up"}`, true},
		{".codex/auth.json", codexSignIn(string(inject.NewStandIn()), "a"), true}, // the refresh token is real
		{"auth.json", `{"OPENAI_API_KEY":"made-up"}`, true},                       // the folder is the agent's own
		{"settings.json", "// another program's", false},
		{".codex/auth.json", ours, false},
		{".codex/auth.json", "", false},
		{".claude/.credentials.json", `{"mcpOAuth":{}}`, false},
		{".claude.json", `{"numStartups":3}`, false},
	} {
		got := testnet.Must(inject.FindSignIn(fstest.MapFS{c.name: {Data: []byte(c.content)}}))(t)
		if (got == c.name) != c.real {
			t.Errorf("%s with %s: found %q", c.name, c.content, got)
		}
	}
	_, err := inject.FindSignIn(fstest.MapFS{".codex/auth.json": {Data: []byte(`{"tokens":{"acc`)}})
	testnet.WantError(t, err, ".codex/auth.json", "may hold a real sign-in")
}
