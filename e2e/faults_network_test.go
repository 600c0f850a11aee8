//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// modelRequestBody returns the body of a model request of about the given size.
func modelRequestBody(size int) io.Reader {
	return strings.NewReader(`{"model":"m","system":"` + strings.Repeat("x", size) + `"}`)
}

// onlyHTTP1 returns a transport with the same proxy and roots that does not offer HTTP/2.
func onlyHTTP1(transport *http.Transport) *http.Transport {
	return &http.Transport{Proxy: transport.Proxy, TLSClientConfig: &tls.Config{RootCAs: transport.TLSClientConfig.RootCAs}}
}

// directTransport returns a transport that reaches the test hosts without a proxy.
func (m *machine) directTransport() *http.Transport {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: m.CA.Pool()}, ForceAttemptHTTP2: true}
	m.t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// dropPackets drops all packets of the connections from the given client addresses to port 443, in
// both directions. New connections still work.
func (m *machine) dropPackets(clients []string) {
	for _, client := range clients {
		_, port, _ := net.SplitHostPort(client)
		for _, ports := range []string{"--sport " + port + " --dport 443", "--sport 443 --dport " + port} {
			rule := "INPUT -p tcp " + ports + " -j DROP"
			m.run("iptables -A " + rule)
			m.t.Cleanup(func() {
				assert.NoError(m.t, exec.Command("sh", "-c", "iptables -D "+rule).Run()) //nolint:noctx // the test's context has ended
			})
		}
	}
}

func TestRetryWorksSoonAfterConnectionsGoSilent(t *testing.T) {
	const concurrency = 5
	f := newFloodFixture(t, "", "")
	var mu sync.Mutex
	clients := map[string]bool{} // the remote addresses of the proxy's connections
	var arrived sync.WaitGroup
	f.serveHTTPS("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Anthropic-Beta") == "together" { // Overlapping requests each need their own HTTP/1 connection.
			mu.Lock()
			clients[r.RemoteAddr] = true
			mu.Unlock()
			arrived.Done()
			arrived.Wait()
		}
		respondEmptyJSON(w, r)
	})

	// Sessions share no connections. Both lose theirs at the same time, so that the test waits only once.
	calls := map[string]func(headers ...string) error{}
	arrived.Add(2 * concurrency)
	var callers sync.WaitGroup
	for _, session := range []string{"h2", "http1"} {
		f.run("sandstile session new " + session)
		transport := f.sessionTransport(session)
		standIn := f.sessionVariable(session, "ANTHROPIC_API_KEY")
		if session == "http1" {
			transport = onlyHTTP1(transport)
		}
		call := func(headers ...string) error {
			return checkResponse(f.request(transport, postMessage, modelRequestBody(1000), append(headers, "X-Api-Key", standIn)...))(http.StatusOK, "{}")
		}
		calls[session] = call
		for range concurrency {
			callers.Go(func() {
				if err := call("Anthropic-Beta", "together"); err != nil {
					t.Error(err)
				}
			})
		}
	}
	callers.Wait()
	f.dropPackets(slices.Collect(maps.Keys(clients)))

	for session, call := range calls {
		callers.Go(func() {
			start := time.Now()
			if err := call(); err == nil || !strings.Contains(err.Error(), "got 502") {
				t.Errorf("%s: got %v on a silent connection, want a 502", session, err)
			}
			if err := call(); err != nil || time.Since(start) > 20*time.Second {
				t.Errorf("%s: the first retry got %v after %v, want an answer within 20 s", session, err, time.Since(start))
			}
			t.Logf("%s: the retry was answered %v after the silence began", session, time.Since(start).Round(time.Millisecond))
		})
	}
	callers.Wait()
}

// requestCountKey is the context key of a connection's request counter.
type requestCountKey struct{}

func TestGracefulGoAwayLosesNoRequest(t *testing.T) {
	const requestsPerConn, size = 100, 50_000
	count := shortOrFull(600, 10_000)
	f := newFloodFixture(t, "", "allow: [origin.test]")
	var connections atomic.Int64
	processed := make([]atomic.Int32, count)
	f.serveHost("origin.test", "https", &http.Server{
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			connections.Add(1)
			return context.WithValue(ctx, requestCountKey{}, new(atomic.Int64))
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Context().Value(requestCountKey{}).(*atomic.Int64).Add(1) == requestsPerConn {
				w.Header().Set("Connection", "close") // net/http turns this header into a GOAWAY frame.
			}
			var number int
			body, _ := io.ReadAll(r.Body)
			if _, err := fmt.Sscan(string(body), &number); err != nil || len(body) != size || r.ProtoMajor != 2 {
				t.Errorf("the origin got %d bytes over %s: %v", len(body), r.Proto, err)
			}
			processed[number].Add(1)
		}),
	})
	f.concurrently(count, func(i int) error {
		return checkResponse(f.request(f.flooding, "POST https://origin.test/", strings.NewReader(fmt.Sprintf("%-*d", size, i))))(http.StatusOK, "")
	})
	for i := range processed {
		if times := processed[i].Load(); times != 1 {
			t.Errorf("request %d was processed %d times", i, times)
		}
	}
	t.Logf("%d requests took %d connections", count, connections.Load())
	if connections.Load() < 3 {
		t.Error("the origin hardly sent a GOAWAY")
	}
}

const roundTripTime = 50 * time.Millisecond

// A delayedConn delays everything that it sends by roundTripTime.
type delayedConn struct {
	net.Conn
	queue chan<- func() // the delayed writes, which one goroutine runs in order
	ctx   context.Context
}

// addLatency makes a transport's connections behave as if the client were roundTripTime away.
func addLatency(t testing.TB, transport *http.Transport) {
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		queue := make(chan func(), 1<<12)
		go func() {
			for {
				select {
				case send := <-queue:
					send()
				case <-t.Context().Done():
					return
				}
			}
		}()
		return delayedConn{conn, queue, t.Context()}, err
	}
}

func (c delayedConn) Write(p []byte) (int, error) {
	due, data := time.Now().Add(roundTripTime), bytes.Clone(p)
	write := func() {
		time.Sleep(time.Until(due))
		_, _ = c.Conn.Write(data)
	}
	select {
	case c.queue <- write:
	case <-c.ctx.Done():
	}
	return len(p), nil
}

// BenchmarkMegabyteModelRequestFromAfar times an upload over a link with high latency. The tests of
// package filter count the round trips with a fake clock.
func BenchmarkMegabyteModelRequestFromAfar(b *testing.B) {
	m := newMachine(b)
	m.serveHTTPS("api.anthropic.com", respondEmptyJSON)
	standIn := m.sessionVariable("default", "ANTHROPIC_API_KEY")
	for name, transport := range map[string]*http.Transport{"direct": m.directTransport(), "through": m.sessionTransport("default")} {
		addLatency(b, transport)
		b.Run(name, func(b *testing.B) {
			call := func() {
				assert.NoError(b, checkResponse(m.request(transport, postMessage, modelRequestBody(1_000_000), "X-Api-Key", standIn))(http.StatusOK, "{}"))
			}
			call() // The first call opens the connection.
			for b.Loop() {
				call()
			}
		})
	}
}
