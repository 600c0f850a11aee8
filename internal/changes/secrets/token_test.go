package secrets

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
)

func TestFindTokenIgnoresStandInsAndPlaceholders(t *testing.T) {
	madeUp := strings.Repeat("madeUp0", 6)
	madeUpGitHub := "ghp_" + madeUp
	const hex = "0123456789abcdef0123456789abcdef01234567"
	standIn := inject.StandInPrefix + "abcdefghijklmnopqrstuv2345"
	jwt := func(claims, signature string) string {
		return "eyJhbGciOiJSUzI1NiJ9." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + signature
	}
	login := func(password string) string {
		return "extraheader = AUTHORIZATION: basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+password))
	}
	for want, texts := range map[Kind][]string{
		anthropicToken: {"sk-ant-api03-" + madeUp, "Bearer sk-ant-oat01-" + madeUp, "export ANTHROPIC_AUTH_TOKEN='" + hex + "'", `"CLAUDE_CODE_OAUTH_TOKEN": "` + hex},
		openAIToken:    {"sk-proj-" + madeUp, "key=sk-" + madeUp, "CODEX_API_KEY=" + hex, jwt(`{"aud":["https://api.openai.com/v1"]}`, madeUp)},
		gitHubToken: {
			madeUpGitHub, "ghs_" + madeUp, "github_pat_" + madeUp, "GH_ENTERPRISE_TOKEN=" + hex, "oauth_token: " + hex, login("ghs_" + madeUp),
			"https://me:" + hex + "@github.com", "https://" + hex + ":x-oauth-basic@github.com/a/b", "machine api.github.com\n login me\n password " + hex,
			"GITHUB_TOKEN=" + standIn + "\nGITHUB_TOKEN=" + hex, "gho_" + standIn + "." + madeUpGitHub, madeUpGitHub + "_" + standIn,
		},
		NoToken: {
			"COPILOT_GITHUB_TOKEN=gho_" + standIn, "It is gho_" + standIn + ".", login("gho_" + standIn),
			"ANTHROPIC_API_KEY=" + standIn, "OPENAI_API_KEY=", "OPENAI_API_KEY=your_api_key_goes_here", "GITHUB_TOKEN=${{ secrets.GITHUB_TOKEN }}",
			"sk-ant-...", "task-" + hex, "GITHUB_SHA=" + hex, "git@github.com:a/b", "https://me:" + hex + "@example.com", "SANDSTILE_ADMIN_TOKEN=",
			"https://x:" + standIn + "@github.com", login(standIn), jwt(`{"https://api.openai.com/auth":{}}`, "x"), jwt(`{"iss":"kubernetes"}`, madeUp),
		},
	} {
		for _, text := range texts {
			if got := FindToken(text); got != want {
				t.Errorf("%q: got %q, want %q", text, got, want)
			}
		}
	}
}
