package server_test

import (
	"io"
	"net/http"
	"reflect"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func (s sandbox) askModel(model string) response { return s.sendPrompt(`{"model":"` + model + `"}`) }

func TestModelsFollowTheConfigurationAndTheAPI(t *testing.T) {
	ts := newTestServer(t).start(withClaude + "\ndefault_session: {models: [a*]}")
	ts.mockClaudeWithUsage()
	s := ts.sandbox("default")
	s.askModel("a1").want(http.StatusOK)
	s.askModel("b1").want(http.StatusForbidden, "allows only: a*")
	ts.reload(withClaude + "\ndefault_session: {models: b*}").want(http.StatusOK)
	s.askModel("b1").want(http.StatusOK)

	ts.callAPI("PATCH /v1/sessions/default", `{"token_budget":1000}`).want(http.StatusOK, `"models":["b*"]`)
	ts.callAPI("PATCH /v1/sessions/default", `{"models":["c*"]}`).want(http.StatusOK, `"models":["c*"]`, `"token_budget":1000`)
	for _, bad := range []string{`[]`, `["a,b"]`, `[""]`, `[null]`, `"a"`} {
		ts.callAPI("PATCH /v1/sessions/default", `{"token_budget":1,"models":`+bad+`}`).wantProblem(http.StatusUnprocessableEntity)
		ts.callAPI("POST /v1/sessions", `{"name":"bad","models":`+bad+`}`).wantProblem(http.StatusUnprocessableEntity)
	}
	ts.start(withClaude + "\ndefault_session: {models: b*}")
	s.askModel("b1").want(http.StatusForbidden, "allows only: c*")
	ts.callAPI("PATCH /v1/sessions/default", `{"models":null}`).want(http.StatusOK, `"models":["b*"]`, `"token_budget":1000`)

	ts.callAPI("POST /v1/sessions", `{"name":"own","models":["y*"]}`).want(http.StatusCreated, `"models":["y*"]`)
	ts.sandbox("own").askModel("y1").want(http.StatusOK)
	ts.reload("credentials: [{name: claude, profile: claude-api-key, file: key, models: [z*]}]").want(http.StatusOK)
	ts.sandbox("own").askModel("y1").want(http.StatusForbidden, "credential claude allows only: z*")
}

func TestFewerModelsAreEnforcedWhenStoringFails(t *testing.T) {
	ts := newTestServer(t).start(withClaude + "\ndefault_session: {models: [a*], token_budget: 10}")
	restore := ts.failSessionWrites()
	defer restore()
	ts.callAPI("PATCH /v1/sessions/default", `{"models":["ab*"]}`).want(http.StatusOK, notStoredWarning)
	ts.callAPI("PATCH /v1/sessions/default", `{"models":null}`).wantProblem(http.StatusInternalServerError, "nothing was changed")
	ts.callAPI("PATCH /v1/sessions/default", `{"models":["abc"],"token_budget":11}`).wantProblem(http.StatusInternalServerError, "the stricter limit is in force")
	ts.sandbox("default").askModel("abd").want(http.StatusForbidden, "allows only: abc")
}

func TestUsageByModelAddsUpAndOutlastsTheRecords(t *testing.T) {
	ts := newTestServer(t).start(withClaude)
	ts.HTTPS("api.anthropic.com", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"type":"message","usage":{"input_tokens":1,"output_tokens":2}}`)
	})
	times := func(n int64) inject.Usage { return inject.Usage{Input: n, Output: 2 * n} }
	wantRows := func(want ...api.ModelUsage) {
		t.Helper()
		assert.Eventually(t, "the usage by model", func() bool {
			return reflect.DeepEqual(decode[api.Session](ts.callAPI("GET /v1/sessions/default", "")).UsageByModel, want)
		})
	}
	s := ts.sandbox("default")
	for _, model := range []string{"a", "b", "", "b"} {
		s.askModel(model).want(http.StatusOK)
	}
	wantRows(api.ModelUsage{Model: "b", Usage: times(2)}, api.ModelUsage{Model: "a", Usage: times(1)}, api.ModelUsage{Usage: times(1)})

	ts.start(withClaude + "\nretention: 1ms")
	assert.Eventually(t, "the records to expire", func() bool { return len(listItems[api.Record](ts, "/v1/sessions/default/requests")) == 0 })
	ts.start(withClaude)
	s.askModel("a").want(http.StatusOK)
	want := []api.ModelUsage{{Model: "a", Usage: times(2)}, {Model: "b", Usage: times(2)}, {Usage: times(1)}}
	wantRows(want...)
	ts.callAPI("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
	wantRows(want...)
}
