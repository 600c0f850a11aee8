package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
)

func (ts *testServer) wantCautions(name, target, want string) {
	ts.t.Helper()
	var got []string
	for _, c := range decode[api.Explanation](ts.callAPI("GET /v1/sessions/"+name+"/explanation?url=https://"+target, "")).Cautions {
		got = append(got, string(c.Kind)+": "+c.Text)
	}
	if got := strings.Join(got, "; "); got != want {
		ts.t.Errorf("%s in %s: got %q, want %q", target, name, got, want)
	}
}

func looksLike(name string) string { return "look_alike: Looks like " + name + ", which is allowed" }

func TestSuspiciousHostsGetCautions(t *testing.T) {
	ts := newTestServer(t).start(withClaude + `
allow: [example.com, '*.wild.test', 'ssh.test:22', GET docs.test/a/*, a.twin.test, b.twin.test, me.github.io, 93.184.216.34, '[2606:4700::1111]', '*:8080']
deny: [denied.test]`)
	for target, want := range map[string]string{
		"examp1e.com":        looksLike("example.com"),
		"exmple.com":         looksLike("example.com"),
		"example.comm":       looksLike("example.com"),
		"example.co":         looksLike("example.com"),
		"xample.com":         looksLike("example.com"),
		"exmaple.com":        looksLike("example.com"),
		"ex.ample.com":       looksLike("example.com"),
		"cdn.examp1e.com":    looksLike("example.com"),
		"x.wi1d.test":        looksLike("*.wild.test"),
		"shh.test":           looksLike("ssh.test"),
		"dogs.test":          looksLike("docs.test"),
		"c.twin.test":        looksLike("a.twin.test"),
		"api.anthropic.co":   looksLike("api.anthropic.com"),
		"ne.github.io":       looksLike("me.github.io") + "; shared_suffix: Anyone can host under github.io",
		"xn--bcher-kva.test": "punycode: Punycode, which can imitate a name: bücher.test",
		"a.xn--a.test":       "punycode: Punycode that is not valid",
		"api.openai.com":     "ai_host: An AI host: an allow lets any key reach it",

		"api.anthropic.com": "", // The session has a credential for this host.
		"exmp1e.com":        "",
		"myexamp1e.com":     "",
		"www.example.com":   "",
		"wild.test":         "",
		"b.twin.test:22":    "",
		"www.b.twin.test":   "",
		"denled.test":       "",
		"93.184.216.35":     "",
		"axn--b.co.uk":      "",
		"x":                 "",
	} {
		ts.wantCautions("default", target, want)
	}
}

func TestCautionsFollowTheSessionsOwnRules(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.callAPI("POST /v1/sessions", `{"name":"other"}`).want(http.StatusCreated)
	ts.wantCautions("default", "examp1e.com", "")

	rule := decode[api.Rule](ts.callAPI("POST /v1/rules", `{"rule":"example.com","action":"allow","scope":"session","session":"default"}`))
	ts.wantCautions("default", "examp1e.com", looksLike("example.com"))
	ts.wantCautions("other", "examp1e.com", "")
	port := decode[api.Rule](ts.callAPI("POST /v1/rules", `{"rule":"example.com:22","action":"allow","scope":"session","session":"default"}`))
	ts.callAPI("DELETE /v1/rules/"+rule.ID, "").want(http.StatusNoContent)
	ts.wantCautions("default", "examp1e.com", looksLike("example.com"))
	ts.callAPI("DELETE /v1/rules/"+port.ID, "").want(http.StatusNoContent)
	ts.wantCautions("default", "examp1e.com", "")

	ts.reload("allow: [example.com]").want(http.StatusOK)
	ts.wantCautions("other", "examp1e.com", looksLike("example.com"))
	ts.wantCautions("default", "api.examp1e.com", looksLike("example.com"))
	ts.reload("default_session: {credentials: [search]}\ncredentials:" + search).want(http.StatusOK)
	ts.wantCautions("default", "api.examp1e.com", looksLike("api.example.com"))
	ts.wantCautions("other", "api.examp1e.com", "")
}

func TestPendingEntryHasCautionsInListAndEvents(t *testing.T) {
	for host, cautions := range map[string]string{"examp1e.com": `"cautions":[{"kind":"look_alike"`, "plain.test": `"cautions":[]`} {
		ts := newTestServer(t).start("allow: [example.com]")
		events := ts.openEvents("", "")
		ts.sandbox("default").request("GET http://" + host + "/").want(http.StatusForbidden)
		events.want("pending", host, cautions)
		ts.callAPI("GET /v1/pending", "").want(http.StatusOK, cautions)
	}
}

func TestCautionSaysThatARuleAddsNoCredential(t *testing.T) {
	ts := newTestServer(t).start(`default_session: {credentials: [github]}
credentials: [{name: github, profile: github-read, repositories: acme/shop, file: key}]`)
	ts.wantCautions("default", "github.com/acme/shop/info/refs", "")
	ts.wantCautions("default", "github.com/acme/other/info/refs",
		"no_credential: The session's credential for this host does not cover the request, so this lets it pass without the credential")
	ts.callAPI("POST /v1/sessions", `{"name":"unnamed"}`).want(http.StatusCreated, `"credentials":[]`)
	ts.wantCautions("unnamed", "github.com/acme/shop/info/refs", "no_credential: This adds no token. For that, open the session with --credential github")
}
