package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func (ts *testServer) reload(settings string) response {
	ts.writeConfig(settings)
	return ts.callAPI("POST /v1/reload", "")
}

func (ts *testServer) wantRules(want ...string) {
	ts.t.Helper()
	var got []string
	for _, rule := range listItems[api.Rule](ts, "/v1/rules") {
		got = append(got, string(rule.Action)+" "+rule.Rule+" "+string(rule.Source))
	}
	if !slices.Equal(got, want) {
		ts.t.Errorf("got the rules %q, want %q", got, want)
	}
}

func TestReloadCutsOnlyWhatIsNoLongerAllowed(t *testing.T) {
	ts := newTestServer(t).start("allow: [a.stays.test, goes.test, denied.stays.test]")
	started, finish, responses := make(chan struct{}), make(chan struct{}), map[string]chan response{}
	for _, host := range []string{"a.stays.test", "goes.test", "denied.stays.test"} {
		ts.HTTPS(host, func(w http.ResponseWriter, req *http.Request) {
			started <- struct{}{}
			select {
			case <-finish:
				_, _ = io.WriteString(w, "finished")
			case <-req.Context().Done():
			}
		})
		s, responseCh := ts.sandbox("default"), make(chan response, 1)
		go func() { responseCh <- s.request("GET https://" + host + "/") }()
		responses[host] = responseCh
		assert.Receive(t, "the request", started)
	}

	ts.reload("allow: ['*.stays.test']\ndeny: [denied.stays.test]").want(http.StatusOK, "config.yaml")
	assert.Receive(t, "the cut", responses["goes.test"]).want(http.StatusBadGateway, "the rules no longer allow it")
	assert.Receive(t, "the cut", responses["denied.stays.test"]).want(http.StatusBadGateway, "the rules no longer allow it")
	close(finish)
	assert.Receive(t, "the response", responses["a.stays.test"]).want(http.StatusOK, "finished")
}

func TestReloadReleasesHeldRequestsAndKeepsTheOtherRules(t *testing.T) {
	ts := newTestServer(t).start("hold: 1h")
	ts.HTTP("a.test", testnet.TextHandler("hello"))
	ts.callAPI("POST /v1/rules", `{"rule":"both.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	s := ts.sandbox("default")
	_, responseCh := s.startHeldRequest("GET http://a.test/")

	ts.reload("allow: [both.test]\ndefault_session: {allow: [a.test], inspect: true}").want(http.StatusOK)
	assert.Receive(t, "the response", responseCh).want(http.StatusOK, "hello")
	ts.wantRules("allow both.test config", "allow a.test config", "allow both.test api")
	ts.callAPI("GET /v1/sessions/default", "").want(http.StatusOK, `"hold":"0s"`, `"inspect":true`)
	s.request("GET http://b.test/").want(http.StatusForbidden) // The request is not held.

	ts.reload("limits: {records: 2}").want(http.StatusOK)
	ts.wantRules("allow both.test api")
	ts.callAPI("POST /v1/rules", `{"rule":"both.test","action":"allow","scope":"always"}`).want(http.StatusCreated, `"existed":true`)
	s.request("GET http://both.test/").want(http.StatusServiceUnavailable, "limit of 2 records")
}

func TestBadReloadChangesNothing(t *testing.T) {
	ts := newTestServer(t).start("deny: [a.test]\n" + withClaude)
	ts.mockClaude()
	for settings, cause := range map[string]string{
		"alow: [a.test]":     "config.yaml:3",
		"include: [missing]": "missing",
		"credentials: [{name: claude, profile: unheard-of, file: key}]": "unknown profile",
	} {
		ts.reload(settings).wantProblem(http.StatusUnprocessableEntity, cause, "the old configuration stays")
		ts.wantRules("deny a.test config")
		ts.sandbox("default").callClaude().want(http.StatusOK)
	}
	ts.reload("listen: 127.0.0.1:1\n"+withClaude).want(http.StatusOK, "listen takes effect only when serve is restarted")
}

func TestReloadChangesCredentialsUnderTheSameStandIn(t *testing.T) {
	ts := newTestServer(t).start(withClaude)
	ts.mockClaude()
	ts.callAPI("POST /v1/sessions", `{"name":"other"}`).want(http.StatusCreated)
	own, other := ts.sandbox("default"), ts.sandbox("other")
	callNewRoute := func() response {
		return other.request("GET https://api.anthropic.com/v2/new", "X-Api-Key: "+other.Env["ANTHROPIC_API_KEY"])
	}
	callNewRoute().want(http.StatusForbidden, "sandstile reload")

	ts.reload(strings.Replace(withClaude, "}", ", routes: [GET api.anthropic.com/v2/new]}", 1) + codex).want(http.StatusOK)
	callNewRoute().want(http.StatusOK)
	own.callClaude().want(http.StatusOK)
	ts.callAPI("GET /v1/sessions/default", "").want(http.StatusOK, `["claude","codex"]`)

	ts.reload("allow: [api.anthropic.com]").want(http.StatusOK)
	other.callClaude().want(http.StatusBadGateway, "no longer configured")
	ts.reload(withClaude).want(http.StatusOK)
	ts.start(withClaude)
	other.callClaude().want(http.StatusOK)
}

func TestReloadsDisturbNoAllowedRequest(t *testing.T) {
	ts := newTestServer(t).start("allow: [a.b.test]\n" + withClaude)
	ts.mockClaude()
	ts.HTTP("a.b.test", testnet.TextHandler("hello"))
	s := ts.sandbox("default")
	var requests sync.WaitGroup
	for range 4 {
		requests.Go(func() {
			for range 15 {
				if allowed, withCredential := s.request("GET http://a.b.test/"), s.callClaude(); allowed.body != "hello" || withCredential.status != http.StatusOK {
					t.Errorf("got %+v and %+v", allowed, withCredential)
				}
			}
		})
	}
	for i := range 20 {
		ts.reload([]string{"allow: ['*.b.test']\n", "allow: [a.b.test]\n"}[i%2] + withClaude).want(http.StatusOK)
	}
	requests.Wait()
}

func TestHeldRequestIsDecidedByTheReloadedConfig(t *testing.T) {
	for name, c := range map[string]struct {
		host, settings string
		status         int
	}{
		"inspect":                     {"a.test", "allow: [a.test]\ndefault_session: {inspect: true}", http.StatusOK},
		"a credential and a wildcard": {"api.example.com", "allow: ['*.example.com']\ndefault_session: {credentials: [gateway]}\ncredentials:" + gateway, http.StatusForbidden},
		"a credential's route":        {"api.example.com", "default_session: {credentials: [search]}\ncredentials:" + search, http.StatusOK},
		"a credential":                {"api.anthropic.com", withClaude, http.StatusForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			ts := newTestServer(t).start("hold: 1h")
			ts.HTTPS(c.host, testnet.TextHandler("hello"))
			_, responseCh := ts.sandbox("default").startHeldRequest("GET https://" + c.host + "/x")
			ts.reload(c.settings).want(http.StatusOK)
			assert.Receive(t, "the response", responseCh).want(c.status)
			ts.callAPI("GET /v1/sessions/default/requests", "").want(http.StatusOK, `"kind":"intercepted","method":"GET"`)
			ts.callAPI("GET /v1/pending", "").want(http.StatusOK, `"items":[]`)
		})
	}
}

func TestEntryCanBeDismissedAfterReload(t *testing.T) {
	ts := newTestServer(t).start("hold: 1h")
	entry, responseCh := ts.sandbox("default").startHeldRequest("GET http://a.test/")
	ts.reload("hold: 1h").want(http.StatusOK)
	ts.callAPI("DELETE /v1/pending/"+entry.ID, "").want(http.StatusNoContent)
	assert.Receive(t, "the response", responseCh).want(http.StatusForbidden, "dismissed")
}

func manyRules(count int) string {
	var rules strings.Builder
	for i := range count {
		fmt.Fprintf(&rules, "h%d.other.test\n", i)
	}
	return rules.String()
}

func TestReloadNeverAllowsWhatNeitherConfigurationDoes(t *testing.T) {
	configurations := []string{"allow: ['*.example.com']\ncredentials:" + gateway, "include: list.txt"}
	ts := newTestServer(t).start(configurations[0])
	ts.HTTP("api.example.com", testnet.TextHandler("hello"))
	ts.writeFile("list.txt", manyRules(5000))
	s := ts.sandbox("default")
	reloading, done := context.WithCancel(t.Context())
	var requests sync.WaitGroup
	defer requests.Wait()
	defer done()
	requests.Go(func() {
		for reloading.Err() == nil {
			if res := s.request("GET http://api.example.com/"); res.status != http.StatusForbidden {
				t.Errorf("got %d %s", res.status, res.body)
			}
		}
	})
	for i := range 4 {
		ts.reload(configurations[(i+1)%2]).want(http.StatusOK)
	}
}

func TestAReloadOverTheLimitOfRulesChangesNothing(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.HTTP("a.test", testnet.TextHandler("hello"))
	ts.callAPI("POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	ts.writeFile("list.txt", manyRules(session.MaxRules))
	ts.writeConfig(fmt.Sprintf("include: list.txt\nreserved: [%s]", ts.Addr("a.test")))
	_, err := ts.server.Reload(t.Context())
	assert.ErrorContains(t, err, "limit of 200000 rules", "the old configuration stays")
	ts.sandbox("default").request("GET http://a.test/").want(http.StatusOK)
}

func TestHeldModelRequestIsDecidedByTheReloadedConfig(t *testing.T) {
	ts := newTestServer(t).start(withClaude + "\nhold: 1h")
	ts.mockClaudeWithUsage()
	s, responseCh := ts.sandbox("default"), make(chan response, 1)
	go func() {
		responseCh <- s.sendPrompt(`{"tools":[{"type":"web_search_20250305"}],"messages":[{"content":[{"source":{"type":"url","url":"https://a.test/"}}]}]}`)
	}()
	assert.Eventually(t, "two entries", func() bool { return len(listItems[api.Pending](ts, "/v1/pending")) == 2 })
	ts.reload(fmt.Sprintf("%s\nhold: 1h\nreserved: [%s]", withClaude, ts.Addr("a.test"))).want(http.StatusOK)
	for _, entry := range listItems[api.Pending](ts, "/v1/pending") {
		ts.callAPI("POST /v1/pending/"+entry.ID+"/decision", `{"action":"allow","scope":"session"}`)
	}
	assert.Receive(t, "the response", responseCh).want(http.StatusForbidden, "reserved")
}
