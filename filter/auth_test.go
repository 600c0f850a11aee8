package filter_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMissingPasswordGets407AndConnectionStaysOpen(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 7, echo)
	s := f.newSandbox("example.com:7")
	ended := f.newSandbox("example.com:7")
	ended.Rules.End()

	conn := s.dial()
	for _, request := range []string{
		"CONNECT example.com:7 HTTP/1.1\r\n\r\n",
		"POST http://example.com:7/ HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\nProxy-Authorization: Basic !!\r\n\r\nhi",
		ended.formatRequest("CONNECT example.com:7"),
	} {
		res := conn.send(request).response().wantStatus(t, http.StatusProxyAuthRequired, "sandstile env")
		assert.Contains(t, res.Header.Get("Proxy-Authenticate")+res.Header.Get("Proxy-Status"), "Basic realm=", "sandstile; error=")
	}
	f.AssertNoTraffic()
	conn.send(s.formatRequest("CONNECT example.com:7")).responseTo(http.MethodConnect).wantStatus(t, http.StatusOK)
	conn.send("ping").wantBytes("ping")
}

func TestRequestCanBeRetriedOnSameConnectionAfter407(t *testing.T) {
	forVariants(t, http1BothSides, func(t *testing.T, serve serveFunc) {
		sc := serve(testnet.TextHandler("hello\n"))
		line := "CONNECT " + sc.host + ":443"
		if sc.mode == modePlainHTTP {
			line = "GET " + sc.baseURL
		}
		conn := sc.dial().send(line + " HTTP/1.1\r\nHost: " + sc.host + "\r\n\r\n")
		conn.response().wantStatus(t, http.StatusProxyAuthRequired)
		if sc.mode != modePlainHTTP {
			conn.send(sc.sandbox.formatRequest(line)).responseTo(http.MethodConnect).wantStatus(t, http.StatusOK)
			conn = assert.Must(conn.startTLS(sc.tlsConfig(sc.host)))(t)
		}
		conn.send(sc.formatRequest(http.MethodGet, "/")).response().wantStatus(t, http.StatusOK, "hello")
	})
}

func TestSessionListenerIgnoresPasswords(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", testnet.TextHandler("hello"))
	s := f.newCredentialSandbox(f.codex, "example.com")
	other := f.newSandbox("other.test")
	f.address = s.newSessionListener(filter.Proxy)
	direct := s.newDirectClient()
	getVia := func(scheme string) response {
		client := s.newClient()
		transportOf(client).Proxy = http.ProxyURL(&url.URL{Scheme: scheme, Host: f.address})
		return readResponse(client.Do(s.newRequest(http.MethodGet, "http://example.com/", nil)))
	}

	getVia("http").wantStatus(t, http.StatusOK, "hello")
	getVia("socks5h").wantStatus(t, http.StatusOK, "hello")
	other.get("http://other.test/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "--session "+s.Name)
	s.dial().send("CONNECT raw.githubusercontent.com:443 HTTP/1.1\r\nHost: raw.githubusercontent.com:443\r\n\r\n").
		responseTo(http.MethodConnect).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "side traffic")

	s.Rules.End()
	getVia("http").wantStatus(t, http.StatusForbidden, "session has ended")
	other.get("http://other.test/").wantStatus(t, http.StatusForbidden, "session has ended")
	assert.ErrorContains(t, getVia("socks5h").err, "not allowed")
	readResponse(direct.Do(s.newRequest(http.MethodGet, "http://example.com/", nil))).
		wantStatus(t, http.StatusForbidden, "session has ended")
	assert.ErrorContains(t, readResponse(direct.Do(s.newRequest(http.MethodGet, "https://example.com/", nil))).err, "access denied")
}
