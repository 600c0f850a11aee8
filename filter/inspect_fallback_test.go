package filter_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// Some connections cannot work when the filter intercepts them. These tests check that a person is
// then offered a TUNNEL rule, which exempts the host from inspection.

func TestTunnelRuleIsOfferedWhenClientRejectsCertificate(t *testing.T) {
	rejections := map[string]func(*rawConn, *tls.Config){
		"with an alert": func(conn *rawConn, config *tls.Config) { _, _ = conn.startTLS(config) },
		"by hanging up after the handshake": func(conn *rawConn, config *tls.Config) {
			_ = assert.Must(conn.startTLS(&tls.Config{ServerName: config.ServerName, InsecureSkipVerify: true}))(t).Close()
		},
	}
	for name, reject := range rejections {
		for _, rules := range [][]string{nil, {"example.com"}} {
			t.Run(fmt.Sprint(name, rules), func(t *testing.T) {
				f := newFixture(t)
				f.HTTPS("example.com", describeRequest)
				s := f.newInspectingSandbox(rules...)
				pinned := &tls.Config{ServerName: "example.com", RootCAs: f.CA.Pool()}
				reject(s.connect("example.com:443"), pinned)
				s.wantPending("TUNNEL example.com:")
				assert.Contains(t, f.wantRecords(filter.TLSError)[0].Detail, "sandstile allow 'TUNNEL example.com'")
				f.AssertNoTraffic()

				s.addRules("TUNNEL example.com", "example.com")
				s.wantNothingPending()
				conn := assert.Must(s.connect("example.com:443").startTLS(pinned))(t)
				conn.send("PUT /a HTTP/1.1\r\nHost: example.com\r\n\r\n").response().wantStatus(t, http.StatusOK, "got PUT /a")
				s.removeAllowRule("TUNNEL example.com")
				_ = conn.wantClosed()
				if got := f.wantRecords(filter.TLSError, filter.Cut)[1]; got.Kind != filter.KindTunnel || got.Rule != "TUNNEL example.com" {
					t.Errorf("recorded %+v", got)
				}
			})
		}
	}
}

func TestTunnelRuleIsNotOfferedForUnusedConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.HTTPS("example.com", describeRequest)
		s := f.newInspectingSandbox("example.com")
		spare := s.connectTLS("example.com")
		used := s.connectTLS("example.com")
		assert.NoError(t, spare.Close())
		aborted := s.connect("example.com:443")
		config := s.tlsConfig("example.com")
		config.VerifyConnection = func(tls.ConnectionState) error { return aborted.Close() }
		if _, err := aborted.startTLS(config); err == nil {
			t.Fatal("the handshake was completed")
		}
		used.send("GET / HTTP/1.1\r\nHost: example.com\r\n\r\n").response().wantStatus(t, http.StatusOK)
		assert.NoError(t, used.Close())
		time.Sleep(time.Second)
		s.connectTLS("example.com") // This connection is never used.
		time.Sleep(time.Minute)
		s.wantNothingPending()
		f.wantRecords(allowed)
	})
}

func TestTunnelRuleIsOfferedWhenOriginWantsClientCertificate(t *testing.T) {
	for _, c := range []struct {
		version    uint16
		clientAuth tls.ClientAuthType
		want       int
	}{
		{tls.VersionTLS12, tls.RequireAnyClientCert, http.StatusBadGateway},
		{tls.VersionTLS13, tls.RequireAnyClientCert, http.StatusBadGateway},
		{tls.VersionTLS13, tls.RequestClientCert, http.StatusUnauthorized},
	} {
		for _, http1Only := range []bool{false, true} {
			t.Run(fmt.Sprint(tls.VersionName(c.version), " ", c.clientAuth, ", HTTP/1 ", http1Only), func(t *testing.T) {
				f := newFixture(t)
				config := &tls.Config{
					Certificates: []tls.Certificate{f.CA.Issue("example.com")},
					NextProtos:   []string{"h2", "http/1.1"},
					MaxVersion:   c.version,
					ClientAuth:   c.clientAuth,
				}
				f.TLS("example.com", config, func(w http.ResponseWriter, req *http.Request) {
					if len(req.TLS.PeerCertificates) == 0 {
						w.WriteHeader(http.StatusUnauthorized)
					}
				})
				s := f.newInspectingSandbox("example.com")
				client := s.newClientFor(http1Only)
				transportOf(client).TLSClientConfig.Certificates = []tls.Certificate{f.CA.Issue("client.test")}
				enableKeepAlive(client)

				readResponse(client.Do(s.newRequest(http.MethodGet, "https://example.com/", nil))).wantStatus(t, c.want)
				s.wantPending("TUNNEL example.com:")
				got := f.waitForRecords(1)[0]
				if got.NeededRule != "TUNNEL example.com" || !strings.Contains(got.Detail, "client certificate") {
					t.Errorf("recorded %+v", got)
				}
				s.addRules("TUNNEL example.com")
				assert.Eventually(t, "the client's next connection", func() bool {
					return readResponse(client.Do(s.newRequest(http.MethodGet, "https://example.com/", nil))).StatusCode == http.StatusOK
				})
			})
		}
	}
}

func TestTunnelRuleIsOfferedForUnsupportedProtocol(t *testing.T) {
	for name, start := range map[string]func(*sandbox, *rawConn){
		"another protocol in TLS": func(s *sandbox, conn *rawConn) {
			assert.Must(conn.startTLS(s.tlsConfig("example.com")))(t).send("*1\r\n$4\r\nPING\r\n")
		},
		"a client that waits for the server": func(s *sandbox, conn *rawConn) {
			assert.Must(conn.startTLS(s.tlsConfig("example.com")))(t)
		},
		"another protocol in ALPN": func(_ *sandbox, conn *rawConn) {
			_, _ = conn.startTLS(&tls.Config{ServerName: "example.com", NextProtos: []string{"postgresql"}})
		},
		"h2 without TLS": func(_ *sandbox, conn *rawConn) { conn.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, inMemory, func(_ *fixture, config *filter.Config) {
					config.Dial = func(context.Context, allowlist.Address) (net.Conn, error) {
						silent, _ := net.Pipe()
						return silent, nil
					}
				})
				f.HTTPS("example.com", failIfReached(t))
				s := f.newInspectingSandbox("example.com:6380")
				start(s, s.connect("example.com:6380"))
				time.Sleep(time.Minute)
				s.wantPending("TUNNEL example.com:6380:")
			})
		})
	}
}

func TestTunnelRuleDoesNotApplyToCredentialHost(t *testing.T) {
	f := newFixture(t)
	for host, sandboxes := range map[string][]*sandbox{
		"api.example.com": {f.newCredentialSandbox(f.search, "TUNNEL api.example.com")},
		anthropicHost:     {f.newCredentialSandbox(f.claude, "TUNNEL "+anthropicHost), f.newInspectingSandbox("TUNNEL "+anthropicHost, anthropicHost)},
	} {
		for _, s := range sandboxes {
			before := len(f.allRecords())
			_, err := s.connect(host + ":443").startTLS(&tls.Config{ServerName: host, RootCAs: f.CA.Pool()})
			if _, fromFilter := errors.AsType[x509.UnknownAuthorityError](err); !fromFilter {
				t.Errorf("%s: got %v, want the filter's certificate", host, err)
			}
			f.waitForRecords(before + 1)
			s.wantNothingPending()
		}
	}
	f.AssertNoTraffic()
}

func TestLogExplainsThatClientDistrustsCA(t *testing.T) {
	f := newFixture(t)
	conn := f.newCredentialSandbox(f.claude).connect(anthropicHost + ":443")
	_, err := conn.startTLS(&tls.Config{ServerName: anthropicHost, RootCAs: f.CA.Pool()})
	assert.ErrorContains(t, err, "certificate")
	f.wantRecords(filter.TLSError)
	assert.Contains(t, fmt.Sprint(f.logs.All()[0].ContextMap()), "does not trust Sandstile's CA", "sandstile env")
}
