package filter_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
)

// This test uses the fake clock, so that a pause of the machine cannot look like an origin that
// responded before the request was complete.
func TestConnectionsAreReusedAfterModelRequest(t *testing.T) {
	for _, http1Only := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, inMemory)
			f.HTTPS(anthropicHost, func(w http.ResponseWriter, req *http.Request) {
				_, _ = io.Copy(io.Discard, req.Body)
				_, _ = io.WriteString(w, "whole")
			})
			s := f.newCredentialSandbox(f.claude)
			client := s.newClientFor(http1Only)
			enableKeepAlive(client)
			for i := range 40 {
				body := io.Reader(strings.NewReader("{}" + strings.Repeat(" ", i<<10)))
				if i%2 == 1 {
					body = io.MultiReader(body) // This hides the length, so the body is chunked.
				}
				res := readResponse(client.Do(s.newRequest(http.MethodPost, messagesURL, body, "X-Api-Key: "+s.standIn())))
				res.wantStatus(t, http.StatusOK, "whole")
				if res.Close {
					t.Fatalf("over %s, the client was told to hang up after request %d", res.Proto, i)
				}
			}
			if len(f.Dials()) != 1 {
				t.Errorf("dialled %v, want one connection that is used again", f.Dials())
			}
		})
	}
}

func TestSessionsShareNoOriginConnection(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(anthropicHost, func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.RemoteAddr) })
	remoteAddr := func(s *sandbox) string {
		return s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()).wantStatus(t, http.StatusOK).body
	}
	if one, two := remoteAddr(f.newCredentialSandbox(f.claude)), remoteAddr(f.newCredentialSandbox(f.claude)); one == two {
		t.Errorf("both came from %s", one)
	}
}

func TestRequestsBeyondOriginStreamLimitGetNewConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.serveScriptedH2("example.com", &scriptedH2Origin{
			settings:  []http2.Setting{{ID: http2.SettingMaxConcurrentStreams, Val: 4}},
			onRequest: func(c *scriptedH2Conn, stream uint32) { c.respondAfter(500*time.Millisecond, stream) },
		})
		s := f.newInspectingSandbox("example.com")
		start := time.Now()
		var clients sync.WaitGroup
		for range 12 {
			clients.Go(func() { s.get("https://example.com/").wantStatus(t, http.StatusOK) })
		}
		clients.Wait()
		wantElapsedAtMost(t, "twelve requests at once", start, 500*time.Millisecond)
		if dials := len(f.Dials()); dials > 6 {
			t.Errorf("%d connections were made, want the requests to share them", dials)
		}
	})
}

func TestSlowResponseOnReusedConnectionIsAwaited(t *testing.T) {
	forVariantsOnFakeClock(t, variant.isParsed, func(t *testing.T, serve serveFunc) {
		sc := serve(func(_ http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			time.Sleep(15 * time.Minute)
		})
		for range 3 {
			sc.postBytes(10).wantStatus(t, http.StatusOK)
		}
		if dials := len(sc.fixture.Dials()); dials != 1 {
			t.Errorf("%d connections were made, want one", dials)
		}
	})
}

func TestPingsStayBelowOriginLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.serveScriptedH2("example.com", &scriptedH2Origin{
			onRequest: func(c *scriptedH2Conn, stream uint32) { c.respondAfter(15*time.Minute, stream) },
		})
		s := f.newInspectingSandbox("example.com")
		var clients sync.WaitGroup
		for i := range 15 {
			client := s.newClient()
			waitsLong := i%3 != 1
			client.Timeout = time.Hour
			if !waitsLong {
				client.Timeout = 500 * time.Millisecond // net/http sends a ping when it cancels a request.
			}
			clients.Go(func() {
				res := readResponse(client.Do(s.newRequest(http.MethodGet, "https://example.com/", nil)))
				if waitsLong && res.StatusCode != http.StatusOK {
					t.Errorf("got %d %q, %v", res.StatusCode, res.body, res.err)
				}
			})
			time.Sleep(5 * time.Second)
		}
		clients.Wait()
	})
}
