package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestBadBackendIsRefusedWithItsLine(t *testing.T) {
	newHome(t)
	const first = "upstream:\n  backends:\n  - {host: npm.corp.internal, url: 'http://10.0.0.1'}\n"
	credential := func(host string) string {
		return "credentials: [{name: a, host: '" + host + "', header: X-Key, routes: ['" + host + "'], file: key}]"
	}
	for text, want := range map[string][]string{
		"  - {host: a.test}":                                                       {":4: upstream.backends: url: write it like"},
		"  - {url: 'http://a.test'}":                                               {":4: upstream.backends: host: write the one exact name"},
		"  - {host: a.test, url: 'http://localhost'}":                              {":4:", "no backend can be"},
		"  - {host: a.test, url: 'http://10.1.0.1'}\nreserved: [10.1.0.0/16]":      {":4:", "reserved in the configuration"},
		"  - {host: a.test, url: 'http://10.1.0.1'}\nsandbox_network: 10.1.0.0/24": {":4:", "the sandbox's network"},
		"  - {host: 'npm.corp.internal:443', url: 'http://a.test'}":                {":4:", "already"},
		"allow: [TUNNEL npm.corp.internal]":                                        {":4:", "always inspected"},
		"allow: [git.corp.internal]":                                               {":4:", "upstream.backends"},
		credential("npm.corp.internal"):                                            {":4:", "only over TLS"},
		credential("npm.corp.internal:8443"):                                       {":4:", "another port"},
		credential("metadata.google.internal"):                                     {":4:", "reserved"},
		credential("git.corp.internal"):                                            {":4:", "upstream.backends"},
	} {
		_, err := load(t, first+text)
		assert.ErrorContains(t, err, want...)
	}
	assert.Must(load(t, first+"  - {host: 'npm.corp.internal:8443', url: 'https://a.test'}\nallow: [npm.corp.internal]\n"+credential("npm.corp.internal:8443")))(t)

	t.Setenv("ANTHROPIC_API_KEY", "made-up")
	_, err := load(t, first+"  - {host: api.anthropic.com, url: 'http://10.0.0.2'}")
	assert.ErrorContains(t, err, "config.yaml", `"claude"`, "only over TLS")
}

func TestProxyKeysNeedAProxyThatFits(t *testing.T) {
	newHome(t)
	for keys, want := range map[string]string{
		"by_name: true":          "upstream.by_name: it needs upstream.proxy",
		"proxy_password_file: a": "upstream.proxy_password_file: it needs upstream.proxy",
		"proxy_password_file: a, proxy: 'http://a.test'":     "the user's name",
		"proxy_password_file: a, proxy: 'http://u:p@a.test'": "has a password too",
	} {
		_, err := load(t, "upstream: {"+keys+"}")
		assert.ErrorContains(t, err, ":1: ", want)
	}
}

func TestAllowFileLeavesABackendsNameToTheServer(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.txt")
	assert.NoError(t, os.WriteFile(path, []byte("READ npm.corp.internal\n"), 0o600))
	assert.Equal(t, strings.Join(assert.Must(config.ReadAllowFiles([]string{path}))(t), ","), "READ npm.corp.internal")

	assert.NoError(t, os.WriteFile(path, []byte("*.corp.internal\n10.0.0.1\nmetadata.google.internal\n"), 0o600))
	_, err := config.ReadAllowFiles([]string{path})
	assert.ErrorContains(t, err, "rules.txt:1", "rules.txt:2", "rules.txt:3")
}
