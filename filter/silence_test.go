package filter_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
)

// A changingNetwork swallows all that is sent on the connections from before its last change.
// It acknowledges that, as an upstream proxy would.
type changingNetwork struct {
	changes atomic.Int64
}

func (n *changingNetwork) install(_ *rig, c *filter.Config) {
	dial := c.Dial
	c.Dial = func(ctx context.Context, address allowlist.Address) (net.Conn, error) {
		conn, err := dial(ctx, address)
		return agingConn{conn, n, n.changes.Load()}, err
	}
}

type agingConn struct {
	net.Conn
	network *changingNetwork
	born    int64
}

func (c agingConn) Write(p []byte) (int, error) {
	if c.born < c.network.changes.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// afterAChange runs test once five requests at once have left connections behind, which are now dead.
func afterAChange(t *testing.T, applies func(way) bool, test func(*testing.T, path)) {
	forWays(t, func(w way) bool { return w.parsed() && applies(w) }, func(t *testing.T, w way) {
		synctest.Test(t, func(t *testing.T) {
			var network changingNetwork
			p := w.lead(newRig(t, inMemory, network.install), func(_ http.ResponseWriter, req *http.Request) {
				_, _ = io.Copy(io.Discard, req.Body)
				time.Sleep(100 * time.Millisecond)
			})
			var clients sync.WaitGroup
			for range 5 {
				clients.Go(func() { read(p.start("/"), nil).want(t, http.StatusOK) })
			}
			clients.Wait()
			network.changes.Add(1)
			test(t, p)
		})
	})
}

func (p path) post(size int) answer {
	return read(p.client.Do(p.request(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))))
}

func TestTheFirstRetryWorksAfterAChangeOfNetwork(t *testing.T) {
	afterAChange(t, anyWay, func(t *testing.T, p path) {
		if p.client.Timeout = 3 * time.Second; p.post(10).err == nil {
			t.Fatal("a dead connection answered")
		}
		p.post(10).want(t, http.StatusOK)
	})
}

func TestARequestThatWaitsOnADeadConnectionKeepsOthersFromItsSiblings(t *testing.T) {
	afterAChange(t, anyWay, func(t *testing.T, p path) {
		go p.post(10)
		time.Sleep(3 * time.Second)
		start := time.Now()
		p.post(10).want(t, http.StatusOK)
		wantElapsed(t, "another request", start, time.Second)
	})
}

func TestAClientThatGivesUpAtOnceTakesTheDeadHTTP1ConnectionsWithIt(t *testing.T) {
	afterAChange(t, func(w way) bool { return !w.h2Origin }, func(t *testing.T, p path) {
		if p.client.Timeout = 500 * time.Millisecond; p.post(10).err == nil {
			t.Fatal("a dead connection answered")
		}
		time.Sleep(100 * time.Millisecond)
		p.post(10).want(t, http.StatusOK)
	})
}

func TestADeadH2ConnectionFailsAPatientClientInTime(t *testing.T) {
	for _, size := range []int{10, 4 << 20} {
		afterAChange(t, func(w way) bool { return w.h2Origin }, func(t *testing.T, p path) {
			start := time.Now()
			p.post(size).wantRefusal(t, http.StatusBadGateway, filter.Cut)
			p.post(size).want(t, http.StatusOK)
			wantElapsed(t, "a request and its retry", start, 13*time.Second)
		})
	}
}

func TestAGetOnADeadH2ConnectionIsRepeated(t *testing.T) {
	afterAChange(t, func(w way) bool { return w.h2Origin }, func(t *testing.T, p path) {
		start := time.Now()
		read(p.start("/"), nil).want(t, http.StatusOK)
		wantElapsed(t, "the request", start, 13*time.Second)
	})
}

func TestASlowAnswerOnAKeptConnectionIsWaitedFor(t *testing.T) {
	onFakeClock(t, way.parsed, func(t *testing.T, serve serveFunc) {
		p := serve(func(_ http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			time.Sleep(15 * time.Minute)
		})
		for range 3 {
			p.post(10).want(t, http.StatusOK)
		}
		if dials := len(p.rig.Dials()); dials != 1 {
			t.Errorf("%d connections were made, want one", dials)
		}
	})
}

func TestAnOriginThatPunishesPingsIsNotProvoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.framed("example.com", &framedOrigin{end: func(c *framedConn, stream uint32) { c.answerAfter(15*time.Minute, stream) }})
		s := r.inspected("example.com")
		var clients sync.WaitGroup
		for i := range 15 {
			client, patient := s.client(false), i%3 != 1
			if client.Timeout = time.Hour; !patient {
				client.Timeout = 500 * time.Millisecond // net/http pings when it cancels
			}
			clients.Go(func() {
				if a := read(client.Do(s.request(http.MethodGet, "https://example.com/", nil))); patient && a.StatusCode != http.StatusOK {
					t.Errorf("got %d %q, %v", a.StatusCode, a.body, a.err)
				}
			})
			time.Sleep(5 * time.Second)
		}
		clients.Wait()
	})
}
