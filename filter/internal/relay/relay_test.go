package relay_test

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A memoryConn is one end of an in-memory connection that can be half-closed. The tests in this
// file need it because synctest's fake clock does not advance while a goroutine waits on a socket.
type memoryConn struct {
	io.ReadCloser
	out net.Conn
}

func newMemoryPair() (a, b memoryConn) {
	aIn, bOut := net.Pipe()
	bIn, aOut := net.Pipe()
	return memoryConn{aIn, aOut}, memoryConn{bIn, bOut}
}

func (c memoryConn) Write(p []byte) (int, error) { return c.out.Write(p) }
func (c memoryConn) CloseWrite() error           { return c.out.Close() }
func (c memoryConn) Close() error                { return errors.Join(c.ReadCloser.Close(), c.out.Close()) }

// startMemoryRelay runs a relay with an idle timeout of one hour.
func startMemoryRelay(t *testing.T) (sandbox, origin memoryConn, result <-chan error) {
	sandbox, toSandbox := newMemoryPair()
	origin, toOrigin := newMemoryPair()
	ctx, cancel := context.WithCancelCause(t.Context())
	done := make(chan error, 1)
	go func() {
		meter := relay.NewMeter(time.Hour, func() { cancel(relay.ErrIdleTimeout) })
		defer meter.Stop()
		done <- relay.Run(ctx, toSandbox, toOrigin, meter, quota.New(1<<20))
	}()
	return sandbox, origin, done
}

func sendOneByte(t *testing.T, from, to memoryConn) {
	t.Helper()
	assert.Must(from.Write([]byte("x")))(t)
	assert.Must(io.ReadFull(to, make([]byte, 1)))(t)
}

func TestIdleTimeoutNeedsBothDirectionsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sandbox, origin, result := startMemoryRelay(t)
		for range 10 {
			time.Sleep(59 * time.Minute)
			sendOneByte(t, origin, sandbox)
		}
		lastByte := time.Now()
		err := <-result
		if idle := time.Since(lastByte); !errors.Is(err, relay.ErrIdleTimeout) || idle != time.Hour {
			t.Errorf("the relay ended with %v after %s idle, want the idle timeout after an hour", err, idle)
		}
	})
}

func TestHalfCloseShortensIdleTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sandbox, origin, result := startMemoryRelay(t)
		time.Sleep(10 * time.Minute)
		assert.NoError(t, sandbox.CloseWrite())
		for range 10 {
			time.Sleep(29 * time.Second)
			sendOneByte(t, origin, sandbox)
		}
		lastByte := time.Now()
		err := <-result
		if idle := time.Since(lastByte); err != nil || idle != 30*time.Second {
			t.Errorf("the relay ended with %v after %s idle, want no error after 30s", err, idle)
		}
	})
}

// A resetOnWriteConn behaves like a socket whose reset is reported to a write. A read sees a clean
// end, and sees it before that write returns.
type resetOnWriteConn struct{ memoryConn }

func (c resetOnWriteConn) Write([]byte) (int, error) {
	_ = c.out.Close()
	time.Sleep(time.Millisecond)
	return 0, syscall.ECONNRESET
}

func TestResetReportedToWriteIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sandbox, toSandbox := newMemoryPair()
		in, out := net.Pipe()
		toOrigin := resetOnWriteConn{memoryConn{in, out}}
		meter := relay.NewMeter(time.Hour, func() {})
		defer meter.Stop()
		go func() { _, _ = sandbox.Write([]byte("x")) }()
		err := relay.Run(t.Context(), toSandbox, toOrigin, meter, quota.New(1<<20))
		if !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("got %v, want a reset", err)
		}
	})
}
