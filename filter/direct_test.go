package filter_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// ownListener returns the address of a new listener on which all is the sandbox's.
func (s *sandbox) ownListener(protocol filter.Protocol) string {
	listener, served := s.rig.Listen(), make(chan error, 1)
	go func() {
		served <- s.rig.filter.ServeSession(listener, protocol, func() (filter.Session, bool) { return s.rig.Identify(s.password) })
	}()
	s.rig.t.Cleanup(func() {
		_ = s.rig.filter.Shutdown(s.rig.t.Context())
		testnet.Check(s.rig.t, <-served)
	})
	return listener.Addr().String()
}

// directClient knows of no proxy, and finds the filter behind every name.
func (s *sandbox) directClient() *http.Client {
	ports := map[string]string{"80": s.ownListener(filter.DirectHTTP), "443": s.ownListener(filter.DirectHTTPS)}
	client := s.client(false)
	transport := client.Transport.(*http.Transport)
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return s.rig.DialListener(ctx, network, ports[port])
	}
	return client
}

func TestDirectPortsTakeTheSameWayAsTheProxy(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", saysRequest)
	r.HTTPS("example.com", testnet.Says("tunnelled"))
	r.HTTPS("paths.test", saysRequest)
	r.HTTPS(anthropic, func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Header.Get("X-Api-Key")) })
	s := r.sandboxWith(r.claude, "example.com", "GET paths.test/a", "unknown.test", "!denied.test")
	client, count := s.directClient(), 0
	do := func(method, url string, headers ...string) answer {
		defer func() { r.complete(count) }()
		count++
		return read(client.Do(s.request(method, url, nil, headers...)))
	}

	do(http.MethodGet, "http://example.com/a?b").want(t, http.StatusOK, "got GET /a?b")
	do(http.MethodGet, "https://example.com/").want(t, http.StatusOK, "tunnelled")
	do(http.MethodGet, "https://paths.test/a").want(t, http.StatusOK, "got GET /a")
	do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()).want(t, http.StatusOK, strings.Repeat("*", len(realKey)))
	do(http.MethodGet, "https://sandstile.invalid/").want(t, http.StatusOK, "box1")

	do(http.MethodGet, "https://paths.test/a", "Host: example.com").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	do(http.MethodGet, "http://other.test/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	do(http.MethodGet, "http://example.com/", "Host: 127.0.0.1:3129").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
	testnet.WantError(t, do(http.MethodGet, "https://denied.test/").err, "access denied")
	testnet.WantError(t, do(http.MethodGet, "https://localhost/").err, "access denied")
	testnet.WantError(t, do(http.MethodGet, "https://unknown.test/").err, "unrecognized name")
	testnet.WantError(t, do(http.MethodGet, "https://93.184.216.1/").err, "unrecognized name") // which no hello names
	records := r.wantRecords("", "", "", "", "", filter.NameMismatch, filter.NotAllowed, filter.ReservedAddress,
		filter.Denied, filter.ReservedAddress, filter.DNSError, filter.Malformed)
	if got := records[1]; got.Kind != filter.KindTunnel || got.Host != "example.com" || got.Port != 443 || got.BytesSent == 0 {
		t.Errorf("recorded %+v", got)
	}
}

func TestADirectConnectionIsHeldAtItsHello(t *testing.T) {
	r := newRig(t)
	r.HTTPS("example.com", testnet.Says("hello"))
	s := r.open(time.Hour, nil)
	client := s.directClient()
	held := func(ctx context.Context, host string) <-chan answer {
		answered := make(chan answer, 1)
		go func() { answered <- read(client.Do(s.request(http.MethodGet, "https://"+host, nil).WithContext(ctx))) }()
		testnet.Eventually(t, "an entry", func() bool { return len(s.Rules.Pending()) == 1 })
		return answered
	}

	answered := held(t.Context(), "dismissed.test")
	s.Rules.Dismiss(s.Rules.Pending()[0].ID)
	testnet.WantError(t, testnet.Receive(t, "the alert", answered).err, "access denied")

	answered = held(t.Context(), "example.com")
	r.WantSilence()
	s.add("example.com")
	testnet.Receive(t, "the answer", answered).want(t, http.StatusOK, "hello")
	r.wantRecords(filter.NotAllowed, "")

	conn := testnet.Must(r.DialListener(t.Context(), "tcp", s.ownListener(filter.DirectHTTPS)))(t)
	go func() { _ = tls.Client(conn, s.tlsConfig("left.test")).HandshakeContext(t.Context()) }()
	testnet.Eventually(t, "an entry", func() bool { return len(s.Rules.Pending()) == 1 })
	testnet.Check(t, conn.Close())
	testnet.WantText(t, r.wantRecords(filter.NotAllowed, "", filter.NotAllowed)[2].Detail, "stopped waiting")
}

func TestOddGreetingsOnDirectPortsAreRecordedAndGoNowhere(t *testing.T) {
	r := newRig(t)
	s := r.sandbox("*:*")
	secure, plain := s.ownListener(filter.DirectHTTPS), s.ownListener(filter.DirectHTTP)
	const alert = "\x15\x03\x03\x00\x02\x02\x70"

	r.address = secure
	testnet.Check(t, s.dial().Close())
	s.dial().send("GET / HTTP/1.1\r\nHost: example.com\r\n\r\n").wantText(alert)
	s.dial().send("\x05\x01\x00 and more").wantText(alert)
	for _, name := range []string{"example.com:22", "a b.test", "example.com/x"} {
		_, err := s.dial().secure(s.tlsConfig(name))
		testnet.WantError(t, err, "unrecognized name")
	}
	r.address = plain
	s.dial().send("GET / HTTP/1.0\r\n\r\n").answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.dial().send("\x16\x03\x01\r\n\r\n").answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	r.wantRecords(repeat(filter.Malformed, 7)...)
	r.WantSilence()
}

func TestASessionsOwnListenerNeedsNoPasswordAndHeedsNone(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", testnet.Says("hello"))
	s, other := r.sandboxWith(r.codex, "example.com"), r.sandbox("other.test")
	r.address = s.ownListener(filter.Proxy)
	direct := s.directClient()
	through := func(scheme string) answer {
		client := s.client(false)
		client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: scheme, Host: r.address})
		return read(client.Do(s.request(http.MethodGet, "http://example.com/", nil)))
	}

	through("http").want(t, http.StatusOK, "hello")
	through("socks5h").want(t, http.StatusOK, "hello")
	other.get("http://other.test/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "--session "+s.Name)
	s.dial().send("CONNECT raw.githubusercontent.com:443 HTTP/1.1\r\nHost: raw.githubusercontent.com:443\r\n\r\n").
		answerTo(http.MethodConnect).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "side traffic")

	s.Rules.End()
	through("http").want(t, http.StatusForbidden, "session has ended")
	other.get("http://other.test/").want(t, http.StatusForbidden, "session has ended")
	testnet.WantError(t, through("socks5h").err, "not allowed")
	read(direct.Do(s.request(http.MethodGet, "http://example.com/", nil))).want(t, http.StatusForbidden, "session has ended")
	testnet.WantError(t, read(direct.Do(s.request(http.MethodGet, "https://example.com/", nil))).err, "access denied")
}
