package filter_test

import (
	"compress/gzip"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// strictPassword is long enough to be told from other text.
const strictPassword = "made-up/proxy+password?"

// A strictProxy is an upstream proxy that refuses a CONNECT to an address. It connects every name to
// one HTTPS origin, and answers a request in absolute form by itself.
type strictProxy struct {
	plain http.HandlerFunc

	mu       sync.Mutex
	requests []string
}

// use is a fixtureOption that makes the filter go through p by name.
func (p *strictProxy) use(f *fixture, c *filter.Config) {
	f.TLS("example.com", &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("example.com", "hidden.test", mirror)}}, echoURL)
	origin := assert.Must(allowlist.Guard{}.Vet(f.Addr("example.com"), 443))(f.t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		p.mu.Lock()
		p.requests = append(p.requests, req.Method+" "+req.RequestURI)
		p.mu.Unlock()
		if _, err := netip.ParseAddrPort(req.RequestURI); err == nil {
			w.WriteHeader(http.StatusForbidden)
		} else if req.Method != http.MethodConnect {
			p.plain(w, req)
		} else if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
			relayTo(f, client, origin)
		}
	}))
	f.t.Cleanup(server.Close)
	c.UpstreamProxy = &url.URL{Scheme: "http", Host: server.Listener.Addr().String(), User: url.UserPassword("corp", strictPassword)}
	c.UpstreamByName = true
}

func relayTo(f *fixture, client net.Conn, address allowlist.Address) {
	defer client.Close()
	origin, err := f.Dial(f.t.Context(), address)
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(origin, client)
		_ = origin.Close()
	}()
	_, _ = io.Copy(client, origin)
}

// wantRequests checks the first lines of the requests since its last call.
func (p *strictProxy) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.requests, want) {
		t.Errorf("the upstream proxy got %q, want %q", p.requests, want)
	}
	p.requests = nil
}

func TestInspectedHTTPSGoesByNameUnlessAnAnswerIsReserved(t *testing.T) {
	var p strictProxy
	f := newFixture(t, p.use, withBackends("npm.test "+mirrorURL))
	f.SetAddrs("mixed.test", "93.184.217.1", "10.213.7.2")
	s := f.newInspectingSandbox("example.com", "*.test:*", "npm.test")

	s.get("https://example.com/").wantStatus(t, http.StatusOK)
	s.get("https://hidden.test/").wantStatus(t, http.StatusOK)
	s.get("https://hidden.test:8443/").wantStatus(t, http.StatusOK)
	s.get("https://hidden.test:5000/").wantStatus(t, http.StatusOK)
	s.get("http://npm.test/").wantStatus(t, http.StatusOK)
	s.get("https://impostor.test/").wantRefusal(t, http.StatusBadGateway, filter.TLSError)
	p.wantRequests(t, "CONNECT example.com:443", "CONNECT hidden.test:443", "CONNECT hidden.test:8443", "CONNECT hidden.test:5000",
		"CONNECT "+mirror+":443", "CONNECT impostor.test:443")

	s.get("https://mixed.test/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
	s.get("https://mixed.test:8443/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
	s.get("https://"+mirror+"/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
	f.SetAddrs(mirror, "10.213.7.1", "169.254.169.254")
	f.reload() // This drops the pooled connection.
	s.get("https://npm.test/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
	p.wantRequests(t)
}

func TestTunnelsAndListedHostsStillGoByAddress(t *testing.T) {
	var p strictProxy
	f := newFixture(t, p.use, func(_ *fixture, c *filter.Config) { c.NoProxy = []string{"near.test", "93.184.217.0/24"} })
	address := f.Addr("example.com").String()
	s := f.newInspectingSandbox("TUNNEL example.com", "example.com:22", "example.com:5432", "*.test", "*.test:25", address)
	why := []string{"CONNECT to an address", "upstream.by_name"}

	s.doRaw("CONNECT example.com:443").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, why...)
	s.doRaw("CONNECT example.com:22").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, why...)
	s.get("https://"+address+"/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, why...)
	s.doRaw("GET http://example.com/", "Connection: Upgrade", "Upgrade: websocket").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, why...)
	s.doRaw("TRACE http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, why...)
	_ = s.connect("example.com:5432").send("\x00\x00\x00\x08").wantClosed()
	assert.Contains(t, f.wantRecords(repeatReason(filter.ConnectError, 6)...)[5].Detail, why...)
	connect := "CONNECT " + address
	p.wantRequests(t, connect+":443", connect+":22", connect+":443", connect+":80", connect+":80", connect+":5432")

	f.SetAddrs("range.test", "93.184.217.7")
	for _, host := range []string{"near.test", "range.test"} {
		f.HTTPS(host, echoURL)
		f.HTTP(host, echoURL)
		f.TCP(host, 25, func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "220 first") })
		s.get("https://"+host+"/").wantStatus(t, http.StatusOK)
		s.get("http://"+host+"/").wantStatus(t, http.StatusOK)
		s.connect(host + ":25").wantBytes("220 first")
	}
	p.wantRequests(t)
}

func TestPlainHTTPGoesInAbsoluteFormAndIsVettedEachTime(t *testing.T) {
	p := strictProxy{plain: testnet.TextHandler("plain")}
	f := newFixture(t, p.use, withBackends("npm.test http://"+mirror+":8081/repo"))
	s := f.newSandbox("example.com", "hidden.test", "npm.test")
	s.doRaw("GET http://example.com/a%2f|b?c=%7c&").wantStatus(t, http.StatusOK, "plain")
	s.doRaw("GET http://example.com//other.test/?").wantStatus(t, http.StatusOK, "plain")
	s.get("https://npm.test/a").wantStatus(t, http.StatusOK, "plain")
	p.wantRequests(t, "GET http://example.com/a%2f|b?c=%7c&", "GET http://example.com//other.test/?", "GET http://"+mirror+":8081/repo/a")

	f.SetAddrs("example.com", "93.184.217.1", "10.213.7.2") // A connection to the proxy is still open.
	s.get("http://example.com/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
	s.get("http://hidden.test/").wantRefusal(t, http.StatusBadGateway, filter.DNSError, "only inspected HTTPS")
	p.wantRequests(t)
}

func TestProxysPasswordNeverReachesTheSandbox(t *testing.T) {
	token := base64.StdEncoding.EncodeToString([]byte("corp:" + strictPassword))
	p := strictProxy{plain: func(w http.ResponseWriter, req *http.Request) {
		sent := req.Header.Get("Proxy-Authorization")
		assert.Equal(t, sent, "Basic "+token)
		w.Header().Set("X-Echo", sent)
		status, body := http.StatusServiceUnavailable, io.Writer(w)
		switch req.URL.Path {
		case "/407":
			status = http.StatusProxyAuthRequired
		case "/squid":
			w.Header().Set("X-Squid-Error", "ERR_CONNECT_FAIL 111")
		case "/br":
			w.Header().Set("Content-Encoding", "br")
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			compressor := gzip.NewWriter(w)
			defer compressor.Close()
			body = compressor
		case "/trailer":
			w.Header().Set(http.TrailerPrefix+"X-Echo", sent)
		}
		w.WriteHeader(status)
		fmt.Fprint(body, "page ", sent, " ", url.QueryEscape(sent))
	}}
	f := newFixture(t, p.use)
	s := f.newSandbox("example.com")
	for path, want := range map[string]string{"407": "its 407", "squid": "made no connection", "br": "", "gzip": "page Basic", "trailer": "page Basic"} {
		res := s.get("http://example.com/" + path)
		assert.NoError(t, res.err)
		assert.Contains(t, res.body, want)
		if shown := fmt.Sprint(res.Header, res.Trailer, res.body, f.allRecords(), f.logs.All()); strings.Contains(shown, token[8:20]) {
			t.Errorf("/%s shows the password: %s", path, shown)
		}
	}
}

func TestSOCKSProxyGetsTheNameOfInspectedHTTPS(t *testing.T) {
	asked := make(chan string, 1)
	address := testnet.Serve(t, func(conn *net.TCPConn) {
		buf := make([]byte, 64)
		_, _ = conn.Read(buf)
		_, _ = io.WriteString(conn, "\x05\x00")
		n, _ := conn.Read(buf)
		asked <- string(buf[:n])
	})
	f := newFixture(t, func(_ *fixture, c *filter.Config) {
		c.UpstreamProxy, c.UpstreamByName = &url.URL{Scheme: "socks5", Host: address.String()}, true
	})
	f.SetAddrs("example.com", "93.184.217.1")
	s := f.newInspectingSandbox("example.com")
	s.get("https://example.com/")
	assert.Equal(t, assert.Receive(t, "a request", asked), "\x05\x01\x00\x03\x0bexample.com\x01\xbb")
	s.get("http://example.com/")
	assert.Equal(t, assert.Receive(t, "a request", asked), "\x05\x01\x00\x01\x5d\xb8\xd9\x01\x00\x50")
}

func TestWithoutByNameTheRefusalNamesIt(t *testing.T) {
	f := newFixture(t, withRefusingProxy)
	f.Addr("example.com")
	s := f.newInspectingSandbox("example.com", "hidden.test")
	s.get("https://example.com/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "can set upstream.by_name")
	s.get("https://hidden.test/").wantRefusal(t, http.StatusBadGateway, filter.DNSError, "can set upstream.by_name")
}
