package filter_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// compress returns text in a content coding: "gzip", "zstd", or "" for none.
func compress(coding, text string) string {
	var out bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "zstd":
		w, _ = zstd.NewWriter(&out)
	default:
		return text
	}
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestAllowedModelRequestIsForwardedUnchanged(t *testing.T) {
	s := newModelSandbox(t, 0)
	// The first size is spooled in memory, and the second on disk.
	for _, size := range []int{10, 5 << 20} {
		text := "{ \"mod\\u0065l\" : \"m\",\r\n\"messages\":[{\"content\":\"see https://evil.test/ " +
			strings.Repeat("é", size/2) + "\"}]}\n"
		for i, coding := range []string{"", "gzip", "zstd"} {
			body := compress(coding, text)
			req := s.newModelRequest(messagesURL, io.MultiReader(strings.NewReader(body)),
				"Content-Encoding: "+coding, "Expect: 100-continue")
			got := readResponse(s.newClientFor(i == 0).Do(req)).wantStatus(t, http.StatusOK, messageEnd).Header.Get("X-Got")
			assert.Contains(t, got, strings.TrimSpace(fmt.Sprintf("%x %s", sha256.Sum256([]byte(body)), coding)))
		}
	}
	got := s.fixture.wantRecords(repeatReason(allowed, 6)...)[3]
	if got.Model != "answering" || got.Usage != messageUsage || got.BytesSent < 5<<20 {
		t.Errorf("recorded %+v", got)
	}
	s.wantNothingPending()
}

func TestAURLForTheProviderIsDecidedLikeADirectRequest(t *testing.T) {
	s := newModelSandbox(t, 0, "images.test", "inside.test", "GET paths.test/pub/*", "!denied.test", "*.openai.com")
	s.fixture.SetAddrs("inside.test", "10.0.0.1")
	for url, reason := range map[string]filter.Reason{
		"https://images.test/a.png?secret":  allowed,
		"http://paths.test/pub/a":           allowed,
		"https://evil.test/":                filter.NotAllowed,
		"https://images.test:8443/":         filter.NotAllowed,
		"https://paths.test/private":        filter.NotAllowed,
		"https://denied.test/":              filter.Denied,
		"https://paths.test/pub/../private": filter.Malformed,
		"https://api.openai.com/mcp":        filter.RouteNotListed,
		"http://169.254.169.254/":           filter.ReservedAddress,
		"http://0x7f.1/":                    filter.ReservedAddress,
		"https://inside.test/":              filter.ReservedAddress,
	} {
		before := len(s.fixture.allRecords())
		got := s.post(messagesURL, compress("gzip", requestWithImages(url)), "Content-Encoding: gzip")
		records := s.fixture.waitForRecords(before + 2)[before:]
		if reason != allowed {
			assert.Contains(t, got.body, `{"type":"error","error":{"type":`, "a URL for the provider to fetch")
		}
		fetch := records[slices.IndexFunc(records, func(r filter.Record) bool { return r.Host != anthropicHost })]
		if records[0].Reason != reason || records[1].Reason != reason ||
			fetch.FetchedBy != anthropicHost || strings.Contains(fetch.Path, "secret") {
			t.Errorf("%s: recorded %+v, want the reason %q", url, records, reason)
		}
	}
	s.wantReceived(2)
	if slices.Contains(s.fixture.Lookups(), "evil.test") || len(s.Rules.Pending()) != 3 {
		t.Errorf("looked up %q, with %+v pending", s.fixture.Lookups(), s.Rules.Pending())
	}
}

func TestProviderToolNeedsItsOwnRule(t *testing.T) {
	s := newModelSandbox(t, 0, "*", "*:*")
	for _, c := range []struct{ url, body, rule string }{
		{messagesURL, webSearchRequest, "tool:web_search"},
		{messagesURL + "/count_tokens", `{"tools":[{"type":"brand_new_20990101"}]}`, "tool:brand_new"},
		{"https://api.openai.com/v1/alpha/search", "no JSON", "tool:web_search"},
		{responsesURL, `{"background":true}`, "tool:background"},
		{responsesURL, `{"previous_response_id":"resp_of_another"}`, "tool:stored"},
	} {
		s.post(c.url, c.body).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, `"error":`, "sandstile allow "+c.rule+" --session")
		s.addRules(c.rule)
		s.post(c.url, c.body).wantStatus(t, http.StatusOK)
		s.removeAllowRule(c.rule)
	}
	s.wantReceived(5)

	const continuation = `{"previous_response_id":"resp_1"}`
	s.post(responsesURL, continuation).wantStatus(t, http.StatusOK)
	other := &modelSandbox{sandbox: s.fixture.openSession(0, s.Keys)}
	other.post(responsesURL, continuation).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "tool:stored")
	s.addRules("tool:web_search", "!tool:web_search")
	s.post(messagesURL, webSearchRequest).wantRefusal(t, http.StatusForbidden, filter.Denied, "tool:web_search")
}

func TestAllProviderActionsOfRequestAreHeldTogether(t *testing.T) {
	s := newModelSandbox(t, time.Hour)
	body := strings.Replace(requestWithImages("https://a.test/", "https://b.test/"), `"model":"m"`, strings.Trim(webSearchRequest, "{}"), 1)
	done := s.startHeldPost(body, 3) // The body has two URLs and a tool.
	s.addRules("a.test", "tool:web_search")
	s.wantReceived(0)
	s.addRules("b.test")
	assert.Receive(t, "the response", done).wantStatus(t, http.StatusOK)
	if got := s.fixture.wantRecords(allowed, allowed, allowed); got[0].Rule != "tool:web_search" || got[2].Rule != "b.test" {
		t.Errorf("recorded %+v", got)
	}

	// One deny refuses the request. So does a rule that is removed before the last decision.
	done = s.startHeldPost(requestWithImages("https://c.test/", "https://d.test/"), 2)
	s.addRules("!d.test")
	assert.Receive(t, "the response", done).wantRefusal(t, http.StatusForbidden, filter.Denied, "d.test")
	done = s.startHeldPost(requestWithImages("https://a.test/", "https://e.test/"), 2)
	s.removeAllowRule("a.test")
	s.addRules("e.test")
	assert.Receive(t, "the response", done).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "a.test")

	// Nobody is asked about a request that would be refused anyway.
	s.post(messagesURL, requestWithImages("https://f.test/", "https://d.test/")).wantRefusal(t, http.StatusForbidden, filter.Denied)
	if pending := s.Rules.Pending(); len(pending) != 1 || pending[0].Rule.String() != "c.test" {
		t.Errorf("%+v is pending", pending)
	}
	s.wantReceived(1)
}

func TestUnreadableModelRequestIsNotSent(t *testing.T) {
	s := newModelSandbox(t, 0)
	for _, body := range []string{`{"tools":[],"tools":[]}`, `{"Tools":[]}`, "{\"model\":\"\xff\"}", `{} {}`, `{`} {
		s.post(messagesURL, body).wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	}
	s.post(responsesURL, "{}", "Content-Encoding: br").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.post(messagesURL, `{"a":`+strings.Repeat("[", 300)).wantRefusal(t, http.StatusRequestEntityTooLarge, filter.Limit, "256")

	request := "POST /v1/messages HTTP/1.1\r\nHost: " + anthropicHost + "\r\nX-Api-Key: " + s.standIn() + "\r\n"
	s.connectTLS(anthropicHost).send(request+"Content-Length: 67108865\r\nExpect: 100-continue\r\n\r\n").response().
		wantRefusal(t, http.StatusRequestEntityTooLarge, filter.Limit, "64 MiB")
	s.connectTLS(anthropicHost).send(request+"Transfer-Encoding: chunked\r\n\r\nxyz\r\n").response().
		wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	assert.NoError(t, s.connectTLS(anthropicHost).send(request+"Content-Length: 3\r\n\r\n{}").Close())
	s.fixture.wantRecords(append(repeatReason(filter.Malformed, 6), filter.Limit, filter.Limit, filter.Malformed, filter.Cut)...)
	s.fixture.AssertNoTraffic()
}

func TestModelRequestWithOtherContentTypeIsNotSent(t *testing.T) {
	s := newModelSandbox(t, 0)
	const body = `{"system":"+ACI-,+ACI-container+ACI-:+ACI-a"}` // In UTF-7, this object has two keys.
	for _, contentType := range []string{
		"application/json; charset=utf-7",
		"application/json; charset=utf-7; charset*=utf-8''utf-8",
		"multipart/form-data; boundary=a",
	} {
		s.post(messagesURL, body, "Content-Type: "+contentType).wantRefusal(t, http.StatusBadRequest, filter.Malformed, "Content-Type")
	}
	// The last type is curl's default.
	for _, contentType := range []string{"application/json", `Application/JSON;charset="UTF-8"`, "application/x-www-form-urlencoded"} {
		s.post(messagesURL, body, "Content-Type: "+contentType).wantStatus(t, http.StatusOK)
	}
	s.wantReceived(3)
}

func TestHeldModelRequestsAreSpooledToDisk(t *testing.T) {
	const requests, size = 100, 2 << 20
	s := newModelSandbox(t, time.Hour)
	body := `{"system":"` + strings.Repeat("a prompt ", size/9) + `",` + webSearchRequest[1:]
	client := s.newClient()
	client.Timeout = 0
	var sending sync.WaitGroup
	for held := range requests {
		sending.Go(func() {
			got := readResponse(client.Do(s.newModelRequest(messagesURL, strings.NewReader(body))))
			if got.StatusCode != http.StatusForbidden {
				t.Errorf("got %d, %v", got.StatusCode, got.err)
			}
		})
		assert.Eventually(t, "the request to be held", func() bool {
			pending := s.Rules.Pending()
			return len(pending) > 0 && pending[0].Count > held
		})
	}
	runtime.GC() // It takes two collections to empty a sync.Pool.
	if heap := liveHeap(); heap > requests*size/2 {
		t.Errorf("the heap has %d MiB", heap>>20)
	}
	// A spool's file is unlinked as soon as it is open, except on Windows.
	if files := assert.Must(os.ReadDir(s.fixture.config.SpoolFolder))(t); len(files) > 0 && runtime.GOOS != "windows" {
		t.Errorf("the folder has %v", files)
	}
	s.addRules("!tool:web_search")
	sending.Wait()
}

func TestAReadOnlySessionOffersOnlyItsToolsAndReachesOnlyItsModel(t *testing.T) {
	s := newModelSandbox(t, time.Hour, "*", "tool:web_search")
	s.editSession(func(session *filter.Session) {
		session.ReadOnly = &filter.ReadOnly{Tools: []string{"read", "ours.read"}}
	})
	withTools := func(tools string) string { return `{"input":[{"type":"additional_tools","tools":[` + tools + `]}]}` }
	const read = `{"type":"function","name":"read"}`

	s.post(messagesURL, `{"tools":[{"name":"read"},{"type":"custom","name":"read"}]}`).wantStatus(t, http.StatusOK)
	s.post(responsesURL, withTools(`{"tools":[`+read+`],"type":"namespace","name":"ours"},`+read)).wantStatus(t, http.StatusOK)
	for _, body := range []string{
		`{"tools":[{"name":"read"},{"name":"Bash"}]}`,
		`{"tools":[{"name":"Read"}]}`,
		`{"tools":[{}]}`,
		`{"tools":[{"type":"bash_20250124","name":"read"}]}`,
		`{"messages":[{"content":[{"type":"tool_addition","tool":{"definition":{"name":"Bash"}}}]}]}`,
		`{"tools":[` + strings.Repeat(`{"name":"read"},`, 1000) + `{"name":"Bash"}]}`,
		`{"mcp_servers":[{"type":"url","url":"https://example.com/"}]}`,
		webSearchRequest, requestWithImages("https://example.com/a.png"),
	} {
		s.post(messagesURL, body).wantRefusal(t, http.StatusForbidden, filter.ReadOnlySession, "read-only")
	}
	for _, body := range []string{
		withTools(`{"type":"custom","name":"exec"}`),
		withTools(`{"type":"namespace","name":"memories","tools":[` + read + `]}`),
		withTools(`{"type":"local_shell","name":"read"}`),
		withTools(`{"type":"function","name":"read","function":{"name":"exec"}}`),
		`{"functions":[{"name":"exec"}]}`,
	} {
		s.post(responsesURL, body).wantRefusal(t, http.StatusForbidden, filter.ReadOnlySession, "read-only")
	}
	s.wantReceived(2)

	s.doRaw("CONNECT example.com:443").wantRefusal(t, http.StatusForbidden, filter.ReadOnlySession)
	s.get("http://example.com/").wantRefusal(t, http.StatusForbidden, filter.ReadOnlySession)
	s.get("http://sandstile.invalid/").wantStatus(t, http.StatusOK, ":\n  none")
	s.wantNothingPending()
	if strings.Contains(strings.Join(s.fixture.Lookups(), " "), "example.com") {
		t.Errorf("looked up %s", s.fixture.Lookups())
	}
}
