//go:build unix

package signin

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

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console/consoletest"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const realKey = "made-up-real-key-0123456789"

const menuPrompt, pastePrompt, yesPrompt = "nothing to stop: ", "press Enter: ", "[y/N] "

// A fixture is a user at a terminal, with a new home that has no credential in it.
type fixture struct {
	t          *testing.T
	terminal   *consoletest.Terminal
	env        *command.Env
	home       string
	configFile string         // the default configuration file, which does not exist at first
	admin      *client.Client // set by startServer
	found      api.Credential // set by find
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, terminal: consoletest.NewTerminal(t), home: t.TempDir()}
	f.env = &command.Env{Console: f.terminal.Console}
	f.env.Environ = []string{"HOME=" + f.home}
	// The server runs in this process, and package config reads this process's variables.
	t.Setenv("HOME", f.home)
	t.Setenv("PATH", filepath.Join(f.home, "bin"))
	for _, name := range []string{"XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"} {
		t.Setenv(name, "")
	}
	for _, p := range providers {
		for _, w := range p.ways {
			for _, name := range w.when {
				t.Setenv(name, "")
			}
		}
	}
	f.configFile = assert.Must(config.DefaultPath())(t)
	return f
}

func (f *fixture) writeFile(name, content string) string {
	path := filepath.Join(f.home, name)
	assert.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	assert.NoError(f.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// startServer starts a server with a configuration file, or with the default one if file is empty.
func (f *fixture) startServer(file string) {
	t := f.t
	onFreePorts := func(cfg config.Config, err error) (config.Config, error) {
		if err != nil {
			return cfg, err
		}
		cfg.Listen, cfg.Admin = "127.0.0.1:0", "127.0.0.1:0"
		err = cfg.Finalize()
		return cfg, err
	}
	folder := state.Folder(filepath.Join(f.home, "state"))
	srv := assert.Must(server.Start(t.Context(), server.Options{
		Config: assert.Must(onFreePorts(config.Load(file)))(t), State: folder, Logger: zap.NewNop(),
		Reread: func(c config.Config) (config.Config, error) { return onFreePorts(c.Reread()) },
	}))(t)
	serving := assert.Must(folder.RunningServer())(t)
	f.admin = assert.Must(client.New(serving.AdminURL, serving.Token))(t)
	t.Cleanup(func() {
		f.admin.Close()
		assert.NoError(t, srv.Shutdown(context.Background()))
	})
}

// setVariables gives variables like "NAME=value" to the user's shell, but not to the server.
func (f *fixture) setVariables(variables ...string) {
	f.env.Environ = append(f.env.Environ, variables...)
}

// install puts a shell script on the PATH.
func (f *fixture) install(program, script string) {
	assert.NoError(f.t, os.Chmod(f.writeFile("bin/"+program, "#!/bin/sh\n"+script), 0o700))
}

// talk calls dialogue, and types the answers. Each follows a text to wait for. It returns all that the
// terminal showed, which must have no secret.
func (f *fixture) talk(dialogue func() error, textsAndAnswers ...string) (shown string, err error) {
	f.t.Helper()
	done := make(chan error, 1)
	go func() { done <- dialogue() }()
	for step := range slices.Chunk(textsAndAnswers, 2) {
		shown += f.terminal.WaitFor(step[0])
		f.terminal.Type(step[1])
	}
	err = assert.Receive(f.t, "the end of the dialogue", done)
	f.env.Messagef("%v THE END", err)
	shown += f.terminal.WaitFor("THE END")
	if strings.Contains(shown, realKey) {
		f.t.Errorf("a secret is in %s", shown)
	}
	return shown, err
}

// find returns a dialogue that calls FindCredential on the terminal.
func (f *fixture) find(a agent.Definition) func() error {
	return func() (err error) {
		f.found, err = FindCredential(f.t.Context(), f.env, f.admin, a, nil, true)
		return err
	}
}

// runWizard types a choice, and then a paste if there is one.
func (f *fixture) runWizard(a agent.Definition, choice, paste string) (shown string, err error) {
	steps := []string{menuPrompt, choice + "\n"}
	if paste != "" {
		steps = append(steps, pastePrompt, paste)
	}
	return f.talk(f.find(a), steps...)
}

func (f *fixture) wantCredentials(want ...string) {
	f.t.Helper()
	var got []string
	for _, c := range assert.Must(f.admin.Credentials(f.t.Context()))(f.t) {
		got = append(got, c.Name+" "+c.Profile+" "+string(c.Health))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("serve has %q, want %q", got, want)
	}
}

func (f *fixture) wantNothingSaved() {
	f.t.Helper()
	if files, err := os.ReadDir(filepath.Dir(f.configFile)); len(files) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.t.Errorf("saved %v, %v", files, err)
	}
}

func TestPastedSecretIsSavedWithoutEcho(t *testing.T) {
	f := newFixture(t)
	t.Setenv("OPENAI_API_KEY", "made-up-other-key-0123456789")
	f.startServer("")
	shown, err := f.runWizard(builtinAgent("claude"), "9\n2", "wrong\x15 made-up-real-\r key-0123456789x\x7f\r")
	assert.NoError(t, err)
	assert.Contains(t, shown, "claude setup-token", "Anthropic's terms", "needs OPENAI_API_KEY")
	f.wantCredentials("claude claude-oauth ok", "codex codex-api-key ok")

	file := filepath.Join(filepath.Dir(f.configFile), "claude-oauth.secret")
	if secret, mode := assert.Must(os.ReadFile(file))(t), assert.Must(os.Stat(file))(t).Mode(); string(secret) != realKey+"\n" || mode != 0o600 {
		t.Errorf("the file has %q, and the mode %v", secret, mode)
	}
	if text := shown + string(assert.Must(os.ReadFile(f.configFile))(t)); strings.Contains(text, "made-up") {
		t.Errorf("a secret is in %s", text)
	}
}

func TestExpiredSignInIsReportedAndCanBeReplaced(t *testing.T) {
	f := newFixture(t)
	file := f.writeFile(".claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"`+realKey+`","expiresAt":1000000000000}}`)
	f.startServer("")
	shown, err := f.runWizard(builtinAgent("claude"), "3", "")
	assert.Contains(t, shown, file)
	assert.ErrorContains(t, err, "expired", "start `claude`")

	shown, err = f.runWizard(builtinAgent("claude"), "1", realKey+"\r")
	assert.NoError(t, err)
	assert.Contains(t, shown, "expired", "replace it")
	f.wantCredentials("claude claude-api-key ok")
}

func TestFailedCredentialIsReplacedUnderSameName(t *testing.T) {
	f := newFixture(t)
	f.writeFile(strings.TrimPrefix(f.configFile, f.home), "credentials:\n  - {name: mine, profile: claude-api-key, file: gone}\n")
	f.startServer("")
	_, err := f.runWizard(builtinAgent("claude"), "1", realKey+"\r")
	assert.NoError(t, err)
	f.wantCredentials("mine claude-api-key ok")
}

func TestFindCredentialTakesOnlyOrFirstNamed(t *testing.T) {
	f := newFixture(t)
	f.writeFile("key", realKey)
	f.startServer(f.writeFile("config.yaml", "credentials: [{name: ann, profile: claude-api-key, file: key}, {name: bob, profile: claude-oauth, file: key},"+
		"{name: gone, profile: claude-api-key, file: gone}, {name: codex, profile: codex-api-key, file: key}]"))
	choose := func(agent agent.Definition, named ...string) (string, error) {
		credential, err := FindCredential(t.Context(), f.env, f.admin, agent, named, false)
		return credential.Name, err
	}
	if only, first := assert.Must(choose(builtinAgent("codex")))(t), assert.Must(choose(builtinAgent("claude"), "codex", "bob", "ann"))(t); only != "codex" || first != "bob" {
		t.Errorf("chose %q and %q", only, first)
	}
	_, err := choose(builtinAgent("claude"))
	assert.ErrorContains(t, err, "several credentials for claude (ann, bob, gone)", "--credential NAME")
	_, err = choose(builtinAgent("claude"), "gone", "ann")
	assert.ErrorContains(t, err, "gone is not healthy (failed)")

	assert.Equal(t, assert.Must(NamedForAgent(t.Context(), f.admin, builtinAgent("claude"), []string{"codex", "bob"}))(t), []string{"bob"})
	assert.Equal(t, assert.Must(NamedForAgent(t.Context(), f.admin, builtinAgent("codex"), []string{"bob"}))(t), nil)
	_, err = NamedForAgent(t.Context(), f.admin, builtinAgent("claude"), []string{"bobb"})
	assert.ErrorContains(t, err, `no credential "bobb"`, "ann, bob")
}

func TestUserChoosesAmongSeveralCredentials(t *testing.T) {
	f := newFixture(t)
	f.writeFile("key", realKey)
	f.startServer(f.writeFile("config.yaml", "credentials: [{name: ann, profile: claude-api-key, file: key}, {name: bob, profile: claude-oauth, file: key}]"))
	shown, err := f.runWizard(builtinAgent("claude"), "2", "")
	assert.NoError(t, err)
	assert.Contains(t, shown, "2  bob (claude-oauth, ok)")
	assert.Equal(t, f.found.Name, "bob")
	_, err = f.runWizard(builtinAgent("claude"), "", "")
	assert.ErrorContains(t, err, "choose one with --credential")
}

func TestSourceWithoutTokenIsNotSaved(t *testing.T) {
	f := newFixture(t)
	authFile := f.writeFile("elsewhere/auth.json", `{"OPENAI_API_KEY":"`+realKey+`"}`)
	f.env.Environ = append(f.env.Environ, "CODEX_HOME="+filepath.Dir(authFile))
	f.startServer("")
	shown, err := f.runWizard(builtinAgent("codex"), "3", "")
	assert.Contains(t, shown, "OpenAI's terms")
	assert.ErrorContains(t, err, "nothing was saved")
	f.wantNothingSaved()

	_, err = f.runWizard(builtinAgent("codex"), "2", "")
	assert.NoError(t, err)
	f.wantCredentials("codex codex-api-key ok")
}

func TestNothingIsSavedWithoutAnAnswer(t *testing.T) {
	f := newFixture(t)
	f.startServer("")
	for _, test := range []struct{ choice, paste, want string }{
		{"", "", "codex needs a credential"},
		{"1", "half\x03", "interrupted"},
		{"1", "\r", "no key or token"},
		{"1", "export KEY=x\r", "no key or token"},
	} {
		_, err := f.runWizard(builtinAgent("codex"), test.choice, test.paste)
		assert.ErrorContains(t, err, test.want)
		f.wantNothingSaved()
	}
}

func TestWizardReportsServerWithOtherConfigFile(t *testing.T) {
	f := newFixture(t)
	other := f.writeFile("other.yaml", "hold: 5s\n")
	f.startServer(other)
	_, err := f.runWizard(builtinAgent("claude"), "1", realKey+"\r")
	assert.ErrorContains(t, err, "saved in "+f.configFile, "serve uses "+other, "{name: claude, profile: claude-api-key, file: ")
}

func TestKeychainIsOfferedOnlyOnMacOS(t *testing.T) {
	env := newFixture(t).env
	assert.Equal(t, len(findOptions(env, []string{"claude-oauth"}, "linux")), 1)
	options := findOptions(env, []string{"claude-oauth"}, "darwin")
	manual := assert.Must(os.ReadFile("../../../docs/guides/claude-code.md"))(t)
	assert.Contains(t, string(manual), "command: ["+strings.Join(options[1].source.Command, ", ")+"]")
}

func builtinAgent(name string) agent.Definition {
	d, _ := agent.Builtin().Find(name)
	return d
}
