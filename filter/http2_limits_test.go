package filter_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestHTTP2HeadersTimeOutAfterTenSeconds(t *testing.T) {
	for name, start := range map[string]func(*h2Conn){
		"in several frames": func(conn *h2Conn) { conn.sendUnfinishedHeaders() },
		"in one frame":      func(conn *h2Conn) { conn.send("\x00\x01\x00\x01\x05\x00\x00\x00\x03") }, // only the header of a HEADERS frame
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conn := newFixture(t, inMemory).newSandbox().connectH2("sandstile.invalid")
				conn.get("/")
				time.Sleep(time.Minute)
				start(conn)
				time.Sleep(9 * time.Second)
				if conn.isClosedAfterDrain() {
					t.Fatal("the connection was closed before the timeout")
				}
				time.Sleep(2 * time.Second)
				if !conn.isClosedAfterDrain() {
					t.Error("the connection is still open after the timeout")
				}
			})
		})
	}
}

func TestOversizedHTTP2HeadersAreRefusedAndRecorded(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.claude)
	s.do(http.MethodPost, messagesURL, "X-Pad: "+strings.Repeat("x", 70<<10)).
		wantRefusal(t, http.StatusRequestHeaderFieldsTooLarge, filter.Limit)
	f.wantRecords(filter.Limit)
}

func TestHTTP2HeadersInSeveralFramesCostMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newFixture(t, inMemory, withMemory(600<<10)).newSandbox()
		first := s.connectH2("sandstile.invalid")
		second := s.connectH2("sandstile.invalid")
		first.sendUnfinishedHeaders()
		synctest.Wait()
		second.sendUnfinishedHeaders()
		if first.isClosedAfterDrain() || !second.isClosedAfterDrain() {
			t.Error("want the first connection open, and the second closed")
		}
	})
}

func TestHTTP2StreamsCountAsConnections(t *testing.T) {
	const limit = 3
	f := newFixture(t, func(_ *fixture, c *filter.Config) { c.Limits.Connections = limit })
	f.HTTPS("example.com", endlessStream)
	s := f.newSandbox("GET example.com/*")
	client := s.newClient()
	enableKeepAlive(client)
	ctx, disconnect := context.WithCancel(t.Context())
	defer disconnect()
	for range limit {
		res := assert.Must(client.Do(s.newRequest(http.MethodGet, "https://example.com/", nil).WithContext(ctx)))(t)
		if res.StatusCode != http.StatusOK || res.ProtoMajor != 2 {
			t.Fatalf("got %s over %s", res.Status, res.Proto)
		}
	}
	readResponse(client.Do(s.newRequest(http.MethodGet, "https://example.com/", nil))).
		wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "limit of 3 open connections")
	f.wantOpenRecords(limit)

	disconnect()
	for range limit {
		assert.Eventually(t, "room for a connection", func() bool {
			return s.doRaw("CONNECT example.com:443").StatusCode == http.StatusOK
		})
	}
}

func (f *fixture) wantOpenRecords(want int) {
	f.t.Helper()
	got := 0
	for _, record := range f.allRecords() {
		if record.Open {
			got++
		}
	}
	if got != want {
		f.t.Errorf("%d requests are open, want %d", got, want)
	}
}

func TestUnreadHTTP2RefusalsWithoutMemoryPauseFurtherRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The memory fits the connections, at 96 KiB each, but not a single request.
		const connections = 80
		f := newFixture(t, inMemory, withMemory(connections*96<<10+32<<10))
		s := f.newSandbox("example.com/allowed")
		var conns []*h2Conn
		for range connections {
			conns = append(conns, s.connectH2("example.com", zeroWindow))
			synctest.Wait()
		}
		for _, conn := range conns {
			conn.get("/allowed")
			synctest.Wait()
		}
		// The filter stops reading once more than 64 such refusals are waiting.
		if got := len(f.allRecords()); got != 65 {
			t.Errorf("%d requests were handled while the client read no refusal, want 65", got)
		}
		time.Sleep(2 * time.Second) // The filter resets each unread refusal after a second, and reads on.
		f.wantRecords(repeatReason(filter.Limit, connections)...)
	})
}
