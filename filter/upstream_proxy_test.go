package filter_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const upstreamPassword = "p@ss"

// withUpstreamProxy makes the filter use the simulated network's DNS server and upstream proxy. A
// direct dial fails the test. The proxy wants upstreamPassword, and the filter sends password, or
// none if that is empty.
func withUpstreamProxy(scheme, password string) fixtureOption {
	return func(f *fixture, c *filter.Config) {
		c.Lookup = nil
		c.DNSServers = []netip.AddrPort{f.DNSServer()}
		c.UpstreamProxy = f.UpstreamProxy(scheme, url.UserPassword("corp", upstreamPassword))
		if password != "" {
			c.UpstreamProxy.User = url.UserPassword("corp", password)
		}
		c.Dial = func(_ context.Context, address allowlist.Address) (net.Conn, error) {
			f.t.Errorf("dialled %s past the upstream proxy", address.AddrPort())
			return nil, net.ErrClosed
		}
	}
}

// forEachProxyScheme runs test for each kind of upstream proxy.
func forEachProxyScheme(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "https", "socks5"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}

func TestUpstreamProxyGetsOnlyVettedAddresses(t *testing.T) {
	forEachProxyScheme(t, func(t *testing.T, scheme string) {
		f := newFixture(t, withUpstreamProxy(scheme, upstreamPassword))
		f.HTTP("example.com", testnet.TextHandler("plain"))
		f.HTTPS("example.com", testnet.TextHandler("tunnelled"))
		f.HTTPS(anthropicHost, testnet.TextHandler("intercepted"))
		f.SetAddrs("inside.example.com", "10.0.0.1")
		f.SetAddrs("six.example.com", "2606:4700::1111")
		f.TCP("six.example.com", 22, func(conn *net.TCPConn) {
			_, _ = io.WriteString(conn, "first ")
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(all)
		})
		f.Route("closed.example.com", 80, func(context.Context) (net.Conn, error) { return nil, errors.New("refused") })
		s := f.newCredentialSandbox(f.claude, "example.com", "*.example.com:*")

		s.get("http://example.com/").wantStatus(t, http.StatusOK, "plain")
		s.get("https://example.com/").wantStatus(t, http.StatusOK, "tunnelled")
		s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()).wantStatus(t, http.StatusOK, "intercepted")
		s.get("http://inside.example.com/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
		s.get("http://closed.example.com/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "upstream proxy")
		if got := f.waitForRecords(5)[1].Address; got != netip.AddrPortFrom(f.Addr("example.com"), 443) {
			t.Errorf("recorded the address %s, want the origin's", got)
		}

		conn := s.connect("six.example.com:22")
		conn.wantBytes("first ")
		assert.NoError(t, netconn.CloseWrite(conn.send("after the half-close").Conn))
		conn.wantBytes("after the half-close")
	})
}

func TestUpstreamProxy407BecomesBadGateway(t *testing.T) {
	forEachProxyScheme(t, func(t *testing.T, scheme string) {
		for _, password := range []string{"wrong-password", ""} {
			f := newFixture(t, withUpstreamProxy(scheme, password))
			f.HTTP("example.com", failIfReached(t))
			res := f.newSandbox("example.com").get("http://example.com/").
				wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "upstream proxy", "407")
			shown := fmt.Sprint(res.Header, res.body, f.waitForRecords(1), f.logs.All())
			for _, secret := range []string{
				"wrong-password",
				base64.StdEncoding.EncodeToString([]byte("corp:wrong-password")),
				"Proxy-Authenticate",
			} {
				if strings.Contains(shown, secret) {
					t.Errorf("%s is shown: %s", secret, shown)
				}
			}
		}
	})
}

// withRefusingProxy makes the filter use an upstream proxy that answers everything with a 403.
func withRefusingProxy(f *fixture, c *filter.Config) {
	address := testnet.Serve(f.t, func(conn *net.TCPConn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 403 Forbidden\r\n\r\n")
	})
	c.UpstreamProxy = &url.URL{Scheme: "http", Host: address.String()}
}

func TestUpstreamProxy403IsReportedAsRefusal(t *testing.T) {
	f := newFixture(t, withRefusingProxy)
	f.HTTP("example.com", failIfReached(t))
	f.newSandbox("example.com").get("http://example.com/").
		wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "refused it (its 403)")
}

func TestUpstreamProxyWithUntrustedCertificateIsNotUsed(t *testing.T) {
	f := newFixture(t, withUpstreamProxy("https", upstreamPassword), func(f *fixture, c *filter.Config) {
		c.RootCAs = testnet.NewCA(f.t).Pool()
	})
	f.HTTP("example.com", failIfReached(t))
	f.newSandbox("example.com").get("http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError)
	assert.Contains(t, f.waitForRecords(1)[0].Detail, "unknown authority", "upstream.ca_file")
}

func TestNoProxyBypassesUpstreamProxyButNotGuard(t *testing.T) {
	f := newFixture(t, withUpstreamProxy("http", "wrong-password"), func(f *fixture, c *filter.Config) {
		c.Dial = f.Dial
		c.NoProxy = []string{"corp.test", ".below.test", "port.test:443", "93.184.217.0/24", "10.0.0.0/8"}
	})
	f.SetAddrs("range.test", "93.184.217.7")
	f.SetAddrs("inside.corp.test", "10.0.0.1")
	s := f.newSandbox("*.test")
	for host, direct := range map[string]bool{
		"corp.test": true, "a.corp.test": true, "a.below.test": true, "range.test": true,
		"notcorp.test": false, "below.test": false, "port.test": false,
	} {
		f.HTTP(host, testnet.TextHandler("direct"))
		if (s.get("http://"+host+"/").body == "direct") != direct {
			t.Errorf("%s went directly: %t", host, !direct)
		}
	}
	s.get("http://inside.corp.test/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
}
