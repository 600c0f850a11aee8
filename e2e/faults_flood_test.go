//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const allowOriginConfig = "default_session: {allow: [origin.test]}\n"

// memoryLimitConfig returns the setting limits.memory: a small one in a short run, so that a flood
// soon reaches it, and the default with -full.
func memoryLimitConfig() string {
	return fmt.Sprintf("\nlimits: {memory: %d}", shortOrFull(24<<20, filter.DefaultMaxMemory))
}

func TestAFloodOfDistinctHosts(t *testing.T) {
	f := newFloodFixture(t, "", "hold: 0s\nallow: ['*.allowed.test']")
	f.runFlood(func() {
		// This subscriber to the event stream never reads an event.
		f.dial("3129").send("GET /v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + f.adminToken + "\r\n\r\n").expect("HTTP/1.1 200")
		f.concurrently(shortOrFull(1000, 100_000), func(i int) error {
			if err := checkResponse(f.request(f.flooding, fmt.Sprintf("GET http://h%d.allowed.test/", i), nil))(http.StatusBadGateway, "did not resolve"); err != nil {
				return err
			}
			res, err := f.request(f.flooding, fmt.Sprintf("GET http://h%d.unknown.test/", i), nil)
			if err == nil && res.StatusCode == http.StatusForbidden {
				return checkResponse(res, err)(http.StatusForbidden, "not allowed yet")
			}
			return checkResponse(res, err)(http.StatusServiceUnavailable, "too many requests waiting")
		})
		if got := strings.Count(f.run("sandstile pending --json"), `"first_seen"`); got != 100 {
			t.Errorf("%d entries are pending, want 100", got)
		}
	})
}

func TestAFloodOfTunnels(t *testing.T) {
	limit := shortOrFull(1000, filter.DefaultMaxConnections)
	f := newFloodFixture(t, "", fmt.Sprintf("allow: ['origin.test:7']\nlimits: {connections: %d}", limit))
	f.serveTCP("7", echoBytes)
	burst := strings.Repeat("x", 32<<10)
	f.runFlood(func() {
		f.concurrently(limit, func(int) error { return f.connect("origin.test:7").send(burst).expect(burst).err })
		f.concurrently(limit/8, func(int) error {
			return f.sendRequest("CONNECT origin.test:7").expectResponse(http.StatusServiceUnavailable, "limits.connections").err
		})
	})
}

func TestAFloodOfSlowHeaders(t *testing.T) {
	const start = "GET http://origin.test/ HTTP/1.1\r\n"
	// These TLS records start a ClientHello of almost 64 KiB, and never finish it.
	hello := "\x16\x03\x01\x00\x04\x01\x00\xff\x00" + strings.Repeat("\x16\x03\x01\x3c\x00"+strings.Repeat("x", 0x3c00), 4)
	for name, test := range map[string]struct {
		count int
		open  func(*floodFixture) *rawConn
		rest  string
	}{
		"silent":      {shortOrFull(2500, 16_384), func(f *floodFixture) *rawConn { return f.dial("3128") }, ""},
		"anonymous":   {shortOrFull(500, 8192), func(f *floodFixture) *rawConn { return f.dial("3128") }, start + manyHeaders},
		"in sessions": {shortOrFull(500, 8192), func(f *floodFixture) *rawConn { return f.connect("origin.test:80") }, start + manyHeaders},
		"hellos":      {shortOrFull(1500, 8192), func(f *floodFixture) *rawConn { return f.connect("origin.test:443") }, hello},
		"held":        {shortOrFull(500, 8192), func(f *floodFixture) *rawConn { return f.dial("3128") }, "GET http://held.test/ HTTP/1.1\r\nHost: held.test\r\nPASSWORD" + manyHeaders + "\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFloodFixture(t, "", allowOriginConfig+"hold: 1h")
			rest := strings.Replace(test.rest, "PASSWORD", f.authorization, 1)
			f.runFlood(func() {
				f.concurrently(test.count, func(int) error {
					c := test.open(f)
					err := c.err
					c.send(rest) // Serve may close the connection during this write.
					return err
				})
				f.waitUntilIdle()
				const maxUnauthenticated = 2048
				unauthenticated := name == "silent" || name == "anonymous"
				if unauthenticated && f.serveDescriptors() > maxUnauthenticated+64 {
					t.Errorf("serve has %d descriptors, want about %d at most", f.serveDescriptors(), maxUnauthenticated)
				}
			})
		})
	}
}

func TestAFloodOfH2Resets(t *testing.T) {
	const streamsPerConn = 200
	f := newFloodFixture(t, "", allowOriginConfig)
	f.serveHTTPS("origin.test", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	f.runFlood(func() {
		f.concurrently(shortOrFull(4000, 100_000)/streamsPerConn, func(int) error {
			h, err := f.connectH2("origin.test")
			for deadline := time.Now().Add(assert.Timeout); err != nil && time.Now().Before(deadline); { // The session may be at its limit.
				time.Sleep(50 * time.Millisecond)
				h, err = f.connectH2("origin.test")
			}
			if err != nil {
				return err
			}
			for i := 0; i < streamsPerConn && err == nil; i++ {
				var stream uint32
				stream, err = h.get("origin.test")
				if err == nil {
					err = h.WriteRSTStream(stream, http2.ErrCodeCancel)
				}
			}
			_ = h.WritePing(false, [8]byte{}) // Serve may have closed the connection.
			<-h.pingAnswered
			return nil
		})
		f.waitUntilIdle()
		f.eventually("sandstile log default", "origin.test")
		f.eventually(`sandstile log default --json | grep -q '"open":true' || echo complete`, "complete")
	})
}

// openH2UntilRefused opens up to limit HTTP/2 connections to the proxy's own host, and calls use for
// each. It stops early when serve refuses one.
func (f *floodFixture) openH2UntilRefused(limit int, use func(*h2Conn), settings ...http2.Setting) {
	for range limit {
		h, err := f.connectH2("sandstile.invalid", settings...)
		if err != nil {
			break
		}
		use(h)
	}
	f.waitUntilIdle()
}

func TestAFloodOfUnfinishedRequests(t *testing.T) {
	post := func(f *floodFixture, host, length, rest string) {
		f.dial("3128").send("POST http://" + host + "/ HTTP/1.1\r\nHost: a\r\nContent-Length: " + length + "\r\n" + f.authorization + rest)
	}
	for name, flood := range map[string]func(*floodFixture){
		"h2 refusals": func(f *floodFixture) {
			f.openH2UntilRefused(shortOrFull(10, 2000), func(h *h2Conn) {
				for range 250 {
					_, _ = h.get("refused.test") // Serve may have closed the connection.
				}
			}, http2.Setting{ID: http2.SettingInitialWindowSize})
		},
		"h2 headers": func(f *floodFixture) {
			f.openH2UntilRefused(shortOrFull(150, 2000), func(h *h2Conn) { _, _ = h.sendHeaders("refused.test", 3800, false) })
		},
		"refusals with a body": func(f *floodFixture) {
			f.concurrently(shortOrFull(100, 2000), func(int) error {
				post(f, "localhost", "9", manyHeaders+"\r\n")
				return nil
			})
		},
		"held uploads": func(f *floodFixture) {
			f.concurrently(shortOrFull(200, 4000), func(int) error {
				post(f, "held.test", "999999", "\r\n"+strings.Repeat("x", 80<<10))
				return nil
			})
		},
		"response headers": func(f *floodFixture) {
			f.serveTCP("80", func(conn net.Conn) {
				if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
					headers := "HTTP/1.1 200 OK\r\n" + manyHeaders
					if req.URL.Path == "/0" { // The other half of the responses never finish their headers.
						headers += "\r\n"
					}
					_, _ = io.WriteString(conn, headers)
					_, _ = io.Copy(io.Discard, conn)
				}
			})
			f.concurrently(shortOrFull(100, 2000), func(i int) error { return f.sendRequest(fmt.Sprintf("GET http://origin.test/%d", i%2)).err })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFloodFixture(t, "", allowOriginConfig+"hold: 1h"+memoryLimitConfig())
			f.runFlood(func() {
				flood(f)
				f.waitUntilIdle()
			})
		})
	}
}

func TestAFloodOfClientsThatNeverRead(t *testing.T) {
	var sent atomic.Int64
	f := newFloodFixture(t, "", allowOriginConfig+"allow: ['origin.test:19']")
	f.serveTCP("19", func(conn net.Conn) { writeUntilError(conn, &sent) })
	endless := func(w http.ResponseWriter, _ *http.Request) { writeUntilError(w, &sent) }
	f.serveHTTPS("origin.test", endless)
	f.serveHost("origin.test", "http", &http.Server{Handler: http.HandlerFunc(endless)})
	f.runFlood(func() {
		f.concurrently(shortOrFull(4, 32), func(int) error { return f.connect("origin.test:19").err })
		f.concurrently(shortOrFull(4, 32), func(int) error { return f.sendRequest("GET http://origin.test/").err })
		for range shortOrFull(1, 5) {
			h := assert.Must(f.connectH2("origin.test"))(t)
			for range 100 { // The client never opens the flow control windows of these streams again.
				assert.Must(h.get("origin.test"))(t)
				time.Sleep(time.Millisecond)
			}
		}
		f.waitUntilStalled(&sent)
	})
}

func TestAFloodOfHeldUploads(t *testing.T) {
	f := newFloodFixture(t, "", "hold: 1h\nallow: ['GET origin.test/allowed']")
	var sent atomic.Int64
	f.runFlood(func() {
		for range shortOrFull(400, 2000) { // Serve refuses many of these.
			go func() { _ = f.upload("origin.test", endlessBody{&sent}) }()
			time.Sleep(2 * time.Millisecond)
		}
		f.waitUntilStalled(&sent)
	})
}

// An endlessBody is a request body that never ends, and counts how often it is read.
type endlessBody struct {
	reads *atomic.Int64
}

func (b endlessBody) Read(p []byte) (int, error) {
	b.reads.Add(1)
	return len(p), nil
}

// openUntilMemoryLimit calls open until serve refuses the session because of limits.memory, and logs
// how many calls succeeded.
func (f *floodFixture) openUntilMemoryLimit(open func() error) {
	var opened atomic.Int64
	var refusal atomic.Pointer[error]
	f.concurrently(filter.DefaultMaxConnections, func(int) error {
		if refusal.Load() != nil {
			return nil
		}
		if err := open(); err != nil {
			refusal.Store(&err)
		} else {
			opened.Add(1)
		}
		return nil
	})
	if err := refusal.Load(); err == nil || !strings.Contains((*err).Error(), "503") {
		f.t.Errorf("%d were opened, and no 503 followed", opened.Load())
	}
	f.eventually("sandstile log default --outcome refused --json", "limits.memory")
	f.t.Logf("%d were opened", opened.Load())
}

func TestAFloodOfHTTPConnections(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: origin.test\r\n\r\n"
	kinds := map[string]func(*floodFixture) error{
		"idle connections": func(f *floodFixture) error { return f.sendRequest("GET http://brief.test/").expect("HTTP/1.1 200").err },
		"open replies": func(f *floodFixture) error {
			return f.sendRequest("GET http://origin.test/").expect("HTTP/1.1 200").err
		},
		"intercepted": func(f *floodFixture) error {
			return f.connectTLS("origin.test", "http/1.1").send(get).expect("HTTP/1.1 200").err
		},
		"idle over h2": func(f *floodFixture) error {
			return f.upload("brief.test", strings.NewReader(strings.Repeat("x", 64<<10)))
		},
	}
	openers := slices.Collect(maps.Values(kinds))
	var next atomic.Int64
	kinds["all at once"] = func(f *floodFixture) error { return openers[int(next.Add(1))%len(openers)](f) }
	for name, open := range kinds {
		t.Run(name, func(t *testing.T) {
			f := newFloodFixture(t, "", allowOriginConfig+"allow: [brief.test]"+memoryLimitConfig())
			brief := func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				_, _ = io.WriteString(w, strings.Repeat("x", 32<<10))
			}
			unending := func(w http.ResponseWriter, r *http.Request) {
				brief(w, r)
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			}
			for host, handler := range map[string]http.HandlerFunc{"brief.test": brief, "origin.test": unending} {
				f.serveHTTPS(host, handler)
				f.serveHost(host, "http", &http.Server{Handler: handler})
			}
			f.runFlood(func() { f.openUntilMemoryLimit(func() error { return open(f) }) })
		})
	}
}

// upload sends one PUT request on a new HTTP/2 connection, which stays open.
func (f *floodFixture) upload(host string, body io.Reader) error {
	c := f.connectTLS(host, "h2")
	if c.err != nil {
		return c.err
	}
	conn, err := new(http2.Transport).NewClientConn(c.Conn) //nolint:staticcheck // its replacement cannot use an existing connection
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(f.t.Context(), http.MethodPut, "https://"+host+"/", body)
	if err != nil {
		return err
	}
	return checkResponse(conn.RoundTrip(req))(http.StatusOK, "")
}

func TestAFloodOfCompressionBombs(t *testing.T) {
	gzipped := func(text string) []byte {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		assert.Must(io.WriteString(w, text))(t)
		assert.NoError(t, w.Close())
		return packed.Bytes()
	}
	mebibyte := gzipped(strings.Repeat(" ", 1<<20))
	request := append(gzipped(`{"model":`), bytes.Repeat(mebibyte, 1024)...)
	replySize := shortOrFull(16, 1024)

	f := newFloodFixture(t, "", "")
	f.serveHTTPS("api.anthropic.com", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(bytes.Repeat(mebibyte, replySize))
	})
	standIn := f.sessionVariable("default", "ANTHROPIC_API_KEY")
	f.runFlood(func() {
		f.concurrently(shortOrFull(2, 64), func(int) error {
			res, err := f.request(f.flooding, postMessage, bytes.NewReader(request), "X-Api-Key", standIn, "Content-Encoding", "gzip")
			return checkResponse(res, err)(http.StatusRequestEntityTooLarge, "Send less")
		})
		res := assert.Must(f.request(f.flooding, postMessage, strings.NewReader("{}"), "X-Api-Key", standIn))(t)
		defer res.Body.Close()
		if n := assert.Must(io.Copy(io.Discard, res.Body))(t); n != int64(replySize)<<20 || res.Uncompressed {
			t.Errorf("got %d bytes, want %d MiB that serve has decoded", n, replySize)
		}
	})
}

func TestAFloodCannotUseLastDescriptors(t *testing.T) {
	f := newFloodFixture(t, "-n 512", "allow: ['origin.test:7']")
	f.serveTCP("7", echoBytes)
	f.runFlood(func() {
		// The first refusal is the one to check. A later CONNECT may get a descriptor that the calm
		// session has just freed.
		var open int
		for ; ; open++ {
			res, err := http.ReadResponse(bufio.NewReader(f.sendRequest("CONNECT origin.test:7").Conn), nil)
			if err != nil || res.StatusCode != http.StatusOK {
				assert.NoError(t, checkResponse(res, err)(http.StatusServiceUnavailable, "short of file descriptors"))
				break
			}
		}
		if open < 150 {
			t.Errorf("the session got only %d tunnels", open)
		}
		f.concurrently(150, func(int) error { return f.dial("3128").err })
		f.waitUntilIdle()
		f.run("sandstile allow other.test --always")
	})
}

func TestServeSurvivesRunningOutOfDescriptors(t *testing.T) {
	f := newFloodFixture(t, "", "allow: ['origin.test:7']")
	f.serveTCP("7", echoBytes)
	tunnel := f.connect("origin.test:7")
	keptAlive := f.sendRequest("GET http://localhost/").expectResponse(http.StatusForbidden, "")

	var original unix.Rlimit
	pid := f.serveCmd.Process.Pid
	assert.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &original))
	assert.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: original.Max}, nil))
	waiting := f.sendRequest("CONNECT origin.test:7")
	admin := f.dial("3129").send("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	f.eventually("cat serve.log", "too many open files")
	assert.NoError(t, tunnel.send("still").expect("still").err)
	assert.NoError(t, keptAlive.send("CONNECT origin.test:7 HTTP/1.1\r\n"+f.authorization+"\r\n").expect("HTTP/1.1 50").err)

	assert.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &original, nil))
	assert.NoError(t, waiting.expect("HTTP/1.1 ").err)
	assert.NoError(t, admin.expectResponse(http.StatusOK, "").err)
	assert.Eventually(t, "requests to pass again", func() bool { return f.probeCalmSession() == nil })
	assert.NoError(t, f.probeAdminAPI())
	f.eventually("sandstile log default", "failed")
}
