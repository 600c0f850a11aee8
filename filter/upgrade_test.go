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

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const (
	switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
	// WebSocket frames, since a credential's path reads them. The client's has a mask of zeros.
	originFrame = "\x81\x08welcome\n"
	clientFrame = "\x81\x86\x00\x00\x00\x00early\n"
)

func (p path) upgrade() string {
	return p.head(http.MethodGet, "/", "Connection: Upgrade", "Upgrade: websocket")
}

func TestAnUpgradeLosesNoFrameThatCameWithAHead(t *testing.T) {
	onPaths(t, allH1, func(t *testing.T, serve serveFunc) {
		received := make(chan string, 1)
		p := serve(answerRaw(func(_ *http.Request, conn net.Conn, in *bufio.Reader) {
			_, _ = io.WriteString(conn, switching+"\r\n"+originFrame)
			all, _ := io.ReadAll(in)
			received <- string(all)
			_, _ = io.WriteString(conn, originFrame)
		}))
		w := p.wire().send(p.upgrade() + clientFrame)
		w.answer().want(t, http.StatusSwitchingProtocols)
		w.wantText(originFrame)
		w.send(clientFrame).halfClose()
		if got := testnet.Receive(t, "the origin", received); got != clientFrame+clientFrame {
			t.Errorf("the origin got %q", got)
		}
		w.wantText(originFrame)
		testnet.Check(t, w.wantClosed())
		p.rig.wantRecords("")
	})
}

func TestAnUpgradePassesAHalfCloseOnAsATunnelDoes(t *testing.T) {
	for name, delay := range map[string]time.Duration{"before the 101": 0, "after the 101": 2 * time.Second} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, allH1, func(_ *testing.T, serve serveFunc) {
				p := serve(answerRaw(func(_ *http.Request, conn net.Conn, in *bufio.Reader) {
					time.Sleep(time.Second)
					_, _ = io.WriteString(conn, switching+"\r\n")
					_, _ = io.ReadAll(in)
					time.Sleep(10 * time.Second)
					_, _ = io.WriteString(conn, originFrame)
				}))
				w := p.wire().send(p.upgrade())
				time.Sleep(delay)
				w.halfClose()
				w.wantText(switching + "\r\n" + originFrame)
			})
		})
	}
}

func TestTheHeadOfA101LeavesInOneWrite(t *testing.T) {
	var headers strings.Builder
	for i := range 20 {
		fmt.Fprintf(&headers, "X-Header-%02d: value\r\n", i)
	}
	head := switching + headers.String() + "\r\n"
	onFakeClock(t, allH1, func(t *testing.T, serve serveFunc) { // in memory, where a read joins no writes
		p := serve(answerRaw(func(_ *http.Request, conn net.Conn, _ *bufio.Reader) { _, _ = io.WriteString(conn, head) }))
		w := p.wire().send(p.upgrade())
		first := make([]byte, 4096)
		if n, _ := w.Conn.Read(first); string(first[:n]) != head {
			t.Errorf("the first write is %q, want %q", first[:n], head)
		}
	})
}

func TestA101ThatNobodyAskedForIsRefused(t *testing.T) {
	onPaths(t, parsedToH1, func(t *testing.T, serve serveFunc) {
		p := serve(answerRaw(func(_ *http.Request, conn net.Conn, _ *bufio.Reader) {
			_, _ = io.WriteString(conn, switching+"\r\n"+originFrame)
		}))
		reason := filter.Cut
		if p.carriage == withCredential {
			reason = filter.CredentialError // what follows could not be masked
		}
		read(p.client.Do(p.request(http.MethodGet, "/", nil))).wantRefusal(t, http.StatusBadGateway, reason)
		p.rig.wantRecords(reason)
	})
}

func TestARequestWithABodyIsNotUpgraded(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 80, func(conn *net.TCPConn) {
		if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil && req.Header.Get("Upgrade") != "" {
			t.Error("the origin was asked to upgrade")
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	})
	s := r.sandbox("example.com")
	head := s.head("POST http://example.com/", "Connection: Upgrade", "Upgrade: websocket", "Transfer-Encoding: chunked")
	s.dial().send(head+"1\r\nx\r\n").answer().wantRefusal(t, http.StatusBadGateway, filter.Cut)
}

func TestAWebSocketRuleGivesNoPlainReply(t *testing.T) {
	r := newRig(t)
	r.HTTPS("example.com", testnet.Says("a page"))
	s := r.sandbox("WEBSOCKET example.com/*", "GET example.com/open")
	handshake := func(path string) answer {
		return s.ask("GET https://example.com"+path, "Connection: Upgrade", "Upgrade: websocket")
	}
	handshake("/open").want(t, http.StatusOK, "a page")
	handshake("/closed").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "'GET example.com/closed'")
}

func TestAnotherProtocolLastsOnlyWhileItsWholeHostIsAllowed(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", answerRaw(func(_ *http.Request, conn net.Conn, in *bufio.Reader) {
		_, _ = io.WriteString(conn, strings.Replace(switching, "websocket", "tcp", 1)+"\r\n")
		_, _ = io.Copy(conn, in)
	}))
	s := r.sandbox("example.com", "GET example.com/*")
	w := s.dial().send(s.head("GET http://example.com/x", "Connection: Upgrade", "Upgrade: tcp"))
	w.answer().want(t, http.StatusSwitchingProtocols)
	w.send("opaque").wantText("opaque")
	s.Rules.Remove(allowlist.Allow, testnet.Must(allowlist.ParseRule("example.com"))(t))
	_ = w.wantClosed()
	testnet.WantText(t, r.wantRecords(filter.Cut)[0].Detail, "no longer allow")
}
