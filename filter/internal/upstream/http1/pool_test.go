package http1_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestConnectionIsReused(t *testing.T) {
	forEachScheme(t, func(t *testing.T, f *fixture) {
		conn := f.completeOneRequest()
		for _, response := range []string{
			okResponse("again"),
			"HTTP/1.1 103 Early Hints\r\n\r\n" + okResponse("again"),
			"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nagain\r\n0\r\nTrailing: yes\r\n\r\n",
			okResponse("again" + strings.Repeat("x", 1<<20)),
		} {
			result := f.send(http.MethodGet, nil)
			conn.respond(t, response)
			assert.Contains(t, result(), "again")
		}
		result := f.send(http.MethodPost, strings.NewReader("a body"))
		conn.respond(t, okResponse("posted"))
		assert.Contains(t, result(), "posted")
	})
}

func TestConnectionIsNotReusedAfterCloseOrStrayBytes(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"closed":                   func(f *fixture) { _ = f.completeOneRequest().Close() },
		"bytes after the response": func(f *fixture) { f.completeOneRequest(okResponse("stray")) },
		"bytes while idle":         func(f *fixture) { _, _ = io.WriteString(f.completeOneRequest(), okResponse("stray")) },
	} {
		t.Run(name, func(t *testing.T) {
			forEachScheme(t, func(t *testing.T, f *fixture) {
				prepare(f)
				assert.Eventually(t, "the connection to be closed", f.allClosed)
				result := f.send(http.MethodPost, strings.NewReader("a body"))
				f.accept().respond(t, okResponse("second"))
				assert.Contains(t, result(), "second")
			})
		})
	}
}

func TestOnlySafeRequestsAreRetried(t *testing.T) {
	forEachScheme(t, func(t *testing.T, f *fixture) {
		// A GET is retried if a reused connection closes without a response.
		conn := f.completeOneRequest()
		result := f.send(http.MethodGet, nil)
		conn.respondAndClose(t)
		conn = f.accept()
		conn.respond(t, okResponse("retried"))
		assert.Contains(t, result(), "retried")

		// A DELETE is not retried.
		result = f.send(http.MethodDelete, nil)
		conn.respondAndClose(t)
		assert.Contains(t, result(), errorPrefix)

		// A GET is not retried once its response has begun.
		conn = f.completeOneRequest()
		result = f.send(http.MethodGet, nil)
		conn.respondAndClose(t, "HTTP/1.1 2")
		assert.Contains(t, result(), errorPrefix)

		// A GET is not retried if its connection was new.
		result = f.send(http.MethodGet, nil)
		f.accept().respondAndClose(t)
		assert.Contains(t, result(), errorPrefix)
	})
}

func TestUnusableConnectionIsNotPooled(t *testing.T) {
	forEachScheme(t, func(t *testing.T, f *fixture) {
		for response, want := range map[string]string{
			"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 3\r\n\r\nbye": "bye",
			"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n":    errorPrefix,
			"HTTP/1.1 101 Switching Protocols\r\n\r\n":                             "",
			"HTTP/1.1 200 OK\r\nLong: " + strings.Repeat("x", 8<<10):               "exceeded",
		} {
			result := f.send(http.MethodGet, nil)
			f.accept().respond(t, response)
			assert.Contains(t, result(), want)
			assert.Eventually(t, fmt.Sprintf("the connection to be closed after %.60q", response), f.allClosed)
		}

		// After a response to an unfinished upload, the next request needs a new connection.
		body, upload := io.Pipe()
		defer upload.Close()
		result := f.send(http.MethodPost, body)
		conn := f.accept()
		conn.readHeaders(t)
		assert.Must(io.WriteString(conn, okResponse("early")))(t)
		assert.Contains(t, result(), "early")
		f.completeOneRequest()
	})
}

func TestIdleConnectionsAreLimitedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := testnet.New(t)
		network.InMemory()
		f := newFixture(t, network, "http")
		var results []func() string
		var conns []*originConn
		for range 3 {
			results = append(results, f.send(http.MethodGet, nil))
			conns = append(conns, f.accept())
		}
		// The connections become idle at 0, 10 and 20 seconds. The pool keeps the last two, for
		// one minute each.
		start := time.Now()
		for i, conn := range conns {
			conn.respond(t, okResponse("hello"))
			results[i]()
			time.Sleep(10 * time.Second)
		}
		for _, step := range []struct {
			at       time.Duration
			wantOpen int64
		}{{69 * time.Second, 2}, {71 * time.Second, 1}, {81 * time.Second, 0}} {
			time.Sleep(time.Until(start.Add(step.at)))
			if open := f.openConns.Load(); open != step.wantOpen {
				t.Fatalf("after %s, %d connections are open, want %d", step.at, open, step.wantOpen)
			}
		}
	})
}

func TestValidateRejectsRequestSplitting(t *testing.T) {
	for _, corrupt := range []func(*http.Request){
		func(req *http.Request) { req.Method = "GET / HTTP/1.1\r\nX:" },
		func(req *http.Request) { req.Header["A b"] = []string{"c"} },
		func(req *http.Request) { req.Header.Set("A", "b\x00") },
		func(req *http.Request) { req.Trailer = http.Header{"A\r\n": nil} },
	} {
		req := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://a.test/", nil))(t)
		corrupt(req)
		assert.ErrorContains(t, http1.Validate(req), "not valid")
	}
}

func TestIdleConnectionIsClosedWhenOriginCloses(t *testing.T) {
	f := newFixture(t, testnet.New(t), "https")
	assert.NoError(t, f.completeOneRequest().Close())
	assert.Eventually(t, "the connection to be closed", f.allClosed)
}

func TestStrayBytesCloseConnectionAndAreNotLogged(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	for _, response := range []string{
		okResponse("first"),
		okResponse("first\r\n\r\n" + strings.Repeat("x", 10<<10)),
		"HTTP/1.1 204 No Content\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n0\r\n\r\n",
	} {
		// The response's last bytes come in a second write, along with the stray ones.
		for delayed := range 5 {
			f := newFixture(t, testnet.New(t), "https")
			result := f.send(http.MethodGet, nil)
			split := len(response) - delayed
			f.accept().respond(t, response[:split], response[split:]+"stray")
			if got := result(); strings.Contains(got, errorPrefix) || strings.Contains(got, "stray") {
				t.Errorf("got %.60q for %.60q", got, response)
			}
			assert.Eventually(t, "the connection to be closed", f.allClosed)
		}
	}
	if logged.Len() > 0 {
		t.Errorf("the standard logger got %s", &logged)
	}
}

func TestBrokenConnectionIsReportedWhileBodyIsBlocked(t *testing.T) {
	forEachScheme(t, func(t *testing.T, f *fixture) {
		body, upload := io.Pipe()
		defer upload.Close()
		result := f.send(http.MethodPost, body)
		conn := f.accept()
		conn.readHeaders(t)
		assert.NoError(t, conn.Close())
		assert.Contains(t, result(), errorPrefix)
	})
}

func TestResponseSurvivesFailedUpload(t *testing.T) {
	forEachScheme(t, func(t *testing.T, f *fixture) {
		for range 20 {
			result := f.send(http.MethodPost, rand.Reader)
			conn := f.accept()
			conn.readHeaders(t)
			assert.Must(io.WriteString(conn, okResponse("too large")))(t)
			_ = conn.Close() // The unread body makes this a reset.
			assert.Contains(t, result(), "too large")
		}
	})
}

// TestMain's leak check fails if the goroutine that writes the body outlives the connection.
func TestUploadStopsWhenUpgradedConnectionIsClosed(t *testing.T) {
	forEachScheme(t, func(t *testing.T, f *fixture) {
		result := f.send(http.MethodPost, rand.Reader)
		conn := f.accept()
		conn.readHeaders(t)
		assert.Must(io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n"))(t)
		_ = conn.Close()
		result()
	})
}
