package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
)

const somePlan = `{"engine":"docker","repositories":[],"recipe":{},
	"settings":{"image":"tools","cpus":1,"memory":1000000000,"pids":100,"idle":"15m","turn":"2h","store_every":"3m"}}`

// openSandbox opens the session of one that is never made, on a machine with no engine. The
// end-to-end tests have one.
func (r *rig) openSandbox(name string) (stay string) {
	r.t.Setenv("PATH", "")
	opened := decode[struct{ ID string }](r.call("POST /v1/sandboxes", `{"session":{"name":"`+name+`"},"plan":`+somePlan+`}`).want(http.StatusCreated))
	return "/v1/sessions/" + name + "/sandbox/stays/" + opened.ID
}

func TestASandboxsSessionSaysWhatEndedIt(t *testing.T) {
	r := newRig(t).start("")
	told, _ := r.openSandbox("told"), r.openSandbox("left")
	r.call("POST "+told+"/pulse", `{"input":true,"output":false}`).want(http.StatusOK, `"pending":[]`)
	r.call("DELETE /v1/sessions/told", "").want(http.StatusNoContent)
	r.call("POST "+told+"/pulse", `{"input":true,"output":false}`).want(http.StatusOK, `"ending":"user"`)
	r.call("POST "+told+"/start", "").wantProblem(http.StatusConflict, "a user asked for that")
	r.stop()
	r.start("")
	for name, want := range map[string]api.Ending{"told": api.EndingUser, "left": api.EndingServeStopped, "default": ""} {
		if got := decode[api.Session](r.call("GET /v1/sessions/"+name, "")); got.Ending != want {
			t.Errorf("got %+v, want the ending %q", got, want)
		}
	}
}

func TestWhatIsNoSandboxIsNotTreatedAsOne(t *testing.T) {
	r := newRig(t).start("")
	stay := r.openSandbox("unmade")
	r.call("POST "+stay+"/start", "").wantProblem(http.StatusConflict, "cannot find the sandbox's volumes")
	r.call("GET /v1/sessions/unmade/sandbox/changes", "").wantProblem(http.StatusNotFound, "nothing is kept")
	r.call("DELETE /v1/sessions/default/sandbox", "").wantProblem(http.StatusConflict, "has no sandbox")
	r.call("POST /v1/sandboxes", `{"session":{"name":"default"},"plan":`+somePlan+`}`).wantProblem(http.StatusUnprocessableEntity, "cannot have the name")
	r.call("POST /v1/sandboxes", `{"session":{"name":"a"},"plan":`+strings.Replace(somePlan, "docker", "sh", 1)+`}`).wantProblem(http.StatusUnprocessableEntity, "engine")
}

func TestOnlyASandboxsRelayNeedsNoPassword(t *testing.T) {
	r := newRig(t).start("")
	r.openSandbox("relayed")
	for path, want := range map[string]bool{"relayed/environment?proxy=10.0.0.2:3128": false, "relayed/environment": true, "default/environment?proxy=10.0.0.2:3128": true} {
		if url := decode[api.OpenedSession](r.call("GET /v1/sessions/"+path, "")).ProxyURL; environment.IsProxyURL(url) != want {
			t.Errorf("%s has the proxy %s", path, url)
		}
	}
}

func TestASandboxsSettingsFollowTheConfiguration(t *testing.T) {
	r := newRig(t).start("sandbox: {memory: 2g, idle: 1h}")
	r.call("GET /v1/sandboxes/settings", "").want(http.StatusOK, `"memory":2147483648`, `"idle":"1h"`, `"turn":"2h"`)
	r.configure("sandbox: {cpus: 0.5}")
	r.call("POST /v1/reload", "").want(http.StatusOK)
	r.call("GET /v1/sandboxes/settings", "").want(http.StatusOK, `"cpus":0.5`, `"idle":"15m"`)
}

func TestASessionThatCanBeResumedKeepsFollowingTheConfigurationsBudget(t *testing.T) {
	r := newRig(t).start("token_budget: 10")
	r.openSandbox("spender")
	r.call("DELETE /v1/sessions/spender", "").want(http.StatusNoContent)
	r.reload("token_budget: 20").want(http.StatusOK)
	r.call("GET /v1/sessions/spender", "").want(http.StatusOK, `"token_budget":20`)
}

func TestNothingCanBeAllowedInAReview(t *testing.T) {
	r := newRig(t).start("allow: ['*']")
	t.Setenv("PATH", "")
	plan := strings.Replace(somePlan, "{", `{"review":true,`, 1)
	r.call("POST /v1/sandboxes", `{"session":{"name":"a","allow":["a.test"]},"plan":`+plan+`}`).wantProblem(http.StatusConflict, "nothing can be allowed")
	r.call("POST /v1/sandboxes", `{"session":{"name":"a"},"plan":`+plan+`}`).want(http.StatusCreated, `"kind":"review"`)
	r.call("POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"session","session":"a"}`).wantProblem(http.StatusConflict, "nothing can be allowed")
	r.reload("allow: ['*', a.test]").want(http.StatusOK)
	r.sandbox("a").do("GET http://a.test/").want(http.StatusForbidden, "read-only")
}
