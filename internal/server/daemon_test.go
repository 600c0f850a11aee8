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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestARestartKeepsEverything(t *testing.T) {
	r := newRig(t).start(withClaude)
	r.serveClaude()
	r.HTTP("a.test", testnet.Says("a"))
	r.HTTP("b.test", testnet.Says("b"))
	r.call("POST /v1/sessions", `{"name":"work","allow":["a.test"],"hold":"1ms"}`).want(http.StatusCreated)
	r.call("POST /v1/sessions", `{"name":"over","allow":["a.test"]}`).want(http.StatusCreated)
	r.call("POST /v1/rules", `{"rule":"b.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	r.call("POST /v1/rules", `{"rule":"c.test","action":"deny","scope":"session","session":"work"}`).want(http.StatusCreated)
	removed := decode[api.Rule](r.call("POST /v1/rules", `{"rule":"d.test","action":"allow","scope":"always"}`))
	r.call("DELETE /v1/rules/"+removed.ID, "").want(http.StatusNoContent)
	work, over := r.sandbox("work"), r.sandbox("over")
	r.call("DELETE /v1/sessions/over", "").want(http.StatusNoContent)

	use := func() {
		work.askClaude().want(http.StatusOK)
		work.do("GET http://a.test/").want(http.StatusOK)
		work.do("GET http://b.test/").want(http.StatusOK)
		work.do("GET http://c.test/").want(http.StatusForbidden, "denied")
		work.do("GET http://d.test/").want(http.StatusForbidden, "not allowed")
		over.do("GET http://a.test/").want(http.StatusProxyAuthRequired)
	}
	snapshot := func() string {
		all := []string{r.token}
		for _, path := range []string{"rules", "sessions", "ca.pem", "sessions/work/requests", "sessions/work/environment?proxy=p:1", "sessions/default/environment?proxy=p:1"} {
			all = append(all, r.call("GET /v1/"+path, "").want(http.StatusOK).body)
		}
		return strings.Join(all, "\n")
	}
	use()
	testnet.Eventually(t, "complete records", func() bool { return !strings.Contains(snapshot(), `"open":true`) })
	before := snapshot()

	r.start(withClaude)
	if diff := cmp.Diff(before, snapshot()); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
	use()
	if got := list[api.Record](r, "/v1/sessions/work/requests"); len(got) != 10 {
		t.Errorf("got %d records, want 10", len(got))
	}
}

func TestACredentialThatIsGoneAfterARestartFailsClosed(t *testing.T) {
	r := newRig(t).start(withClaude + search)
	r.serveClaude()
	r.call("POST /v1/sessions", `{"name":"work","credentials":["claude","search"],"allow":["api.anthropic.com","api.example.com"]}`).want(http.StatusCreated)
	work, byDefault := r.sandbox("work"), r.sandbox("default")

	r.start("allow: [api.anthropic.com]\ncredentials:" + strings.ReplaceAll(search, "api.example.com", "moved.example.com"))
	for _, a := range []answer{work.askClaude(), byDefault.askClaude(), work.do("GET https://api.example.com/")} {
		testnet.WantText(t, a.want(http.StatusBadGateway, "no longer configured").header.Get("Proxy-Status"), "credential_error")
	}
	r.WantSilence()
	testnet.WantText(t, fmt.Sprint(r.sandbox("default").Unset), "ANTHROPIC_API_KEY", "SEARCH_TOKEN")

	r.start(withClaude)
	work.askClaude().want(http.StatusOK)
}

func TestTheDefaultSessionFollowsTheConfiguration(t *testing.T) {
	r := newRig(t)
	describe := func(settings string) (string, sandbox) {
		r.start(settings)
		s := decode[api.Session](r.call("GET /v1/sessions/default", ""))
		var rules []string
		for _, rule := range list[api.Rule](r, "/v1/rules") {
			rules = append(rules, rule.Rule+" "+rule.SessionName+" "+string(rule.Source))
		}
		return fmt.Sprint(s.Credentials, s.Hold, rules), r.sandbox("default")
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
		if sandboxes = append(sandboxes, s); got != c[1] {
			t.Errorf("with %q it has %s, want %s", c[0], got, c[1])
		}
	}
	if sandboxes[1].StandIns["claude"] != sandboxes[2].StandIns["claude"] || sandboxes[2].Env["SEARCH_TOKEN"] == "" {
		t.Errorf("stand-ins went from %v to %v", sandboxes[1].StandIns, sandboxes[2].StandIns)
	}
	sandboxes[0].do("GET http://a.test/").want(http.StatusForbidden) // the first password still holds

	r.call("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
	r.call("POST /v1/sessions", `{"name":"default"}`).want(http.StatusCreated, `"credentials":[]`)
	r.call("GET /v1/rules", "").want(http.StatusOK, "b.test")
	r.call("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
	if r.start(""); len(list[api.Session](r, "/v1/sessions")) != 3 {
		t.Error("a start did not open a new default session")
	}
	sandboxes[0].do("GET http://a.test/").want(http.StatusProxyAuthRequired)
}

func TestTheBundleServesInterceptedAndTunnelledHosts(t *testing.T) {
	r := newRig(t)
	system := testnet.NewCA(t)
	r.write("system.pem", string(system.PEM())+"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")
	t.Setenv("SSL_CERT_FILE", r.path("system.pem"))
	r.start("allow: ['*.test', TUNNEL public.test]\n" + withClaude).serveClaude()
	r.HTTPS("company.test", testnet.Says("hello"))
	r.CA = system
	r.HTTPS("public.test", testnet.Says("hello"))

	s := r.sandbox("default")
	s.askClaude().want(http.StatusOK)
	s.do("GET https://company.test/").want(http.StatusOK)
	s.do("GET https://public.test/").want(http.StatusOK)
	if bundle := testnet.Must(os.ReadFile(s.Env["SSL_CERT_FILE"]))(t); strings.Contains(string(bundle), "PRIVATE KEY") {
		t.Errorf("the bundle holds a key:\n%s", bundle)
	}
}

func TestAReplacedCALeavesTheBundle(t *testing.T) {
	r := newRig(t).start("")
	old := r.call("GET /v1/ca.pem", "").body
	t.Setenv("SSL_CERT_FILE", r.path("state", "bundle.pem"))
	testnet.Check(t, os.Remove(r.path("state", "ca-key.pem")))
	if r.start(""); strings.Contains(string(testnet.Must(os.ReadFile(r.path("state", "bundle.pem")))(t)), old) {
		t.Error("the old CA is still trusted")
	}
}

func TestTheStateFolderIsPrivateAndHoldsNoRealKey(t *testing.T) {
	r := newRig(t)
	testnet.Check(t, os.Mkdir(r.path("state"), 0o755))
	r.start(withClaude).serveClaude()
	r.sandbox("default").askClaude().want(http.StatusOK)
	list[api.Record](r, "/v1/sessions/default/requests") // which writes them

	names := []string{"."}
	for _, entry := range testnet.Must(os.ReadDir(r.path("state")))(t) {
		names = append(names, entry.Name())
	}
	testnet.WantText(t, fmt.Sprint(names), "admin-token", "sandstile.db-wal", "ca-key.pem")
	for _, name := range names {
		if mode := testnet.Must(os.Stat(r.path("state", name)))(t).Mode(); mode.Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %s", name, mode)
		}
		if content, _ := os.ReadFile(r.path("state", name)); strings.Contains(string(content), realKey) {
			t.Errorf("%s holds the real key", name)
		}
	}
}

func TestAFailedStartNamesTheCauseAndChangesNothing(t *testing.T) {
	r := newRig(t)
	taken := testnet.Listen(t).Addr().String()
	r.write("empty", "\n")
	for settings, want := range map[string]string{
		"listen: " + taken:        "--listen",
		"admin: " + taken:         "--admin",
		"metrics: " + taken:       "--metrics",
		"admin_token_file: empty": "must hold one word",
	} {
		_, err := server.Start(t.Context(), r.options(settings))
		testnet.WantError(t, err, want)
		if _, err := os.Stat(r.path("state")); !os.IsNotExist(err) {
			t.Fatalf("with %q the state folder was made", settings)
		}
	}

	r.start("")
	_, err := server.Start(t.Context(), r.options("listen: "+r.daemon.Proxy))
	testnet.WantError(t, err, "another serve", fmt.Sprint("process ", os.Getpid()), r.path("state"))
	testnet.Must(r.options("").State.Serving())(t) // the first is still found

	r.stop()
	r.write("state/ca-key.pem", "damaged")
	_, err = server.Start(t.Context(), r.options(""))
	testnet.WantError(t, err, "ca-key.pem cannot be used")
	testnet.Check(t, r.options("").State.CheckFree())
}

func TestTheConfiguredLimitsApply(t *testing.T) {
	r := newRig(t).start("limits: {pending: 1, records: 3}")
	s := r.sandbox("default")
	s.do("GET http://a.test/").want(http.StatusForbidden)
	s.do("GET http://b.test/").want(http.StatusServiceUnavailable, "too many requests")
	s.do("GET http://a.test/").want(http.StatusForbidden)
	r.call("POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	s.do("GET http://a.test/").want(http.StatusServiceUnavailable, "limit of 3 records")
	r.WantSilence()
	r.call("GET /metrics", "").want(http.StatusOK, `sandstile_requests_total{kind="http",outcome="refused",reason="limit"} 2`)
}
