package loopback_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/relay"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A network is a real filter with one inspecting session, behind either kind of relay.
type network struct {
	*testnet.Net
	t        *testing.T
	handover bool
	filter   *filter.Filter
	session  filter.Session
	records  chan filter.Record // those that are complete
	running  sync.WaitGroup
}

func (n *network) Identify(string) (filter.Session, bool) { return n.session, true }

func (n *network) Record(_ context.Context, record *filter.Record) error {
	if !record.Open {
		n.records <- *record
	}
	return nil
}

func forEachRelay(t *testing.T, test func(*testing.T, *network)) {
	for name, handover := range map[string]bool{"sidecar": true, "run": false} {
		t.Run(name, func(t *testing.T) {
			n := &network{Net: testnet.New(t), t: t, handover: handover, records: make(chan filter.Record, 10)}
			n.session = filter.Session{Inspect: true, Rules: new(allowlist.List).Open(allowlist.SessionOptions{ID: "s_1", Hold: time.Hour})}
			n.filter = assert.Must(filter.New(filter.Config{Sessions: n, Recorder: n, CA: assert.Must(filter.NewCA())(t), Lookup: n.Lookup, Dial: n.Dial}))(t)
			t.Cleanup(func() {
				_ = n.filter.Shutdown(t.Context())
				n.running.Wait()
			})
			test(t, n)
		})
	}
}

// connect starts a relay, and connects through it as a client that knows of no proxy.
func (n *network) connect(name string, port uint16) *net.TCPConn {
	t, relayPort := n.t, testnet.Listen(n.t)
	conn := assert.Must(new(net.Dialer).DialContext(t.Context(), "tcp", relayPort.Addr().String()))(t)
	t.Cleanup(func() { _ = conn.Close() })
	assert.NoError(t, conn.SetDeadline(time.Now().Add(assert.Timeout)))

	listeners := map[filter.Protocol]net.Listener{filter.Proxy: loopback.Redirected(relayPort, name, port)}
	var served net.Listener
	if n.handover {
		folder := loopback.HandoverFolder(t.TempDir())
		served = assert.Must(folder.Listen(filter.Proxy))(t)
		n.running.Go(func() { _ = folder.Forward(t.Context(), listeners) })
	} else {
		serveEnd, relayEnd := net.Pipe()
		n.running.Go(func() { _ = relay.Forward(t.Context(), relayEnd, listeners) })
		link := assert.Must(relay.Open(t.Context(), serveEnd))(t)
		t.Cleanup(link.Close)
		served = link.Listeners()[filter.Proxy]
	}
	n.running.Go(func() {
		_ = n.filter.ServeSession(served, filter.Proxy, func() (filter.Session, bool) { return n.session, true })
	})
	return conn.(*net.TCPConn)
}

func (n *network) addRule(action allowlist.Action, rule string) {
	n.session.Rules.Add(action, assert.Must(allowlist.ParseRule(rule))(n.t))
}

func wantReset(t *testing.T, conn net.Conn) {
	t.Helper()
	if got, err := io.ReadAll(conn); len(got) > 0 || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client got %q and %v, want only a reset", got, err)
	}
}

func TestHeldConnectionKeepsItsEarlyBytesAndHalfClose(t *testing.T) {
	forEachRelay(t, func(t *testing.T, n *network) {
		n.TCP("db.example.com", 5432, func(conn *net.TCPConn) {
			asked, _ := io.ReadAll(conn)
			_, _ = conn.Write(append(asked, " and answered"...))
			_ = conn.Close()
		})
		n.addRule(allowlist.Allow, "db.example.com")
		client := n.connect("db.example.com.", 5432)
		assert.Must(io.WriteString(client, "\x00asked"))(t)
		assert.NoError(t, client.CloseWrite())
		assert.Eventually(t, "a pending entry", func() bool { return len(n.session.Rules.Pending()) == 1 })
		n.AssertNoTraffic()

		n.addRule(allowlist.Allow, "db.example.com:5432")
		if got := assert.Must(io.ReadAll(client))(t); string(got) != "\x00asked and answered" {
			t.Errorf("the client got %q", got)
		}
		if r := assert.Receive(t, "the record", n.records); r.Host != "db.example.com" || r.Port != 5432 || r.Outcome != filter.Allowed || r.BytesSent != 6 {
			t.Errorf("recorded %+v", r)
		}
	})
}

func TestServerMaySpeakFirstAndItsCutIsAReset(t *testing.T) {
	forEachRelay(t, func(t *testing.T, n *network) {
		const banner = "SSH-2.0-test\r\n"
		n.TCP("git.example.com", 22, func(conn *net.TCPConn) {
			_, _ = io.WriteString(conn, banner)
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.SetLinger(0)
			_ = conn.Close()
		})
		n.addRule(allowlist.Allow, "git.example.com:22")
		client := n.connect("git.example.com.", 22)
		if got := assert.Must(io.ReadAll(io.LimitReader(client, int64(len(banner)))))(t); string(got) != banner {
			t.Errorf("the client got %q", got)
		}
		assert.Must(client.Write([]byte{0}))(t)
		wantReset(t, client)
	})
}

func TestRefusedConnectionIsResetAndRecorded(t *testing.T) {
	forEachRelay(t, func(t *testing.T, n *network) {
		n.addRule(allowlist.Allow, "*:*")
		n.addRule(allowlist.Deny, "denied.example.com")
		for name, reason := range map[string]filter.Reason{"denied.example.com.": filter.Denied, "printer.local.": filter.ReservedAddress} {
			wantReset(t, n.connect(name, 5432))
			if r := assert.Receive(t, "the record", n.records); r.Reason != reason {
				t.Errorf("%s: recorded %+v", name, r)
			}
		}
		wantReset(t, n.connect("", 5432))
		n.AssertNoTraffic()
	})
}
