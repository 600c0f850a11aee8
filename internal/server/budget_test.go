package server_test

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func (s sandbox) sendPrompt(body string) response {
	return s.requestWithBody("POST https://api.anthropic.com/v1/messages", body, "X-Api-Key: "+s.Env["ANTHROPIC_API_KEY"])
}

// mockClaudeWithUsage starts a provider whose every reply reports ten tokens.
func (ts *testServer) mockClaudeWithUsage() {
	ts.HTTPS("api.anthropic.com", func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		_, _ = io.WriteString(w, `{"type":"message","id":"msg_1","model":"mock","content":[{"type":"text","text":"a private reply"}],`+
			`"usage":{"input_tokens":1,"output_tokens":2,"cache_read_input_tokens":3,"cache_creation_input_tokens":4}}`)
	})
}

func TestUsageAndBudgetSurviveRestartAndExpiry(t *testing.T) {
	ts := newTestServer(t).start(withClaude + "\ntoken_budget: 1.5k\ndefault_session: {token_budget: 19}")
	ts.mockClaudeWithUsage()
	ts.callAPI("POST /v1/sessions", `{"name":"other"}`).want(http.StatusCreated, `"token_budget":1500`)
	ts.callAPI("POST /v1/sessions", `{"name":"broke","token_budget":0}`).want(http.StatusCreated)
	ts.sandbox("broke").sendPrompt("{}").want(http.StatusServiceUnavailable, "0 of 0")
	ts.callAPI("GET /metrics", "").want(http.StatusOK, `sandstile_tokens_total{credential="claude",type="input"} 0`)

	s := ts.sandbox("default")
	for range 2 {
		s.sendPrompt(`{"system":"a private prompt"}`).want(http.StatusOK)
	}
	s.sendPrompt("{}").want(http.StatusServiceUnavailable, "20 of 19")
	const usage = `"usage":{"input_tokens":2,"output_tokens":4,"cache_read_tokens":6,"cache_write_tokens":8,"estimated":false}`
	ts.callAPI("GET /v1/sessions/default", "").want(http.StatusOK, usage)
	ts.callAPI("GET /v1/sessions/default/requests", "").want(http.StatusOK, `"model":"mock","usage":{"input_tokens":1,`)
	ts.callAPI("GET /metrics", "").want(http.StatusOK, `sandstile_tokens_total{credential="claude",type="cache_write"} 8`)

	ts.callAPI("PATCH /v1/sessions/default", `{"token_budget":21}`).want(http.StatusOK, usage, `"token_budget":21`)
	for _, bad := range []string{`{}`, `{"token_budget":-1}`, `{"token_budget":"2M"}`, `{"token_budget":1,"hold":"1s"}`} {
		ts.callAPI("PATCH /v1/sessions/default", bad).wantProblem(http.StatusUnprocessableEntity)
	}
	ts.stop()
	if stored := string(assert.Must(os.ReadFile(ts.path("state", "sandstile.db")))(t)); strings.Contains(stored, "a private") || !strings.Contains(stored, "mock") {
		t.Error("the database has a prompt or a reply, or no model")
	}

	ts.start(withClaude + "\nretention: 1ms")
	assert.Eventually(t, "the records to expire", func() bool { return len(listItems[api.Record](ts, "/v1/sessions/default/requests")) == 0 })
	s.sendPrompt("{}").want(http.StatusOK)
	s.sendPrompt("{}").want(http.StatusServiceUnavailable, "30 of 21")
	ts.callAPI("PATCH /v1/sessions/default", `{"token_budget":null}`).want(http.StatusOK, `"token_budget":null`)
	s.sendPrompt("{}").want(http.StatusOK)
	ts.reload(withClaude + "\ntoken_budget: 40").want(http.StatusOK)
	s.sendPrompt("{}").want(http.StatusServiceUnavailable, "40 of 40")
	ts.callAPI("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
	ts.callAPI("GET /v1/sessions/default", "").want(http.StatusOK, `"cache_write_tokens":16`, `"token_budget":40`)
}

func TestProviderToolCanBeDecidedExplainedAndSuggested(t *testing.T) {
	ts := newTestServer(t).start(withClaude)
	ts.mockClaudeWithUsage()
	s := ts.sandbox("default")
	const body = `{"tools":[{"type":"web_search_20250305"}],"mcp_servers":[{"type":"url","url":"https://mcp.test/x"}]}`
	s.sendPrompt(body).want(http.StatusForbidden)
	ts.callAPI("GET /v1/sessions/default/explanation?url=tool:web_search", "").want(http.StatusOK, `"outcome":"pending"`, "provider_tool")
	for _, entry := range listItems[api.Pending](ts, "/v1/pending") {
		if (entry.Kind == api.PendingTool) != (entry.Rule == "tool:web_search") {
			t.Errorf("got %+v", entry)
		}
		ts.callAPI("POST /v1/pending/"+entry.ID+"/decision", `{"action":"allow","scope":"always"}`).want(http.StatusOK)
	}
	ts.start(withClaude)
	s.sendPrompt(body).want(http.StatusOK)
	ts.callAPI("GET /v1/sessions/default/suggestion", "").want(http.StatusOK, `["mcp.test","tool:web_search"]`)

	ts.callAPI("POST /v1/rules", `{"rule":"Tool:WebSearch","action":"deny","scope":"always"}`).want(http.StatusCreated, "none of the usual tools")
	ts.callAPI("POST /v1/rules", `{"rule":"tool:websearch","action":"allow","scope":"always"}`).wantProblem(http.StatusConflict)
	ts.callAPI("POST /v1/rules", `{"rule":"tool:*","action":"allow","scope":"always"}`).wantProblem(http.StatusUnprocessableEntity, "name one tool")
}
