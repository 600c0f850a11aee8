package server_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const notStoredWarning = "in force, but it is not stored yet"

// openDatabase returns another connection to the server's database.
func (ts *testServer) openDatabase() *sql.DB {
	db := assert.Must(sql.Open("sqlite", ts.path("state", "sandstile.db")+"?_pragma=busy_timeout(20000)"))(ts.t)
	db.SetMaxOpenConns(1)
	return db
}

// failSessionWrites makes every write to the sessions and rules fail, until restore is called.
func (ts *testServer) failSessionWrites() (restore func()) {
	var create, drop strings.Builder
	for i, event := range []string{"INSERT ON sessions", "INSERT ON rules", "DELETE ON rules"} {
		fmt.Fprintf(&create, "CREATE TRIGGER failing%d BEFORE %s BEGIN SELECT RAISE(FAIL, 'made-up failure'); END;", i, event)
		fmt.Fprintf(&drop, "DROP TRIGGER failing%d;", i)
	}
	run := func(script string) {
		db := ts.openDatabase()
		defer db.Close()
		assert.Must(db.ExecContext(context.Background(), script))(ts.t)
	}
	run(create.String())
	return func() { run(drop.String()) }
}

// stallWrites makes every write wait, until resume is called.
func (ts *testServer) stallWrites() (resume func()) {
	db := ts.openDatabase()
	assert.Must(db.ExecContext(ts.t.Context(), "BEGIN IMMEDIATE"))(ts.t)
	return func() { assert.NoError(ts.t, db.Close()) }
}

// startDownload starts a request that never ends. It returns a channel that is closed when the request is cut.
func (s sandbox) startDownload(host string) (cut <-chan struct{}) {
	arrived, ended := make(chan struct{}), make(chan struct{})
	s.ts.HTTP(host, func(w http.ResponseWriter, req *http.Request) {
		_ = http.NewResponseController(w).Flush()
		close(arrived)
		<-req.Context().Done()
		close(ended)
	})
	go s.request("GET http://" + host + "/")
	assert.Receive(s.ts.t, "the download", arrived)
	return ended
}

// A revocation is one way to take a.test away from the session build.
type revocation struct {
	request, body  string // with RULE for the id of the rule that allows it
	unstoredStatus int    // the status when storing fails
	laterStatus    int    // the status of the session's requests from then on
}

var revocations = map[string]revocation{
	"a deny":           {"POST /v1/rules", `{"rule":"a.test","action":"deny","scope":"always"}`, http.StatusCreated, http.StatusForbidden},
	"a rule's removal": {"DELETE /v1/rules/RULE", "", http.StatusAccepted, http.StatusForbidden},
	"an end":           {"DELETE /v1/sessions/build", "", http.StatusAccepted, http.StatusProxyAuthRequired},
}

func (v revocation) prepare(t *testing.T) (ts *testServer, build sandbox, revoke func() response) {
	ts = newTestServer(t).start("")
	ts.callAPI("POST /v1/sessions", `{"name":"build","allow":["a.test"]}`).want(http.StatusCreated)
	request := strings.Replace(v.request, "RULE", listItems[api.Rule](ts, "/v1/rules")[0].ID, 1)
	return ts, ts.sandbox("build"), func() response { return ts.callAPI(request, v.body) }
}

func TestAccessIsTakenAwayWhenStoringFailsAndStoredLater(t *testing.T) {
	for name, v := range revocations {
		t.Run(name, func(t *testing.T) {
			ts, build, revoke := v.prepare(t)
			cut := build.startDownload("a.test")
			restore := ts.failSessionWrites()
			revoke().want(v.unstoredStatus, notStoredWarning, "made-up failure")
			assert.Receive(t, "the cut", cut)
			build.request("GET http://a.test/").want(v.laterStatus)

			restore()
			ts.start("")
			build.request("GET http://a.test/").want(v.laterStatus)
		})
	}
}

func TestAccessIsTakenAwayWhileTheDiskHangs(t *testing.T) {
	for name, v := range revocations {
		t.Run(name, func(t *testing.T) {
			ts, build, revoke := v.prepare(t)
			cut := build.startDownload("a.test")
			resume := ts.stallWrites()
			responses := make(chan response, 2)
			go func() {
				responses <- ts.callAPI("POST /v1/rules", `{"rule":"b.test","action":"allow","scope":"always"}`)
			}()
			go func() { responses <- revoke() }()
			assert.Receive(t, "the cut", cut)

			resume()
			assert.Receive(t, "one response", responses)
			assert.Receive(t, "the other response", responses)
			ts.start("")
			build.request("GET http://a.test/").want(v.laterStatus)
		})
	}
}

func TestNoAccessIsGivenWhenStoringFails(t *testing.T) {
	ts := newTestServer(t).start("token_budget: 1000")
	deny := decode[api.MadeRule](ts.callAPI("POST /v1/rules", `{"rule":"bad.test","action":"deny","scope":"always"}`))
	restore := ts.failSessionWrites()
	ts.callAPI("PATCH /v1/sessions/default", `{"token_budget":10}`).want(http.StatusOK, `"token_budget":10,`, notStoredWarning)
	for request, body := range map[string]string{
		"POST /v1/rules":              `{"rule":"a.test","action":"allow","scope":"always"}`,
		"DELETE /v1/rules/" + deny.ID: "",
		"POST /v1/sessions":           `{"name":"never"}`,
		"PATCH /v1/sessions/default":  `{"token_budget":11}`,
	} {
		ts.callAPI(request, body).wantProblem(http.StatusInternalServerError, "nothing was changed")
	}

	restore()
	for range 2 {
		rules, sessions := listItems[api.Rule](ts, "/v1/rules"), listItems[api.Session](ts, "/v1/sessions")
		if len(rules) != 1 || rules[0].ID != deny.ID || len(sessions) != 1 || *sessions[0].TokenBudget != 10 {
			t.Errorf("got %+v and %+v, want only the deny, and default with the lower budget", rules, sessions)
		}
		ts.start("token_budget: 1000")
	}
}

func TestShutdownReportsUnstoredChanges(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.failSessionWrites()
	ts.callAPI("DELETE /v1/sessions/default", "").want(http.StatusAccepted, notStoredWarning)
	ts.callAPI("GET /v1/sessions", "").want(http.StatusOK, `"state":"ended"`)
	assert.ErrorContains(t, ts.stopWithError(), "were not stored", "made-up failure")
}

func TestReloadBlocksNoRequestWhileItWrites(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.HTTP("a.test", testnet.TextHandler("hello"))
	s := ts.sandbox("default")
	resume := ts.stallWrites()
	reloaded := make(chan response, 1)
	go func() { reloaded <- ts.reload("allow: [a.test]\ndefault_session: {hold: 7s}") }()
	assert.Eventually(t, "the new rule", func() bool {
		return slices.ContainsFunc(listItems[api.Rule](ts, "/v1/rules"), func(rule api.Rule) bool { return rule.Rule == "a.test" })
	})
	s.request("GET http://a.test/").want(http.StatusOK)

	resume()
	assert.Receive(t, "the reload", reloaded).want(http.StatusOK)
}

func TestReloadThatCannotBeStoredIsInForceWithAWarning(t *testing.T) {
	ts := newTestServer(t).start("")
	defer ts.failSessionWrites()()
	ts.reload("default_session: {hold: 7s}").want(http.StatusOK, notStoredWarning)
	ts.callAPI("GET /v1/sessions/default", "").want(http.StatusOK, `"hold":"7s"`)
}
