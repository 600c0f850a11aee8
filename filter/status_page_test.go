package filter_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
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

func (s *sandbox) fetchStatus() (status sessionStatus) {
	res := s.do(http.MethodGet, statusURL, "Accept: application/json").wantStatus(s.fixture.t, http.StatusOK)
	assert.NoError(s.fixture.t, json.Unmarshal([]byte(res.body), &status))
	return status
}

func TestStatusPageShowsOnlyOwnRulesAndRefusals(t *testing.T) {
	f := newFixture(t)
	f.SetAddrs("inside.test", "10.1.2.3")
	other := f.newSandbox("allowed-elsewhere.test")
	other.get("http://asked-elsewhere.test/").wantStatus(t, http.StatusForbidden)
	s := f.newCredentialSandbox(f.claude, "inside.test", "GET docs.test/*", "ads.test", "!ads.test")
	s.doRaw("CONNECT new.test:443").wantStatus(t, http.StatusForbidden)
	s.get("http://inside.test/").wantStatus(t, http.StatusForbidden)
	s.doRaw("CONNECT new.test:443").wantStatus(t, http.StatusForbidden)

	want := sessionStatus{
		Session: "box2", Allowed: []string{"GET docs.test/*", "inside.test"}, CredentialHosts: []string{anthropicHost},
		Pending:  []struct{ Rule string }{{"new.test"}},
		Refusals: []struct{ Host, Reason string }{{"new.test", "not_allowed"}, {"inside.test", "reserved_address"}},
	}
	if diff := cmp.Diff(want, s.fetchStatus()); diff != "" {
		t.Error(diff)
	}
	text := s.get(statusURL).
		wantStatus(t, http.StatusOK, "GET docs.test/*", "new.test (requests: 2)",
			"`sandstile allow new.test --session box2`", "10.0.0.0/8").body
	all := text + s.get(statusURL+"?format=json").wantStatus(t, http.StatusOK, `{"session":"box2"`).body
	for _, private := range []string{"elsewhere", "box1", "10.1.2.3", s.password, s.standIn(), realKey} {
		if strings.Contains(all, private) {
			t.Errorf("%s is shown: %s", private, all)
		}
	}
}

func TestStatusPageWorksOverEveryProtocolAndSendsNothing(t *testing.T) {
	f := newFixture(t)
	const get = "GET / HTTP/1.1\r\nHost: sandstile.invalid\r\n\r\n"
	for _, s := range []*sandbox{f.newSandbox("*:*"), f.newSandbox("!*")} {
		s.get("http://SANDSTILE.invalid./any").wantStatus(t, http.StatusOK, s.Name)
		s.get("https://sandstile.invalid/").wantStatus(t, http.StatusOK, s.Name)
		s.connect("sandstile.invalid:80").send(get).response().wantStatus(t, http.StatusOK, s.Name)
		conn := s.dialSOCKS(socksConnect("sandstile.invalid", 80))
		conn.wantBytes(socksReply("\x00"))
		conn.send(get).response().wantStatus(t, http.StatusOK, s.Name)

		s.do(http.MethodPost, statusURL).wantRefusal(t, http.StatusBadRequest, filter.Malformed, "only GET and HEAD")
		s.doRaw("CONNECT sandstile.invalid:22").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
		s.connect("sandstile.invalid:80").send(strings.Replace(get, "sandstile.invalid", "a.test", 1)).response().
			wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
		s.wantNothingPending()
	}
	f.AssertNoTraffic()
	if first := f.allRecords()[0]; first.Host != "sandstile.invalid" || first.Outcome != filter.Allowed || first.Status != http.StatusOK {
		t.Errorf("recorded %+v", first)
	}
	unauthenticated := &sandbox{fixture: f, password: "wrong"}
	unauthenticated.get(statusURL).wantStatus(t, http.StatusProxyAuthRequired)
}

func TestStatusPageConnectionEndsWithSession(t *testing.T) {
	s := newFixture(t).newSandbox()
	conn := s.connectTLS("sandstile.invalid")
	s.Rules.End()
	_ = conn.wantClosed()
}

func TestStatusPageIsBoundedAndEscaped(t *testing.T) {
	s := newFixture(t).newSandbox()
	for i := range 600 {
		s.addRules(fmt.Sprintf("h%d.test", i))
	}
	for i := range 30 {
		s.doRaw(fmt.Sprintf("GET http://10.0.0.%d/\u009b31m", i)).wantStatus(t, http.StatusForbidden)
	}
	status := s.fetchStatus()
	if len(status.Allowed) != 500 || !status.MoreAllowed || len(status.Refusals) != 20 || status.Refusals[0].Host != "10.0.0.29" {
		t.Errorf("got %d rules, more: %t, and the refusals %v", len(status.Allowed), status.MoreAllowed, status.Refusals)
	}
	s.get(statusURL).wantStatus(t, http.StatusOK, "/%C2%9B31m", "and more")
}
