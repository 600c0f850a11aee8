package filter_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestSessionStaysWithinItsMemoryLimit(t *testing.T) {
	pad := "X-Pad: " + strings.Repeat("x", 60<<10)
	for name, c := range map[string]struct {
		line    string
		headers []string
		maxFit  int // an upper bound on how many fit
	}{
		"open replies":            {"GET http://example.com/", nil, 40},
		"held requests":           {"GET http://held.test/", nil, 50},
		"large headers":           {"GET http://held.test/", []string{pad}, 16},
		"held uploads":            {"POST http://held.test/", []string{"Content-Length: 9"}, 28},
		"intercepted connections": {"CONNECT paths.test:443", nil, 45},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, inMemory, withMemory(4<<20))
				f.HTTP("example.com", endlessStream)
				f.HTTP("calm.test", testnet.TextHandler("calm"))
				s := f.openSession(time.Minute, nil, "example.com", "calm.test", "GET paths.test/*")
				var conns []*rawConn
				for range c.maxFit {
					conns = append(conns, s.dial().send(s.formatRequest(c.line, c.headers...)))
					synctest.Wait()
				}
				s.doRaw(strings.Replace(c.line, "POST", "GET", 1), pad).
					wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "its 4.0 MiB", "limits.memory")
				f.newSandbox("calm.test").doRaw("GET http://calm.test/", pad).wantStatus(t, http.StatusOK)

				for _, conn := range conns {
					_ = conn.Close()
				}
				time.Sleep(2 * time.Minute)
				s.doRaw("GET http://calm.test/", pad).wantStatus(t, http.StatusOK)
			})
		})
	}
}

func TestIdleOriginConnectionsAreClosedToFreeMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory, withMemory(1<<20))
		s := f.newSandbox("*.example.com")
		conn := s.dial()
		for i := range 60 {
			host := strings.Repeat("a", i+1) + ".example.com"
			f.HTTP(host, testnet.TextHandler("hello"))
			conn.send(s.formatRequest("GET http://"+host+"/")).response().wantStatus(t, http.StatusOK)
		}
	})
}

func TestDownloadUsesHTTP1WhenNoWideWindowFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory, withMemory(16<<20))
		f.HTTPS("example.com", echoProtocol)
		f.HTTPS("streams.test", endlessStream)
		h2Only := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("h2.test")}, NextProtos: []string{"h2"}}
		h2Only.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.SupportedProtos[0] != "h2" {
				return nil, http.ErrNotSupported
			}
			return h2Only, nil
		}
		f.TLS("h2.test", h2Only, echoProtocol)
		s := f.newInspectingSandbox("example.com", "streams.test", "h2.test")

		s.get("https://example.com/").wantStatus(t, http.StatusOK, "HTTP/2")
		ctx, disconnect := context.WithCancel(t.Context())
		defer disconnect()
		for range 12 {
			assert.Must(s.newClient().Do(s.newRequest(http.MethodGet, "https://streams.test/", nil).WithContext(ctx)))(t)
		}
		s.get("https://example.com/").wantStatus(t, http.StatusOK, "HTTP/1.1")
		s.get("https://h2.test/").wantStatus(t, http.StatusOK, "HTTP/2")
		readResponse(s.newClient().Do(s.newRequest(http.MethodPost, "https://example.com/", strings.NewReader("a call")))).
			wantStatus(t, http.StatusOK, "HTTP/2")

		disconnect()
		synctest.Wait()
		s.get("https://example.com/").wantStatus(t, http.StatusOK, "HTTP/2")
	})
}

// manyShortHeaders fit within the size limit of headers, but cost over 1 MiB once they are parsed.
var manyShortHeaders = func() string {
	var lines strings.Builder
	for i := 0; lines.Len() < 56<<10; i++ {
		fmt.Fprintf(&lines, "%x:\r\n", i)
	}
	return lines.String()
}()

func TestLargeHeadersAndDecodersCostMemory(t *testing.T) {
	const get = "GET /v1/ HTTP/1.1\r\nHost: api.example.com\r\nAuthorization: STAND-IN\r\n\r\n"
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
	for name, c := range map[string]struct {
		request, reply string
		minCost        int64
	}{
		"a reply's large headers":      {get, chunked + manyShortHeaders + "\r\n", 3 << 20},
		"a reply's unfinished headers": {get, chunked + manyShortHeaders, 1 << 20},
		"a decoder":                    {get, chunked + "Content-Encoding: zstd\r\n\r\n", 8 << 20},
		"a refusal that waits for its body": {
			"POST /blocked HTTP/1.1\r\nHost: api.example.com\r\nContent-Length: 9\r\n" + manyShortHeaders + "\r\n", "", 1 << 20,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, inMemory)
				config := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("api.example.com")}}
				f.TLS("api.example.com", config, func(w http.ResponseWriter, _ *http.Request) {
					conn, _, err := http.NewResponseController(w).Hijack()
					assert.NoError(t, err)
					defer conn.Close()
					_, _ = io.WriteString(conn, c.reply)
					_, _ = io.Copy(io.Discard, conn)
				})
				s := f.newCredentialSandbox(f.search)
				s.connectTLS("api.example.com").send(strings.Replace(c.request, "STAND-IN", s.standIn(), 1))
				synctest.Wait()
				if used := f.filter.MemoryOf(s.Rules)(); used < c.minCost {
					t.Errorf("the request counts as %d bytes, want at least %d", used, c.minCost)
				}
			})
		})
	}
}

func TestResponseHeadersThatExceedMemoryAreRefused(t *testing.T) {
	for name, memory := range map[string]int64{"while it arrives": 1 << 20, "once it is parsed": 2 << 20} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, withMemory(memory))
			f.TCP("example.com", 80, func(conn *net.TCPConn) {
				_, _ = http.ReadRequest(bufio.NewReader(conn))
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n"+manyShortHeaders+"\r\n")
			})
			f.newSandbox("example.com").doRaw("GET http://example.com/").
				wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "limits.memory")
		})
	}
}

func TestReservedHostIsReportedWhenSessionIsOutOfMemory(t *testing.T) {
	f := newFixture(t, withMemory(32<<10)) // The connection fits, but no request does.
	f.newSandbox().doRaw("GET http://localhost/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
}
