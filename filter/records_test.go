package filter_test

import (
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestRecordHasEveryField(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", func(w http.ResponseWriter, req *http.Request) {
		if open := f.allRecords(); len(open) != 1 || !open[0].Open || open[0].Outcome != filter.Allowed {
			t.Errorf("when the request arrives the list is %+v, want its open record", open)
		}
		_ = req.ParseForm()
		http.Error(w, "teapot", http.StatusTeapot)
	})
	s := f.newSandbox("*")
	readResponse(s.newHTTP1Client().Do(s.newRequest(http.MethodPost, "http://EXAMPLE.com/a%2Fb?token=secret", strings.NewReader("a=bcd"),
		"Content-Type: application/x-www-form-urlencoded"))).wantStatus(t, http.StatusTeapot)

	got := f.waitForRecords(1)[0]
	want := filter.Record{
		ID:            1,
		Session:       "s_box1",
		Kind:          filter.KindHTTP,
		Method:        "POST",
		Host:          "example.com",
		Port:          80,
		Path:          "/a%2Fb",
		Address:       netip.AddrPortFrom(f.Addr("example.com"), 80),
		Outcome:       filter.Allowed,
		Rule:          "*",
		Status:        418,
		BytesSent:     5,
		BytesReceived: 7,
	}
	diff := cmp.Diff(want, got, cmpopts.IgnoreFields(want, "Time", "Duration"), cmpopts.EquateComparable(want.Address))
	if diff != "" || got.Time.IsZero() {
		t.Errorf("record (-want +got):\n%s", diff)
	}
}

func TestNothingLeavesUnlessItIsRecorded(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.claude, "example.com")
	f.recordErr = errors.New("the disk is full")
	for _, res := range []response{
		s.doRaw("CONNECT example.com:443"), s.doRaw("GET http://example.com/"), s.doRaw("GET http://unknown.test/"),
		s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()),
	} {
		res.wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "the disk is full")
	}
	f.AssertNoTraffic()
}

func TestMalformedRequestsAreRecordedAndGoNowhere(t *testing.T) {
	f := newFixture(t)
	s := f.newSandbox("*.example.com", "k.example")
	lines := []string{
		"CONNECT a.example.com", "CONNECT a.example.com:443/x", "CONNECT /a.example.com:443", "CONNECT me:hunter2@a.example.com:443",
		"GET http://me:hunter2@a.example.com/", "GET ftp://a.example.com/", "GET /",
		"OPTIONS *", "GET a.example.com:80", "GET http://a.example.com/%zz",
	}
	for _, host := range []string{
		"other.test\x00.example.com", "other.test%00.example.com", "other.test\r.example.com", "other.test\n.example.com",
		"\u212a.example", "%E2%84%AA.example",
	} {
		lines = append(lines, "CONNECT "+host+":443", "GET http://"+host+"/")
	}
	for _, line := range lines {
		t.Logf("%q", line)
		s.doRaw(line).wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	}

	f.AssertNoTraffic()
	s.wantNothingPending()
	for _, record := range f.wantRecords(repeatReason(filter.Malformed, len(lines))...) {
		if strings.Contains(record.Host+record.Path+record.Detail, "hunter2") {
			t.Errorf("a URL's password was recorded: %+v", record)
		}
	}
}

func TestSandboxTextIsEscapedInRecordsAndRefusals(t *testing.T) {
	f := newFixture(t)
	s := f.newSandbox()
	for _, line := range []string{
		"GET http://<script>.test/", "CONNECT =cmd|x:443", "CONNECT \x1b[2J.test:443", "GET http://a.test/\x1b]0;x\a",
		"GET http://a.test/\u009b2J\u202e",
		"GET http://a.test/a\rb",
		"-1+`id` http://a.test/",
		"GET http://a.test/" + strings.Repeat("x", 50_000),
	} {
		if res := s.doRaw(line); res.Header.Get("X-Content-Type-Options") != "nosniff" || strings.Contains(res.body, "<script>") {
			t.Errorf("%q is answered with %v %q", line, res.Header, res.body)
		}
	}
	for _, record := range f.waitForRecords(8) {
		// The method and the host must not look like markup, a spreadsheet's formula or an option.
		words := record.Method + record.Host
		all := words + record.Path + record.Detail
		if strings.ContainsAny(words, "<>=+|`") || words[0] == '-' || len(all) > 2000 || !isPrintableASCII(all) {
			t.Errorf("the record has unescaped text: %+.300q", all)
		}
	}
}

func TestRecordOfUnlistedRouteShowsConfigLineToAdd(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.claude)
	s.do(http.MethodPost, "https://api.anthropic.com/v2/new?secret=1", "X-Api-Key: "+s.standIn())
	s.do(http.MethodPost, "https://api.anthropic.com/api/oauth/claude_cli/create_api_key", "X-Api-Key: "+s.standIn())
	records := f.wantRecords(filter.RouteNotListed, filter.RouteNotListed)
	assert.Contains(t, records[0].Detail, "credential claude", `routes: ["POST api.anthropic.com/v2/new"]`)
	assert.Contains(t, records[1].Detail, "hands out a real credential", "cannot allow")
}
