package inject_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestValidateExplainsBadDefinitions(t *testing.T) {
	for want, edit := range map[string]func(*inject.Definition){
		"a name has":                func(d *inject.Definition) { d.Name = "" },
		"one of claude-api-key":     func(d *inject.Definition) { d.Profile = "claude" },
		"a profile sets host":       func(d *inject.Definition) { d.Profile = "claude-api-key" },
		"host, routes, and header":  func(d *inject.Definition) { d.Routes = nil },
		"carries a credential":      func(d *inject.Definition) { d.Headers = map[string]string{"x_token": "a"} },
		"Host says how":             func(d *inject.Definition) { d.Headers = map[string]string{"Host": "a"} },
		"a is there twice":          func(d *inject.Definition) { d.Headers = map[string]string{"A": "1", "a": "2"} },
		"must be one line":          func(d *inject.Definition) { d.Headers = map[string]string{"A": "1\nB: 2"} },
		"no header's name":          func(d *inject.Definition) { d.Headers = map[string]string{"A: 1": ""} },
		"loopback":                  func(d *inject.Definition) { d.Host = "127.0.0.1" },
		"one exact name":            func(d *inject.Definition) { d.Host = "*.example.com" },
		"cannot carry":              func(d *inject.Definition) { d.Header = "host" },
		"with {} in it once":        func(d *inject.Definition) { d.Format = "Bearer" },
		"is for other.example.com":  func(d *inject.Definition) { d.Routes = []string{"GET other.example.com/"} },
		`"TRACE" is not a method`:   func(d *inject.Definition) { d.Routes = []string{"TRACE api.example.com/"} },
		"a tunnel cannot carry":     func(d *inject.Definition) { d.Routes = []string{"TUNNEL api.example.com"} },
		"basic sets the header":     func(d *inject.Definition) { d.BasicUser = "ann" },
		"with no colon":             func(d *inject.Definition) { d.Header, d.Format, d.BasicUser = "", "", "ann:password" },
		"one host and port":         func(d *inject.Definition) { d.Routes = []string{"GET *.example.com/"} },
		`"A;B" is no variable name`: func(d *inject.Definition) { d.StandInEnv = "A;B" },
	} {
		d := searchAPI
		d.Source.Env = "TEST_KEY"
		assert.NoError(t, d.Validate())
		edit(&d)
		assert.ErrorContains(t, d.Validate(), want)
	}
}

func TestPrintingShowsNoRealValue(t *testing.T) {
	key := fileKey(t, claudeAPIKey, realKey)
	swap := mustSwap(t, key, "POST api.anthropic.com/v1/messages", "X-Api-Key: {}")

	var out strings.Builder
	log := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(&out), zap.DebugLevel))
	for _, holder := range []any{key, key.Credential, *key.Credential, inject.Keyring{key}, swap, *swap} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q %[1]d", holder)
		out.Write(assert.Must(json.Marshal(holder))(t))
		log.Info("", zap.Any("holder", holder))
	}
	if text := out.String(); strings.Contains(text, "Real+Key") || strings.Contains(text, strings.Trim(fmt.Sprintf("%d", []byte(realKey)), "[]")) {
		t.Errorf("the key was printed: %s", text)
	}
}
