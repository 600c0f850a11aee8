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

const (
	providerHost = "api.anthropic.com"
	postMessage  = "POST https://" + providerHost + "/v1/messages"
)

// prompt returns a model request of about that size.
func prompt(size int) io.Reader {
	return strings.NewReader(`{"model":"m","system":"` + strings.Repeat("x", size) + `"}`)
}

func answersOK(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, "{}")
}

// onlyHTTP1 returns a copy of a transport that offers no h2.
func onlyHTTP1(transport *http.Transport) *http.Transport {
	return &http.Transport{Proxy: transport.Proxy, TLSClientConfig: &tls.Config{RootCAs: transport.TLSClientConfig.RootCAs}}
}

// direct returns the transport of a client that has no proxy.
func (m *machine) direct() *http.Transport {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: m.CA.Pool()}, ForceAttemptHTTP2: true}
	m.t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// silence makes the system drop all that is sent on the connections to port 443 from these
// addresses, in both directions, while new connections work.
func (m *machine) silence(clients []string) {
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

func TestARetryWorksSoonAfterConnectionsGoSilent(t *testing.T) {
	const together = 5
	s := newSiege(t, "", "")
	var mu sync.Mutex
	clients, arrived := map[string]bool{}, new(sync.WaitGroup)
	s.host(providerHost, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Anthropic-Beta") == "together" { // so that each has its own HTTP/1 connection
			mu.Lock()
			clients[r.RemoteAddr] = true
			mu.Unlock()
			arrived.Done()
			arrived.Wait()
		}
		answersOK(w, r)
	})

	// Sessions share no connections. These two are silenced together, to wait only once.
	calls := map[string]func(headers ...string) error{}
	arrived.Add(2 * together)
	var callers sync.WaitGroup
	for _, session := range []string{"h2", "http1"} {
		s.run("sandstile session new " + session)
		transport, standIn := s.transportIn(session), s.run(in(session, `printf %s "$ANTHROPIC_API_KEY"`))
		if session == "http1" {
			transport = onlyHTTP1(transport)
		}
		call := func(headers ...string) error {
			return wantAnswer(s.send(transport, postMessage, prompt(1000), append(headers, "X-Api-Key", standIn)...))(http.StatusOK, "{}")
		}
		calls[session] = call
		for range together {
			callers.Go(func() {
				if err := call("Anthropic-Beta", "together"); err != nil {
					t.Error(err)
				}
			})
		}
	}
	callers.Wait()
	s.silence(slices.Collect(maps.Keys(clients)))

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

type requestCountKey struct{}

func TestAGracefulGoAwayCostsNoRequest(t *testing.T) {
	const each, size = 100, 50_000
	count := sized(600, 10_000)
	s := newSiege(t, "", "allow: [origin.test]")
	var connections atomic.Int64
	processed := make([]atomic.Int32, count)
	s.serve("origin.test", "https", &http.Server{
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			connections.Add(1)
			return context.WithValue(ctx, requestCountKey{}, new(atomic.Int64))
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Context().Value(requestCountKey{}).(*atomic.Int64).Add(1) == each {
				w.Header().Set("Connection", "close") // which net/http turns into a GOAWAY
			}
			var number int
			body, _ := io.ReadAll(r.Body)
			if _, err := fmt.Sscan(string(body), &number); err != nil || len(body) != size || r.ProtoMajor != 2 {
				t.Errorf("the origin got %d bytes over %s: %v", len(body), r.Proto, err)
			}
			processed[number].Add(1)
		}),
	})
	s.times(count, func(i int) error {
		return wantAnswer(s.send(s.hostile, "POST https://origin.test/", strings.NewReader(fmt.Sprintf("%-*d", size, i))))(http.StatusOK, "")
	})
	for i := range processed {
		if times := processed[i].Load(); times != 1 {
			t.Errorf("request %d was processed %d times", i, times)
		}
	}
	if t.Logf("%d requests took %d connections", count, connections.Load()); connections.Load() < 3 {
		t.Error("the origin hardly sent a GOAWAY")
	}
}

// A distantConn delays all that it sends by a round trip.
type distantConn struct {
	net.Conn
	queue chan<- func()
	open  context.Context
}

const roundTrip = 50 * time.Millisecond

// afar moves the client of a transport a round trip away.
func afar(t testing.TB, transport *http.Transport) *http.Transport {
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
		return distantConn{conn, queue, t.Context()}, err
	}
	return transport
}

func (c distantConn) Write(p []byte) (int, error) {
	due, data := time.Now().Add(roundTrip), bytes.Clone(p)
	select {
	case c.queue <- func() { time.Sleep(time.Until(due)); _, _ = c.Conn.Write(data) }:
	case <-c.open.Done():
	}
	return len(p), nil
}

// The filter's own tests count the round trips on a fake clock.
func BenchmarkAModelRequestOfAMegabyteFromAfar(b *testing.B) {
	m := newMachine(b)
	m.host(providerHost, answersOK)
	s, standIn := &siege{machine: m}, m.run(in("default", `printf %s "$ANTHROPIC_API_KEY"`))
	for name, transport := range map[string]*http.Transport{"direct": m.direct(), "through": m.transportIn("default")} {
		afar(b, transport)
		b.Run(name, func(b *testing.B) {
			call := func() {
				assert.NoError(b, wantAnswer(s.send(transport, postMessage, prompt(1_000_000), "X-Api-Key", standIn))(http.StatusOK, "{}"))
			}
			call() // which connects
			for b.Loop() {
				call()
			}
		})
	}
}
