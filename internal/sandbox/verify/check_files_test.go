//go:build linux

package verify

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestFilesCheckFindsTokens(t *testing.T) {
	with := func(name, content string) func(*fakeSandbox) {
		return func(s *fakeSandbox) { s.appendFile(name, content) }
	}
	cases := map[string]checkCase{
		"a sign-in":        {with("/home/agent/.claude/.credentials.json", `{"claudeAiOauth":{"refreshToken":"short"}}`), Open, "real sign-in"},
		"a broken sign-in": {with("/home/agent/.codex/auth.json", `{"tokens":`), Unknown, "/home/agent/.codex/auth.json"},
		"a moved sign-in": {func(s *fakeSandbox) {
			s.appendFile("/c/auth.json", `{"OPENAI_API_KEY":"short"}`)
			s.setenv("CODEX_HOME=/c")
		}, Open, "/c/auth.json"},
		"a mounted file":                      {func(s *fakeSandbox) { s.appendFile("/key", fakeGitHubToken); s.mount("/x", "/key") }, Open, "/key holds"},
		"a mounted folder":                    {func(s *fakeSandbox) { s.appendFile("/[m]/.env", fakeGitHubToken); s.mount("/x", "/[m]") }, Open, "/[m]/.env"},
		"the state folder":                    {func(s *fakeSandbox) { s.appendFile("/state/admin-token", fakeToken); s.mount("/x", "/state") }, Open, "admin token"},
		"the admin secret":                    {with("/run/secrets/admin_token", fakeToken), Open, "admin token"},
		"the admin secret under another name": {func(s *fakeSandbox) { s.appendFile("/t", fakeToken); s.mount("/x/secrets/admin_token", "/t") }, Open, "admin token"},
		"the admin secret in a clone":         {with("/workspace/deploy/compose/secrets/admin_token", fakeToken), Open, "admin token"},
		"too large":                           {with("/home/agent/.env", strings.Repeat(" ", maxFileSize+1)), Unknown, "larger than"},
		"no /proc":                            {func(s *fakeSandbox) { s.remove("/proc") }, Unknown, "the mounts"},

		"a stand-in": {with("/home/agent/.codex/auth.json", `{"OPENAI_API_KEY":"`+string(inject.NewStandIn())+`"}`), OK, ""},
		"a template": {with("/src/project/.env.example", fakeGitHubToken), OK, ""},
		"a pipe": {func(s *fakeSandbox) {
			assert.NoError(s.t, syscall.Mkfifo(s.realPath("/home/agent/.claude.json"), 0o600))
		}, OK, ""},
		"a loop": {func(s *fakeSandbox) { assert.NoError(s.t, os.Symlink(".netrc", s.realPath("/home/agent/.netrc"))) }, OK, ""},
	}
	for _, name := range []string{
		"/home/agent/.git-credentials", "/home/other/.config/gh/hosts.yml", "/root/.netrc", "/src/project/.git/config",
		"/src/project/part/.env.local", "/repos/app/.env", "/run/secrets/key", "/etc/gitconfig",
	} {
		cases[name] = checkCase{with(name, fakeGitHubToken), Open, name + " holds a GitHub token."}
	}
	runCases(t, Files, cases)
}
