package home_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	auth     = ".codex/auth.json"
	settings = ".codex/config.toml"
	claude   = ".claude.json"
	ca       = ".sandstile/ca.pem"
)

type files = map[string]string

var sessionFiles = files{
	auth:     `{"OPENAI_API_KEY":"sandstile_new"}`,
	settings: "update = false\n\n[analytics]\nenabled = false\n\n[features]\napps = false\nplugins = false\n",
	claude:   `{"onboarded":true,"keys":{"approved":["new"]}}`,
	ca:       "a certificate",
}

func newFolder(t *testing.T, initial files) string {
	dir := t.TempDir()
	for name, content := range initial {
		assert.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		assert.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func TestWriteCreatesFolderAndReplacesPreviousSession(t *testing.T) {
	for _, dir := range []string{filepath.Join(t.TempDir(), "a", "b"), newFolder(t, files{auth: `{"OPENAI_API_KEY":"sandstile_old"}`, ca: "old", claude: "\n"})} {
		for range 2 {
			assert.NoError(t, home.Write(dir, sessionFiles))
			assert.Files(t, dir, sessionFiles)
		}
	}
}

func TestWriteRefusesFolderWithPossibleSignIn(t *testing.T) {
	for _, c := range []struct{ name, content, wantError string }{
		{auth, `{"OPENAI_API_KEY":"made-up"}`, "real sign-in"},
		{auth, `{"OPENAI_API_KEY":"sandstile_old","tokens":{"refresh_token":"made-up"}}`, "real sign-in"},
		{auth, `{"a_future_kind_of_token":"made-up"}`, "did not write it"},
		{auth, `{"tokens":{"access_token":"made-up`, "not complete"},
		{".claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"made-up"}}`, "real sign-in"},
		{claude, `["made-up"]`, "no JSON object"},
		{".claude/settings.json", `{"env":{"ANTHROPIC_API_KEY":"made-up"}}`, "real sign-in"},
		{settings, strings.Repeat("# made-up\n", 7000), "larger than 64 KiB"},
		{settings, "a = 1\nmade-up", "not valid TOML in line 2"},
		{settings, "features = {other = 'made-up'}", "`apps = false` under [features]"},
	} {
		initial := files{c.name: c.content}
		dir := newFolder(t, initial)
		err := home.Write(dir, sessionFiles)
		assert.ErrorContains(t, err, "nothing was written", c.name, c.wantError)
		if err != nil && strings.Contains(err.Error(), "made-up") {
			t.Errorf("the error shows the content: %v", err)
		}
		assert.Files(t, dir, initial)
	}
}

func TestWriteKeepsClaudeSettings(t *testing.T) {
	dir := newFolder(t, files{claude: `{"id":12345678901234567890,"onboarded":false,"keys":{"approved":["old"],"rejected":[]}}`})
	assert.NoError(t, home.Write(dir, sessionFiles))
	merged := assert.ReadFiles(t, dir)
	if got, want := strings.TrimSpace(merged[claude]), `{"id":12345678901234567890,"keys":{"approved":["old","new"],"rejected":[]},"onboarded":false}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	assert.NoError(t, home.Write(dir, sessionFiles))
	assert.Files(t, dir, merged)
}

func TestWriteKeepsCodexSettingsAndComments(t *testing.T) {
	for existing, want := range map[string]string{
		"# mine\nmodel = 'a'\n[features] # why\nplugins = true\n[tui]\nx = 1": "update = false\n# mine\nmodel = 'a'\n[features] # why\napps = false\nplugins = true\n[tui]\nx = 1\n\n[analytics]\nenabled = false\n",
		"update = true\r\n[features]\r\n":                                     "update = true\r\n[features]\r\nplugins = false\r\napps = false\r\n\r\n[analytics]\r\nenabled = false\r\n",
		"update = true\nanalytics.enabled = true\nfeatures.apps = true\n":     "features.plugins = false\nupdate = true\nanalytics.enabled = true\nfeatures.apps = true\n",
		"update = 1\nanalytics = 1\nnote = '''\n[features]\n'''\n":            "update = 1\nanalytics = 1\nnote = '''\n[features]\n'''\n\n[features]\nplugins = false\napps = false\n",
		"\uFEFFanalytics = 1\nfeatures = 1\n":                                 "\uFEFFupdate = false\nanalytics = 1\nfeatures = 1\n",
	} {
		dir, all := newFolder(t, files{settings: existing}), maps.Clone(sessionFiles)
		all[settings] = want
		for range 2 {
			assert.NoError(t, home.Write(dir, sessionFiles))
			assert.Files(t, dir, all)
		}
	}
}

func TestWriteRefusesNamesOutsideFolder(t *testing.T) {
	outer := t.TempDir()
	for _, name := range []string{"../out", filepath.Join(outer, "out")} {
		assert.ErrorContains(t, home.Write(filepath.Join(outer, "home"), files{name: "x"}), "nothing was written")
	}
	assert.Files(t, outer, files{})
}
