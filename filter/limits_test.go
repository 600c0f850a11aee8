package filter_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestSessionConnectionsAreLimited(t *testing.T) {
	f := newFixture(t, func(_ *fixture, c *filter.Config) { c.Limits.Connections = 2 })
	f.TCP("example.com", 7, echo)
	s := f.newSandbox("example.com:7")
	first := s.connect("example.com:7")
	s.connect("example.com:7")
	s.doRaw("CONNECT example.com:7").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "limit of 2 open connections")
	f.newSandbox("example.com:7").connect("example.com:7")

	refused := f.newSandbox()
	for _, status := range []int{http.StatusForbidden, http.StatusForbidden, http.StatusServiceUnavailable} {
		refused.doRaw("GET http://localhost/").wantStatus(t, status) // Each of these connections stays open.
	}

	assert.NoError(t, first.Close())
	assert.Eventually(t, "room for a connection", func() bool { return s.doRaw("CONNECT example.com:7").StatusCode == http.StatusOK })
}

func TestPendingEntriesAreLimited(t *testing.T) {
	s := newFixture(t).newSandbox()
	for i := range allowlist.DefaultMaxPending {
		s.get("http://"+strings.Repeat("a.", i)+"test/").wantStatus(t, http.StatusForbidden)
	}
	s.get("http://one-more.test/").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "too many requests")
	if got := len(s.Rules.Pending()); got != allowlist.DefaultMaxPending {
		t.Errorf("%d entries are pending", got)
	}
}

func TestHeaderSizeIsLimited(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", testnet.TextHandler("hello"))
	s := f.newSandbox("example.com")
	padded := func(kib int) response {
		request := strings.TrimSuffix(s.formatRequest("GET http://example.com/"), "\r\n")
		return s.dial().send(request + "X-Pad: " + strings.Repeat("x", kib<<10) + "\r\n\r\n").response()
	}
	padded(63).wantStatus(t, http.StatusOK)
	padded(65).wantRefusal(t, http.StatusRequestHeaderFieldsTooLarge, filter.Limit)
	padded(200).wantRefusal(t, http.StatusRequestHeaderFieldsTooLarge, filter.Limit)
	f.wantRecords(allowed, filter.Limit, filter.Limit)
}

func TestIdleConnectionsAreCut(t *testing.T) {
	f := newFixture(t, func(_ *fixture, c *filter.Config) { c.Limits.Idle = 500 * time.Millisecond })
	f.TCP("example.com", 7, echo)
	f.HTTP("example.com", func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	s := f.newSandbox("example.com:*")
	tunnel := s.connect("example.com:7")
	s.get("http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.Cut, "silent for too long")
	assert.ErrorContains(t, tunnel.wantClosed())
	f.wantRecords(filter.Cut, filter.Cut)
}

func TestUnauthenticatedConnectionsAreEvictedForNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.HTTP("example.com", testnet.TextHandler("hello"))
		s := f.newSandbox("example.com")
		authenticated := s.dial().send(s.formatRequest("GET http://example.com/"))
		authenticated.response().wantStatus(t, http.StatusOK)
		first := s.dial()
		for range 2100 {
			s.dial()
		}
		s.doRaw("GET http://example.com/").wantStatus(t, http.StatusOK)
		if !first.isClosed() || authenticated.isClosed() {
			t.Error("want the oldest unauthenticated connection closed, and a session's connection open")
		}
	})
}

// costlyHeaders cost about 1.5 MiB, because the filter charges for each line.
var costlyHeaders = strings.Repeat("a:\r\n", 15_000)

func TestIncompleteHeadersEvictFromSessionThatHasMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.HTTP("example.com", testnet.TextHandler("hello"))
		start := func(s *sandbox) *rawConn {
			conn := s.connect("example.com:80").send("GET / HTTP/1.1\r\nHost: example.com\r\n" + costlyHeaders)
			synctest.Wait()
			return conn
		}
		innocent := start(f.newSandbox("example.com"))
		flooding := f.newSandbox("example.com")
		first := start(flooding)
		for range 25 {
			start(flooding)
		}
		if !first.isClosed() || innocent.isClosed() {
			t.Error("want the flood's oldest connection closed, and the other session's open")
		}
	})
}

func TestUnauthenticatedRequestsAwaitingBodyAreEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newFixture(t, inMemory).newSandbox()
		start := func() *rawConn {
			conn := s.dial().send("POST http://example.com/ HTTP/1.1\r\nHost: example.com\r\nContent-Length: 9\r\n" +
				manyShortHeaders + "\r\n")
			synctest.Wait()
			return conn
		}
		first := start()
		for range 35 {
			start()
		}
		if !first.isClosed() {
			t.Error("the oldest connection is still open")
		}
	})
}
