package relay_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox/relay"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A tcpLikeConn is either end of a forwarded connection.
type tcpLikeConn interface {
	net.Conn
	CloseWrite() error
	SetLinger(int) error
}

// A testRelay is a relay that listens on real sockets, together with serve's link to it.
type testRelay struct {
	*relay.Link
	t     *testing.T
	ports map[filter.Protocol]net.Listener
}

func startRelay(t *testing.T) *testRelay {
	r := &testRelay{t: t, ports: map[filter.Protocol]net.Listener{filter.Proxy: testnet.Listen(t), filter.DirectHTTPS: testnet.Listen(t)}}
	serveEnd, relayEnd := net.Pipe()
	forwarded := make(chan error, 1)
	go func() { forwarded <- relay.Forward(t.Context(), relayEnd, r.ports) }()
	r.Link = assert.Must(relay.Open(t.Context(), serveEnd))(t)
	t.Cleanup(func() {
		r.Close()
		<-forwarded
	})
	return r
}

// dial connects to the relay as the sandbox would.
func (r *testRelay) dial(protocol filter.Protocol) *net.TCPConn {
	conn := assert.Must(new(net.Dialer).DialContext(r.t.Context(), "tcp", r.ports[protocol].Addr().String()))(r.t)
	r.t.Cleanup(func() { _ = conn.Close() })
	assert.NoError(r.t, conn.SetDeadline(time.Now().Add(3*assert.Timeout)))
	return conn.(*net.TCPConn)
}

// accept returns serve's end of the next connection.
func (r *testRelay) accept(protocol filter.Protocol) tcpLikeConn {
	conn := assert.Must(r.Listeners()[protocol].Accept())(r.t)
	r.t.Cleanup(func() { _ = conn.Close() })
	assert.NoError(r.t, conn.SetDeadline(time.Now().Add(3*assert.Timeout)))
	return conn.(tcpLikeConn)
}

// inBothDirections runs test with each end as the sender.
func inBothDirections(t *testing.T, test func(t *testing.T, from, to tcpLikeConn)) {
	t.Run("from the sandbox", func(t *testing.T) {
		r := startRelay(t)
		test(t, r.dial(filter.DirectHTTPS), r.accept(filter.DirectHTTPS))
	})
	t.Run("to the sandbox", func(t *testing.T) {
		r := startRelay(t)
		sandbox := r.dial(filter.Proxy)
		test(t, r.accept(filter.Proxy), sandbox)
	})
}

// wantTransfer sends size random bytes and calls end. The peer must get those bytes and a clean EOF.
func wantTransfer(t *testing.T, from, to tcpLikeConn, size int, end func() error) {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	go func() {
		_, _ = from.Write(data)
		_ = end()
	}()
	if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes and %v, want the %d that were sent", len(got), err, size)
	}
}

func TestResponseFollowsHalfClose(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to tcpLikeConn) {
		wantTransfer(t, from, to, 3<<20, from.CloseWrite)
		wantTransfer(t, to, from, 1<<20+1, to.Close)
	})
}

func TestACutLooksLikeACut(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to tcpLikeConn) {
		assert.Must(io.WriteString(from, "half"))(t)
		assert.Must(io.ReadFull(to, make([]byte, 4)))(t)
		assert.NoError(t, errors.Join(from.SetLinger(0), from.Close()))
		if _, err := io.ReadAll(to); err == nil || os.IsTimeout(err) {
			t.Errorf("the end was %v, want a reset", err)
		}
	})
}

func TestWriteFailsAfterPeerCloses(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to tcpLikeConn) {
		assert.NoError(t, to.Close())
		assert.Must(io.ReadAll(from))(t)
		var err error
		for block := make([]byte, 1<<10); err == nil; time.Sleep(time.Millisecond) {
			_, err = from.Write(block)
		}
		if os.IsTimeout(err) {
			t.Error("it could write until its deadline")
		}
	})
}

func TestClosingLinkResetsConnections(t *testing.T) {
	r := startRelay(t)
	sandbox, serve := r.dial(filter.Proxy), r.accept(filter.Proxy)
	r.Close()
	for _, conn := range []net.Conn{sandbox, serve} {
		if _, err := io.ReadAll(conn); err == nil || os.IsTimeout(err) {
			t.Errorf("the end was %v, want a reset", err)
		}
	}
}

func TestReadTimeoutLosesNoData(t *testing.T) {
	r := startRelay(t)
	sandbox, serve := r.dial(filter.Proxy), r.accept(filter.Proxy)
	assert.NoError(t, serve.SetReadDeadline(time.Now()))
	if _, err := serve.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || r.HadTraffic() {
		t.Fatalf("got %v, want a time-out and no bytes", err)
	}
	assert.NoError(t, serve.SetReadDeadline(time.Time{}))
	wantTransfer(t, sandbox, serve, 100, sandbox.CloseWrite)
	if !r.HadTraffic() || r.HadTraffic() {
		t.Error("want the traffic to be reported exactly once")
	}
}

func TestConnectionsPastTheLimitWait(t *testing.T) {
	r := startRelay(t)
	r.dial(filter.Proxy) // The sandbox never closes this connection.
	first := r.accept(filter.Proxy)
	for range 511 {
		r.dial(filter.Proxy)
		r.accept(filter.Proxy)
	}
	r.dial(filter.Proxy)
	accepted := make(chan net.Conn, 1)
	go func() {
		conn, _ := r.Listeners()[filter.Proxy].Accept()
		accepted <- conn
	}()
	select {
	case <-accepted:
		t.Fatal("one too many was accepted")
	case <-time.After(100 * time.Millisecond):
	}
	assert.NoError(t, first.Close())
	assert.NoError(t, assert.Receive(t, "the waiting connection", accepted).Close())
}

func TestOpenFailsIfPeerIsNoRelay(t *testing.T) {
	serveEnd, relayEnd := net.Pipe()
	go func() {
		_, _ = io.WriteString(relayEnd, "exec format error\n")
		_ = relayEnd.Close()
	}()
	_, err := relay.Open(t.Context(), serveEnd)
	assert.ErrorContains(t, err, "did not answer")
}
