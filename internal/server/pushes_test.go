package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
)

const (
	pullLink    = "https://github.com/acme/shop/compare/main...work?expand=1"
	examplePush = `{"id":"first","time":"2026-01-02T03:04:05Z","state":"done","repositories":[{"name":"shop","text":"Pushed.","link":"` + pullLink + `"}]}`
)

func (ts *testServer) recordPush(id, state, rest string) {
	ts.callAPI("POST /v1/sessions/work/sandbox/pushes", fmt.Sprintf(`{"id":%q,"time":"2026-01-02T03:04:05Z","state":%q%s}`, id, state, rest)).want(http.StatusNoContent)
}

func (ts *testServer) pushes() []api.Push {
	return decode[api.Session](ts.callAPI("GET /v1/sessions/work", "")).Pushes
}

func TestPushesSurviveSessionEndAndRestart(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.openSandbox("work")
	ts.recordPush("first", "started", "")
	ts.callAPI("POST /v1/sessions/work/sandbox/pushes", examplePush).want(http.StatusNoContent)
	ts.callAPI("DELETE /v1/sessions/work", "").want(http.StatusNoContent)
	for i := range 12 {
		ts.recordPush(fmt.Sprint("later", i), "failed", `,"failure":"no network"`)
	}
	ts.stop()
	ts.start("")
	if got := ts.pushes(); len(got) != 10 || got[0].State != api.PushDone || got[0].Repositories[0].Link != pullLink || got[9].ID != "later11" || got[9].Failure != "no network" {
		t.Errorf("got %+v, want the push with its link, and the last nine failures", got)
	}
	ts.callAPI("POST /v1/sessions/default/sandbox/pushes", examplePush).wantProblem(http.StatusConflict, "has no changes to push")
}

func TestStoredPushHasNoCredentialAndOnlyWebLinks(t *testing.T) {
	ts := newTestServer(t).start(withClaude)
	ts.openSandbox("work")
	token := "ghp_" + strings.Repeat("madeup", 6)
	for _, link := range []string{"javascript:alert(1)", "file:///etc/passwd", "//example.com/", "https://me:word@example.com/", "https://example.com/?t=" + token, "https://example.com/" + realKey} {
		ts.recordPush("a", "done", fmt.Sprintf(`,"repositories":[{"name":"shop","link":%q}]`, link))
		if got := ts.pushes()[0].Repositories[0].Link; got != "" {
			t.Errorf("the link %s is kept", got)
		}
	}
	for failure, want := range map[string]string{
		"no access to https://me:p@ss@example.com/a": "no access to https://[redacted]@example.com/a",
		"GET https://example.com/a?sig=word failed":  "GET https://example.com/a?[redacted] failed",
		"bad token " + token:                         "bad token [redacted]",
		"bad key " + realKey:                         "since it holds the credential claude",
	} {
		ts.recordPush("a", "failed", fmt.Sprintf(`,"failure":%q`, failure))
		if got := ts.pushes()[0].Failure; strings.Contains(got, realKey) || !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
