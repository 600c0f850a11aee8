package filter_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestH2StreamsCountAsConnections(t *testing.T) {
	const limit = 3
	r := newRig(t, func(_ *rig, c *filter.Config) { c.Limits.Connections = limit })
	r.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) {
		flush(w, event)
		<-req.Context().Done()
	})
	s := r.sandbox("GET example.com/*")
	client := s.client(false)
	client.Transport.(*http.Transport).DisableKeepAlives = false
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	for range limit {
		res := testnet.Must(client.Do(s.request(http.MethodGet, "https://example.com/", nil).WithContext(ctx)))(t)
		if res.StatusCode != http.StatusOK || res.ProtoMajor != 2 {
			t.Fatalf("got %s over %s", res.Status, res.Proto)
		}
	}
	read(client.Do(s.request(http.MethodGet, "https://example.com/", nil))).wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "limit of 3 open connections")
	r.wantStillOpen(limit)

	hangUp()
	for range limit {
		testnet.Eventually(t, "room", func() bool { return s.ask("CONNECT example.com:443").StatusCode == http.StatusOK })
	}
}

func (r *rig) wantStillOpen(want int) {
	r.t.Helper()
	if got := len(slices.DeleteFunc(r.all(), func(r filter.Record) bool { return !r.Open })); got != want {
		r.t.Errorf("%d requests are open, want %d", got, want)
	}
}

// closedNow reports whether the filter has closed w. It is for a fake clock.
func (w *wire) closedNow() bool {
	synctest.Wait()
	testnet.Check(w.t, w.SetDeadline(time.Now().Add(time.Nanosecond)))
	defer func() { _ = w.SetDeadline(time.Time{}) }()
	_, err := w.reader.Peek(1)
	return err != nil && !strings.Contains(err.Error(), "timeout")
}

func TestConnectionsWithNoSessionMakeRoomForNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.HTTP("example.com", testnet.Says("hello"))
		s := r.sandbox("example.com")
		known := s.dial().send(s.head("GET http://example.com/"))
		known.answer().want(t, http.StatusOK)
		first := s.dial()
		for range 2100 {
			s.dial()
		}
		s.ask("GET http://example.com/").want(t, http.StatusOK)
		if !first.closedNow() || known.closedNow() {
			t.Error("want the oldest stranger closed, and a session's connection open")
		}
	})
}

// heavyHeaders weigh about 1.5 MiB.
var heavyHeaders = strings.Repeat("a:\r\n", 15_000)

func TestUnfinishedHeadsCostTheSessionThatHasTheMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.HTTP("example.com", testnet.Says("hello"))
		begin := func(s *sandbox) *wire {
			defer synctest.Wait()
			return s.connect("example.com:80").send("GET / HTTP/1.1\r\nHost: example.com\r\n" + heavyHeaders)
		}
		calm, hostile := begin(r.sandbox("example.com")), r.sandbox("example.com")
		first := begin(hostile)
		for range 25 {
			begin(hostile)
		}
		if !first.closedNow() || calm.closedNow() {
			t.Error("want the flood's oldest connection closed, and the other session's open")
		}
	})
}

func TestAHeadOrHelloHasTenSecondsHoweverItTrickles(t *testing.T) {
	for name, begin := range map[string]func(*sandbox) *wire{
		"a head":           func(s *sandbox) *wire { return s.dial().send("GET http://mute.test/ HTTP/1.1\r\nX-Slow: ") },
		"a head inside":    func(s *sandbox) *wire { return s.connect("mute.test:80").send("GET / HTTP/1.1\r\nX-Slow: ") },
		"a hello":          func(s *sandbox) *wire { return s.connect("mute.test:443").send("\x16\x03\x01\x01\x00") },
		"a SOCKS greeting": func(s *sandbox) *wire { return s.dial().send("\x05\xff") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, _ := newMuteRig(t)
				w := begin(r.sandbox("mute.test"))
				for range 9 {
					time.Sleep(time.Second)
					if w.send("x").closedNow() {
						t.Fatal("it was closed early")
					}
				}
				testnet.Check(t, w.SetDeadline(time.Now().Add(2*time.Second)))
				if a := w.answer(); a.err != nil && strings.Contains(a.err.Error(), "timeout") {
					t.Error("it is still open")
				}
			})
		})
	}
}
