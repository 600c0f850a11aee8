package filter_test

import (
	"crypto/tls"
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

func TestPathRulesAllowOnlyMatchingRequests(t *testing.T) {
	for _, base := range []string{"http://example.com", "https://example.com"} {
		f := newFixture(t)
		f.HTTP("example.com", describeRequest)
		f.HTTPS("example.com", describeRequest)
		s := f.newSandbox("GET example.com/pub/*")

		s.get(base+"/pub/x?q=1").wantStatus(t, http.StatusOK, "got GET /pub/x?q=1")
		s.do(http.MethodPost, base+"/pub/x").
			wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "sandstile allow 'POST example.com/pub/x' --session")
		for _, path := range []string{"/pub/../admin", "/pub/%2e%2e/admin", "/pub/..%5cadmin"} {
			s.get(base+path).wantRefusal(t, http.StatusBadRequest, filter.Malformed, "dot segment")
		}
		s.do(http.MethodGet, base+"/pub/x", "X-HTTP-Method-Override: DELETE").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
		records := f.wantRecords(append([]filter.Reason{allowed, filter.NotAllowed}, repeatReason(filter.Malformed, 4)...)...)
		if records[0].Rule != "GET example.com/pub/*" || records[1].NeededRule != "POST example.com/pub/x" || len(s.Rules.Pending()) != 1 {
			t.Errorf("recorded %+v, with %+v pending", records[:2], s.Rules.Pending())
		}

		s.doRaw("GET "+base+"/pub/x", "Connection: Upgrade", "Upgrade: websocket").
			wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "'WEBSOCKET example.com/pub/x'")
		s.doRaw("GET "+base+"/pub/x", "Connection: Upgrade", "Upgrade: other").wantStatus(t, http.StatusOK, `upgrade=""`)
		s.addRules("WEBSOCKET example.com/pub/x")
		s.doRaw("GET "+base+"/pub/x", "Connection: Upgrade", "Upgrade: websocket").wantStatus(t, http.StatusOK, `upgrade="websocket"`)
	}
}

func TestPathRulesOnOtherPortsAllowHTTPButNoTunnel(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 8080, func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nplain") })
	config := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("example.com")}}
	f.TCP("example.com", 8443, func(raw *net.TCPConn) {
		conn := tls.Server(raw, config)
		_, _ = conn.Read(make([]byte, 1024))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecure")
	})
	s := f.newSandbox("GET example.com:*/pub/*")

	s.connect("example.com:22").send("SSH-2.0-client\r\n\r\n").response().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.connect("example.com:8080").send("GET /x HTTP/1.1\r\nHost: example.com:8080\r\n\r\n").response().
		wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	s.get("https://example.com:8443/x").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "'GET example.com:8443/x'")
	f.AssertNoTraffic()
	s.get("https://example.com:8443/pub/x").wantStatus(t, http.StatusOK, "secure")
}

func TestTunnelIsCutWhenOnlyPathRulesRemain(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 22, echo)
	s := f.newSandbox("example.com:22", "GET example.com:22/*")
	conn := s.connect("example.com:22").send("opaque")
	conn.wantBytes("opaque")
	s.removeAllowRule("example.com:22")
	_ = conn.wantClosed()
	f.wantRecords(filter.Cut)
}

func TestAReadRuleLetsNothingBeWritten(t *testing.T) {
	const lfs, batch = "Content-Type: application/vnd.git-lfs+json", "/r.git/info/lfs/objects/batch"
	download := `{"operation":"download","objects":[` + strings.Repeat(`{"oid":"a"},`, 10_000) + `{}]}`
	for name, open := range sandboxKinds {
		for _, http1Only := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", HTTP/1 ", http1Only), func(t *testing.T) {
				f := newFixture(t)
				f.HTTPS("git.example.com", echoBody)
				s := open(f, "READ *.example.com")
				send := func(method, path, body string, headers ...string) response {
					req := s.newRequest(method, "https://git.example.com"+path, strings.NewReader(body), headers...)
					return readResponse(s.newClientFor(http1Only).Do(req))
				}
				refused := func(res response) {
					t.Helper()
					res.wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "allow git.example.com ")
				}

				refused(send(http.MethodGet, "/r.git/info/refs?service=git-receive-pack", ""))
				refused(send(http.MethodPost, "/r.git/git-receive-pack", "0000"))
				refused(send(http.MethodPut, "/a-package", "{}"))
				refused(send(http.MethodGet, "/", "a body"))
				refused(send(http.MethodGet, "/", "", "X-HTTP-Method-Override: DELETE"))
				refused(send(http.MethodPost, batch, `{"operation":"upload"}`, lfs))
				refused(s.doRaw("GET https://git.example.com/", "Connection: Upgrade", "Upgrade: websocket"))
				refused(s.doRaw("GET https://git.example.com/", "Connection: Upgrade", "Upgrade: other"))
				s.doRaw("CONNECT git.example.com:22").wantStatus(t, http.StatusForbidden)
				f.AssertNoTraffic()

				send(http.MethodGet, "/r.git/info/refs?service=git-upload-pack", "").wantStatus(t, http.StatusOK)
				send(http.MethodPost, "/r.git/git-upload-pack", "0000", "Content-Type: application/x-git-upload-pack-request").
					wantStatus(t, http.StatusOK, "0000")
				send(http.MethodPost, batch, download, lfs).wantStatus(t, http.StatusOK, download)
				send(http.MethodPost, batch, download, lfs, "Expect: 100-continue").wantStatus(t, http.StatusOK, download)
			})
		}
	}
}

func TestBodyCheckedForReadIsForwardedWhole(t *testing.T) {
	for _, size := range []int{10, 9 << 20} {
		f := newFixture(t)
		f.HTTPS("example.com", echoBody)
		s := f.newInspectingSandbox()
		s.Rules.SetLimits(time.Hour, 0)
		body := strings.Repeat("0123456789", size/10)
		done := make(chan response)
		go func() {
			const lfs = "Content-Type: application/vnd.git-lfs+json"
			req := s.newRequest(http.MethodPost, "https://example.com/objects/batch", strings.NewReader(body), lfs)
			done <- readResponse(s.newHTTP1Client().Do(req))
		}()
		s.wantPending("example.com: POST /objects/batch")
		s.addRules("example.com")
		if got := assert.Receive(t, "the response", done).wantStatus(t, http.StatusOK).body; got != body {
			t.Errorf("%d of %d bytes came back, and they differ", len(got), len(body))
		}
	}
}
