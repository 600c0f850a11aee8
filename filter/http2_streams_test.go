package filter_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// These tests check that the filter matches each HTTP/2 stream with its own request. It follows the
// frames for that, in internal/httpserver/streams.go.

var expectContinue = hpack.HeaderField{Name: "expect", Value: "100-continue"}

// headerFramings has the ways in which a client may put a header block into frames.
var headerFramings = map[string]func(conn *h2Conn, stream uint32, block []byte){
	"one frame": func(conn *h2Conn, stream uint32, block []byte) {
		conn.sendHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block, EndHeaders: true})
	},
	"padded": func(conn *h2Conn, stream uint32, block []byte) {
		conn.sendHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block, EndHeaders: true, PadLength: 7})
	},
	"with priority": func(conn *h2Conn, stream uint32, block []byte) {
		priority := http2.PriorityParam{Exclusive: true, Weight: 200}
		conn.sendHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block, EndHeaders: true, Priority: priority})
	},
	"a CONTINUATION frame for each byte": func(conn *h2Conn, stream uint32, block []byte) {
		conn.sendHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block[:1]})
		sendContinuations(conn, stream, block[1:])
	},
	// Padding that was taken for part of the block would end up in the middle of a field here.
	"padded, with priority, and continued": func(conn *h2Conn, stream uint32, block []byte) {
		priority := http2.PriorityParam{Weight: 200}
		conn.sendHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block[:5], PadLength: 7, Priority: priority})
		sendContinuations(conn, stream, block[5:])
	},
}

// sendContinuations ends a header block, with one CONTINUATION frame for each byte of rest.
func sendContinuations(conn *h2Conn, stream uint32, rest []byte) {
	for i := range rest {
		assert.NoError(conn.t, conn.framer.WriteContinuation(stream, i == len(rest)-1, rest[i:i+1]))
	}
}

// serveExpectRecorder serves example.com, and returns a function that reports the Expect header of
// each request so far, by its path. The origin speaks only HTTP/1, because net/http's HTTP/2 server
// hides that header from its handler.
func (f *fixture) serveExpectRecorder() (received func() map[string]string) {
	var mu sync.Mutex
	byPath := map[string]string{}
	config := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("example.com")}, NextProtos: []string{"http/1.1"}}
	f.TLS("example.com", config, func(w http.ResponseWriter, req *http.Request) {
		discardBody(w, req)
		mu.Lock()
		defer mu.Unlock()
		byPath[req.URL.Path] = req.Header.Get("Expect")
	})
	return func() map[string]string {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(byPath)
	}
}

func TestHTTP2ExpectHeaderIsForwardedOnlyWithItsOwnRequest(t *testing.T) {
	// HPACK sends the first use of a field as a literal, and later uses as an index into its table.
	fields := []struct {
		field hpack.HeaderField
		want  string
	}{
		{expectContinue, "100-continue"},
		{hpack.HeaderField{Name: "x-expect", Value: "100-continue"}, ""},
		{hpack.HeaderField{Name: "expect", Value: "100-Continue", Sensitive: true}, "100-continue"}, // never indexed
		{hpack.HeaderField{Name: "x-note", Value: "expect"}, ""},
	}
	for name, sendBlock := range headerFramings {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, inMemory)
				received := f.serveExpectRecorder()
				conn := f.newInspectingSandbox("example.com").connectH2("example.com")

				want := map[string]string{}
				conn.sendInOneWrite(func() {
					var uploads []uint32
					for round := range 4 {
						for i, c := range fields {
							path := fmt.Sprintf("/upload/%d/%d", round, i)
							stream := conn.newStream()
							sendBlock(conn, stream, conn.encodeRequest(http.MethodPost, path, c.field))
							uploads = append(uploads, stream)
							want[path] = c.want
						}
						// A request without a body also adds to HPACK's table, and so moves every index.
						path := fmt.Sprint("/download/", round)
						conn.get(path)
						want[path] = ""
					}
					for _, stream := range uploads {
						assert.NoError(t, conn.framer.WriteData(stream, true, []byte("body")))
					}
				})

				f.wantRecords(repeatReason(allowed, len(want))...)
				if diff := cmp.Diff(want, received()); diff != "" {
					t.Errorf("the Expect header at the origin, by path (-want +got):\n%s", diff)
				}
			})
		})
	}
}

// invalidH2Requests send a request that net/http rejects by itself, without calling a handler.
// Each returns the request's stream.
var invalidH2Requests = map[string]func(*h2Conn) uint32{
	"an invalid path":        func(conn *h2Conn) uint32 { return conn.get("/100%") },
	"an invalid header name": func(conn *h2Conn) uint32 { return conn.get("/", hpack.HeaderField{Name: "Upper", Value: "a"}) },
	"a header of HTTP/1":     func(conn *h2Conn) uint32 { return conn.get("/", hpack.HeaderField{Name: "connection", Value: "close"}) },
	"huge headers": func(conn *h2Conn) uint32 {
		large := hpack.HeaderField{Name: "large", Value: strings.Repeat("a", 4000)}
		return conn.get("/", slices.Repeat([]hpack.HeaderField{large}, 40)...) // HPACK encodes each repetition in one byte.
	},
}

func TestHTTP2RequestRejectedByServerIsRecorded(t *testing.T) {
	for name, send := range invalidH2Requests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, inMemory)
				s := f.newInspectingSandbox()
				s.Rules.SetLimits(time.Hour, 0)
				conn := s.connectH2("example.com")
				go func() { _, _ = io.Copy(io.Discard, conn.reader) }()
				held := conn.get("/given-up")
				synctest.Wait()
				assert.NoError(t, conn.framer.WriteRSTStream(held, http2.ErrCodeCancel))
				send(conn)
				time.Sleep(2 * time.Second)
				got := f.wantRecords(filter.NotAllowed, filter.Malformed)[1]
				if got.Host != "example.com" || got.Outcome != filter.Refused {
					t.Errorf("recorded %+v", got)
				}
				f.AssertNoTraffic()
			})
		})
	}
}

func TestHTTP2RejectionBetweenValidRequestsIsRecordedOnceAndAtOnce(t *testing.T) {
	for name, sendInvalid := range invalidH2Requests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const rounds = 5
				f := newFixture(t, inMemory)
				f.HTTPS("example.com", discardBody)
				conn := f.newSandbox("example.com/allowed").connectH2("example.com")
				conn.sendInOneWrite(func() {
					for range rounds {
						conn.get("/allowed")
						sendInvalid(conn)
						// A reset must neither hide a rejection nor make a valid request look like one.
						invalid := sendInvalid(conn)
						valid := conn.get("/blocked")
						assert.NoError(t, conn.framer.WriteRSTStream(valid, http2.ErrCodeCancel))
						assert.NoError(t, conn.framer.WriteRSTStream(invalid, http2.ErrCodeCancel))
					}
					conn.get("/allowed")
				})

				// The requests run concurrently, so their records are counted and not compared in order.
				want := map[filter.Reason]int{allowed: rounds + 1, filter.Malformed: 2 * rounds, filter.NotAllowed: rounds}
				for _, delay := range []time.Duration{0, time.Minute} {
					time.Sleep(delay)
					synctest.Wait()
					got := map[filter.Reason]int{}
					for _, record := range f.allRecords() {
						if !record.Open {
							got[record.Reason]++
						}
					}
					if !maps.Equal(got, want) {
						t.Errorf("after %s, the complete records have the reasons %v, want %v", delay, got, want)
					}
				}
				if conn.isClosedAfterDrain() {
					t.Error("the filter closed the connection")
				}
			})
		})
	}
}

func TestHTTP2RequestKeepsItsMemoryUntilItsStreamEnds(t *testing.T) {
	// The filter's handler returns at once from a refusal, and leaves its frames to the server.
	// It stays blocked in the write of a forwarded response.
	for _, path := range []string{"/blocked", "/allowed"} {
		t.Run(path[1:], func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const wideWindow = 1 << 16
				f := newFixture(t, inMemory)
				f.HTTPS("example.com", func(w http.ResponseWriter, _ *http.Request) {
					flushHeadersFirst(w)
					_, _ = io.WriteString(w, "hello")
				})
				s := f.newSandbox("example.com/allowed")
				conn := s.connectH2("example.com", zeroWindow)
				settledMemory := func() int64 {
					time.Sleep(time.Second)
					return f.filter.MemoryOf(s.Rules)()
				}

				// The first request makes the connection to the origin, which then stays in the pool.
				assert.NoError(t, conn.framer.WriteWindowUpdate(conn.get(path), wideWindow))
				idle := settledMemory()
				first := conn.get(path)
				cost := settledMemory() - idle
				if cost < 64<<10 {
					t.Fatalf("a request whose response is unread counts as %d bytes", cost)
				}
				wantReserved := func(when string, requests int64) {
					t.Helper()
					if got := settledMemory() - idle; got != requests*cost {
						t.Errorf("%s, %d bytes are reserved, want %d requests of %d bytes", when, got, requests, cost)
					}
				}

				second := conn.get(path)
				conn.get(path) // This stream stays open until the connection is closed.
				wantReserved("with three unread responses", 3)
				assert.NoError(t, conn.framer.WriteWindowUpdate(first, 1))
				wantReserved("after one byte of a response was read", 3)
				assert.NoError(t, conn.framer.WriteWindowUpdate(first, wideWindow))
				wantReserved("after that response was read to its end", 2)
				assert.NoError(t, conn.framer.WriteRSTStream(second, http2.ErrCodeCancel))
				wantReserved("after another stream was reset", 1)

				assert.NoError(t, conn.Close())
				if used := settledMemory(); used >= idle {
					t.Errorf("after the connection was closed, %d bytes are reserved, want less than %d", used, idle)
				}
			})
		})
	}
}

func TestHTTP2RefusalsCostMemoryUntilClientReadsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		s := f.newSandbox("example.com/allowed")
		conn := s.connectH2("example.com", zeroWindow)
		used := f.filter.MemoryOf(s.Rules)
		synctest.Wait()
		idle := used()
		for range 10 {
			conn.get("/blocked")
		}
		synctest.Wait()
		if used()-idle < 10*64<<10 {
			t.Errorf("ten unread refusals count as %d bytes", used()-idle)
		}
		assert.NoError(t, conn.framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 16}))
		synctest.Wait()
		if used() != idle {
			t.Errorf("ten refusals that were read count as %d bytes", used()-idle)
		}
	})
}

func TestHTTP2ExpectHeaderIsForwardedAfterLongHeaderValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		received := f.serveExpectRecorder()
		s := f.newInspectingSandbox("example.com")
		client := s.newClient()
		enableKeepAlive(client)
		readResponse(client.Do(s.newRequest(http.MethodGet, "https://example.com/", nil, "Cookie: "+strings.Repeat("{", 60<<10))))
		readResponse(client.Do(s.newRequest(http.MethodPut, "https://example.com/put", strings.NewReader("x"), "Expect: 100-continue")))
		if got := received()["/put"]; got != "100-continue" {
			t.Errorf("the origin got Expect: %q", got)
		}
	})
}
