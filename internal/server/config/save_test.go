package config

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var savedCredential = inject.Definition{Name: "claude", Profile: "claude-api-key", Source: inject.Source{File: "key"}}

const (
	savedBlock = "  - name: claude\n    profile: claude-api-key\n    file: key\n"
	savedFlow  = "{name: claude, profile: claude-api-key, file: key}"
	codexBlock = "  - name: codex\n    profile: codex-api-key\n    env: OPENAI_API_KEY\n"
	codexFlow  = "{name: codex, profile: codex-api-key, env: K}"
)

var edits = map[string]struct{ before, after string }{
	"empty":        {"", "credentials:\n" + savedBlock + codexBlock},
	"no key":       {"# mine\nhold:   5s # short\n\nallow: [example.com]", "# mine\nhold:   5s # short\n\nallow: [example.com]\ncredentials:\n" + savedBlock + codexBlock},
	"needed":       {"default_session: {credentials: [claude]}\n", "default_session: {credentials: [claude]}\ncredentials:\n" + savedBlock + codexBlock},
	"no value":     {"credentials: # none\nhold: 5s\n", "credentials: # none\n" + savedBlock + "hold: 5s\n"},
	"empty list":   {"credentials: [] # none\n", "credentials: # none\n" + savedBlock},
	"another name": {"credentials:\n  # work\n" + codexBlock, "credentials:\n" + savedBlock + "  # work\n" + codexBlock},
	"no indent":    {"credentials:\n- " + codexFlow + "\n", "credentials:\n- name: claude\n  profile: claude-api-key\n  file: key\n- " + codexFlow + "\n"},
	"same name": {
		"credentials:\n  # above\n  - profile: claude-oauth # why\n\n    # inside\n    name: 'claude'\n    command:\n    - echo\n    - 'a #b'\n\n  # next\n" + codexBlock,
		"credentials:\n  # above\n  # why\n  # inside\n" + savedBlock + "\n  # next\n" + codexBlock,
	},
	"same name, last": {
		"credentials:\n" + codexBlock + "  - {name: claude, profile: claude-oauth, env: T}\n# end\nhold: 5s\n",
		"credentials:\n" + codexBlock + savedBlock + "# end\nhold: 5s\n",
	},
	"brackets":               {"credentials: [" + codexFlow + "] # é\n", "credentials: [" + savedFlow + ", " + codexFlow + "] # é\n"},
	"brackets, over lines":   {"credentials: [\n  " + codexFlow + ",\n]\n", "credentials: [\n  " + savedFlow + ",\n  " + codexFlow + ",\n]\n"},
	"brackets, same name":    {"# é\ncredentials: [{name: claude, profile: claude-oauth, file: \"é\"}, " + codexFlow + "]\n", "# é\ncredentials: [" + savedFlow + ", " + codexFlow + "]\n"},
	"brackets, quoted brace": {"credentials: [{name: claude, profile: claude-oauth, file: '}', headers: {}}]\n", "credentials: [" + savedFlow + "]\n"},
	"dash on its own line":   {"credentials:\n  -\n    name: claude\n    profile: claude-oauth\n    file: it's # isn't\n", "credentials:\n  # isn't\n" + savedBlock},
	"Windows":                {"credentials:\r\nhold: 5s\r\n", strings.ReplaceAll("credentials:\n"+savedBlock+"hold: 5s\n", "\n", "\r\n")},
}

func newConfigFile(t *testing.T, text string) string {
	t.Setenv("HOME", t.TempDir())
	for _, d := range EnvCredentials() {
		t.Setenv(d.Source.Env, "")
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got := string(assert.Must(os.ReadFile(path))(t)); got != want {
		t.Errorf("the file has\n%s\nwant\n%s", got, want)
	}
}

func TestSaveCredentialKeepsTheRestOfTheText(t *testing.T) {
	for name, edit := range edits {
		t.Run(name, func(t *testing.T) {
			path := newConfigFile(t, edit.before)
			undo := assert.Must(SaveCredential(path, savedCredential, EnvCredentials()[1:3]))(t)
			wantContent(t, path, edit.after)
			assert.NoError(t, undo())
			wantContent(t, path, edit.before)
		})
	}
}

func TestSaveCredentialLeavesAnInvalidFileUnchanged(t *testing.T) {
	for text, want := range map[string]string{
		"holt: 5s\n":        `unknown key "holt"`,
		"allow: [\n":        "not valid YAML",
		"credentials: no\n": "write a list here",
		"{hold: 5s}\n":      "add this under credentials yourself: " + savedFlow,
		"hold: 5s\n...\n":   "cannot be edited safely",
	} {
		path := newConfigFile(t, text)
		_, err := SaveCredential(path, savedCredential, nil)
		assert.ErrorContains(t, err, want)
		wantContent(t, path, text)
	}
}

func TestSavedSourceIsReadBackUnchanged(t *testing.T) {
	path := filepath.Join(filepath.Dir(newConfigFile(t, "")), "new", "config.yaml")
	for _, source := range []inject.Source{
		{File: filepath.Join(t.TempDir(), `é: #"a" \n`)},
		{Command: []string{"security", "-w", "Claude Code-credentials"}},
	} {
		assert.Must(SaveCredential(path, inject.Definition{Name: "claude", Profile: "claude-oauth", Source: source}, nil))(t)
		if got := assert.Must(Load(path))(t).Credentials; len(got) != 1 || got[0].Source.File != source.File || !slices.Equal(got[0].Source.Command, source.Command) {
			t.Errorf("got %+v, want %+v", got, source)
		}
	}
}

func TestSaveRenewKeepsTheRestOfTheText(t *testing.T) {
	const renew = "renew: [claude, auth, status]"
	for _, after := range []string{
		"credentials:\n" + codexBlock + "  - name: claude # mine\n    profile: claude-oauth # why\n<    " + renew + "\n>    # inside\n    file: ~/key\n    models: [a]\nhold:  5s",
		"credentials:\r\n- profile: claude-oauth\r\n<  " + renew + "\r\n>  name: claude\r\n  command:\r\n  - cat\r\n",
		"credentials: [" + codexFlow + ", {name: claude, file: é, <" + renew + ", >profile: claude-oauth,}] # é\n",
	} {
		start, rest, _ := strings.Cut(after, "<")
		added, end, _ := strings.Cut(rest, ">")
		path := newConfigFile(t, start+end)
		undo := assert.Must(SaveRenew(path, "claude", []string{"claude", "auth", "status"}))(t)
		wantContent(t, path, start+added+end)
		assert.NoError(t, undo())
		wantContent(t, path, start+end)

		_, err := SaveRenew(path, "other", []string{"true"})
		assert.ErrorContains(t, err, "add this to the credential other yourself: renew: [true]")
	}
}

func TestSaveBackendEditsOnlyAFileWithoutUpstream(t *testing.T) {
	const saved = "hold: 5s\nupstream:\n  backends:\n    - {host: llm.internal, url: \"https://llm.internal\"}\n"
	path := newConfigFile(t, "hold: 5s")
	assert.Must(SaveBackend(path, "llm.internal"))(t)
	_, err := SaveBackend(path, "other.internal:8443")
	assert.ErrorContains(t, err, "under upstream.backends", `{host: "other.internal:8443", url: "https://other.internal:8443"}`)
	wantContent(t, path, saved)
}

func TestSaveCredentialKeepsSymlinkAndMode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs links and modes")
	}
	target, link := newConfigFile(t, ""), filepath.Join(t.TempDir(), "config.yaml")
	assert.NoError(t, os.Chmod(target, 0o640))
	assert.NoError(t, os.Symlink(target, link))
	assert.Must(SaveCredential(link, savedCredential, nil))(t)
	wantContent(t, target, "credentials:\n"+savedBlock)
	if mode := assert.Must(os.Stat(target))(t).Mode(); mode != 0o640 {
		t.Errorf("the mode is %v", mode)
	}
}

func FuzzWithCredential(f *testing.F) {
	for _, edit := range edits {
		f.Add(strings.ReplaceAll(edit.before, "\r", ""))
	}
	f.Fuzz(func(t *testing.T, text string) {
		root, err := parseYAML("config.yaml", text)
		if err != nil || strings.Contains(text, "\r") { // textfile.Read removes carriage returns.
			return
		}
		if after := withCredential(text, root, savedCredential, nil); !strings.Contains(after, "file: key") {
			t.Errorf("got %q", after)
		}
	})
}
