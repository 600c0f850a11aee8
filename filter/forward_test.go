package filter_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/filter"
)

func TestTheOriginSeesThePathAndQueryThatWereSent(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve serveFunc) {
		p := serve(func(w http.ResponseWriter, req *http.Request) { flush(w, "<"+req.RequestURI+">") })
		for _, c := range [][2]string{{"/v1/@scope%2fname/{x}", "a=1;b=%zz&c"}, {"/v1//a|b", ""}} {
			req := p.request(http.MethodGet, "/", nil)
			req.URL.Opaque, req.URL.RawQuery, req.URL.ForceQuery = c[0], c[1], true
			if req.URL.Scheme == "http" {
				req.URL.Opaque = "//example.com" + c[0]
			}
			read(p.client.Do(req)).want(t, http.StatusOK, "<"+c[0]+"?"+c[1]+">")
		}
	})
}

func TestPlainHTTPGainsAndLosesOnlyHopByHopHeaders(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 80, func(conn *net.TCPConn) {
		req, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		want := http.Header{"Accept-Encoding": {"br"}, "X-Forwarded-For": {"1.2.3.4"}, "Cookie": {"a=b"}, "Authorization": {"theirs"}}
		if diff := cmp.Diff(want, req.Header); diff != "" || req.Host != "example.com" || req.RequestURI != "//a" {
			t.Errorf("the origin got %s%s (-want +got):\n%s", req.Host, req.RequestURI, diff)
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nSet-Cookie: c=d\r\nKeep-Alive: timeout=1\r\n\r\n<html>")
	})
	a := r.sandbox("example.com").ask("GET http://example.com//a", "Accept-Encoding: br", "X-Forwarded-For: 1.2.3.4", "Cookie: a=b", "Authorization: theirs",
		"Proxy-Connection: keep-alive", "Connection: X-Hop, Upgrade, HTTP2-Settings", "X-Hop: 1", "Upgrade: h2c", "HTTP2-Settings: AA").want(t, http.StatusOK)
	if diff := cmp.Diff(http.Header{"Content-Length": {"6"}, "Set-Cookie": {"c=d"}}, a.Header); diff != "" {
		t.Errorf("the client got (-want +got):\n%s", diff)
	}
}

func TestAFaultIsBlamedOnTheSideThatMadeIt(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", func(_ http.ResponseWriter, req *http.Request) { _, _ = io.ReadAll(req.Body) })
	r.TCP("example.com", 81, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "HTTP/1.1 099 Low\r\nContent-Length: 0\r\n\r\n")
	})
	s := r.sandbox("example.com:*")
	s.ask("GET https://example.com/", "Connection: Upgrade", "Upgrade: é").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.dial().send(s.head("POST http://example.com/", "Transfer-Encoding: chunked")+"zz\r\n").answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.ask("GET http://example.com:81/").wantRefusal(t, http.StatusBadGateway, filter.Cut)
}

func TestAPathThatStartsWithTwoSlashesKeepsItsEscapes(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", saysRequest)
	r.sandbox("example.com").ask("GET http://example.com//a%2fb%41/{x}").want(t, http.StatusOK, "//a%2fb%41/%7Bx%7D")
}
