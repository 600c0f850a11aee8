package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// FuzzConfiguration checks that every file gives either an error that names the file, or valid rules.
func FuzzConfiguration(f *testing.F) {
	for _, seed := range []string{
		"allow: [example.com, '*.example.org', tool:web_search]\ndeny:\n  - a.test:22\nhold: 1d2h\ntoken_budget: 1.5M\n",
		"a: &a [*a]\nallow: *a\n<<: {hold: 1s}\n---\nx", "\xff\xfea\x00:\x00", "upstream: {proxy: 'http://u:p@[::1]:1', no_proxy: '.a, 10.0.0.0/8'}",
		"sandbox_network: 10.0.0.0/8\ndns: {listen: ':53', servers: [1.1.1.1]}\nlimits: {idle: 1h}\nnotify: {command: [~/x]}\n",
		"credentials:\n- {name: a, host: a.test, header: X, routes: ['GET a.test/*'], stand_in_env: A, env: B}\ndefault_session: {credentials: [a]}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if text := strings.ReplaceAll(string(content), "\x00", ""); strings.Contains(text, "include") {
			return // An include would read this machine's files.
		}
		path := filepath.Join(t.TempDir(), "config.yaml")
		assert.NoError(t, os.WriteFile(path, content, 0o600))
		c, err := Load(path)
		if err != nil {
			assert.ErrorContains(t, err, path)
		}
		for _, rule := range c.Allow {
			if _, err := c.Guard.CheckRule(allowlist.Allow, rule); err != nil {
				t.Error(err)
			}
		}
		if c.Hold < 0 || err == nil && c.Retention <= 0 {
			t.Errorf("got %+v", c)
		}
	})
}

// FuzzFileOfRules checks that every rule that is read can be printed and parsed again.
func FuzzFileOfRules(f *testing.F) {
	f.Add([]byte("# why\r\nexample.com # and\n\nallow GET,HEAD b.test/*/%2fx*\n"))
	f.Add([]byte("deny *.a.test\n.b.test\n.c.test\n\"a\": b. c; d\n"))
	f.Add([]byte("\xfe\xff\x00a\x00\n\xd8\x00"))
	f.Fuzz(func(t *testing.T, content []byte) {
		path := filepath.Join(t.TempDir(), "rules")
		assert.NoError(t, os.WriteFile(path, content, 0o600))
		rules, err := ReadAllowFiles([]string{path})
		if err != nil {
			assert.ErrorContains(t, err, path)
		}
		for _, listed := range rules {
			if again, err := allowlist.ParseRule(listed); err != nil || again.String() != listed {
				t.Errorf("%v is read back as %v, %v", listed, again, err)
			}
		}
	})
}
