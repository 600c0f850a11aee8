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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const upstreamPassword = "p@ss"

// behindUpstream uses real DNS and an upstream proxy, and fails any direct dial.
func behindUpstream(scheme, password string) func(*rig, *filter.Config) {
	return func(r *rig, c *filter.Config) {
		c.Lookup, c.DNSServers = nil, []netip.AddrPort{r.DNSServer()}
		if c.UpstreamProxy = r.UpstreamProxy(scheme, url.UserPassword("corp", upstreamPassword)); password != "" {
			c.UpstreamProxy.User = url.UserPassword("corp", password)
		}
		c.Dial = func(_ context.Context, address allowlist.Address) (net.Conn, error) {
			r.t.Errorf("dialled %s past the upstream proxy", address.AddrPort())
			return nil, net.ErrClosed
		}
	}
}

func withEachScheme(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "https", "socks5"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}

func TestAnUpstreamProxyGetsOnlyVettedAddresses(t *testing.T) {
	withEachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t, behindUpstream(scheme, upstreamPassword))
		r.HTTP("example.com", testnet.Says("plain"))
		r.HTTPS("example.com", testnet.Says("tunnelled"))
		r.HTTPS(anthropic, testnet.Says("intercepted"))
		r.Answer("inside.example.com", "10.0.0.1")
		r.Answer("six.example.com", "2606:4700::1111")
		r.TCP("six.example.com", 22, func(conn *net.TCPConn) {
			_, _ = io.WriteString(conn, "first ")
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(all)
		})
		r.Route("closed.example.com", 80, func(context.Context) (net.Conn, error) { return nil, errors.New("refused") })
		s := r.sandboxWith(r.claude, "example.com", "*.example.com:*")

		s.get("http://example.com/").want(t, http.StatusOK, "plain")
		s.get("https://example.com/").want(t, http.StatusOK, "tunnelled")
		s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()).want(t, http.StatusOK, "intercepted")
		s.get("http://inside.example.com/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
		s.get("http://closed.example.com/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "upstream proxy")
		if got := r.complete(5)[1].Address; got != netip.AddrPortFrom(r.Addr("example.com"), 443) {
			t.Errorf("recorded the address %s, want the origin's", got)
		}

		w := s.connect("six.example.com:22")
		w.wantText("first ")
		testnet.Check(t, netconn.CloseWrite(w.send("after the half-close").Conn))
		w.wantText("after the half-close")
	})
}

func TestAnUpstreamProxys407IsNotPassedOnAsOurs(t *testing.T) {
	withEachScheme(t, func(t *testing.T, scheme string) {
		for _, password := range []string{"wrong-password", ""} {
			r := newRig(t, behindUpstream(scheme, password))
			r.HTTP("example.com", unreached(t))
			a := r.sandbox("example.com").get("http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "upstream proxy", "407")
			shown := fmt.Sprint(a.Header, a.body, r.complete(1), r.logs.All())
			for _, secret := range []string{"wrong-password", base64.StdEncoding.EncodeToString([]byte("corp:wrong-password")), "Proxy-Authenticate"} {
				if strings.Contains(shown, secret) {
					t.Errorf("%s is shown: %s", secret, shown)
				}
			}
		}
	})
}

func TestAnUpstreamProxysRefusalIsNotWorthARetry(t *testing.T) {
	address := testnet.Serve(t, func(conn *net.TCPConn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 403 Forbidden\r\n\r\n")
	})
	r := newRig(t, func(_ *rig, c *filter.Config) { c.UpstreamProxy = &url.URL{Scheme: "http", Host: address.String()} })
	r.HTTP("example.com", unreached(t))
	r.sandbox("example.com").get("http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "refused it (its 403)")
}

func TestAnUpstreamProxyWithAnUnknownCertificateIsNotUsed(t *testing.T) {
	r := newRig(t, behindUpstream("https", upstreamPassword), func(r *rig, c *filter.Config) { c.RootCAs = testnet.NewCA(r.t).Pool() })
	r.HTTP("example.com", unreached(t))
	r.sandbox("example.com").get("http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.ConnectError)
	testnet.WantText(t, r.complete(1)[0].Detail, "unknown authority", "upstream.ca_file")
}

func TestNoProxyGoesPastTheUpstreamProxyButNotPastTheGuard(t *testing.T) {
	r := newRig(t, behindUpstream("http", "wrong-password"), func(r *rig, c *filter.Config) {
		c.Dial, c.NoProxy = r.Dial, []string{"corp.test", ".below.test", "port.test:443", "93.184.217.0/24", "10.0.0.0/8"}
	})
	r.Answer("range.test", "93.184.217.7")
	r.Answer("inside.corp.test", "10.0.0.1")
	s := r.sandbox("*.test")
	for host, direct := range map[string]bool{
		"corp.test": true, "a.corp.test": true, "a.below.test": true, "range.test": true,
		"notcorp.test": false, "below.test": false, "port.test": false,
	} {
		if r.HTTP(host, testnet.Says("direct")); (s.get("http://"+host+"/").body == "direct") != direct {
			t.Errorf("%s went directly: %t", host, !direct)
		}
	}
	s.get("http://inside.corp.test/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
}
