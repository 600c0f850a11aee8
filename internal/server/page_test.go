package server_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// signIn exchanges the code in a page link for a page token.
func (ts *testServer) signIn(link string) response {
	_, code, _ := strings.Cut(link, "/#code=")
	return ts.callAPI("POST /v1/page/tokens", `{"code":"`+code+`"}`, "Authorization: ")
}

// pageAuthHeader signs a new page in, and returns its Authorization header.
func (ts *testServer) pageAuthHeader() string {
	return "Authorization: Bearer " + decode[api.PageToken](ts.signIn(ts.server.PageLink())).Token
}

func TestPageLinkWorksOnce(t *testing.T) {
	ts := newTestServer(t).start("")
	for _, link := range []string{ts.server.PageLink(), assert.Must(ts.client.PageLink(t.Context()))(t)} {
		code, ok := strings.CutPrefix(link, "http://"+ts.server.Admin+"/#code=")
		if !ok {
			t.Fatalf("got the link %s", link)
		}
		ts.callAPI("GET /v1/pending", "", "Authorization: Bearer "+code).wantProblem(http.StatusUnauthorized)
		ts.callAPI("POST /v1/page/tokens", `{"code":"`+code+`"}`, "Origin: http://evil.test").wantProblem(http.StatusForbidden)

		first := ts.signIn(link).want(http.StatusCreated)
		ts.callAPI("GET /v1/pending", "", "Authorization: Bearer "+decode[api.PageToken](first).Token).want(http.StatusOK)
		if cookie := first.header.Get("Set-Cookie"); cookie != "" {
			t.Errorf("got the cookie %s", cookie)
		}
		ts.signIn(link).wantProblem(http.StatusUnauthorized, "sandstile ui")
	}
}

func TestPageTokenPermitsOnlyThePagesCalls(t *testing.T) {
	ts := newTestServer(t).start("")
	description := decode[struct {
		Paths map[string]map[string]json.RawMessage
	}](ts.callAPI("GET /openapi.json", ""))
	page := ts.pageAuthHeader()

	var admitted []string
	for path, methods := range description.Paths {
		for method := range methods {
			call := strings.ToUpper(method) + " " + path
			// The query makes a stream of events end at once.
			res := ts.callAPI(strings.NewReplacer("{session}", "none", "{id}", "x", "/events", "/events?session=none").Replace(call), "", page)
			if res.status != http.StatusForbidden {
				admitted = append(admitted, call)
			}
			if res.status == http.StatusUnauthorized {
				t.Errorf("%s: got %s", call, res.body)
			}
		}
	}
	want := []string{
		"DELETE /v1/pending/{id}", "DELETE /v1/rules/{id}", "DELETE /v1/sessions/{session}", "DELETE /v1/sessions/{session}/sandbox",
		"GET /healthz", "GET /readyz", "GET /v1/events", "GET /v1/pending", "GET /v1/rules", "GET /v1/sessions", "GET /v1/sessions/{session}",
		"GET /v1/sessions/{session}/explanation", "GET /v1/sessions/{session}/hosts", "GET /v1/sessions/{session}/requests",
		"GET /v1/sessions/{session}/sandbox/inventory", "GET /v1/sessions/{session}/sandbox/proposals/{id}/diff",
		"POST /v1/page/tokens", "POST /v1/pending/{id}/decision", "POST /v1/rules",
		"POST /v1/sessions/{session}/sandbox/proposals", "POST /v1/sessions/{session}/sandbox/proposals/{id}/consent",
	}
	if slices.Sort(admitted); !slices.Equal(admitted, want) {
		t.Errorf("a page may make %q, want %q", admitted, want)
	}
	for _, path := range []string{"/v1/sessions/default/%65nvironment", "/v1/rules/../sessions/default/environment", "//v1/sessions/default/environment"} {
		ts.callAPI("GET "+path, "", page).wantProblem(http.StatusForbidden, "needs the admin token")
	}
}

func TestPageTokenSurvivesRestartButNotANewAdminToken(t *testing.T) {
	ts := newTestServer(t).start("")
	page, commands, unused := ts.pageAuthHeader(), ts.commandAuthHeader(), ts.server.PageLink()
	ts.start("").callAPI("GET /v1/pending", "", page).want(http.StatusOK)
	ts.callAPI("GET /v1/pending", "", commands).wantProblem(http.StatusUnauthorized)
	ts.signIn(unused).wantProblem(http.StatusUnauthorized)

	ts.writeFile("token", "made-up-admin-token")
	ts.start("admin_token_file: token").callAPI("GET /v1/pending", "", page).wantProblem(http.StatusUnauthorized)
}

func TestPageFilesNeedNoTokenAndCannotBeFramed(t *testing.T) {
	ts := newTestServer(t).start("")
	res := ts.callAPI("GET /", "", "Authorization: ", "Sec-Fetch-Site: cross-site").want(http.StatusOK)
	for name, phrases := range map[string][]string{
		"Content-Type":            {"text/html"},
		"Content-Security-Policy": {"default-src 'none'", "script-src 'self';", "connect-src 'self';", "frame-ancestors 'none'"},
		"X-Frame-Options":         {"DENY"},
		"X-Content-Type-Options":  {"nosniff"},
	} {
		assert.Contains(t, res.header.Get(name), phrases...)
	}
	ts.callAPI("GET /", "", "Host: evil.test").wantProblem(http.StatusForbidden)
	for _, request := range []string{"POST /", "GET /page", "GET /page/", "GET /page/index.html", "GET /page/none.js", "GET /web.go", "GET /v1/sessions/a.js"} {
		ts.callAPI(request, "", "Authorization: ").wantProblem(http.StatusUnauthorized)
	}
}
