//go:build unix

package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A newcomer has a new home with no credential in it.
type newcomer struct {
	*questioned
	home, config string
	serve        *client.Client
}

func newNewcomer(t *testing.T) *newcomer {
	n := &newcomer{questioned: newQuestioned(t), home: t.TempDir()}
	t.Setenv("HOME", n.home)
	for _, name := range []string{"XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY"} {
		t.Setenv(name, "")
	}
	n.config = testnet.Must(config.DefaultPath())(t)
	return n
}

func (n *newcomer) write(name, content string) string {
	path := filepath.Join(n.home, name)
	testnet.Check(n.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testnet.Check(n.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (n *newcomer) startServe(file string) {
	t, flags := n.t, serveFlags{listen: "127.0.0.1:0", admin: "127.0.0.1:0"}
	folder := state.Folder(filepath.Join(n.home, "state"))
	d := testnet.Must(server.Start(t.Context(), server.Options{
		Config: testnet.Must(flags.over(config.Load(file)))(t), State: folder, Logger: zap.NewNop(),
		Reread: func(c config.Config) (config.Config, error) { return flags.over(c.Reread()) },
	}))(t)
	serving := testnet.Must(folder.Serving())(t)
	n.serve = testnet.Must(client.New(serving.AdminURL, testnet.Must(state.ReadToken(serving.TokenFile))(t)))(t)
	t.Cleanup(func() {
		n.serve.Close()
		testnet.Check(t, d.Shutdown(context.Background()))
	})
}

// setUp makes a choice and perhaps pastes. It returns all that was shown.
func (n *newcomer) setUp(agent, choice, paste string) (shown string, err error) {
	ended := make(chan error, 1)
	go func() { ended <- setUpCredential(n.t.Context(), n.serve, agent) }()
	shown = n.sees("nothing to stop: ")
	n.press(choice + "\n")
	if paste != "" {
		shown += n.sees("press Enter: ")
		n.press(paste)
	}
	err = testnet.Receive(n.t, "the end", ended)
	say("THE END")
	return shown + n.sees("THE END"), err
}

func (n *newcomer) wantCredentials(want ...string) {
	n.t.Helper()
	var got []string
	for _, c := range testnet.Must(n.serve.Credentials(n.t.Context()))(n.t) {
		got = append(got, c.Name+" "+c.Profile+" "+string(c.Health))
	}
	if !slices.Equal(got, want) {
		n.t.Errorf("serve has %q, want %q", got, want)
	}
}

func (n *newcomer) wantNothingSaved() {
	n.t.Helper()
	if files, err := os.ReadDir(filepath.Dir(n.config)); len(files) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.t.Errorf("saved %v, %v", files, err)
	}
}

func TestAPastedSecretIsSavedUnseenBesideWhatServeFound(t *testing.T) {
	n := newNewcomer(t)
	t.Setenv("OPENAI_API_KEY", "made-up-other-key-0123456789")
	n.startServe("")
	shown, err := n.setUp("claude", "9\n2", "wrong\x15 made-up-real-\r key-0123456789x\x7f\r")
	testnet.Check(t, err)
	testnet.WantText(t, shown, "claude setup-token", "Anthropic's terms", "needs OPENAI_API_KEY")
	n.wantCredentials("claude claude-oauth ok", "codex codex-api-key ok")

	file := filepath.Join(filepath.Dir(n.config), "claude-oauth.secret")
	if secret, mode := testnet.Must(os.ReadFile(file))(t), testnet.Must(os.Stat(file))(t).Mode(); string(secret) != realKey+"\n" || mode != 0o600 {
		t.Errorf("the file has %q, and the mode %v", secret, mode)
	}
	if text := shown + string(testnet.Must(os.ReadFile(n.config))(t)); strings.Contains(text, "made-up") {
		t.Errorf("a secret is in %s", text)
	}
}

func TestAnExpiredSignInIsReportedAndCanBeReplaced(t *testing.T) {
	n := newNewcomer(t)
	file := n.write(".claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"`+realKey+`","expiresAt":1000000000000}}`)
	n.startServe("")
	shown, err := n.setUp("claude", "3", "")
	testnet.WantText(t, shown, file)
	testnet.WantError(t, err, "expired", "start `claude`")

	shown, err = n.setUp("claude", "1", realKey+"\r")
	testnet.Check(t, err)
	testnet.WantText(t, shown, "expired", "replace it")
	n.wantCredentials("claude claude-api-key ok")
}

func TestAFailedCredentialIsReplacedUnderItsOwnName(t *testing.T) {
	n := newNewcomer(t)
	n.write(strings.TrimPrefix(n.config, n.home), "credentials:\n  - {name: mine, profile: claude-api-key, file: gone}\n")
	n.startServe("")
	_, err := n.setUp("claude", "1", realKey+"\r")
	testnet.Check(t, err)
	n.wantCredentials("mine claude-api-key ok")
}

func TestAnAgentGetsItsOnlyCredentialOrTheFirstThatIsNamed(t *testing.T) {
	n := newNewcomer(t)
	n.write("key", realKey)
	n.startServe(n.write("config.yaml", "credentials: [{name: ann, profile: claude-api-key, file: key}, {name: bob, profile: claude-oauth, file: key},"+
		"{name: gone, profile: claude-api-key, file: gone}, {name: codex, profile: codex-api-key, file: key}]"))
	choose := func(agent launch.Agent, named ...string) (string, error) {
		r := &runner{Sandbox: launch.Sandbox{Serve: n.serve, Recipe: launch.Recipe{Agent: agent}}}
		err := r.needCredential(t.Context(), named)
		return r.credential, err
	}
	if only, first := testnet.Must(choose(launch.Codex))(t), testnet.Must(choose(launch.Claude, "codex", "bob", "ann"))(t); only != "codex" || first != "bob" {
		t.Errorf("chose %q and %q", only, first)
	}
	_, err := choose(launch.Claude)
	testnet.WantError(t, err, "several credentials for claude (ann, bob, gone)", "--credential NAME")
	_, err = choose(launch.Claude, "gone", "ann")
	testnet.WantError(t, err, "gone is not healthy (failed)")
}

func TestASourceWithNoTokenIsTakenOutAgain(t *testing.T) {
	n := newNewcomer(t)
	t.Setenv("CODEX_HOME", filepath.Dir(n.write("elsewhere/auth.json", `{"OPENAI_API_KEY":"`+realKey+`"}`)))
	n.startServe("")
	shown, err := n.setUp("codex", "2", "")
	testnet.WantText(t, shown, "OpenAI's terms")
	testnet.WantError(t, err, "nothing was saved")
	n.wantNothingSaved()

	_, err = n.setUp("codex", "3", "")
	testnet.Check(t, err)
	n.wantCredentials("codex codex-api-key ok")
}

func TestNothingIsSavedWithoutAnAnswer(t *testing.T) {
	n := newNewcomer(t)
	n.startServe("")
	for _, test := range []struct{ choice, paste, want string }{
		{"", "", "codex needs a credential"},
		{"1", "half\x03", "interrupted"},
		{"1", "\r", "no key or token"},
		{"1", "export KEY=x\r", "no key or token"},
	} {
		_, err := n.setUp("codex", test.choice, test.paste)
		testnet.WantError(t, err, test.want)
		n.wantNothingSaved()
	}
}

func TestAServeWithAnotherConfigurationIsNamed(t *testing.T) {
	n := newNewcomer(t)
	other := n.write("other.yaml", "hold: 5s\n")
	n.startServe(other)
	_, err := n.setUp("claude", "1", realKey+"\r")
	testnet.WantError(t, err, "saved in "+n.config, "serve uses "+other, "{name: claude, profile: claude-api-key, file: ")
}

func TestOnlyMacOSIsOfferedTheKeychain(t *testing.T) {
	newNewcomer(t)
	if ways := signInWays("claude", "linux"); len(ways) != 2 {
		t.Errorf("Linux has %+v", ways)
	}
	ways := signInWays("claude", "darwin")
	manual := testnet.Must(os.ReadFile("../../docs/guides/claude-code.md"))(t)
	testnet.WantText(t, string(manual), "command: ["+strings.Join(ways[len(ways)-1].source.Command, ", ")+"]")
}
