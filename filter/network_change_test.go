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

// A changingNetwork simulates a machine that moves to another network. Writes to the connections
// from before the last change still succeed, as they would behind an upstream proxy, but never
// arrive.
type changingNetwork struct {
	changes atomic.Int64
}

// install is a fixtureOption.
func (n *changingNetwork) install(_ *fixture, c *filter.Config) {
	dial := c.Dial
	c.Dial = func(ctx context.Context, address allowlist.Address) (net.Conn, error) {
		conn, err := dial(ctx, address)
		return droppingConn{conn, n, n.changes.Load()}, err
	}
}

// A droppingConn discards all writes once its network has changed.
type droppingConn struct {
	net.Conn
	network       *changingNetwork
	changesAtDial int64
}

func (c droppingConn) Write(p []byte) (int, error) {
	if c.changesAtDial < c.network.changes.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// afterNetworkChange fills the pool of origin connections with five concurrent requests. It then
// changes the network, so that those connections are dead, and runs test.
func afterNetworkChange(t *testing.T, applies func(variant) bool, test func(*testing.T, scenario)) {
	runVariants(t, func(v variant) bool { return v.isParsed() && applies(v) }, func(t *testing.T, v variant) {
		synctest.Test(t, func(t *testing.T) {
			var network changingNetwork
			sc := v.setUp(newFixture(t, inMemory, network.install), func(_ http.ResponseWriter, req *http.Request) {
				_, _ = io.Copy(io.Discard, req.Body)
				time.Sleep(100 * time.Millisecond)
			})
			var clients sync.WaitGroup
			for range 5 {
				clients.Go(func() { readResponse(sc.startGet("/"), nil).wantStatus(t, http.StatusOK) })
			}
			clients.Wait()
			network.changes.Add(1)
			test(t, sc)
		})
	})
}

func (sc scenario) postBytes(size int) response {
	return readResponse(sc.client.Do(sc.newRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))))
}

func TestFirstRetryWorksAfterNetworkChange(t *testing.T) {
	afterNetworkChange(t, allVariants, func(t *testing.T, sc scenario) {
		sc.client.Timeout = 3 * time.Second
		if sc.postBytes(10).err == nil {
			t.Fatal("a dead connection answered")
		}
		sc.postBytes(10).wantStatus(t, http.StatusOK)
	})
}

func TestRequestStuckOnDeadConnectionMakesOthersDialAgain(t *testing.T) {
	afterNetworkChange(t, allVariants, func(t *testing.T, sc scenario) {
		go sc.postBytes(10)
		time.Sleep(3 * time.Second)
		start := time.Now()
		sc.postBytes(10).wantStatus(t, http.StatusOK)
		wantElapsedAtMost(t, "another request", start, time.Second)
	})
}

func TestQuickClientTimeoutDiscardsDeadHTTP1Connections(t *testing.T) {
	afterNetworkChange(t, http1Origin, func(t *testing.T, sc scenario) {
		sc.client.Timeout = 500 * time.Millisecond
		if sc.postBytes(10).err == nil {
			t.Fatal("a dead connection answered")
		}
		time.Sleep(100 * time.Millisecond)
		sc.postBytes(10).wantStatus(t, http.StatusOK)
	})
}

func TestPostOnDeadHTTP2ConnectionFailsInTime(t *testing.T) {
	for _, size := range []int{10, 4 << 20} {
		afterNetworkChange(t, http2Origin, func(t *testing.T, sc scenario) {
			start := time.Now()
			sc.postBytes(size).wantRefusal(t, http.StatusBadGateway, filter.Cut)
			sc.postBytes(size).wantStatus(t, http.StatusOK)
			wantElapsedAtMost(t, "a request and its retry", start, 13*time.Second)
		})
	}
}

func TestGetOnDeadHTTP2ConnectionIsRetried(t *testing.T) {
	afterNetworkChange(t, http2Origin, func(t *testing.T, sc scenario) {
		start := time.Now()
		readResponse(sc.startGet("/"), nil).wantStatus(t, http.StatusOK)
		wantElapsedAtMost(t, "the request", start, 13*time.Second)
	})
}
