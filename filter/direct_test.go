package filter_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// newDirectClient returns a client that uses no proxy. Every name leads it to one of the session's
// direct listeners, as if DNS answered with the filter's address.
func (s *sandbox) newDirectClient() *http.Client {
	ports := map[string]string{"80": s.newSessionListener(filter.DirectHTTP), "443": s.newSessionListener(filter.DirectHTTPS)}
	client := s.newClient()
	transport := transportOf(client)
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return s.fixture.DialListener(ctx, network, ports[port])
	}
	return client
}

func TestDirectListenersGetSameChecksAsProxy(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", describeRequest)
	f.HTTPS("example.com", testnet.TextHandler("tunnelled"))
	f.HTTPS("paths.test", describeRequest)
	f.HTTPS(anthropicHost, echoAPIKey)
	s := f.newCredentialSandbox(f.claude, "example.com", "GET paths.test/a", "unknown.test", "!denied.test")
	client := s.newDirectClient()
	count := 0
	do := func(method, url string, headers ...string) response {
		res := readResponse(client.Do(s.newRequest(method, url, nil, headers...)))
		count++
		f.waitForRecords(count) // This keeps the records in the order of the requests.
		return res
	}

	do(http.MethodGet, "http://example.com/a?b").wantStatus(t, http.StatusOK, "got GET /a?b")
	do(http.MethodGet, "https://example.com/").wantStatus(t, http.StatusOK, "tunnelled")
	do(http.MethodGet, "https://paths.test/a").wantStatus(t, http.StatusOK, "got GET /a")
	do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()).wantStatus(t, http.StatusOK, maskedKey)
	do(http.MethodGet, "https://sandstile.invalid/").wantStatus(t, http.StatusOK, "box1")

	do(http.MethodGet, "https://paths.test/a", "Host: example.com").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	do(http.MethodGet, "http://other.test/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	do(http.MethodGet, "http://example.com/", "Host: 127.0.0.1:3129").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
	assert.ErrorContains(t, do(http.MethodGet, "https://denied.test/").err, "access denied")
	assert.ErrorContains(t, do(http.MethodGet, "https://localhost/").err, "access denied")
	assert.ErrorContains(t, do(http.MethodGet, "https://unknown.test/").err, "unrecognized name")
	// A ClientHello cannot name an IP address.
	assert.ErrorContains(t, do(http.MethodGet, "https://93.184.216.1/").err, "unrecognized name")
	records := f.wantRecords(allowed, allowed, allowed, allowed, allowed, filter.NameMismatch, filter.NotAllowed, filter.ReservedAddress,
		filter.Denied, filter.ReservedAddress, filter.DNSError, filter.Malformed)
	if got := records[1]; got.Kind != filter.KindTunnel || got.Host != "example.com" || got.Port != 443 || got.BytesSent == 0 {
		t.Errorf("recorded %+v", got)
	}
}

func TestDirectTLSIsHeldAfterClientHello(t *testing.T) {
	f := newFixture(t)
	f.HTTPS("example.com", testnet.TextHandler("hello"))
	s := f.newHoldingSandbox()
	client := s.newDirectClient()
	startHeld := func(host string) <-chan response {
		done := make(chan response, 1)
		go func() {
			done <- readResponse(client.Do(s.newRequest(http.MethodGet, "https://"+host, nil)))
		}()
		s.waitForPending(1)
		return done
	}

	done := startHeld("dismissed.test")
	s.Rules.Dismiss(s.Rules.Pending()[0].ID)
	assert.ErrorContains(t, assert.Receive(t, "the alert", done).err, "access denied")

	done = startHeld("example.com")
	f.AssertNoTraffic()
	s.addRules("example.com")
	assert.Receive(t, "the response", done).wantStatus(t, http.StatusOK, "hello")
	f.wantRecords(filter.NotAllowed, allowed)

	conn := assert.Must(f.DialListener(t.Context(), "tcp", s.newSessionListener(filter.DirectHTTPS)))(t)
	go func() { _ = tls.Client(conn, s.tlsConfig("left.test")).HandshakeContext(t.Context()) }()
	s.waitForPending(1)
	assert.NoError(t, conn.Close())
	assert.Contains(t, f.wantRecords(filter.NotAllowed, allowed, filter.NotAllowed)[2].Detail, "stopped waiting")
}

func TestDirectListenersRecordMalformedRequestsAndSendNothing(t *testing.T) {
	f := newFixture(t)
	s := f.newSandbox("*:*")
	httpsAddr := s.newSessionListener(filter.DirectHTTPS)
	httpAddr := s.newSessionListener(filter.DirectHTTP)
	const alert = "\x15\x03\x03\x00\x02\x02\x70" // the fatal TLS alert unrecognized_name

	f.address = httpsAddr
	assert.NoError(t, s.dial().Close())
	s.dial().send("GET / HTTP/1.1\r\nHost: example.com\r\n\r\n").wantBytes(alert)
	s.dial().send("\x05\x01\x00 and more").wantBytes(alert)
	for _, name := range []string{"example.com:22", "a b.test", "example.com/x"} {
		_, err := s.dial().startTLS(s.tlsConfig(name))
		assert.ErrorContains(t, err, "unrecognized name")
	}
	f.address = httpAddr
	s.dial().send("GET / HTTP/1.0\r\n\r\n").response().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.dial().send("\x16\x03\x01\r\n\r\n").response().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	f.wantRecords(repeatReason(filter.Malformed, 7)...)
	f.AssertNoTraffic()
}
