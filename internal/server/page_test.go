package server_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func (r *rig) exchange(link string) answer {
	_, code, _ := strings.Cut(link, "/#code=")
	return r.call("POST /v1/page/tokens", `{"code":"`+code+`"}`, "Authorization: ")
}

// asPage returns the header of a page that has just been let in.
func (r *rig) asPage() string {
	return "Authorization: Bearer " + decode[api.PageToken](r.exchange(r.daemon.PageLink())).Token
}

func TestALinkLetsOnePageIn(t *testing.T) {
	r := newRig(t).start("")
	for _, link := range []string{r.daemon.PageLink(), testnet.Must(r.client.PageLink(t.Context()))(t)} {
		code, ok := strings.CutPrefix(link, "http://"+r.daemon.Admin+"/#code=")
		if !ok {
			t.Fatalf("got the link %s", link)
		}
		r.call("GET /v1/pending", "", "Authorization: Bearer "+code).wantProblem(http.StatusUnauthorized)
		r.call("POST /v1/page/tokens", `{"code":"`+code+`"}`, "Origin: http://evil.test").wantProblem(http.StatusForbidden)

		first := r.exchange(link).want(http.StatusCreated)
		r.call("GET /v1/pending", "", "Authorization: Bearer "+decode[api.PageToken](first).Token).want(http.StatusOK)
		if cookie := first.header.Get("Set-Cookie"); cookie != "" {
			t.Errorf("got the cookie %s", cookie)
		}
		r.exchange(link).wantProblem(http.StatusUnauthorized, "sandstile ui")
	}
}

func TestAPageMakesOnlyItsOwnCalls(t *testing.T) {
	r := newRig(t).start("")
	description := decode[struct {
		Paths map[string]map[string]json.RawMessage
	}](r.call("GET /openapi.json", ""))
	page := r.asPage()

	var admitted []string
	for path, methods := range description.Paths {
		for method := range methods {
			call := strings.ToUpper(method) + " " + path
			// The query makes a stream of events end at once.
			a := r.call(strings.NewReplacer("{session}", "none", "{id}", "x", "/events", "/events?session=none").Replace(call), "", page)
			if a.status != http.StatusForbidden {
				admitted = append(admitted, call)
			}
			if a.status == http.StatusUnauthorized {
				t.Errorf("%s: got %s", call, a.body)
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
		r.call("GET "+path, "", page).wantProblem(http.StatusForbidden, "needs the admin token")
	}
}

func TestAPageOutlivesARestartButNotItsAdminToken(t *testing.T) {
	r := newRig(t).start("")
	page, commands, unused := r.asPage(), r.asCommand(), r.daemon.PageLink()
	r.start("").call("GET /v1/pending", "", page).want(http.StatusOK)
	r.call("GET /v1/pending", "", commands).wantProblem(http.StatusUnauthorized)
	r.exchange(unused).wantProblem(http.StatusUnauthorized)

	r.write("token", "made-up-admin-token")
	r.start("admin_token_file: token").call("GET /v1/pending", "", page).wantProblem(http.StatusUnauthorized)
}

func TestThePagesFilesNeedNoTokenAndCannotBeFramed(t *testing.T) {
	r := newRig(t).start("")
	a := r.call("GET /", "", "Authorization: ", "Sec-Fetch-Site: cross-site").want(http.StatusOK)
	for name, phrases := range map[string][]string{
		"Content-Type":            {"text/html"},
		"Content-Security-Policy": {"default-src 'none'", "script-src 'self';", "connect-src 'self';", "frame-ancestors 'none'"},
		"X-Frame-Options":         {"DENY"},
		"X-Content-Type-Options":  {"nosniff"},
	} {
		testnet.WantText(t, a.header.Get(name), phrases...)
	}
	r.call("GET /", "", "Host: evil.test").wantProblem(http.StatusForbidden)
	for _, request := range []string{"POST /", "GET /page", "GET /page/", "GET /page/index.html", "GET /page/none.js", "GET /web.go", "GET /v1/sessions/a.js"} {
		r.call(request, "", "Authorization: ").wantProblem(http.StatusUnauthorized)
	}
}
