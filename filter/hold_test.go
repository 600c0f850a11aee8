package filter_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestOneDecisionReleasesEveryHeldRequest(t *testing.T) {
	const count = 50
	f := newFixture(t)
	f.HTTP("new.example.com", testnet.TextHandler("hello"))
	f.HTTPS("new.example.com", testnet.TextHandler("hello"))
	s := f.newHoldingSandbox()
	other := f.newSandbox()

	results := make(chan response, count)
	for i := range count {
		scheme := []string{"http", "https"}[i%2]
		go func() { results <- s.get(scheme + "://new.example.com/") }()
	}
	assert.Eventually(t, "all to be held by one entry", func() bool {
		pending := s.Rules.Pending()
		return len(pending) == 1 && pending[0].Count == count
	})
	f.AssertNoTraffic()
	for _, record := range f.allRecords() {
		if record.Outcome != filter.Pending || !record.Open {
			t.Errorf("a held request is recorded as %+v", record)
		}
	}

	s.addRules("new.example.com")
	for range count {
		assert.Receive(t, "a response", results).wantStatus(t, http.StatusOK, "hello")
	}
	f.wantRecords(repeatReason(allowed, count)...)
	s.wantNothingPending()
	other.doRaw("CONNECT new.example.com:443").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
}

func TestRequestIsHeldForHostAndThenForPath(t *testing.T) {
	f := newFixture(t)
	f.HTTPS("example.com", describeRequest)
	s := f.openSession(assert.Timeout, nil)
	done := make(chan response)
	go func() { done <- s.do(http.MethodPut, "https://example.com/x") }()
	for _, step := range []struct{ offered, added string }{
		{"example.com", "GET example.com/*"},
		{"PUT example.com/x", "PUT example.com/x"},
	} {
		assert.Eventually(t, "an entry for "+step.offered, func() bool {
			pending := s.Rules.Pending()
			return len(pending) == 1 && pending[0].Rule.String() == step.offered
		})
		f.AssertNoTraffic()
		s.addRules(step.added)
	}
	assert.Receive(t, "the response", done).wantStatus(t, http.StatusOK, "got PUT /x")
	f.wantRecords(allowed, allowed)
}

func TestRefusalSaysWhyHoldEnded(t *testing.T) {
	for phrase, end := range map[string]func(*sandbox){
		"is denied by the rule": func(s *sandbox) { s.addRules("!new.example.com") },
		"dismissed":             func(s *sandbox) { s.Rules.Dismiss(s.Rules.Pending()[0].ID) },
		"the session has ended": func(s *sandbox) { s.Rules.End() },
		"the proxy is stopping": func(s *sandbox) { go func() { _ = s.fixture.filter.Shutdown(s.fixture.t.Context()) }() },
	} {
		t.Run(phrase, func(t *testing.T) {
			f := newFixture(t)
			s := f.newHoldingSandbox()
			conn := s.dial().send(s.formatRequest("CONNECT new.example.com:443"))
			s.waitForPending(1)
			end(s)
			conn.responseTo(http.MethodConnect).wantStatus(t, http.StatusForbidden, phrase)
			f.AssertNoTraffic()
		})
	}
}

func TestHoldEndsWhenClientDisconnects(t *testing.T) {
	f := newFixture(t)
	s := f.newHoldingSandbox()
	conn := s.dial().send(s.formatRequest("CONNECT new.example.com:443"))
	s.waitForPending(1)
	assert.NoError(t, conn.Close())
	f.wantRecords(filter.NotAllowed)
	s.addRules("new.example.com")
	f.AssertNoTraffic()
}

// forHeldPosts runs test once over plain HTTP and once over intercepted TLS. The function send
// writes a POST that no rule allows, and returns once it is held.
func forHeldPosts(t *testing.T, test func(t *testing.T, s *sandbox, send func(headers, body string) *rawConn)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			f := newFixture(t)
			f.HTTP("example.com", echoBody)
			f.HTTPS("example.com", echoBody)
			s := f.newHoldingSandbox("GET example.com/*")
			test(t, s, func(headers, body string) (conn *rawConn) {
				if scheme == "http" {
					conn = s.dial().send(s.formatRequest("POST http://example.com/", headers) + body)
				} else {
					conn = s.connectTLS("example.com").send("POST / HTTP/1.1\r\nHost: example.com\r\n" + headers + "\r\n\r\n" + body)
				}
				s.waitForPending(1)
				return conn
			})
		})
	}
}

func TestHeldPostIsNotSentAfterClientDisconnects(t *testing.T) {
	for name, c := range map[string]struct{ headers, body string }{
		"short":   {"Content-Length: 4", "body"},
		"long":    {"Content-Length: 60000", strings.Repeat("x", 60000)},
		"partial": {"Transfer-Encoding: chunked", "4\r\nhalf\r\n"},
		"unsent":  {"Content-Length: 4\r\nExpect: 100-continue", ""},
	} {
		t.Run(name, func(t *testing.T) {
			forHeldPosts(t, func(t *testing.T, s *sandbox, send func(headers, body string) *rawConn) {
				assert.NoError(t, send(c.headers, c.body).Close())
				s.fixture.wantRecords(filter.NotAllowed)
				s.addRules("POST example.com/")
				s.fixture.AssertNoTraffic()
			})
		})
	}
}

func TestHeldPostLargerThanReadAheadIsNotSentAfterClientDisconnects(t *testing.T) {
	for name, c := range map[string]struct{ declared, sent int }{"whole": {70_000, 70_000}, "a part": {100 << 20, 100_000}} {
		t.Run(name, func(t *testing.T) {
			forHeldPosts(t, func(t *testing.T, s *sandbox, send func(headers, body string) *rawConn) {
				assert.NoError(t, send(fmt.Sprint("Content-Length: ", c.declared), strings.Repeat("x", c.sent)).Close())
				s.addRules("POST example.com/")
				if got := s.fixture.waitForRecords(1)[0]; got.Outcome == filter.Allowed {
					t.Errorf("recorded %+v", got)
				}
				s.fixture.AssertNoTraffic()
			})
		})
	}
}

func TestHeldPostIsForwardedWholeIfClientWaits(t *testing.T) {
	for _, size := range []int{10, 60_000, 70_000} {
		for _, halfCloses := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d bytes, half-closed %t", size, halfCloses), func(t *testing.T) {
				forHeldPosts(t, func(t *testing.T, s *sandbox, send func(headers, body string) *rawConn) {
					body := strings.Repeat("0123456789", size/10)
					conn := send(fmt.Sprint("Content-Length: ", size), body)
					if halfCloses {
						conn.halfClose()
					}
					if halfCloses && size < 64<<10 {
						assert.Must(conn.reader.Peek(1))(t) // A probe shows that the filter has noticed the half-close.
					}
					s.addRules("POST example.com/")
					if got := conn.response().wantStatus(t, http.StatusOK).body; got != body {
						t.Errorf("%d bytes came back, and they differ", len(got))
					}
				})
			})
		}
	}
}

func TestAgentSideTrafficIsRefusedWithoutHold(t *testing.T) {
	const tipsHost = "raw.githubusercontent.com"
	f := newFixture(t)
	s := f.openSession(time.Hour, newKeyring(f.codex))
	s.get("https://ab.chatgpt.com/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "side traffic") // An AI host is refused inside TLS.
	for _, host := range []string{"downloads.claude.ai", tipsHost} {
		s.doRaw("CONNECT "+host+":443").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "sandstile allow "+host)
	}
	s.wantNothingPending()
	f.AssertNoTraffic()

	f.HTTPS("downloads.claude.ai", testnet.TextHandler("a release"))
	s.addRules("*.claude.ai")
	s.get("https://downloads.claude.ai/").wantStatus(t, http.StatusOK, "a release")

	// The host is not side traffic for another client, or in a session without the Codex credential.
	for requester, headers := range map[*sandbox][]string{
		f.newCredentialSandbox(f.codex):  {"User-Agent: curl/8"},
		f.newCredentialSandbox(f.claude): nil,
	} {
		requester.doRaw("CONNECT "+tipsHost+":443", headers...)
		if len(requester.Rules.Pending()) != 1 {
			t.Errorf("with %q in %s, nobody is asked about %s", headers, requester.Name, tipsHost)
		}
	}
}

func TestInspectRecognisesAgentSideTrafficByPath(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.codex)
	s.editSession(func(session *filter.Session) { session.Inspect = true })
	// The CONNECT has no User-Agent, like those of Codex and Python's urllib.
	get := func(path string) response {
		conn := s.connectTLS("raw.githubusercontent.com")
		return conn.send("GET " + path + " HTTP/1.1\r\nHost: raw.githubusercontent.com\r\n\r\n").response()
	}
	get("/openai/codex/main/announcement_tip.toml").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "side traffic")
	s.wantNothingPending()
	get("/a/b").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	s.wantPending("READ raw.githubusercontent.com: GET /a/b")
	f.AssertNoTraffic()
}
