package filter_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// roundTrip is the latency of a delayingConn.
const roundTrip = 50 * time.Millisecond

// A delayingConn simulates a distant sandbox, by delaying each write for a whole round trip.
type delayingConn struct {
	net.Conn
	queue chan<- delayedWrite
	ctx   context.Context
}

type delayedWrite struct {
	due  time.Time
	data []byte
}

func newDelayingConn(ctx context.Context, conn net.Conn) net.Conn {
	queue := make(chan delayedWrite, 1<<12)
	go func() {
		for {
			select {
			case next := <-queue:
				time.Sleep(time.Until(next.due))
				_, _ = conn.Write(next.data)
			case <-ctx.Done():
				return
			}
		}
	}()
	return delayingConn{conn, queue, ctx}
}

func (c delayingConn) Write(p []byte) (int, error) {
	select {
	case c.queue <- delayedWrite{time.Now().Add(roundTrip), bytes.Clone(p)}:
	case <-c.ctx.Done():
	}
	return len(p), nil
}

// newSingleConnPoster returns a function that sends POSTs, all over one HTTP/2 connection. edit may
// change the client's transport.
func (s *sandbox) newSingleConnPoster(edit func(*http.Transport)) func(url, body string, headers ...string) response {
	client := s.newClient()
	client.Timeout = time.Hour
	enableKeepAlive(client)
	edit(transportOf(client))
	return func(url, body string, headers ...string) response {
		return readResponse(client.Do(s.newRequest(http.MethodPost, url, strings.NewReader(body), headers...)))
	}
}

func TestLargeModelRequestNeedsOneRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.HTTPS(anthropicHost, discardBody)
		s := f.newCredentialSandbox(f.claude)
		post := s.newSingleConnPoster(func(transport *http.Transport) {
			transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := f.DialListener(ctx, network, address)
				return newDelayingConn(t.Context(), conn), err
			}
		})
		key := "X-Api-Key: " + s.standIn()
		post(messagesURL, "{}", key).wantStatus(t, http.StatusOK)
		start := time.Now()
		post(messagesURL, `{"system":"`+strings.Repeat("x", 1<<20)+`"}`, key).wantStatus(t, http.StatusOK)
		wantElapsedAtMost(t, "1 MiB", start, roundTrip+time.Millisecond)
		time.Sleep(time.Second) // The delayed writes must finish before the test ends.
	})
}

func TestBufferedUploadsCostMemoryUntilForwarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.HTTPS("example.com", discardBody)
		s := f.newHoldingSandbox("example.com/allowed")
		post := s.newSingleConnPoster(func(*http.Transport) {})
		used := f.filter.MemoryOf(s.Rules)
		post("https://example.com/allowed", "").wantStatus(t, http.StatusOK)
		synctest.Wait()
		idle := used()
		done := make(chan response)
		for range 5 {
			go func() { done <- post("https://example.com/held", strings.Repeat("x", 3<<20)) }()
		}
		synctest.Wait()
		if (used()-idle)>>20 != 10 {
			t.Errorf("five held uploads count as %d bytes, want their windows of 2 MiB", used()-idle)
		}
		s.addRules("example.com/held")
		for range 5 {
			(<-done).wantStatus(t, http.StatusOK)
		}
		synctest.Wait()
		if used()-idle > 1<<20 {
			t.Errorf("%d bytes still count after the uploads", used()-idle)
		}
	})
}

func TestHeldUploadsDoNotStallOtherStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.HTTPS("example.com", discardBody)
		s := f.newHoldingSandbox("example.com/allowed")
		client := s.newClient()
		enableKeepAlive(client)
		upload := func(path string) response {
			body := strings.NewReader(strings.Repeat("x", 2<<20))
			return readResponse(client.Do(s.newRequest(http.MethodPost, "https://example.com"+path, body)))
		}
		upload("/allowed").wantStatus(t, http.StatusOK)
		for range 40 {
			go upload("/held")
		}
		synctest.Wait()
		start := time.Now()
		upload("/allowed").wantStatus(t, http.StatusOK)
		wantElapsedAtMost(t, "the allowed upload", start, 0)
	})
}

func TestHeldUploadsThatFillMemoryAreRefusedToMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory, withMemory(16<<20))
		f.HTTPS("example.com", discardBody)
		s := f.newHoldingSandbox("example.com/allowed")
		var transport *http.Transport
		post := s.newSingleConnPoster(func(tr *http.Transport) { transport = tr })
		body := strings.Repeat("x", 3<<20)
		post("https://example.com/allowed", "").wantStatus(t, http.StatusOK)
		// All headers are sent first, because a request that starts after a refusal gets a new
		// connection.
		done := make(chan response, 11)
		gate, gateWriter := io.Pipe()
		for range 10 {
			req := s.newRequest(http.MethodPost, "https://example.com/held", io.MultiReader(gate, strings.NewReader(body)))
			go func() { done <- readResponse(transport.RoundTrip(req)) }()
		}
		synctest.Wait()
		assert.NoError(t, gateWriter.Close())
		synctest.Wait()
		if used := f.filter.MemoryOf(s.Rules)(); used > 12<<20 {
			t.Errorf("the held uploads take %d bytes, want a quarter of the memory left", used)
		}
		start := time.Now()
		post("https://example.com/allowed", body).wantStatus(t, http.StatusOK)
		wantElapsedAtMost(t, "the allowed upload", start, 100*time.Millisecond)
		(<-done).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "wait for a decision", "limits.memory")
		if len(s.Rules.Pending()) != 1 || len(done) > 7 {
			t.Errorf("%d of 10 were refused, want some to be held still", len(done)+1)
		}
	})
}

func TestAllowedUploadsThatFillMemoryAreSlowedNotCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory, withMemory(8<<20))
		f.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(10 * time.Second)
			discardBody(w, req)
		})
		s := f.newInspectingSandbox("example.com")
		post := s.newSingleConnPoster(func(*http.Transport) {})
		done := make(chan response)
		post("https://example.com/", "").wantStatus(t, http.StatusOK)
		for range 6 {
			go func() { done <- post("https://example.com/", strings.Repeat("x", 4<<20)) }()
		}
		for range 6 {
			(<-done).wantStatus(t, http.StatusOK)
		}
	})
}

func TestManyUploadsOfUnknownLengthFitInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, inMemory)
		f.HTTPS("example.com", endlessStream)
		s := f.newInspectingSandbox("example.com")
		client := s.newClient()
		enableKeepAlive(client)
		for range 200 {
			body, sender := io.Pipe()
			t.Cleanup(func() { _ = sender.Close() })
			res := assert.Must(client.Do(s.newRequest(http.MethodPost, "https://example.com/", body)))(t)
			if res.StatusCode != http.StatusOK {
				t.Fatalf("got %s", res.Status)
			}
		}
	})
}

func TestOnlyBackloggedUploadGetsLargeBuffer(t *testing.T) {
	for size, want := range map[int]int64{200 << 10: 0, 3 << 19: 2 << 20} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, inMemory)
			f.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) {
				discardBody(w, req)
				time.Sleep(time.Minute)
			})
			s := f.newHoldingSandbox("example.com/allowed")
			client := s.newClient()
			done := make(chan response)
			client.Timeout = time.Hour
			body := io.MultiReader(strings.NewReader(strings.Repeat("x", size))) // MultiReader hides the length.
			go func() {
				done <- readResponse(client.Do(s.newRequest(http.MethodPost, "https://example.com/held", body)))
			}()
			synctest.Wait()
			s.addRules("example.com/held")
			time.Sleep(time.Second)
			const replyWindow = 4 << 20
			if buffer := f.filter.MemoryOf(s.Rules)() - replyWindow; buffer>>20 != want>>20 {
				t.Errorf("an upload of %d bytes takes %d, want about %d", size, buffer, want)
			}
			(<-done).wantStatus(t, http.StatusOK)
		})
	}
}
