package filter_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const statusURL = "http://sandstile.invalid/"

type sessionStatus struct {
	Session         string
	Allowed         []string
	MoreAllowed     bool     `json:"more_allowed"`
	CredentialHosts []string `json:"credential_hosts"`
	Pending         []struct{ Rule string }
	Refusals        []struct{ Host, Reason string }
}

func (s *sandbox) status() (st sessionStatus) {
	a := s.do(http.MethodGet, statusURL, "Accept: application/json").want(s.rig.t, http.StatusOK)
	testnet.Check(s.rig.t, json.Unmarshal([]byte(a.body), &st))
	return st
}

func TestAnAgentCanAskWhyItWasStopped(t *testing.T) {
	r := newRig(t)
	r.Answer("inside.test", "10.1.2.3")
	other := r.sandbox("allowed-elsewhere.test")
	other.get("http://asked-elsewhere.test/").want(t, http.StatusForbidden)
	s := r.sandboxWith(r.claude, "inside.test", "GET docs.test/*", "ads.test", "!ads.test")
	s.ask("CONNECT new.test:443").want(t, http.StatusForbidden)
	s.get("http://inside.test/").want(t, http.StatusForbidden)
	s.ask("CONNECT new.test:443").want(t, http.StatusForbidden)

	want := sessionStatus{
		Session: "box2", Allowed: []string{"GET docs.test/*", "inside.test"}, CredentialHosts: []string{anthropic},
		Pending:  []struct{ Rule string }{{"new.test"}},
		Refusals: []struct{ Host, Reason string }{{"new.test", "not_allowed"}, {"inside.test", "reserved_address"}},
	}
	if diff := cmp.Diff(want, s.status()); diff != "" {
		t.Error(diff)
	}
	text := s.get(statusURL).want(t, http.StatusOK, "GET docs.test/*", "new.test (requests: 2)", "`sandstile allow new.test --session box2`", "10.0.0.0/8").body
	all := text + s.get(statusURL+"?format=json").want(t, http.StatusOK, `{"session":"box2"`).body
	for _, private := range []string{"elsewhere", "box1", "10.1.2.3", s.password, s.standIn(), realKey} {
		if strings.Contains(all, private) {
			t.Errorf("%s is shown: %s", private, all)
		}
	}
}

func TestTheStatusIsAnsweredOnEveryWayInAndNothingLeaves(t *testing.T) {
	r := newRig(t)
	const get = "GET / HTTP/1.1\r\nHost: sandstile.invalid\r\n\r\n"
	for _, s := range []*sandbox{r.sandbox("*:*"), r.sandbox("!*")} {
		s.get("http://SANDSTILE.invalid./any").want(t, http.StatusOK, s.Name)
		s.get("https://sandstile.invalid/").want(t, http.StatusOK, s.Name)
		s.connect("sandstile.invalid:80").send(get).answer().want(t, http.StatusOK, s.Name)
		w := s.socks(socksConnect("sandstile.invalid", 80))
		w.wantText(socksReply("\x00"))
		w.send(get).answer().want(t, http.StatusOK, s.Name)

		s.do(http.MethodPost, statusURL).wantRefusal(t, http.StatusBadRequest, filter.Malformed, "only GET and HEAD")
		s.ask("CONNECT sandstile.invalid:22").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
		s.connect("sandstile.invalid:80").send(strings.Replace(get, "sandstile.invalid", "a.test", 1)).answer().wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
		s.wantNothingPending()
	}
	r.WantSilence()
	if first := r.all()[0]; first.Host != "sandstile.invalid" || first.Outcome != filter.Allowed || first.Status != http.StatusOK {
		t.Errorf("recorded %+v", first)
	}
	(&sandbox{rig: r, password: "wrong"}).get(statusURL).want(t, http.StatusProxyAuthRequired)
}

func TestAConnectionForTheStatusEndsWithItsSession(t *testing.T) {
	s := newRig(t).sandbox()
	w := s.connectTLS("sandstile.invalid")
	s.Rules.End()
	_ = w.wantClosed()
}

func TestTheStatusIsBoundedAndHoldsOnlyText(t *testing.T) {
	s := newRig(t).sandbox()
	for i := range 600 {
		s.add(fmt.Sprintf("h%d.test", i))
	}
	for i := range 30 {
		s.ask(fmt.Sprintf("GET http://10.0.0.%d/\u009b31m", i)).want(t, http.StatusForbidden)
	}
	if st := s.status(); len(st.Allowed) != 500 || !st.MoreAllowed || len(st.Refusals) != 20 || st.Refusals[0].Host != "10.0.0.29" {
		t.Errorf("got %d rules, more: %t, and the refusals %v", len(st.Allowed), st.MoreAllowed, st.Refusals)
	}
	s.get(statusURL).want(t, http.StatusOK, "/%C2%9B31m", "and more")
}
