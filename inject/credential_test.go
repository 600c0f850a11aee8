package inject_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const realKey = "made-up/Real+Key_0123456789"

// TestMain lets the test binary play a credential command.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "print" {
		fmt.Println(os.Args[2])
		os.Exit(0)
	}
	if len(os.Args) == 3 && os.Args[1] == "fail" {
		fmt.Println(os.Args[2])
		fmt.Fprintln(os.Stderr, os.Args[2])
		os.Exit(3)
	}
	if len(os.Args) == 3 && os.Args[1] == "keychain" {
		playKeychain(os.Args[2])
	}
	os.Exit(m.Run())
}

func fileWith(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "key")
	testnet.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func load(t testing.TB, d inject.Definition, value string) inject.Key {
	d.Source = inject.Source{File: fileWith(t, value)}
	return keyFor(t, d)
}

func keyFor(t testing.TB, d inject.Definition) inject.Key {
	credential := testnet.Must(inject.Load(t.Context(), d))(t)
	t.Cleanup(credential.Close)
	return inject.Key{Credential: credential, StandIn: inject.NewStandIn()}
}

var (
	claude  = inject.Definition{Name: "claude", Profile: "claude-api-key"}
	codex   = inject.Definition{Name: "codex", Profile: "codex-api-key"}
	oauth   = inject.Definition{Name: "claude", Profile: "claude-oauth"}
	chatGPT = inject.Definition{Name: "codex", Profile: "codex-chatgpt"}
	search  = inject.Definition{
		Name: "search", Host: "api.example.com", Header: "x-token", Format: "key={};", StandInEnv: "SEARCH_TOKEN",
		Routes: []string{"GET,head api.example.com/v1/*", "api.example.com/any"},
	}
)

func TestEachSourceGivesTheValue(t *testing.T) {
	t.Setenv("TEST_KEY", realKey)
	for _, source := range []inject.Source{
		{Env: "TEST_KEY"},
		{File: fileWith(t, realKey+"\r\n")},
		{Command: []string{os.Args[0], "print", realKey}},
	} {
		d := claude
		d.Source = source
		if got := sent(t, keyFor(t, d), "POST api.anthropic.com/v1/messages", "X-Api-Key: {}").Header.Get("X-Api-Key"); got != realKey {
			t.Errorf("%s gave %q, want the key", source, got)
		}
	}
}

func TestABadSourceIsNamedAndItsContentIsNot(t *testing.T) {
	t.Setenv("TEST_STAND_IN", string(inject.NewStandIn()))
	for want, source := range map[string]inject.Source{
		"variable TEST_UNSET is not set": {Env: "TEST_UNSET"},
		"holds a stand-in":               {Env: "TEST_STAND_IN"},
		"not its value":                  {Env: realKey},
		"missing cannot be read":         {File: filepath.Join(t.TempDir(), "missing")},
		"is empty":                       {File: fileWith(t, "\n")},
		"one line":                       {File: fileWith(t, realKey+"\nX-Evil: 1")},
		"larger than 1 MiB":              {File: fileWith(t, strings.Repeat(realKey, 50000))},
		"which is no token":              {File: fileWith(t, strings.Repeat(realKey, 5000))},
		"exit status 3":                  {Command: []string{os.Args[0], "fail", realKey}},
		"command echo cannot be run":     {Command: []string{"echo " + realKey}},
		"variable ghp_... is not set":    {Env: "ghp_madeUpToken"},
		"only for a command":             {File: "b", Refresh: time.Minute},
		"exactly one of":                 {Env: "A", File: "b"},
	} {
		d := claude
		d.Source = source
		_, err := inject.Load(t.Context(), d)
		if testnet.WantError(t, err, `credential "claude"`, want); err != nil && strings.Contains(err.Error(), realKey) {
			t.Errorf("the error shows the key: %v", err)
		}
	}
}

func TestBadDefinitions(t *testing.T) {
	for want, edit := range map[string]func(*inject.Definition){
		"a name has":                func(d *inject.Definition) { d.Name = "" },
		"one of claude-api-key":     func(d *inject.Definition) { d.Profile = "claude" },
		"a profile sets host":       func(d *inject.Definition) { d.Profile = "claude-api-key" },
		"host, header and routes":   func(d *inject.Definition) { d.Routes = nil },
		"carries a credential":      func(d *inject.Definition) { d.Headers = map[string]string{"x_token": "a"} },
		"Host says how":             func(d *inject.Definition) { d.Headers = map[string]string{"Host": "a"} },
		"a is there twice":          func(d *inject.Definition) { d.Headers = map[string]string{"A": "1", "a": "2"} },
		"must be one line":          func(d *inject.Definition) { d.Headers = map[string]string{"A": "1\nB: 2"} },
		"no header's name":          func(d *inject.Definition) { d.Headers = map[string]string{"A: 1": ""} },
		"loopback":                  func(d *inject.Definition) { d.Host = "127.0.0.1" },
		"cannot carry":              func(d *inject.Definition) { d.Header = "host" },
		"with {} in it once":        func(d *inject.Definition) { d.Format = "Bearer" },
		"is for other.example.com":  func(d *inject.Definition) { d.Routes = []string{"GET other.example.com/"} },
		`"TRACE" is not a method`:   func(d *inject.Definition) { d.Routes = []string{"TRACE api.example.com/"} },
		"may only end the path":     func(d *inject.Definition) { d.Routes = []string{"GET api.example.com/*/x"} },
		"one host and port":         func(d *inject.Definition) { d.Routes = []string{"GET *.example.com/"} },
		`"A;B" is no variable name`: func(d *inject.Definition) { d.StandInEnv = "A;B" },
	} {
		d := search
		d.Source.Env = "TEST_KEY"
		testnet.Check(t, d.Validate())
		edit(&d)
		testnet.WantError(t, d.Validate(), want)
	}
}

func TestPrintingShowsNoRealValue(t *testing.T) {
	key := load(t, claude, realKey)
	swap := testnet.Must(check(t, inject.Keyring{key}, "POST api.anthropic.com/v1/messages", "X-Api-Key: {}"))(t)

	var out strings.Builder
	log := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(&out), zap.DebugLevel))
	for _, holder := range []any{key, key.Credential, *key.Credential, inject.Keyring{key}, swap, *swap} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q %[1]d", holder)
		out.Write(testnet.Must(json.Marshal(holder))(t))
		log.Info("", zap.Any("holder", holder))
	}
	if text := out.String(); strings.Contains(text, "Real+Key") || strings.Contains(text, strings.Trim(fmt.Sprintf("%d", []byte(realKey)), "[]")) {
		t.Errorf("the key was printed: %s", text)
	}
}
