package server_test

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestRestartKeepsSessionsRulesAndRecords(t *testing.T) {
	ts := newTestServer(t).start(withClaude)
	ts.mockClaude()
	ts.HTTP("a.test", testnet.TextHandler("a"))
	ts.HTTP("b.test", testnet.TextHandler("b"))
	ts.callAPI("POST /v1/sessions", `{"name":"work","allow":["a.test"],"hold":"1ms"}`).want(http.StatusCreated)
	ts.callAPI("POST /v1/sessions", `{"name":"ended","allow":["a.test"]}`).want(http.StatusCreated)
	ts.callAPI("POST /v1/rules", `{"rule":"b.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	ts.callAPI("POST /v1/rules", `{"rule":"c.test","action":"deny","scope":"session","session":"work"}`).want(http.StatusCreated)
	removed := decode[api.Rule](ts.callAPI("POST /v1/rules", `{"rule":"d.test","action":"allow","scope":"always"}`))
	ts.callAPI("DELETE /v1/rules/"+removed.ID, "").want(http.StatusNoContent)
	work, ended := ts.sandbox("work"), ts.sandbox("ended")
	ts.callAPI("DELETE /v1/sessions/ended", "").want(http.StatusNoContent)

	use := func() {
		work.callClaude().want(http.StatusOK)
		work.request("GET http://a.test/").want(http.StatusOK)
		work.request("GET http://b.test/").want(http.StatusOK)
		work.request("GET http://c.test/").want(http.StatusForbidden, "denied")
		work.request("GET http://d.test/").want(http.StatusForbidden, "not allowed")
		ended.request("GET http://a.test/").want(http.StatusProxyAuthRequired)
	}
	snapshot := func() string {
		all := []string{ts.token}
		for _, path := range []string{"rules", "sessions", "ca.pem", "sessions/work/requests", "sessions/work/environment?proxy=p:1", "sessions/default/environment?proxy=p:1"} {
			all = append(all, ts.callAPI("GET /v1/"+path, "").want(http.StatusOK).body)
		}
		return strings.Join(all, "\n")
	}
	use()
	assert.Eventually(t, "complete records", func() bool { return !strings.Contains(snapshot(), `"open":true`) })
	before := snapshot()

	ts.start(withClaude)
	if diff := cmp.Diff(before, snapshot()); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
	use()
	if got := listItems[api.Record](ts, "/v1/sessions/work/requests"); len(got) != 10 {
		t.Errorf("got %d records, want 10", len(got))
	}
}

func TestCredentialMissingAfterRestartFailsClosed(t *testing.T) {
	ts := newTestServer(t).start(withClaude + search)
	ts.mockClaude()
	ts.callAPI("POST /v1/sessions", `{"name":"work","credentials":["claude","search"],"allow":["api.anthropic.com","api.example.com"]}`).want(http.StatusCreated)
	work, defaultSandbox := ts.sandbox("work"), ts.sandbox("default")

	ts.start("allow: [api.anthropic.com]\ncredentials:" + strings.ReplaceAll(search, "api.example.com", "moved.example.com"))
	for _, res := range []response{work.callClaude(), defaultSandbox.callClaude(), work.request("GET https://api.example.com/")} {
		assert.Contains(t, res.want(http.StatusBadGateway, "no longer configured").header.Get("Proxy-Status"), "credential_error")
	}
	ts.AssertNoTraffic()
	assert.Contains(t, fmt.Sprint(ts.sandbox("default").Unset), "ANTHROPIC_API_KEY", "SEARCH_TOKEN")

	ts.start(withClaude)
	work.callClaude().want(http.StatusOK)
}

func TestDefaultSessionFollowsTheConfiguration(t *testing.T) {
	ts := newTestServer(t)
	describe := func(settings string) (string, sandbox) {
		ts.start(settings)
		s := decode[api.Session](ts.callAPI("GET /v1/sessions/default", ""))
		var rules []string
		for _, rule := range listItems[api.Rule](ts, "/v1/rules") {
			rules = append(rules, rule.Rule+" "+rule.SessionName+" "+string(rule.Source))
		}
		return fmt.Sprint(s.Credentials, s.Hold, rules), ts.sandbox("default")
	}
	var sandboxes []sandbox
	for _, c := range [][2]string{
		{"", "[] 0s []"},
		{"hold: 5s\n" + withClaude + codex + search, "[claude codex] 5s []"},
		{"default_session: {credentials: [search, claude], hold: 1m, allow: [a.test]}\n" + withClaude + codex + search, "[claude search] 1m [a.test default config]"},
		{withClaude + search, "[claude] 0s []"},
		{"default_session:\n  credentials:\n  # - claude\n" + withClaude, "[] 0s []"},
		{"default_session: {credentials: [], allow: [b.test]}\n" + withClaude, "[] 0s [b.test default config]"},
	} {
		got, s := describe(c[0])
		sandboxes = append(sandboxes, s)
		if got != c[1] {
			t.Errorf("with %q it has %s, want %s", c[0], got, c[1])
		}
	}
	if sandboxes[1].StandIns["claude"] != sandboxes[2].StandIns["claude"] || sandboxes[2].Env["SEARCH_TOKEN"] == "" {
		t.Errorf("stand-ins went from %v to %v", sandboxes[1].StandIns, sandboxes[2].StandIns)
	}
	sandboxes[0].request("GET http://a.test/").want(http.StatusForbidden) // The first password is still valid.

	ts.callAPI("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
	ts.callAPI("POST /v1/sessions", `{"name":"default"}`).want(http.StatusCreated, `"credentials":[]`)
	ts.callAPI("GET /v1/rules", "").want(http.StatusOK, "b.test")
	ts.callAPI("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
	ts.start("")
	if len(listItems[api.Session](ts, "/v1/sessions")) != 3 {
		t.Error("a start did not open a new default session")
	}
	sandboxes[0].request("GET http://a.test/").want(http.StatusProxyAuthRequired)
}

func TestBundleVerifiesInterceptedAndTunnelledHosts(t *testing.T) {
	ts := newTestServer(t)
	system := testnet.NewCA(t)
	ts.writeFile("system.pem", string(system.PEM())+"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")
	t.Setenv("SSL_CERT_FILE", ts.path("system.pem"))
	ts.start("allow: ['*.test', TUNNEL public.test]\n" + withClaude).mockClaude()
	ts.HTTPS("company.test", testnet.TextHandler("hello"))
	ts.CA = system
	ts.HTTPS("public.test", testnet.TextHandler("hello"))

	s := ts.sandbox("default")
	s.callClaude().want(http.StatusOK)
	s.request("GET https://company.test/").want(http.StatusOK)
	s.request("GET https://public.test/").want(http.StatusOK)
	if bundle := assert.Must(os.ReadFile(s.Env["SSL_CERT_FILE"]))(t); strings.Contains(string(bundle), "PRIVATE KEY") {
		t.Errorf("the bundle holds a key:\n%s", bundle)
	}
}

func TestReplacedCAIsRemovedFromTheBundle(t *testing.T) {
	ts := newTestServer(t).start("")
	old := ts.callAPI("GET /v1/ca.pem", "").body
	t.Setenv("SSL_CERT_FILE", ts.path("state", "bundle.pem"))
	assert.NoError(t, os.Remove(ts.path("state", "ca-key.pem")))
	ts.start("")
	if strings.Contains(string(assert.Must(os.ReadFile(ts.path("state", "bundle.pem")))(t)), old) {
		t.Error("the old CA is still trusted")
	}
}

func TestStateFolderIsPrivateAndHoldsNoRealKey(t *testing.T) {
	ts := newTestServer(t)
	assert.NoError(t, os.Mkdir(ts.path("state"), 0o755))
	ts.start(withClaude).mockClaude()
	ts.sandbox("default").callClaude().want(http.StatusOK)
	listItems[api.Record](ts, "/v1/sessions/default/requests") // Reading flushes the records to the database.

	names := []string{"."}
	for _, entry := range assert.Must(os.ReadDir(ts.path("state")))(t) {
		names = append(names, entry.Name())
	}
	assert.Contains(t, fmt.Sprint(names), "admin-token", "sandstile.db-wal", "ca-key.pem")
	for _, name := range names {
		if mode := assert.Must(os.Stat(ts.path("state", name)))(t).Mode(); mode.Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %s", name, mode)
		}
		if content, _ := os.ReadFile(ts.path("state", name)); strings.Contains(string(content), realKey) {
			t.Errorf("%s holds the real key", name)
		}
	}
}

func TestFailedStartNamesTheCauseAndChangesNothing(t *testing.T) {
	ts := newTestServer(t)
	taken := testnet.Listen(t).Addr().String()
	ts.writeFile("empty", "\n")
	for settings, want := range map[string]string{
		"listen: " + taken:        "--listen",
		"admin: " + taken:         "--admin",
		"metrics: " + taken:       "--metrics",
		"admin_token_file: empty": "must hold one word",
	} {
		_, err := server.Start(t.Context(), ts.options(settings))
		assert.ErrorContains(t, err, want)
		if _, err := os.Stat(ts.path("state")); !os.IsNotExist(err) {
			t.Fatalf("with %q the state folder was made", settings)
		}
	}

	ts.start("")
	_, err := server.Start(t.Context(), ts.options("listen: "+ts.server.Proxy))
	assert.ErrorContains(t, err, "another serve", fmt.Sprint("process ", os.Getpid()), ts.path("state"))
	assert.Must(ts.options("").State.RunningServer())(t) // The commands still find the first server.

	ts.stop()
	ts.writeFile("state/ca-key.pem", "damaged")
	_, err = server.Start(t.Context(), ts.options(""))
	assert.ErrorContains(t, err, "ca-key.pem cannot be used")
	assert.NoError(t, ts.options("").State.CheckUnlocked())
}

func TestConfiguredLimitsApply(t *testing.T) {
	ts := newTestServer(t).start("limits: {pending: 1, records: 3}")
	s := ts.sandbox("default")
	s.request("GET http://a.test/").want(http.StatusForbidden)
	s.request("GET http://b.test/").want(http.StatusServiceUnavailable, "too many requests")
	s.request("GET http://a.test/").want(http.StatusForbidden)
	ts.callAPI("POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	s.request("GET http://a.test/").want(http.StatusServiceUnavailable, "limit of 3 records")
	ts.AssertNoTraffic()
	ts.callAPI("GET /metrics", "").want(http.StatusOK, `sandstile_requests_total{kind="http",outcome="refused",reason="limit"} 2`)
}
