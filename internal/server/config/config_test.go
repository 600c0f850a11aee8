package config_test

import (
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// newHome gives the test a home of its own, and no credentials.
func newHome(t *testing.T) string {
	home := t.TempDir()
	for _, name := range []string{"HOME", "USERPROFILE", "AppData", "XDG_CONFIG_HOME"} {
		t.Setenv(name, home)
	}
	for _, d := range config.EnvCredentials() {
		t.Setenv(d.Source.Env, "")
	}
	return home
}

func load(t *testing.T, text string) (config.Config, error) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return config.Load(path)
}

const everyKey = `---
listen: 0.0.0.0:8080
admin: "[::1]:8081"
admin_hosts: [Proxy.corp.example:3129]
admin_token_file: ~/token
metrics: :9464   # a comment
hold: 0s
retention: 7d
default_session: {credentials: [search], inspect: true, hold: 1m, allow: &shared [example.com:22, "*.example.org"]}
allow: *shared
deny:
  - ads.example.org:*
reserved: [203.0.114.0/24, 203.0.115.1]
dns: {servers: [192.0.2.53:5353, "192.0.2.54"]}
upstream: {proxy: http://user:pass@proxy.corp.example:8080, ca_file: corp-roots.pem, no_proxy: ["Corp.example, .b.test", 203.0.114.0/24, "2606:4700::1"],
  backends: [{host: NPM.corp.internal, url: "https://nexus.corp.example/npm/"}]}
credentials:
  - name: claude
    profile: claude-api-key
    command: [./bin/key, 007, true, ~/x]
    refresh: 1h
  - name: search
    host: api.example.com
    header: Authorization
    format: "Bearer {}"
    routes:
      - GET api.example.com/v1/*
    stand_in_env: SEARCH_TOKEN
    file: search.key
notify: {command: [bin/tell, a/b]}
sandbox: {image: "node:24", cpus: 1.5, memory: 1g, pids: 9, disk: 2GiB, idle: 1s, turn: 2s, store_every: 3s}
push: {automatic: {own_pull_requests: true, trusted_bots: [updater, "helper[bot]"]}}
limits: {connections: 1, memory: 1g, pending: 2, records: 3_000, idle: 4s}
`

func TestEveryKeyIsRead(t *testing.T) {
	home := newHome(t)
	for name, text := range encodings(everyKey) {
		got := assert.Must(load(t, text))(t)
		folder := filepath.Dir(got.File)
		rule := func(text string) allowlist.Rule { return assert.Must(allowlist.ParseRule(text))(t) }
		want := config.Config{
			AutomaticPush: patch.Automatic{OwnPullRequests: true, TrustedBots: []string{"updater", "helper[bot]"}},

			File: got.File, Listen: "0.0.0.0:8080", Admin: "[::1]:8081", Metrics: ":9464",
			AdminHosts: []allowlist.Host{assert.Must(allowlist.ParseHost("proxy.corp.example"))(t)}, AdminTokenFile: filepath.Join(home, "token"),
			Retention:      7 * duration.Day,
			DefaultSession: session.Defaults{Credentials: []string{"search"}, Inspect: new(true), Hold: new(time.Minute), Allow: []allowlist.Rule{rule("example.com:22"), rule("*.example.org")}},
			Allow:          []allowlist.Rule{rule("example.com:22"), rule("*.example.org")},
			Deny:           []allowlist.Rule{rule("ads.example.org:*")},
			DNSServers:     []netip.AddrPort{netip.MustParseAddrPort("192.0.2.53:5353"), netip.MustParseAddrPort("192.0.2.54:53")},
			UpstreamProxy:  &url.URL{Scheme: "http", Host: "proxy.corp.example:8080", User: url.UserPassword("user", "pass")},
			NoProxy:        []string{"corp.example", "*.b.test", "203.0.114.0/24", "2606:4700::1"},
			Backends:       allowlist.Backends{assert.Must(allowlist.ParseBackend("npm.corp.internal", "https://nexus.corp.example/npm"))(t)},
			UpstreamCAFile: filepath.Join(folder, "corp-roots.pem"),
			Credentials: []inject.Definition{
				{Name: "claude", Profile: "claude-api-key", Source: inject.Source{Command: []string{filepath.Join(folder, "bin", "key"), "007", "true", filepath.Join(home, "x")}, Refresh: time.Hour}},
				{
					Name: "search", Host: "api.example.com", Header: "Authorization", Format: "Bearer {}", Routes: []string{"GET api.example.com/v1/*"},
					StandInEnv: "SEARCH_TOKEN", Source: inject.Source{File: filepath.Join(folder, "search.key")},
				},
			},
			Agents:        agent.Builtin(),
			NotifyCommand: []string{filepath.Join(folder, "bin", "tell"), "a/b"},
			Sandbox:       sandbox.Settings{Image: "node:24", CPUs: 1.5, Memory: 1 << 30, PIDs: 9, Disk: 2 << 30, Idle: 1e9, Turn: 2e9, StoreEvery: 3e9},
			Limits:        config.Limits{Connections: 1, Memory: 1 << 30, Disk: 1 << 30, Pending: 2, Records: 3000, Idle: 4 * time.Second},
		}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(allowlist.Guard{}),
			cmpopts.EquateComparable(allowlist.Backend{}, allowlist.Rule{}, allowlist.Host{}, netip.AddrPort{}, url.Userinfo{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		for _, addr := range []string{"203.0.114.9", "203.0.115.1"} {
			_, err := got.Guard.Vet(netip.MustParseAddr(addr), 443)
			assert.ErrorContains(t, err, "reserved in the configuration")
		}
	}
}

func TestEmptyAbsentOrNullAllowlistHasNoRules(t *testing.T) {
	newHome(t)
	for _, text := range []string{"", "# nothing\n", "---\n", "allow: []", "allow:", "allow: null", "allow: ~\ndns:\nhold:\n"} {
		if c := assert.Must(load(t, text))(t); len(c.Allow) > 0 || c.Hold != 30*time.Second || c.Finalize() != nil || c.Listen != "127.0.0.1:3128" {
			t.Errorf("%q gives %+v, want the defaults", text, c)
		}
	}
}

func TestEmptyDocumentsAreSkipped(t *testing.T) {
	newHome(t)
	for _, text := range []string{"---\n# a header\n---\ndeny: [a.test]", "%YAML 1.2\n---\ndeny: # why\n  - a.test\n...\n---\n"} {
		if c := assert.Must(load(t, text))(t); len(c.Deny) != 1 {
			t.Errorf("%q denies %v", text, c.Deny)
		}
	}
}

func TestAddressWithoutHostNeedsNoQuotesInBraces(t *testing.T) {
	newHome(t)
	c := assert.Must(load(t, "dns: {listen: :53}\ndirect: {http: :80, https: :443 }"))(t)
	if got := []string{c.DNSListen, c.DirectHTTP, c.DirectHTTPS}; !slices.Equal(got, []string{":53", ":80", ":443"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTheDefaultFileIsOptional(t *testing.T) {
	home := newHome(t)
	if c := assert.Must(config.Load(""))(t); c.File != "" {
		t.Errorf("read %s", c.File)
	}
	_, err := config.Load(filepath.Join(home, "missing.yaml"))
	assert.ErrorContains(t, err, "missing.yaml")

	folder := filepath.Join(assert.Must(os.UserConfigDir())(t), "sandstile")
	assert.NoError(t, os.MkdirAll(folder, 0o700))
	assert.NoError(t, os.WriteFile(filepath.Join(folder, "config.yaml"), []byte("hold: 1s"), 0o600))
	if c := assert.Must(config.Load(""))(t); c.Hold != time.Second {
		t.Errorf("the hold is %s, want the default file's", c.Hold)
	}
}

func TestCredentialsAreDetectedOnlyWithoutTheKey(t *testing.T) {
	newHome(t)
	t.Setenv("OPENAI_API_KEY", "made-up")
	for text, want := range map[string]int{"hold: 1s": 1, "credentials: []": 0, "credentials:": 0} {
		if got := assert.Must(load(t, text))(t).Credentials; len(got) != want || want == 1 && got[0].Name != "codex" {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func TestAPIKeyIsPreferredToSubscriptionToken(t *testing.T) {
	newHome(t)
	for _, c := range [][2]string{{"CLAUDE_CODE_OAUTH_TOKEN", "claude-oauth"}, {"ANTHROPIC_API_KEY", "claude-api-key"}} {
		t.Setenv(c[0], "made-up")
		if got := assert.Must(config.Load(""))(t).Credentials; len(got) != 1 || got[0].Name != "claude" || got[0].Profile != c[1] {
			t.Errorf("with %s too, got %+v", c[0], got)
		}
	}
}

func TestErrorsNameTheFileTheLineAndTheCause(t *testing.T) {
	newHome(t)
	for text, want := range map[string]string{
		"hold: 1s\nalow: [a.test]":                           `:2: unknown key "alow"; the nearest known key is "allow"`,
		"allowlist: []":                                      `nearest known key is "allow"`,
		"dns:\n\n  Server: []":                               `:3: dns: unknown key "Server"; the nearest known key is "servers"`,
		"credentials:\n- name: a\n  profil: x":               `:3: credentials: unknown key "profil"; the nearest known key is "profile"`,
		"hold: 1s\nhold: 2s":                                 `:2: this is not valid YAML`,
		"hold: 1s\n---\ndeny: [a.test]":                      ":3: a second YAML document",
		"\n# caf\xe9":                                        ":2: the file is not UTF-8",
		"hold: 1s\n---\n# denies\n---\ndeny: [a.test]":       ":5: a second YAML document",
		"allow: [&x a.test]\ndeny: [*x, &x b.test]":          `:2: the anchor "x" is defined twice`,
		"deny: [“bad.test”]":                                 "straight quotes",
		"upstream: {proxy:http://u:hunter2@p.test}":          `put a space after "proxy:"`,
		"upstream: {proxy: http://u:x,hunter2@p.test}":       "put the URL in quotes",
		"upstream: {proxy: 'http://u:hunter2@p.test:99999'}": "port",
		"credentials: [{stand_in_env: https_proxy}]":         "choose another name",
		"default_session: {models: []}":                      "default_session.models: the list is empty",
		"credentials:\n- name: a\n  models:\n  # - b":        "credentials.models: the list is empty",
		"credentials: [{name: a, profile: github-read, repositories: a/b, env: A, models: b}]": "only for an AI credential",
		"credentials: [{basic: {}}]":                                         "name the user",
		"credentials: [{basic: {user: a, password: b}}]":                     "leave the password out",
		"allow:\n- ! a.test":                                                 ":2: YAML tags are not supported",
		"allow: !!str a.test":                                                ":1: YAML tags are not supported",
		"hold: 1s\n\nallow: a.test: b\n":                                     ":3: this is not valid YAML",
		"hold: 1s\nallow: [a.test\ndeny: [b.test]\n":                         ":3: this is not valid YAML",
		"# é é é\nallow:\n  - a.test\n - b.test\n":                           ":4: this is not valid YAML",
		"allow:\n-\ta.test":                                                  ":2: YAML is indented with spaces",
		"hold: 1s\n\nallow: \x01":                                            ":3: this is not valid YAML",
		"h\x00o\x00l\x00d\x00":                                               ":1: the file is not UTF-8",
		"upstream:\n  proxy: *hunter2":                                       ":2: proxy: YAML reads this as an alias",
		"- a.test":                                                           ":1: write keys with values",
		"hold: 30":                                                           `:1: hold: "30" is no duration`,
		"retention: 6m":                                                      "write 6m0s for minutes, or 180d for months",
		"retention: 0d":                                                      "longer than 0s",
		"listen: 3128":                                                       "write host:port",
		"allow: {a.test: yes}":                                               ":1: allow: write a list",
		"allow: [GET,HEAD a.test/*]":                                         "quote a rule with a comma",
		"notify: {command: tell me}":                                         ":1: notify.command: write a list",
		"allow: [deny, a.test]":                                              "that is no host",
		"allow: BLOCK a.test":                                                "write one host",
		"allow: git@a.test:b/c.git":                                          "like example.com:22",
		"allow:\n- a.test\n-\n":                                              "is empty",
		"allow:\n- a.test\n- *.example.com":                                  ":3: allow: YAML reads this as an alias",
		"hold: 1s\nretention:\u00a07d":                                       ":2: a no-break space",
		"allow:\n\u00a0 - a.test":                                            ":2: a no-break space",
		"dns:\n\tservers: []":                                                ":2: YAML is indented with spaces",
		"```yaml\nhold: 1s\n```":                                             ":1: remove the ``` lines",
		"allow: [a.test, *]":                                                 "needs quotes",
		"allow:\n- a.test\n- localhost:3002":                                 `:3: allow: rule "localhost:3002" can never work`,
		"allow: [203.0.114.1]\nreserved: [203.0.114.0/24]":                   ":1: allow: rule \"203.0.114.1\" can never work",
		"default_session: {allow: ['*.com']}":                                "default_session.allow: rule",
		"default_session: {credentials: [claude]}":                           "set ANTHROPIC_API_KEY",
		"reserved: [office]":                                                 "no address or range",
		"dns: {servers: [dns.google]}":                                       "not a name",
		"upstream: {proxy: 'ftp://u:hunter2@p.test'}":                        "http://, https:// or socks5://",
		"upstream: {no_proxy: ['http://u:hunter2@p.test']}":                  "no name, address or range",
		"upstream: {proxy: 'http://u:hunter2#@p.test'}":                      "percent-encoded",
		"upstream:\n  proxy: \"http://u:hunter2@p.test":                      "not valid YAML",
		"limits: {memory: 512}":                                              "like 512MiB",
		"limits: {pending: 0}":                                               "above zero",
		"credentials:\n\n- {name: a, profile: x, env: A}":                    `:3: credentials: credential "a": unknown profile`,
		"credentials: [{name: a, profile: codex-api-key}]":                   "exactly one of env, file and command",
		"credentials: [{name: a, command: pass show key}]":                   "credentials.command: write a list",
		"credentials: [{name: a, host: a.test, format: {}}]":                 "needs quotes",
		"credentials:\n- &a {name: a, profile: codex-api-key, env: A}\n- *a": `:3: credentials: there is a credential named "a" already`,
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "config.yaml:", want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a password is shown: %v", err)
		}
	}
}

func TestDoubtfulRulesGiveWarnings(t *testing.T) {
	newHome(t)
	c := assert.Must(load(t, "allow:\n- '*.github.io'\n- a.test\n- GTE b.test\ndeny: a.test"))(t)
	assert.Contains(t, fmt.Sprint(c.Warnings), "config.yaml:2: allow: anyone can host", "allowing a.test changes nothing", "GTE is no usual method")
}

func TestLimitsOfTheFile(t *testing.T) {
	newHome(t)
	_, err := load(t, "#"+strings.Repeat(" ", 16<<20))
	assert.ErrorContains(t, err, "limit of 16 MiB")

	half := strings.Repeat("a,", session.MaxRules/2)
	_, err = load(t, "allow: &half ["+half+"a]\ndeny: *half")
	assert.ErrorContains(t, err, "limit of 200000 rules")
}

func TestAFullListOfRulesLoadsBesideManyKeys(t *testing.T) {
	newHome(t)
	var text strings.Builder
	text.WriteString("credentials:\n")
	for i := range 200 {
		name := strings.Repeat("a", 1+i%20) + strings.Repeat("b", i/20)
		text.WriteString("- name: " + name + "\n  host: a.test\n  header: X\n  routes: [GET a.test/*]\n  env: A\n  stand_in_env: " + strings.ToUpper(name) + "_KEY\n")
	}
	text.WriteString("allow: &all\n" + strings.Repeat("- a.test:22 # why, and [who]\n", session.MaxRules))
	if got := len(assert.Must(load(t, text.String()))(t).Allow); got != session.MaxRules {
		t.Errorf("got %d rules, want %d", got, session.MaxRules)
	}
}
