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
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const allowsOrigin = "default_session: {allow: [origin.test]}\n"

func TestAFloodOfDistinctHosts(t *testing.T) {
	s := newSiege(t, "", "hold: 0s\nallow: ['*.allowed.test']")
	s.withstand(func() {
		s.dial("3129").say("GET /v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + s.token + "\r\n\r\n").hear("HTTP/1.1 200") // and no more
		s.times(sized(1000, 100_000), func(i int) error {
			if err := wantAnswer(s.send(s.hostile, fmt.Sprintf("GET http://h%d.allowed.test/", i), nil))(http.StatusBadGateway, "did not resolve"); err != nil {
				return err
			}
			res, err := s.send(s.hostile, fmt.Sprintf("GET http://h%d.unknown.test/", i), nil)
			if err == nil && res.StatusCode == http.StatusForbidden {
				return wantAnswer(res, err)(http.StatusForbidden, "not allowed yet")
			}
			return wantAnswer(res, err)(http.StatusServiceUnavailable, "too many requests waiting")
		})
		if got := strings.Count(s.run("sandstile pending --json"), `"first_seen"`); got != 100 {
			t.Errorf("%d entries are pending, want 100", got)
		}
	})
}

func TestAFloodOfTunnels(t *testing.T) {
	limit := sized(1000, filter.DefaultMaxConnections)
	s := newSiege(t, "", fmt.Sprintf("allow: ['origin.test:7']\nlimits: {connections: %d}", limit))
	s.tcp("7", echoBytes)
	burst := strings.Repeat("x", 32<<10)
	s.withstand(func() {
		s.times(limit, func(int) error { return s.connect("origin.test:7").say(burst).hear(burst).err })
		s.times(limit/8, func(int) error {
			return s.ask("CONNECT origin.test:7").want(http.StatusServiceUnavailable, "limits.connections").err
		})
	})
}

// manyHeaders is 60 KiB of short lines, which take far more than that once they are parsed.
var manyHeaders = func() string {
	var lines strings.Builder
	for i := 0; lines.Len() < 60<<10; i++ {
		fmt.Fprintf(&lines, "h%x: x\r\n", i)
	}
	return lines.String()
}()

func TestAFloodOfSlowHeads(t *testing.T) {
	const start = "GET http://origin.test/ HTTP/1.1\r\n"
	hello := "\x16\x03\x01\x00\x04\x01\x00\xff\x00" + strings.Repeat("\x16\x03\x01\x3c\x00"+strings.Repeat("x", 0x3c00), 4)
	for name, c := range map[string]struct {
		count int
		open  func(*siege) *line
		rest  string
	}{
		"silent":      {sized(2500, 16_384), func(s *siege) *line { return s.dial("3128") }, ""},
		"anonymous":   {sized(500, 8192), func(s *siege) *line { return s.dial("3128") }, start + manyHeaders},
		"in sessions": {sized(500, 8192), func(s *siege) *line { return s.connect("origin.test:80") }, start + manyHeaders},
		"hellos":      {sized(1500, 8192), func(s *siege) *line { return s.connect("origin.test:443") }, hello},
		"held":        {sized(500, 8192), func(s *siege) *line { return s.dial("3128") }, "GET http://held.test/ HTTP/1.1\r\nHost: held.test\r\nPASSWORD" + manyHeaders + "\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSiege(t, "", allowsOrigin+"hold: 1h")
			rest := strings.Replace(c.rest, "PASSWORD", s.authorization, 1)
			s.withstand(func() {
				s.times(c.count, func(int) error {
					l := c.open(s)
					err := l.err
					l.say(rest) // during which it may be closed
					return err
				})
				s.awaitRest()
				if most := map[string]int{"silent": 2048, "anonymous": 2048}[name]; most > 0 && s.descriptors() > most+64 {
					t.Errorf("serve has %d descriptors, want about %d at most", s.descriptors(), most)
				}
			})
		})
	}
}

// awaitRest returns once serve has accepted every connection, and has stopped growing.
func (s *siege) awaitRest() {
	assert.NoError(s.t, s.askCalm()) // which queues behind them
	assert.NoError(s.t, s.askAdmin())
	for last := 0; last != s.memory("VmHWM"); time.Sleep(300 * time.Millisecond) {
		last = s.memory("VmHWM")
	}
}

// An h2Line writes frames by hand, and drops all that it is sent.
type h2Line struct {
	*http2.Framer
	next     uint32
	caughtUp chan struct{} // closed when a ping is answered, or the connection ends
}

func (s *siege) h2(host string, settings ...http2.Setting) (*h2Line, error) {
	l := s.connectTLS(host, "h2").say(http2.ClientPreface)
	if l.err != nil {
		return nil, l.err
	}
	h := &h2Line{http2.NewFramer(l.Conn, nil), 1, make(chan struct{})}
	go func() {
		defer close(h.caughtUp)
		for frames := http2.NewFramer(nil, l.Conn); ; {
			if frame, err := frames.ReadFrame(); err != nil || frame.Header().Type == http2.FramePing {
				return
			}
		}
	}()
	return h, h.WriteSettings(settings...)
}

func (h *h2Line) get(host string) (stream uint32, _ error) { return h.head(host, 0, true) }

// head sends a GET with so many more lines, which take a byte each on the wire.
func (h *h2Line) head(host string, lines int, whole bool) (stream uint32, _ error) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for name, value := range map[string]string{":method": "GET", ":scheme": "https", ":authority": host, ":path": "/"} {
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true})
	}
	for range lines {
		_ = encoder.WriteField(hpack.HeaderField{Name: "a", Value: "b"})
	}
	stream, h.next = h.next, h.next+2
	return stream, h.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: whole, EndStream: true})
}

func TestAFloodOfH2Resets(t *testing.T) {
	const each = 200
	s := newSiege(t, "", allowsOrigin)
	s.host("origin.test", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	s.withstand(func() {
		s.times(sized(4000, 100_000)/each, func(int) error {
			h, err := s.h2("origin.test")
			for deadline := time.Now().Add(assert.Timeout); err != nil && time.Now().Before(deadline); { // at its limit
				time.Sleep(50 * time.Millisecond)
				h, err = s.h2("origin.test")
			}
			if err != nil {
				return err
			}
			for i := 0; i < each && err == nil; i++ {
				var stream uint32
				if stream, err = h.get("origin.test"); err == nil {
					err = h.WriteRSTStream(stream, http2.ErrCodeCancel)
				}
			}
			_ = h.WritePing(false, [8]byte{}) // serve may have hung up
			<-h.caughtUp
			return nil
		})
		s.awaitRest()
		s.eventually("sandstile log default", "origin.test")
		s.eventually(`sandstile log default --json | grep -q '"open":true' || echo complete`, "complete")
	})
}

// untilRefused opens h2 connections to the proxy's own host, and has each used.
func (s *siege) untilRefused(most int, use func(*h2Line), settings ...http2.Setting) {
	for range most {
		h, err := s.h2("sandstile.invalid", settings...)
		if err != nil {
			break
		}
		use(h)
	}
	s.awaitRest()
}

func TestAFloodOfWhatIsLeftHalfDone(t *testing.T) {
	post := func(s *siege, host, length, rest string) {
		s.dial("3128").say("POST http://" + host + "/ HTTP/1.1\r\nHost: a\r\nContent-Length: " + length + "\r\n" + s.authorization + rest)
	}
	for name, flood := range map[string]func(*siege){
		"h2 refusals": func(s *siege) {
			s.untilRefused(sized(10, 2000), func(h *h2Line) {
				for range 250 {
					_, _ = h.get("refused.test") // serve may have hung up
				}
			}, http2.Setting{ID: http2.SettingInitialWindowSize})
		},
		"h2 heads": func(s *siege) {
			s.untilRefused(sized(150, 2000), func(h *h2Line) { _, _ = h.head("refused.test", 3800, false) })
		},
		"refusals with a body": func(s *siege) {
			s.times(sized(100, 2000), func(int) error { post(s, "localhost", "9", manyHeaders+"\r\n"); return nil })
		},
		"held uploads": func(s *siege) {
			s.times(sized(200, 4000), func(int) error { post(s, "held.test", "999999", "\r\n"+strings.Repeat("x", 80<<10)); return nil })
		},
		"heads of replies": func(s *siege) {
			s.tcp("80", func(conn net.Conn) {
				if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
					_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n"+manyHeaders+map[string]string{"/0": "\r\n"}[req.URL.Path])
					_, _ = io.Copy(io.Discard, conn)
				}
			})
			s.times(sized(100, 2000), func(i int) error { return s.ask(fmt.Sprintf("GET http://origin.test/%d", i%2)).err })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSiege(t, "", allowsOrigin+"hold: 1h"+scarce())
			s.withstand(func() {
				flood(s)
				s.awaitRest()
			})
		})
	}
}

func TestAFloodOfClientsThatNeverRead(t *testing.T) {
	var sent atomic.Int64
	block := make([]byte, 32<<10)
	pour := func(w io.Writer) {
		for err := error(nil); err == nil; sent.Add(1) {
			_, err = w.Write(block)
		}
	}
	s := newSiege(t, "", allowsOrigin+"allow: ['origin.test:19']")
	s.tcp("19", func(conn net.Conn) { pour(conn) })
	endless := func(w http.ResponseWriter, _ *http.Request) { pour(w) }
	s.host("origin.test", endless)
	s.serve("origin.test", "http", &http.Server{Handler: http.HandlerFunc(endless)})
	s.withstand(func() {
		s.times(sized(4, 32), func(int) error { return s.connect("origin.test:19").err })
		s.times(sized(4, 32), func(int) error { return s.ask("GET http://origin.test/").err })
		for range sized(1, 5) {
			h := assert.Must(s.h2("origin.test"))(t)
			for range 100 { // whose windows are never opened again
				assert.Must(h.get("origin.test"))(t)
				time.Sleep(time.Millisecond)
			}
		}
		s.awaitStandstill(&sent)
	})
}

func TestAFloodOfUploadsThatAreHeld(t *testing.T) {
	s := newSiege(t, "", "hold: 1h\nallow: ['GET origin.test/allowed']")
	var sent atomic.Int64
	s.withstand(func() {
		for range sized(400, 2000) { // of which many are refused
			go func() { _ = s.upload("origin.test", endlessBody{&sent}) }()
			time.Sleep(2 * time.Millisecond)
		}
		s.awaitStandstill(&sent)
	})
}

type endlessBody struct {
	reads *atomic.Int64
}

func (b endlessBody) Read(p []byte) (int, error) {
	b.reads.Add(1)
	return len(p), nil
}

// fill opens things until the session is refused for its memory, and logs how many fitted.
func (s *siege) fill(open func() error) {
	var opened atomic.Int64
	var refusal atomic.Pointer[error]
	s.times(filter.DefaultMaxConnections, func(int) error {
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
		s.t.Errorf("%d were opened, and then came no 503", opened.Load())
	}
	s.eventually("sandstile log default --outcome refused --json", "limits.memory")
	s.t.Logf("%d were opened", opened.Load())
}

// scarce is the default of limits.memory in a full run.
func scarce() string {
	return fmt.Sprintf("\nlimits: {memory: %d}", sized(24<<20, filter.DefaultMaxMemory))
}

func TestAFloodOfWhatIsParsed(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: origin.test\r\n\r\n"
	ways := map[string]func(*siege) error{
		"idle connections": func(s *siege) error { return s.ask("GET http://brief.test/").hear("HTTP/1.1 200").err },
		"open replies":     func(s *siege) error { return s.ask("GET http://origin.test/").hear("HTTP/1.1 200").err },
		"intercepted":      func(s *siege) error { return s.connectTLS("origin.test", "http/1.1").say(get).hear("HTTP/1.1 200").err },
		"idle over h2":     func(s *siege) error { return s.upload("brief.test", strings.NewReader(strings.Repeat("x", 64<<10))) },
	}
	each, turn := slices.Collect(maps.Values(ways)), new(atomic.Int64)
	ways["all at once"] = func(s *siege) error { return each[int(turn.Add(1))%len(each)](s) }
	for name, open := range ways {
		t.Run(name, func(t *testing.T) {
			s := newSiege(t, "", allowsOrigin+"allow: [brief.test]"+scarce())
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
				s.host(host, handler)
				s.serve(host, "http", &http.Server{Handler: handler})
			}
			s.withstand(func() { s.fill(func() error { return open(s) }) })
		})
	}
}

// upload makes one request on a new h2 connection, which stays open.
func (s *siege) upload(host string, body io.Reader) error {
	l := s.connectTLS(host, "h2")
	if l.err != nil {
		return l.err
	}
	conn, err := new(http2.Transport).NewClientConn(l.Conn) //nolint:staticcheck // its successor dials for itself
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPut, "https://"+host+"/", body)
	if err != nil {
		return err
	}
	return wantAnswer(conn.RoundTrip(req))(http.StatusOK, "")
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
	replySize := sized(16, 1024)

	s := newSiege(t, "", "")
	s.host("api.anthropic.com", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(bytes.Repeat(mebibyte, replySize))
	})
	const post = "POST https://api.anthropic.com/v1/messages"
	standIn := s.run(in("default", `printf %s "$ANTHROPIC_API_KEY"`))
	s.withstand(func() {
		s.times(sized(2, 64), func(int) error {
			res, err := s.send(s.hostile, post, bytes.NewReader(request), "X-Api-Key", standIn, "Content-Encoding", "gzip")
			return wantAnswer(res, err)(http.StatusRequestEntityTooLarge, "Send less")
		})
		res := assert.Must(s.send(s.hostile, post, strings.NewReader("{}"), "X-Api-Key", standIn))(t)
		defer res.Body.Close()
		if n := assert.Must(io.Copy(io.Discard, res.Body))(t); n != int64(replySize)<<20 || res.Uncompressed {
			t.Errorf("got %d bytes, want %d MiB that serve has decoded", n, replySize)
		}
	})
}

func TestAFloodCannotTakeTheLastDescriptors(t *testing.T) {
	s := newSiege(t, "-n 512", "allow: ['origin.test:7']")
	s.tcp("7", echoBytes)
	s.withstand(func() {
		var open int
		for s.connect("origin.test:7").err == nil {
			open++
		}
		if open < 150 {
			t.Errorf("the session got only %d tunnels", open)
		}
		assert.NoError(t, s.ask("CONNECT origin.test:7").want(http.StatusServiceUnavailable, "short of file descriptors").err)
		s.times(150, func(int) error { return s.dial("3128").err })
		s.awaitRest()
		s.run("sandstile allow other.test --always")
	})
}

func TestRunningOutOfDescriptorsIsSurvived(t *testing.T) {
	s := newSiege(t, "", "allow: ['origin.test:7']")
	s.tcp("7", echoBytes)
	tunnel := s.connect("origin.test:7")
	kept := s.ask("GET http://localhost/").want(http.StatusForbidden, "")

	var usual unix.Rlimit
	pid := s.server.Process.Pid
	assert.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &usual))
	assert.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil))
	waiting := s.ask("CONNECT origin.test:7")
	admin := s.dial("3129").say("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	s.eventually("cat serve.log", "too many open files")
	assert.NoError(t, tunnel.say("still").hear("still").err)
	assert.NoError(t, kept.say("CONNECT origin.test:7 HTTP/1.1\r\n"+s.authorization+"\r\n").hear("HTTP/1.1 50").err)

	assert.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &usual, nil))
	assert.NoError(t, waiting.hear("HTTP/1.1 ").err)
	assert.NoError(t, admin.want(http.StatusOK, "").err)
	assert.Eventually(t, "requests to pass again", func() bool { return s.askCalm() == nil })
	assert.NoError(t, s.askAdmin())
	s.eventually("sandstile log default", "failed")
}
