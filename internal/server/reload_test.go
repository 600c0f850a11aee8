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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func (r *rig) reload(settings string) answer {
	r.configure(settings)
	return r.call("POST /v1/reload", "")
}

func (r *rig) wantRules(want ...string) {
	r.t.Helper()
	var got []string
	for _, rule := range list[api.Rule](r, "/v1/rules") {
		got = append(got, string(rule.Action)+" "+rule.Rule+" "+string(rule.Source))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("got the rules %q, want %q", got, want)
	}
}

func TestAReloadCutsOnlyWhatIsNoLongerAllowed(t *testing.T) {
	r := newRig(t).start("allow: [a.stays.test, goes.test, denied.stays.test]")
	started, finish, answers := make(chan struct{}), make(chan struct{}), map[string]chan answer{}
	for _, host := range []string{"a.stays.test", "goes.test", "denied.stays.test"} {
		r.HTTPS(host, func(w http.ResponseWriter, req *http.Request) {
			started <- struct{}{}
			select {
			case <-finish:
				_, _ = io.WriteString(w, "finished")
			case <-req.Context().Done():
			}
		})
		s, answered := r.sandbox("default"), make(chan answer, 1)
		go func() { answered <- s.do("GET https://" + host + "/") }()
		answers[host] = answered
		testnet.Receive(t, "the request", started)
	}

	r.reload("allow: ['*.stays.test']\ndeny: [denied.stays.test]").want(http.StatusOK, "config.yaml")
	testnet.Receive(t, "the cut", answers["goes.test"]).want(http.StatusBadGateway, "the rules no longer allow it")
	testnet.Receive(t, "the cut", answers["denied.stays.test"]).want(http.StatusBadGateway, "the rules no longer allow it")
	close(finish)
	testnet.Receive(t, "the answer", answers["a.stays.test"]).want(http.StatusOK, "finished")
}

func TestAReloadReleasesHeldRequestsAndKeepsTheOtherRules(t *testing.T) {
	r := newRig(t).start("hold: 1h")
	r.HTTP("a.test", testnet.Says("hello"))
	r.call("POST /v1/rules", `{"rule":"both.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	s := r.sandbox("default")
	_, answered := s.held("GET http://a.test/")

	r.reload("allow: [both.test]\ndefault_session: {allow: [a.test], inspect: true}").want(http.StatusOK)
	testnet.Receive(t, "the answer", answered).want(http.StatusOK, "hello")
	r.wantRules("allow both.test config", "allow a.test config", "allow both.test api")
	r.call("GET /v1/sessions/default", "").want(http.StatusOK, `"hold":"0s"`, `"inspect":true`)
	s.do("GET http://b.test/").want(http.StatusForbidden) // at once

	r.reload("limits: {records: 2}").want(http.StatusOK)
	r.wantRules("allow both.test api")
	r.call("POST /v1/rules", `{"rule":"both.test","action":"allow","scope":"always"}`).want(http.StatusCreated, `"existed":true`)
	s.do("GET http://both.test/").want(http.StatusServiceUnavailable, "limit of 2 records")
}

func TestABadReloadChangesNothing(t *testing.T) {
	r := newRig(t).start("deny: [a.test]\n" + withClaude)
	r.serveClaude()
	for settings, cause := range map[string]string{
		"alow: [a.test]":     "config.yaml:3",
		"include: [missing]": "missing",
		"credentials: [{name: claude, profile: unheard-of, file: key}]": "unknown profile",
	} {
		r.reload(settings).wantProblem(http.StatusUnprocessableEntity, cause, "the old configuration stays")
		r.wantRules("deny a.test config")
		r.sandbox("default").askClaude().want(http.StatusOK)
	}
	r.reload("listen: 127.0.0.1:1\n"+withClaude).want(http.StatusOK, "listen takes effect only when serve is restarted")
}

func TestAReloadChangesCredentialsUnderTheSameStandIn(t *testing.T) {
	r := newRig(t).start(withClaude)
	r.serveClaude()
	r.call("POST /v1/sessions", `{"name":"other"}`).want(http.StatusCreated)
	own, other := r.sandbox("default"), r.sandbox("other")
	askNew := func() answer {
		return other.do("GET https://api.anthropic.com/v2/new", "X-Api-Key: "+other.Env["ANTHROPIC_API_KEY"])
	}
	askNew().want(http.StatusForbidden, "sandstile reload")

	r.reload(strings.Replace(withClaude, "}", ", routes: [GET api.anthropic.com/v2/new]}", 1) + codex).want(http.StatusOK)
	askNew().want(http.StatusOK)
	own.askClaude().want(http.StatusOK)
	r.call("GET /v1/sessions/default", "").want(http.StatusOK, `["claude","codex"]`)

	r.reload("allow: [api.anthropic.com]").want(http.StatusOK)
	other.askClaude().want(http.StatusBadGateway, "no longer configured")
	r.reload(withClaude).want(http.StatusOK)
	r.start(withClaude)
	other.askClaude().want(http.StatusOK)
}

func TestReloadsDisturbNoAllowedRequest(t *testing.T) {
	r := newRig(t).start("allow: [a.b.test]\n" + withClaude)
	r.serveClaude()
	r.HTTP("a.b.test", testnet.Says("hello"))
	s := r.sandbox("default")
	var requests sync.WaitGroup
	for range 4 {
		requests.Go(func() {
			for range 15 {
				if plain, swapped := s.do("GET http://a.b.test/"), s.askClaude(); plain.body != "hello" || swapped.status != http.StatusOK {
					t.Errorf("got %+v and %+v", plain, swapped)
				}
			}
		})
	}
	for i := range 20 {
		r.reload([]string{"allow: ['*.b.test']\n", "allow: [a.b.test]\n"}[i%2] + withClaude).want(http.StatusOK)
	}
	requests.Wait()
}

func TestAHeldRequestIsJudgedByTheNewConfigurationAlone(t *testing.T) {
	for name, c := range map[string]struct {
		host, settings string
		status         int
	}{
		"inspect":                     {"a.test", "allow: [a.test]\ndefault_session: {inspect: true}", http.StatusOK},
		"a credential and a wildcard": {"api.example.com", "allow: ['*.example.com']\ndefault_session: {credentials: [search]}\ncredentials:" + search, http.StatusForbidden},
		"a credential":                {"api.anthropic.com", withClaude, http.StatusForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).start("hold: 1h")
			r.HTTPS(c.host, testnet.Says("hello"))
			_, answered := r.sandbox("default").held("GET https://" + c.host + "/x")
			r.reload(c.settings).want(http.StatusOK)
			testnet.Receive(t, "the answer", answered).want(c.status)
			r.call("GET /v1/sessions/default/requests", "").want(http.StatusOK, `"kind":"intercepted","method":"GET"`)
			r.call("GET /v1/pending", "").want(http.StatusOK, `"items":[]`)
		})
	}
}

func TestAnEntryThatIsDismissedAfterAReloadStaysSo(t *testing.T) {
	r := newRig(t).start("hold: 1h")
	entry, answered := r.sandbox("default").held("GET http://a.test/")
	r.reload("hold: 1h").want(http.StatusOK)
	r.call("DELETE /v1/pending/"+entry.ID, "").want(http.StatusNoContent)
	testnet.Receive(t, "the answer", answered).want(http.StatusForbidden, "dismissed")
}

func manyRules(count int) string {
	var rules strings.Builder
	for i := range count {
		fmt.Fprintf(&rules, "h%d.other.test\n", i)
	}
	return rules.String()
}

func TestAReloadNeverAllowsWhatNeitherConfigurationDoes(t *testing.T) {
	configurations := []string{"allow: ['*.example.com']\ncredentials:" + search, "include: list.txt"}
	r := newRig(t).start(configurations[0])
	r.HTTP("api.example.com", testnet.Says("hello"))
	r.write("list.txt", manyRules(5000))
	s := r.sandbox("default")
	reloading, done := context.WithCancel(t.Context())
	var requests sync.WaitGroup
	defer requests.Wait()
	defer done()
	requests.Go(func() {
		for reloading.Err() == nil {
			if a := s.do("GET http://api.example.com/"); a.status != http.StatusForbidden {
				t.Errorf("got %d %s", a.status, a.body)
			}
		}
	})
	for i := range 4 {
		r.reload(configurations[(i+1)%2]).want(http.StatusOK)
	}
}

func TestAReloadOverTheLimitOfRulesChangesNothing(t *testing.T) {
	r := newRig(t).start("")
	r.HTTP("a.test", testnet.Says("hello"))
	r.call("POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"always"}`).want(http.StatusCreated)
	r.write("list.txt", manyRules(session.MaxRules))
	r.configure(fmt.Sprintf("include: list.txt\nreserved: [%s]", r.Addr("a.test")))
	_, err := r.daemon.Reload(t.Context())
	testnet.WantError(t, err, "limit of 200000 rules", "the old configuration stays")
	r.sandbox("default").do("GET http://a.test/").want(http.StatusOK)
}

func TestAHeldModelRequestOutlastsAReloadAndIsJudgedByIt(t *testing.T) {
	r := newRig(t).start(withClaude + "\nhold: 1h")
	r.serveTenTokens()
	s, answered := r.sandbox("default"), make(chan answer, 1)
	go func() {
		answered <- s.prompt(`{"tools":[{"type":"web_search_20250305"}],"messages":[{"content":[{"source":{"type":"url","url":"https://a.test/"}}]}]}`)
	}()
	testnet.Eventually(t, "two entries", func() bool { return len(list[api.Pending](r, "/v1/pending")) == 2 })
	r.reload(fmt.Sprintf("%s\nhold: 1h\nreserved: [%s]", withClaude, r.Addr("a.test"))).want(http.StatusOK)
	for _, entry := range list[api.Pending](r, "/v1/pending") {
		r.call("POST /v1/pending/"+entry.ID+"/decision", `{"action":"allow","scope":"session"}`)
	}
	testnet.Receive(t, "the answer", answered).want(http.StatusForbidden, "reserved")
}
