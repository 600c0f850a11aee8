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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A distantConn delays all that it sends by a round trip.
type distantConn struct {
	net.Conn
	queue chan<- delayed
	open  context.Context
}

type delayed struct {
	due  time.Time
	data []byte
}

func newDistantConn(ctx context.Context, conn net.Conn) net.Conn {
	queue := make(chan delayed, 1<<12)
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
	return distantConn{conn, queue, ctx}
}

const roundTrip = 50 * time.Millisecond

func (c distantConn) Write(p []byte) (int, error) {
	select {
	case c.queue <- delayed{time.Now().Add(roundTrip), bytes.Clone(p)}:
	case <-c.open.Done():
	}
	return len(p), nil
}

func takesBody(_ http.ResponseWriter, req *http.Request) { _, _ = io.Copy(io.Discard, req.Body) }

// onOneConnection returns a function that sends a POST over the sandbox's one h2 connection.
func (s *sandbox) onOneConnection(edit func(*http.Transport)) func(url, body string, headers ...string) answer {
	client := s.client(false)
	transport := client.Transport.(*http.Transport)
	transport.DisableKeepAlives, client.Timeout = false, time.Hour
	edit(transport)
	return func(url, body string, headers ...string) answer {
		return read(client.Do(s.request(http.MethodPost, url, strings.NewReader(body), headers...)))
	}
}

func TestADistantSandboxSendsAModelRequestInOneRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.HTTPS(anthropic, takesBody)
		s := r.sandboxWith(r.claude)
		post := s.onOneConnection(func(transport *http.Transport) {
			transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := r.DialListener(ctx, network, address)
				return newDistantConn(t.Context(), conn), err
			}
		})
		key := "X-Api-Key: " + s.standIn()
		post(messages, "{}", key).want(t, http.StatusOK)
		start := time.Now()
		post(messages, `{"system":"`+strings.Repeat("x", 1<<20)+`"}`, key).want(t, http.StatusOK)
		wantElapsed(t, "1 MiB", start, roundTrip+time.Millisecond)
		time.Sleep(time.Second) // for what is still on its way
	})
}

func TestWhatASandboxSendsAheadCountsUntilItIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.HTTPS("example.com", takesBody)
		s := r.open(time.Hour, nil, "example.com/allowed")
		post, used := s.onOneConnection(func(*http.Transport) {}), r.filter.MemoryOf(s.Rules)
		post("https://example.com/allowed", "").want(t, http.StatusOK)
		synctest.Wait()
		idle, answered := used(), make(chan answer)
		for range 5 {
			go func() { answered <- post("https://example.com/held", strings.Repeat("x", 3<<20)) }()
		}
		if synctest.Wait(); (used()-idle)>>20 != 10 {
			t.Errorf("five held uploads count as %d bytes, want their windows of 2 MiB", used()-idle)
		}
		s.add("example.com/held")
		for range 5 {
			(<-answered).want(t, http.StatusOK)
		}
		if synctest.Wait(); used()-idle > 1<<20 {
			t.Errorf("%d bytes still count after the uploads", used()-idle)
		}
	})
}

func TestHeldUploadsThatFillTheMemoryGiveWayToOthersOnTheirConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory, withMemory(16<<20))
		r.HTTPS("example.com", takesBody)
		s := r.open(time.Hour, nil, "example.com/allowed")
		var transport *http.Transport
		post, body := s.onOneConnection(func(t *http.Transport) { transport = t }), strings.Repeat("x", 3<<20)
		post("https://example.com/allowed", "").want(t, http.StatusOK)
		// All heads go first, because a request that starts after a refusal gets a new connection.
		answered := make(chan answer, 11)
		gate, opener := io.Pipe()
		for range 10 {
			req := s.request(http.MethodPost, "https://example.com/held", io.MultiReader(gate, strings.NewReader(body)))
			go func() { answered <- read(transport.RoundTrip(req)) }()
		}
		synctest.Wait()
		testnet.Check(t, opener.Close())
		synctest.Wait()
		if used := r.filter.MemoryOf(s.Rules)(); used > 12<<20 {
			t.Errorf("the held uploads take %d bytes, want a quarter of the memory left", used)
		}
		start := time.Now()
		post("https://example.com/allowed", body).want(t, http.StatusOK)
		wantElapsed(t, "the allowed upload", start, 100*time.Millisecond)
		(<-answered).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "wait for a decision", "limits.memory")
		if len(s.Rules.Pending()) != 1 || len(answered) > 7 {
			t.Errorf("%d of 10 were refused, want some to be held still", len(answered)+1)
		}
	})
}

func TestUploadsThatFillTheMemoryAreSlowedAndNotCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory, withMemory(8<<20))
		r.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(10 * time.Second)
			takesBody(w, req)
		})
		s := r.inspected("example.com")
		post, answered := s.onOneConnection(func(*http.Transport) {}), make(chan answer)
		post("https://example.com/", "").want(t, http.StatusOK)
		for range 6 {
			go func() { answered <- post("https://example.com/", strings.Repeat("x", 4<<20)) }()
		}
		for range 6 {
			(<-answered).want(t, http.StatusOK)
		}
	})
}

func TestManyUploadsOfUnknownLengthFitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.HTTPS("example.com", streamsOn)
		s := r.inspected("example.com")
		client := s.client(false)
		client.Transport.(*http.Transport).DisableKeepAlives = false
		for range 200 {
			body, sender := io.Pipe()
			t.Cleanup(func() { _ = sender.Close() })
			res := testnet.Must(client.Do(s.request(http.MethodPost, "https://example.com/", body)))(t)
			if res.StatusCode != http.StatusOK {
				t.Fatalf("got %s", res.Status)
			}
		}
	})
}

func TestOnlyAnUploadThatPilesUpGetsALargeBuffer(t *testing.T) {
	for size, want := range map[int]int64{200 << 10: 0, 3 << 19: 2 << 20} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, inMemory)
			r.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) {
				takesBody(w, req)
				time.Sleep(time.Minute)
			})
			s := r.open(time.Hour, nil, "example.com/allowed")
			client, answered := s.client(false), make(chan answer)
			client.Timeout = time.Hour
			body := io.MultiReader(strings.NewReader(strings.Repeat("x", size))) // which hides its length
			go func() { answered <- read(client.Do(s.request(http.MethodPost, "https://example.com/held", body))) }()
			synctest.Wait()
			s.add("example.com/held")
			time.Sleep(time.Second)
			const replyWindow = 4 << 20
			if buffer := r.filter.MemoryOf(s.Rules)() - replyWindow; buffer>>20 != want>>20 {
				t.Errorf("an upload of %d bytes takes %d, want about %d", size, buffer, want)
			}
			(<-answered).want(t, http.StatusOK)
		})
	}
}
