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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func withMemory(size int64) func(*rig, *filter.Config) {
	return func(_ *rig, c *filter.Config) { c.Limits.Memory = size }
}

func streamsOn(w http.ResponseWriter, req *http.Request) {
	flush(w, event)
	<-req.Context().Done()
}

func TestASessionKeepsOnlyItsShareOfMemory(t *testing.T) {
	pad := "X-Pad: " + strings.Repeat("x", 60<<10)
	for name, c := range map[string]struct {
		line    string
		headers []string
		fit     int // at most
	}{
		"open replies":            {"GET http://example.com/", nil, 40},
		"held requests":           {"GET http://held.test/", nil, 50},
		"large heads":             {"GET http://held.test/", []string{pad}, 16},
		"held uploads":            {"POST http://held.test/", []string{"Content-Length: 9"}, 28},
		"intercepted connections": {"CONNECT paths.test:443", nil, 45},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, inMemory, withMemory(4<<20))
				r.HTTP("example.com", streamsOn)
				r.HTTP("calm.test", testnet.Says("calm"))
				s := r.open(time.Minute, nil, "example.com", "calm.test", "GET paths.test/*")
				var wires []*wire
				for range c.fit {
					wires = append(wires, s.dial().send(s.head(c.line, c.headers...)))
					synctest.Wait()
				}
				s.ask(strings.Replace(c.line, "POST", "GET", 1), pad).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "its 4.0 MiB", "limits.memory")
				r.sandbox("calm.test").ask("GET http://calm.test/", pad).want(t, http.StatusOK)

				for _, w := range wires {
					_ = w.Close()
				}
				time.Sleep(2 * time.Minute)
				s.ask("GET http://calm.test/", pad).want(t, http.StatusOK)
			})
		})
	}
}

func TestIdleConnectionsToOriginsMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory, withMemory(1<<20))
		s := r.sandbox("*.example.com")
		w := s.dial()
		for i := range 60 {
			host := strings.Repeat("a", i+1) + ".example.com"
			r.HTTP(host, testnet.Says("hello"))
			w.send(s.head("GET http://"+host+"/")).answer().want(t, http.StatusOK)
		}
	})
}

func TestADownloadThatGetsNoWideWindowGoesOverHTTP1(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory, withMemory(16<<20))
		saysProto := func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Proto) }
		r.HTTPS("example.com", saysProto)
		r.HTTPS("streams.test", streamsOn)
		h2Only := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue("h2.test")}, NextProtos: []string{"h2"}}
		h2Only.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.SupportedProtos[0] != "h2" {
				return nil, http.ErrNotSupported
			}
			return h2Only, nil
		}
		r.TLS("h2.test", h2Only, saysProto)
		s := r.inspected("example.com", "streams.test", "h2.test")

		s.get("https://example.com/").want(t, http.StatusOK, "HTTP/2")
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		for range 12 {
			testnet.Must(s.client(false).Do(s.request(http.MethodGet, "https://streams.test/", nil).WithContext(ctx)))(t)
		}
		s.get("https://example.com/").want(t, http.StatusOK, "HTTP/1.1")
		s.get("https://h2.test/").want(t, http.StatusOK, "HTTP/2")
		read(s.client(false).Do(s.request(http.MethodPost, "https://example.com/", strings.NewReader("a call")))).want(t, http.StatusOK, "HTTP/2")

		hangUp()
		synctest.Wait()
		s.get("https://example.com/").want(t, http.StatusOK, "HTTP/2")
	})
}

func TestHeldUploadsStallNoOtherOnTheirConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.HTTPS("example.com", func(_ http.ResponseWriter, req *http.Request) { _, _ = io.Copy(io.Discard, req.Body) })
		s := r.open(time.Hour, nil, "example.com/allowed")
		client := s.client(false)
		client.Transport.(*http.Transport).DisableKeepAlives = false
		upload := func(path string) answer {
			return read(client.Do(s.request(http.MethodPost, "https://example.com"+path, strings.NewReader(strings.Repeat("x", 2<<20)))))
		}
		upload("/allowed").want(t, http.StatusOK)
		for range 40 {
			go upload("/held")
		}
		synctest.Wait()
		start := time.Now()
		if upload("/allowed").want(t, http.StatusOK); time.Since(start) > 0 { // on this clock, only waiting takes time
			t.Errorf("the upload waited for %s", time.Since(start))
		}
	})
}

// shortLines is a head's worth of them, and takes over 1 MiB once it is parsed.
var shortLines = func() string {
	var lines strings.Builder
	for i := 0; lines.Len() < 56<<10; i++ {
		fmt.Fprintf(&lines, "%x:\r\n", i)
	}
	return lines.String()
}()

func TestWhatARequestBringsAlongCountsToo(t *testing.T) {
	const get = "GET /v1/ HTTP/1.1\r\nHost: api.example.com\r\nAuthorization: STAND-IN\r\n\r\n"
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
	for name, c := range map[string]struct {
		request, reply string
		least          int64
	}{
		"a reply's large head":      {get, chunked + shortLines + "\r\n", 3 << 20},
		"a reply's unfinished head": {get, chunked + shortLines, 1 << 20},
		"a decoder":                 {get, chunked + "Content-Encoding: zstd\r\n\r\n", 8 << 20},
		"a refusal that waits for its body": {
			"POST /blocked HTTP/1.1\r\nHost: api.example.com\r\nContent-Length: 9\r\n" + shortLines + "\r\n", "", 1 << 20,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, inMemory)
				r.TLS("api.example.com", &tls.Config{Certificates: []tls.Certificate{r.CA.Issue("api.example.com")}}, func(w http.ResponseWriter, _ *http.Request) {
					conn, _, err := http.NewResponseController(w).Hijack()
					testnet.Check(t, err)
					defer conn.Close()
					_, _ = io.WriteString(conn, c.reply)
					_, _ = io.Copy(io.Discard, conn)
				})
				s := r.sandboxWith(r.search)
				s.connectTLS("api.example.com").send(strings.Replace(c.request, "STAND-IN", s.standIn(), 1))
				synctest.Wait()
				if used := r.filter.MemoryOf(s.Rules)(); used < c.least {
					t.Errorf("it counts as %d bytes, want at least %d", used, c.least)
				}
			})
		})
	}
}

func TestAReplyThatThereIsNoMemoryForIsRefused(t *testing.T) {
	for name, memory := range map[string]int64{"while it arrives": 1 << 20, "once it is parsed": 2 << 20} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, withMemory(memory))
			r.TCP("example.com", 80, func(conn *net.TCPConn) {
				_, _ = http.ReadRequest(bufio.NewReader(conn))
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n"+shortLines+"\r\n")
			})
			r.sandbox("example.com").ask("GET http://example.com/").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "limits.memory")
		})
	}
}

func TestRefusalsThatWaitForABodyAreBoundedWithoutASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRig(t, inMemory).sandbox()
		begin := func() *wire {
			defer synctest.Wait()
			return s.dial().send("POST http://example.com/ HTTP/1.1\r\nHost: example.com\r\nContent-Length: 9\r\n" + shortLines + "\r\n")
		}
		first := begin()
		for range 35 {
			begin()
		}
		if !first.closedNow() {
			t.Error("the oldest is still open")
		}
	})
}
