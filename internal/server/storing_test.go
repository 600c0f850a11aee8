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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const notStored = "in force, but it is not stored yet"

// database returns another connection to serve's database.
func (r *rig) database() *sql.DB {
	db := testnet.Must(sql.Open("sqlite", r.path("state", "sandstile.db")+"?_pragma=busy_timeout(20000)"))(r.t)
	db.SetMaxOpenConns(1)
	return db
}

// failChanges makes every write to the sessions and rules fail, until mend is called.
func (r *rig) failChanges() (mend func()) {
	var create, drop strings.Builder
	for i, event := range []string{"INSERT ON sessions", "INSERT ON rules", "DELETE ON rules"} {
		fmt.Fprintf(&create, "CREATE TRIGGER failing%d BEFORE %s BEGIN SELECT RAISE(FAIL, 'made-up failure'); END;", i, event)
		fmt.Fprintf(&drop, "DROP TRIGGER failing%d;", i)
	}
	run := func(script string) {
		db := r.database()
		defer db.Close()
		testnet.Must(db.ExecContext(context.Background(), script))(r.t)
	}
	run(create.String())
	return func() { run(drop.String()) }
}

// stallWrites makes every write wait, until resume is called.
func (r *rig) stallWrites() (resume func()) {
	db := r.database()
	testnet.Must(db.ExecContext(r.t.Context(), "BEGIN IMMEDIATE"))(r.t)
	return func() { testnet.Check(r.t, db.Close()) }
}

// download starts a request that has no end, and returns a channel that tells of its cut.
func (s sandbox) download(host string) (cut <-chan struct{}) {
	arrived, ended := make(chan struct{}), make(chan struct{})
	s.rig.HTTP(host, func(w http.ResponseWriter, req *http.Request) {
		_ = http.NewResponseController(w).Flush()
		close(arrived)
		<-req.Context().Done()
		close(ended)
	})
	go s.do("GET http://" + host + "/")
	testnet.Receive(s.rig.t, "the download", arrived)
	return ended
}

// A revocation is one way to take a.test away from the session build.
type revocation struct {
	request, body string // with RULE for the id of the rule that allows it
	unstored      int    // the status when storing fails
	after         int    // the status of the session's requests from then on
}

var revocations = map[string]revocation{
	"a deny":           {"POST /v1/rules", `{"rule":"a.test","action":"deny","scope":"always"}`, http.StatusCreated, http.StatusForbidden},
	"a rule's removal": {"DELETE /v1/rules/RULE", "", http.StatusAccepted, http.StatusForbidden},
	"an end":           {"DELETE /v1/sessions/build", "", http.StatusAccepted, http.StatusProxyAuthRequired},
}

func (v revocation) prepare(t *testing.T) (r *rig, build sandbox, revoke func() answer) {
	r = newRig(t).start("")
	r.call("POST /v1/sessions", `{"name":"build","allow":["a.test"]}`).want(http.StatusCreated)
	request := strings.Replace(v.request, "RULE", list[api.Rule](r, "/v1/rules")[0].ID, 1)
	return r, r.sandbox("build"), func() answer { return r.call(request, v.body) }
}

func TestAccessIsTakenAwayWhenStoringFailsAndStoredLater(t *testing.T) {
	for name, v := range revocations {
		t.Run(name, func(t *testing.T) {
			r, build, revoke := v.prepare(t)
			cut := build.download("a.test")
			mend := r.failChanges()
			revoke().want(v.unstored, notStored, "made-up failure")
			testnet.Receive(t, "the cut", cut)
			build.do("GET http://a.test/").want(v.after)

			mend()
			r.start("")
			build.do("GET http://a.test/").want(v.after)
		})
	}
}

func TestAccessIsTakenAwayWhileTheDiskHangs(t *testing.T) {
	for name, v := range revocations {
		t.Run(name, func(t *testing.T) {
			r, build, revoke := v.prepare(t)
			cut := build.download("a.test")
			resume := r.stallWrites()
			answers := make(chan answer, 2)
			go func() { answers <- r.call("POST /v1/rules", `{"rule":"b.test","action":"allow","scope":"always"}`) }()
			go func() { answers <- revoke() }()
			testnet.Receive(t, "the cut", cut)

			resume()
			testnet.Receive(t, "one answer", answers)
			testnet.Receive(t, "the other answer", answers)
			r.start("")
			build.do("GET http://a.test/").want(v.after)
		})
	}
}

func TestNoAccessIsGivenWhenStoringFails(t *testing.T) {
	r := newRig(t).start("token_budget: 1000")
	deny := decode[api.MadeRule](r.call("POST /v1/rules", `{"rule":"bad.test","action":"deny","scope":"always"}`))
	mend := r.failChanges()
	r.call("PATCH /v1/sessions/default", `{"token_budget":10}`).want(http.StatusOK, `"token_budget":10,`, notStored)
	for request, body := range map[string]string{
		"POST /v1/rules":              `{"rule":"a.test","action":"allow","scope":"always"}`,
		"DELETE /v1/rules/" + deny.ID: "",
		"POST /v1/sessions":           `{"name":"never"}`,
		"PATCH /v1/sessions/default":  `{"token_budget":11}`,
	} {
		r.call(request, body).wantProblem(http.StatusInternalServerError, "nothing was changed")
	}

	mend()
	for range 2 {
		rules, sessions := list[api.Rule](r, "/v1/rules"), list[api.Session](r, "/v1/sessions")
		if len(rules) != 1 || rules[0].ID != deny.ID || len(sessions) != 1 || *sessions[0].TokenBudget != 10 {
			t.Errorf("got %+v and %+v, want only the deny, and default with the lower budget", rules, sessions)
		}
		r.start("token_budget: 1000")
	}
}

func TestAStopSaysWhatItCouldNotStore(t *testing.T) {
	r := newRig(t).start("")
	r.failChanges()
	r.call("DELETE /v1/sessions/default", "").want(http.StatusAccepted, notStored)
	r.call("GET /v1/sessions", "").want(http.StatusOK, `"state":"ended"`)
	testnet.WantError(t, r.stopWithError(), "were not stored", "made-up failure")
}

func TestAReloadHoldsNoRequestWhileItWrites(t *testing.T) {
	r := newRig(t).start("")
	r.HTTP("a.test", testnet.Says("hello"))
	s := r.sandbox("default")
	resume := r.stallWrites()
	reloaded := make(chan answer, 1)
	go func() { reloaded <- r.reload("allow: [a.test]\ndefault_session: {hold: 7s}") }()
	testnet.Eventually(t, "the new rule", func() bool {
		return slices.ContainsFunc(list[api.Rule](r, "/v1/rules"), func(rule api.Rule) bool { return rule.Rule == "a.test" })
	})
	s.do("GET http://a.test/").want(http.StatusOK)

	resume()
	testnet.Receive(t, "the reload", reloaded).want(http.StatusOK)
}

func TestAReloadThatCannotBeStoredIsInForceWithAWarning(t *testing.T) {
	r := newRig(t).start("")
	defer r.failChanges()()
	r.reload("default_session: {hold: 7s}").want(http.StatusOK, notStored)
	r.call("GET /v1/sessions/default", "").want(http.StatusOK, `"hold":"7s"`)
}
