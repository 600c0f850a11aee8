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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type hostConn interface {
	net.Conn
	CloseWrite() error
	SetLinger(int) error
}

// A rig is a relay on real sockets, and its link.
type rig struct {
	*relay.Link
	t     *testing.T
	ports map[filter.Protocol]net.Listener
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, ports: map[filter.Protocol]net.Listener{filter.Proxy: testnet.Listen(t), filter.DirectHTTPS: testnet.Listen(t)}}
	near, far := net.Pipe()
	carried := make(chan error, 1)
	go func() { carried <- relay.Carry(t.Context(), far, r.ports) }()
	r.Link = testnet.Must(relay.Open(t.Context(), near))(t)
	t.Cleanup(func() {
		r.Close()
		<-carried
	})
	return r
}

func (r *rig) dial(protocol filter.Protocol) *net.TCPConn {
	conn := testnet.Must(new(net.Dialer).DialContext(r.t.Context(), "tcp", r.ports[protocol].Addr().String()))(r.t)
	r.t.Cleanup(func() { _ = conn.Close() })
	testnet.Check(r.t, conn.SetDeadline(time.Now().Add(3*testnet.Patience)))
	return conn.(*net.TCPConn)
}

func (r *rig) accept(protocol filter.Protocol) hostConn {
	conn := testnet.Must(r.Listeners()[protocol].Accept())(r.t)
	r.t.Cleanup(func() { _ = conn.Close() })
	testnet.Check(r.t, conn.SetDeadline(time.Now().Add(3*testnet.Patience)))
	return conn.(hostConn)
}

// inBothDirections runs test with each end as the sender.
func inBothDirections(t *testing.T, test func(t *testing.T, from, to hostConn)) {
	t.Run("up", func(t *testing.T) {
		r := newRig(t)
		test(t, r.dial(filter.DirectHTTPS), r.accept(filter.DirectHTTPS))
	})
	t.Run("down", func(t *testing.T) {
		r := newRig(t)
		sandbox := r.dial(filter.Proxy)
		test(t, r.accept(filter.Proxy), sandbox)
	})
}

func wantPassed(t *testing.T, from, to hostConn, size int, end func() error) {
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

func TestAnAnswerFollowsAHalfClose(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to hostConn) {
		wantPassed(t, from, to, 3<<20, from.CloseWrite)
		wantPassed(t, to, from, 1<<20+1, to.Close)
	})
}

func TestACutLooksLikeACut(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to hostConn) {
		testnet.Must(io.WriteString(from, "half"))(t)
		testnet.Must(io.ReadFull(to, make([]byte, 4)))(t)
		testnet.Check(t, errors.Join(from.SetLinger(0), from.Close()))
		if _, err := io.ReadAll(to); err == nil || os.IsTimeout(err) {
			t.Errorf("the end was %v, want a reset", err)
		}
	})
}

func TestAWriterLearnsThatItsPeerHasClosed(t *testing.T) {
	inBothDirections(t, func(t *testing.T, from, to hostConn) {
		testnet.Check(t, to.Close())
		testnet.Must(io.ReadAll(from))(t)
		var err error
		for block := make([]byte, 1<<10); err == nil; time.Sleep(time.Millisecond) {
			_, err = from.Write(block)
		}
		if os.IsTimeout(err) {
			t.Error("it could write until its deadline")
		}
	})
}

func TestTheEndOfTheLinkIsACut(t *testing.T) {
	r := newRig(t)
	sandbox, host := r.dial(filter.Proxy), r.accept(filter.Proxy)
	r.Close()
	for _, conn := range []net.Conn{sandbox, host} {
		if _, err := io.ReadAll(conn); err == nil || os.IsTimeout(err) {
			t.Errorf("the end was %v, want a reset", err)
		}
	}
}

func TestAReadThatTimesOutLosesNothing(t *testing.T) {
	r := newRig(t)
	sandbox, host := r.dial(filter.Proxy), r.accept(filter.Proxy)
	testnet.Check(t, host.SetReadDeadline(time.Now()))
	if _, err := host.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || r.HadTraffic() {
		t.Fatalf("got %v, want a time-out and no bytes", err)
	}
	testnet.Check(t, host.SetReadDeadline(time.Time{}))
	if wantPassed(t, sandbox, host, 100, sandbox.CloseWrite); !r.HadTraffic() || r.HadTraffic() {
		t.Error("want the bytes reported once")
	}
}

func TestConnectionsPastTheLimitWait(t *testing.T) {
	r := newRig(t)
	r.dial(filter.Proxy) // which it never closes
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
	testnet.Check(t, first.Close())
	testnet.Check(t, testnet.Receive(t, "the one that waited", accepted).Close())
}

func TestWhatIsNoRelayIsNotTakenForOne(t *testing.T) {
	near, far := net.Pipe()
	go func() {
		_, _ = io.WriteString(far, "exec format error\n")
		_ = far.Close()
	}()
	_, err := relay.Open(t.Context(), near)
	testnet.WantError(t, err, "did not answer")
}
