package filter_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// The upgraded connections carry valid WebSocket frames, because the filter parses them on a
// credential's host. The client's frame has a mask of zeros.
const (
	originFrame = "\x81\x08welcome\n"
	clientFrame = "\x81\x86\x00\x00\x00\x00early\n"
)

func (sc scenario) formatUpgradeRequest() string {
	return sc.formatRequest(http.MethodGet, "/", "Connection: Upgrade", "Upgrade: websocket")
}

func TestUpgradeKeepsFramesSentWithHeaders(t *testing.T) {
	forVariants(t, http1BothSides, func(t *testing.T, serve serveFunc) {
		received := make(chan string, 1)
		sc := serve(hijackHandler(func(conn net.Conn, in *bufio.Reader) {
			_, _ = io.WriteString(conn, switchingProtocols+"\r\n"+originFrame)
			all, _ := io.ReadAll(in)
			received <- string(all)
			_, _ = io.WriteString(conn, originFrame)
		}))
		conn := sc.dialHTTP1().send(sc.formatUpgradeRequest() + clientFrame)
		conn.response().wantStatus(t, http.StatusSwitchingProtocols)
		conn.wantBytes(originFrame)
		conn.send(clientFrame).halfClose()
		if got := assert.Receive(t, "the origin", received); got != clientFrame+clientFrame {
			t.Errorf("the origin got %q", got)
		}
		conn.wantBytes(originFrame)
		assert.NoError(t, conn.wantClosed())
		sc.fixture.wantRecords(allowed)
	})
}

func TestUpgradePassesHalfClose(t *testing.T) {
	for name, delay := range map[string]time.Duration{"before the 101": 0, "after the 101": 2 * time.Second} {
		t.Run(name, func(t *testing.T) {
			forVariantsOnFakeClock(t, http1BothSides, func(_ *testing.T, serve serveFunc) {
				sc := serve(hijackHandler(func(conn net.Conn, in *bufio.Reader) {
					time.Sleep(time.Second)
					_, _ = io.WriteString(conn, switchingProtocols+"\r\n")
					_, _ = io.ReadAll(in)
					time.Sleep(10 * time.Second)
					_, _ = io.WriteString(conn, originFrame)
				}))
				conn := sc.dialHTTP1().send(sc.formatUpgradeRequest())
				time.Sleep(delay)
				conn.halfClose()
				conn.wantBytes(switchingProtocols + "\r\n" + originFrame)
			})
		})
	}
}

func TestUpgradeResponseIsSentInOneWrite(t *testing.T) {
	var headers strings.Builder
	for i := range 20 {
		fmt.Fprintf(&headers, "X-Header-%02d: value\r\n", i)
	}
	want := switchingProtocols + headers.String() + "\r\n"
	// On an in-memory connection, one read returns at most one write.
	forVariantsOnFakeClock(t, http1BothSides, func(t *testing.T, serve serveFunc) {
		sc := serve(hijackHandler(func(conn net.Conn, _ *bufio.Reader) { _, _ = io.WriteString(conn, want) }))
		conn := sc.dialHTTP1().send(sc.formatUpgradeRequest())
		first := make([]byte, 4096)
		if n, _ := conn.Conn.Read(first); string(first[:n]) != want {
			t.Errorf("the first write is %q, want %q", first[:n], want)
		}
	})
}

func TestUnrequestedUpgradeIsRefused(t *testing.T) {
	forVariants(t, parsedWithHTTP1Origin, func(t *testing.T, serve serveFunc) {
		sc := serve(hijackHandler(func(conn net.Conn, _ *bufio.Reader) {
			_, _ = io.WriteString(conn, switchingProtocols+"\r\n"+originFrame)
		}))
		reason := filter.Cut
		if sc.mode == modeCredential {
			reason = filter.CredentialError // The filter could not mask the bytes after the 101.
		}
		readResponse(sc.client.Do(sc.newRequest(http.MethodGet, "/", nil))).wantRefusal(t, http.StatusBadGateway, reason)
		sc.fixture.wantRecords(reason)
	})
}

func TestRequestWithBodyIsNotUpgraded(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 80, func(conn *net.TCPConn) {
		if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil && req.Header.Get("Upgrade") != "" {
			t.Error("the origin was asked to upgrade")
		}
		_, _ = io.WriteString(conn, switchingProtocols+"\r\n")
	})
	s := f.newSandbox("example.com")
	request := s.formatRequest("POST http://example.com/", "Connection: Upgrade", "Upgrade: websocket", "Transfer-Encoding: chunked")
	s.dial().send(request+"1\r\nx\r\n").response().wantRefusal(t, http.StatusBadGateway, filter.Cut)
}

func TestNonWebSocketUpgradeIsCutWhenOnlyPathRulesRemain(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", hijackHandler(func(conn net.Conn, in *bufio.Reader) {
		_, _ = io.WriteString(conn, strings.Replace(switchingProtocols, "websocket", "tcp", 1)+"\r\n")
		_, _ = io.Copy(conn, in)
	}))
	s := f.newSandbox("example.com", "GET example.com/*")
	conn := s.dial().send(s.formatRequest("GET http://example.com/x", "Connection: Upgrade", "Upgrade: tcp"))
	conn.response().wantStatus(t, http.StatusSwitchingProtocols)
	conn.send("opaque").wantBytes("opaque")
	s.removeAllowRule("example.com")
	_ = conn.wantClosed()
	assert.Contains(t, f.wantRecords(filter.Cut)[0].Detail, "no longer allow")
}
