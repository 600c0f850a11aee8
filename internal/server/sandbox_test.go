package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
)

const examplePlan = `{"engine":"docker","repositories":[],"recipe":{},
	"settings":{"image":"tools","cpus":1,"memory":1000000000,"pids":100,"idle":"15m","turn":"2h","store_every":"3m"}}`

// openSandbox opens a sandbox's session, and returns the API path of its run. It hides the container
// engine, so no sandbox is created. The end-to-end tests cover real sandboxes.
func (ts *testServer) openSandbox(name string) (runPath string) {
	ts.t.Setenv("PATH", "")
	opened := decode[struct{ ID string }](ts.callAPI("POST /v1/sandboxes", `{"session":{"name":"`+name+`"},"plan":`+examplePlan+`}`).want(http.StatusCreated))
	return "/v1/sessions/" + name + "/sandbox/stays/" + opened.ID
}

func TestSandboxSessionRecordsItsEnding(t *testing.T) {
	ts := newTestServer(t).start("")
	stoppedRun, _ := ts.openSandbox("stopped"), ts.openSandbox("left")
	ts.callAPI("POST "+stoppedRun+"/pulse", `{"input":true,"output":false}`).want(http.StatusOK, `"pending":[]`)
	ts.callAPI("DELETE /v1/sessions/stopped", "").want(http.StatusNoContent)
	ts.callAPI("POST "+stoppedRun+"/pulse", `{"input":true,"output":false}`).want(http.StatusOK, `"ending":"user"`)
	ts.callAPI("POST "+stoppedRun+"/start", "").wantProblem(http.StatusConflict, "a user asked for that")
	ts.stop()
	ts.start("")
	for name, want := range map[string]api.Ending{"stopped": api.EndingUser, "left": api.EndingServeStopped, "default": ""} {
		if got := decode[api.Session](ts.callAPI("GET /v1/sessions/"+name, "")); got.Ending != want {
			t.Errorf("got %+v, want the ending %q", got, want)
		}
	}
}

func TestSandboxCallsFailWithoutASandbox(t *testing.T) {
	ts := newTestServer(t).start("")
	runPath := ts.openSandbox("unmade")
	ts.callAPI("POST "+runPath+"/start", "").wantProblem(http.StatusConflict, "cannot find the sandbox's volumes")
	ts.callAPI("GET /v1/sessions/unmade/sandbox/changes", "").wantProblem(http.StatusNotFound, "nothing is kept")
	ts.callAPI("DELETE /v1/sessions/default/sandbox", "").wantProblem(http.StatusConflict, "has no sandbox")
	ts.callAPI("POST /v1/sandboxes", `{"session":{"name":"default"},"plan":`+examplePlan+`}`).wantProblem(http.StatusUnprocessableEntity, "cannot have the name")
	ts.callAPI("POST /v1/sandboxes", `{"session":{"name":"a"},"plan":`+strings.Replace(examplePlan, "docker", "sh", 1)+`}`).wantProblem(http.StatusUnprocessableEntity, "engine")
}

func TestOnlyARelayedSandboxNeedsNoPassword(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.openSandbox("relayed")
	for path, want := range map[string]bool{"relayed/environment?proxy=10.0.0.2:3128": false, "relayed/environment": true, "default/environment?proxy=10.0.0.2:3128": true} {
		if url := decode[api.OpenedSession](ts.callAPI("GET /v1/sessions/"+path, "")).ProxyURL; environment.IsProxyURL(url) != want {
			t.Errorf("%s has the proxy %s", path, url)
		}
	}
}

func TestSandboxSettingsFollowTheConfiguration(t *testing.T) {
	ts := newTestServer(t).start("sandbox: {memory: 2g, idle: 1h}")
	ts.callAPI("GET /v1/sandboxes/settings", "").want(http.StatusOK, `"memory":2147483648`, `"idle":"1h"`, `"turn":"2h"`)
	ts.writeConfig("sandbox: {cpus: 0.5}")
	ts.callAPI("POST /v1/reload", "").want(http.StatusOK)
	ts.callAPI("GET /v1/sandboxes/settings", "").want(http.StatusOK, `"cpus":0.5`, `"idle":"15m"`)
}

func TestResumableSessionFollowsTheConfiguredBudget(t *testing.T) {
	ts := newTestServer(t).start("token_budget: 10")
	ts.openSandbox("spender")
	ts.callAPI("DELETE /v1/sessions/spender", "").want(http.StatusNoContent)
	ts.reload("token_budget: 20").want(http.StatusOK)
	ts.callAPI("GET /v1/sessions/spender", "").want(http.StatusOK, `"token_budget":20`)
}

func TestNothingCanBeAllowedInAReview(t *testing.T) {
	ts := newTestServer(t).start("allow: ['*']")
	t.Setenv("PATH", "")
	plan := strings.Replace(examplePlan, "{", `{"review":true,`, 1)
	ts.callAPI("POST /v1/sandboxes", `{"session":{"name":"a","allow":["a.test"]},"plan":`+plan+`}`).wantProblem(http.StatusConflict, "nothing can be allowed")
	ts.callAPI("POST /v1/sandboxes", `{"session":{"name":"a"},"plan":`+plan+`}`).want(http.StatusCreated, `"kind":"review"`)
	ts.callAPI("POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"session","session":"a"}`).wantProblem(http.StatusConflict, "nothing can be allowed")
	ts.reload("allow: ['*', a.test]").want(http.StatusOK)
	ts.sandbox("a").request("GET http://a.test/").want(http.StatusForbidden, "read-only")
}
