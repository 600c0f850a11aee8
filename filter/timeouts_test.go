package filter_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// newHangingFixture returns a fixture for the fake clock in which three hosts hang. The lookup of
// lookup.test and the dial to dial.test never finish, and mute.test accepts but sends nothing. The
// channel receives a value when the filter closes a connection to mute.test.
func newHangingFixture(t *testing.T) (_ *fixture, closed <-chan struct{}) {
	f := newFixture(t, inMemory, func(f *fixture, c *filter.Config) {
		c.Lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
			if name != "lookup.test." {
				return f.Lookup(ctx, name)
			}
			<-ctx.Done()
			return nil, ctx.Err()
		}
	})
	f.Route("dial.test", 443, func(ctx context.Context) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	ended := make(chan struct{}, 1)
	for _, port := range []uint16{80, 443} {
		f.Route("mute.test", port, func(context.Context) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				_, _ = io.Copy(io.Discard, far)
				ended <- struct{}{}
			}()
			return near, nil
		})
	}
	return f, ended
}

func TestSlowHeadersAndHandshakesTimeOutAfterTenSeconds(t *testing.T) {
	for name, start := range map[string]func(*sandbox) *rawConn{
		"headers":                  func(s *sandbox) *rawConn { return s.dial().send("GET http://mute.test/ HTTP/1.1\r\nX-Slow: ") },
		"headers inside a CONNECT": func(s *sandbox) *rawConn { return s.connect("mute.test:80").send("GET / HTTP/1.1\r\nX-Slow: ") },
		"a ClientHello":            func(s *sandbox) *rawConn { return s.connect("mute.test:443").send("\x16\x03\x01\x01\x00") },
		"a SOCKS handshake":        func(s *sandbox) *rawConn { return s.dial().send("\x05\xff") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, _ := newHangingFixture(t)
				conn := start(f.newSandbox("mute.test"))
				for range 9 {
					time.Sleep(time.Second)
					if conn.send("x").isClosed() {
						t.Fatal("the connection was closed before the timeout")
					}
				}
				assert.NoError(t, conn.SetDeadline(time.Now().Add(2*time.Second)))
				if res := conn.response(); res.err != nil && strings.Contains(res.err.Error(), "timeout") {
					t.Error("the connection is still open after the timeout")
				}
			})
		})
	}
}

func TestStalledConnectionWithoutOpenRequestIsClosed(t *testing.T) {
	t.Parallel() // The test waits for the header timeout in real time.
	f := newFixture(t)
	f.TCP("example.com", 80, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = conn.Write([]byte("HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n"))
	})
	f.TCP("example.com", 7, echo)
	s := f.newSandbox("example.com:*")
	// This connection gives its password only on the second try, and must outlast the timeout.
	late := s.dial().send("CONNECT example.com:7 HTTP/1.1\r\n\r\n")
	late.response().wantStatus(t, http.StatusProxyAuthRequired)
	late.send(s.formatRequest("CONNECT example.com:7")).responseTo(http.MethodConnect).wantStatus(t, http.StatusOK)
	anonymous := s.dial().send("CONNECT example.com:7 HTTP/1.1\r\n\r\n")
	anonymous.response().wantStatus(t, http.StatusProxyAuthRequired)
	answeredEarly := s.dial().send(s.formatRequest("POST http://example.com/", "Content-Length: 100") + "half")
	answeredEarly.response().wantStatus(t, http.StatusRequestEntityTooLarge)

	_ = anonymous.wantClosed()
	_ = answeredEarly.wantClosed()
	late.send("ping").wantBytes("ping")
}

// This test also finds leaked goroutines, because synctest.Test fails if any is left.
func TestHangingLookupDialAndOriginTimeOut(t *testing.T) {
	for line, want := range map[string]struct {
		after  time.Duration
		status int
		reason filter.Reason
	}{
		"CONNECT lookup.test:443":  {10 * time.Second, http.StatusGatewayTimeout, filter.DNSError},
		"GET https://lookup.test/": {10 * time.Second, http.StatusGatewayTimeout, filter.DNSError},
		"CONNECT dial.test:443":    {15 * time.Second, http.StatusGatewayTimeout, filter.ConnectError},
		"GET https://dial.test/":   {15 * time.Second, http.StatusGatewayTimeout, filter.ConnectError},
		"GET https://mute.test/":   {10 * time.Second, http.StatusGatewayTimeout, filter.TLSError},
		"GET http://mute.test/":    {filter.DefaultIdle, http.StatusBadGateway, filter.Cut},
	} {
		t.Run(line, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, _ := newHangingFixture(t)
				s := f.newSandbox("*.test")
				start := time.Now()
				conn := s.dial().send(s.formatRequest(line))
				assert.NoError(t, conn.SetDeadline(start.Add(2*want.after)))
				conn.response().wantRefusal(t, want.status, want.reason)
				if took := time.Since(start); took < want.after || took > want.after+time.Second {
					t.Errorf("the refusal took %s, want %s", took, want.after)
				}
				f.wantRecords(want.reason)
			})
		})
	}
}

func TestOriginHandshakeIsAbandonedAfterClientDisconnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, closed := newHangingFixture(t)
		s := f.newSandbox("mute.test")
		start := time.Now()
		conn := s.dial().send(s.formatRequest("GET https://mute.test/"))
		synctest.Wait()
		assert.NoError(t, conn.Close())
		assert.Receive(t, "the filter to hang up", closed)
		wantElapsedAtMost(t, "closing the origin's connection", start, 2*time.Second)
	})
}

func TestHangingUpstreamProxyTimesOut(t *testing.T) {
	t.Parallel() // The test waits for the connect timeout in real time.
	hungUp := make(chan struct{})
	silentProxy := testnet.Serve(t, func(conn *net.TCPConn) {
		_, _ = io.Copy(io.Discard, conn)
		select {
		case hungUp <- struct{}{}:
		case <-t.Context().Done():
		}
	})
	var conns []*rawConn
	for _, scheme := range []string{"http", "https", "socks5"} {
		f := newFixture(t, func(_ *fixture, c *filter.Config) {
			c.UpstreamProxy = &url.URL{Scheme: scheme, Host: silentProxy.String()}
		})
		f.HTTP("example.com", failIfReached(t))
		s := f.newSandbox("example.com")
		conn := s.dial().send(s.formatRequest("CONNECT example.com:443"))
		assert.NoError(t, conn.SetDeadline(time.Now().Add(2*assert.Timeout)))
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		conn.response().wantRefusal(t, http.StatusGatewayTimeout, filter.ConnectError, "upstream proxy")
		assert.Receive(t, "the filter to hang up", hungUp)
	}
}

func TestHangingDNSServerTimesOut(t *testing.T) {
	t.Parallel() // The test waits for the DNS timeout in real time.
	f := newFixture(t, withDNSServer(t, func(dns.ResponseWriter, *dns.Msg) {}))
	f.newSandbox("example.com").doRaw("CONNECT example.com:443").wantRefusal(t, http.StatusGatewayTimeout, filter.DNSError)
}
