package server_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestPathEntryCanBeAllowedButNotDenied(t *testing.T) {
	ts := newTestServer(t).start("hold: 1h\nallow: ['GET a.test/pub/*']")
	ts.HTTPS("a.test", testnet.TextHandler("hello"))
	entry, responseCh := ts.sandbox("default").startHeldRequest("PUT https://a.test/x?q=1")
	if entry.Kind != api.PendingPath || entry.Rule != "PUT a.test/x" || entry.Host != "a.test" {
		t.Errorf("pending: %+v", entry)
	}
	decision := "POST /v1/pending/" + entry.ID + "/decision"
	ts.callAPI(decision, `{"action":"deny","scope":"session"}`).wantProblem(http.StatusUnprocessableEntity, "dismiss the entry, or deny all of a.test")
	ts.callAPI(decision, `{"action":"allow","scope":"always"}`).want(http.StatusOK, `"rule":"PUT a.test/x"`)
	assert.Receive(t, "the response", responseCh).want(http.StatusOK, "hello")

	ts.callAPI("POST /v1/sessions", `{"name":"seen","allow":["a.test"],"inspect":true}`).want(http.StatusCreated)
	ts.start("")
	ts.sandbox("default").request("PUT https://a.test/x").want(http.StatusOK)
	ts.sandbox("seen").request("POST https://a.test/y").want(http.StatusOK)
	ts.callAPI("GET /v1/sessions/seen/requests", "").want(http.StatusOK, `"kind":"intercepted","method":"POST"`, `"path":"/y"`)
	ts.callAPI("POST /v1/rules", `{"rule":"GET a.test/z","action":"allow","scope":"session","session":"seen"}`).want(http.StatusCreated, "narrows nothing")
}

func TestExplainAcceptsURLsAsPeopleTypeThem(t *testing.T) {
	ts := newTestServer(t).start("allow: [bücher.example, 'GET a.test/pub/*', TUNNEL pinned.test, 'b.test:8443']\ndeny: [bad.test]")
	for typed, want := range map[string]string{
		"https://user:secret@Bücher.example/x#y": "allowed GET xn--bcher-kva.example:443/x by xn--bcher-kva.example",
		"a.test/pub/x?next=https://b.test/":      "allowed GET a.test:443/pub/x by GET a.test/pub/*",
		"a.test":                                 "pending GET a.test:443/",
		"a.test:80":                              "pending GET a.test:80/",
		"new.test/x":                             "pending GET new.test:443/x",
		"bad.test":                               "blocked GET bad.test:443/ by bad.test",
		"pinned.test/x":                          "allowed CONNECT pinned.test:443 by TUNNEL pinned.test",
		"https://b.test:8443/x":                  "allowed GET b.test:8443/x by b.test:8443",
		"b.test:8443":                            "allowed CONNECT b.test:8443 by b.test:8443",
		"a.test:22":                              "pending CONNECT a.test:22",
		"ssh://git@a.test/repo":                  "pending CONNECT a.test:22",
		"git@a.test:b/c.git":                     "pending CONNECT a.test:22",
		"wss://a.test/pub/live":                  "pending GET a.test:443/pub/live",
		"HTTP://BAD.test.":                       "blocked GET bad.test:80/ by bad.test",
		"http://0x7f000001/":                     "refused GET 127.0.0.1:80/",
	} {
		e := decode[api.Explanation](ts.callAPI("GET /v1/sessions/default/explanation?url="+url.QueryEscape(typed), ""))
		got := fmt.Sprintf("%s %s %s:%d%s", e.Outcome, e.Method, e.Host, e.Port, e.Path)
		if e.DecidedBy != nil {
			got += " by " + e.DecidedBy.Rule
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
	for _, query := range []string{"url=a+b", "url=*.test", "url=a.test&method=G+T", ""} {
		ts.callAPI("GET /v1/sessions/default/explanation?"+query, "").wantProblem(http.StatusUnprocessableEntity)
	}
	ts.AssertNoTraffic()
	if len(listItems[api.Pending](ts, "/v1/pending"))+len(listItems[api.Record](ts, "/v1/sessions/default/requests")) > 0 {
		t.Error("it left an entry or a record")
	}
}

func TestSuggestionCoversOnlyWhatWasRequested(t *testing.T) {
	ts := newTestServer(t).start("allow: ['*.used.test', unused.test, TUNNEL pinned.used.test, 'GET *.docs.test/pub/*', 'PUT a.docs.test/pub/a']\ndeny: [bad.test]\n" + withClaude)
	ts.mockClaude()
	for _, host := range []string{"a.used.test", "written.used.test", "pinned.used.test", "a.docs.test"} {
		ts.HTTP(host, testnet.TextHandler(""))
		ts.HTTPS(host, testnet.TextHandler(""))
	}
	ts.SetAddrs("inside.used.test", "10.0.0.1")
	s := ts.sandbox("default")
	s.callClaude()
	requests := []string{
		"GET https://a.used.test/", "GET http://a.used.test/x", "GET https://asked.test:8443/", "GET http://asked.test/",
		"GET https://written.used.test/", "PUT https://written.used.test/", "GET https://pinned.used.test/", "GET http://pinned.used.test/",
		"GET https://a.docs.test/pub/a", "GET https://a.docs.test/pub/b", "PUT https://a.docs.test/pub/a", "POST https://a.docs.test/pub/a",
	}
	for _, request := range append(requests, "GET http://bad.test/", "GET http://later.test/", "GET http://localhost/", "GET http://inside.used.test/", "GET https://ab.chatgpt.com/") {
		s.request(request)
	}
	ts.callAPI("POST /v1/rules", `{"rule":"later.test","action":"deny","scope":"session","session":"default"}`).want(http.StatusCreated)

	want := []string{"GET a.docs.test/pub/*", "POST,PUT a.docs.test/pub/a", "READ a.used.test", "READ asked.test", "READ asked.test:8443", "TUNNEL pinned.used.test", "written.used.test"}
	for range 2 {
		if got := decode[api.Suggestion](ts.callAPI("GET /v1/sessions/default/suggestion", "")).Allow; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		s.request("GET http://later.test/")
		ts.callAPI("DELETE /v1/sessions/default", "") // That also removes the session's deny rule.
	}
}

func TestStarsAndScopesAreForwardedUnchangedAndSuggested(t *testing.T) {
	ts := newTestServer(t).start("allow: ['READ a.test/@acme/*']")
	ts.HTTPS("a.test", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	s := ts.sandbox("default")
	for _, path := range []string{"/@acme%2fhi", "/@acme%2Fhi", "/%40acme/hi"} {
		s.request("GET https://a.test"+path).want(http.StatusOK, path)
	}
	for _, path := range []string{"/@acmeother%2fhi", "/@acmeother%2Fhi", "/a/refs"} {
		s.request("GET https://a.test" + path).want(http.StatusForbidden)
	}
	ts.callAPI("POST /v1/rules", `{"rule":"READ a.test/*/refs","action":"allow","scope":"always"}`).want(http.StatusCreated)
	s.request("GET https://a.test/b/refs").want(http.StatusOK)

	ts.callAPI("GET /v1/sessions/default/explanation?url="+url.QueryEscape("a.test/@acme%2fhi"), "").want(http.StatusOK, `"rule":"READ a.test/@acme/*"`)
	want := []string{"READ a.test/*/refs", "READ a.test/@acme/*", "READ a.test/@acmeother%2Fhi"}
	if got := decode[api.Suggestion](ts.callAPI("GET /v1/sessions/default/suggestion", "")).Allow; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStoredRulesThatDifferOnlyInTheCaseOfAnEscapeAreRemovedOneByOne(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.HTTPS("a.test", testnet.TextHandler(""))
	db := ts.openDatabase()
	defer db.Close()
	assert.Must(db.ExecContext(t.Context(), `INSERT INTO rules (id, action, rule, source, created)
		VALUES ('r_lower', 'allow', 'GET a.test/@acme%2f*', 'api', 0), ('r_upper', 'allow', 'GET a.test/@acme%2F*', 'api', 0)`))(t)
	ts.start("")
	for _, id := range []string{"r_lower", "r_upper"} {
		ts.sandbox("default").request("GET https://a.test/@acme%2fhi").want(http.StatusOK)
		ts.callAPI("DELETE /v1/rules/"+id, "")
	}
	ts.sandbox("default").request("GET https://a.test/@acme%2fhi").want(http.StatusForbidden)
	ts.start("").wantRules()
}
