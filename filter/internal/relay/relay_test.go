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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// An end is one end of an in-memory connection that can be half-closed. A fake
// clock cannot wait on a socket.
type end struct {
	io.ReadCloser
	out net.Conn
}

func pipe() (a, b end) {
	aIn, bOut := net.Pipe()
	bIn, aOut := net.Pipe()
	return end{aIn, aOut}, end{bIn, bOut}
}

func (e end) Write(p []byte) (int, error) { return e.out.Write(p) }
func (e end) CloseWrite() error           { return e.out.Close() }
func (e end) Close() error                { return errors.Join(e.ReadCloser.Close(), e.out.Close()) }

// start runs a relay with an idle limit of an hour.
func start(t *testing.T) (sandbox, origin end, result <-chan error) {
	sandbox, near := pipe()
	origin, far := pipe()
	ctx, cancel := context.WithCancelCause(t.Context())
	done := make(chan error, 1)
	go func() {
		meter := relay.NewMeter(time.Hour, func() { cancel(relay.ErrIdleTimeout) })
		defer meter.Stop()
		done <- relay.Run(ctx, near, far, meter, quota.New(1<<20))
	}()
	return sandbox, origin, done
}

func pass(t *testing.T, from, to end) {
	t.Helper()
	testnet.Must(from.Write([]byte("x")))(t)
	testnet.Must(io.ReadFull(to, make([]byte, 1)))(t)
}

func TestOnlySilenceBothWaysEndsATunnel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sandbox, origin, result := start(t)
		for range 10 {
			time.Sleep(59 * time.Minute)
			pass(t, origin, sandbox)
		}
		last := time.Now()
		if err := <-result; !errors.Is(err, relay.ErrIdleTimeout) || time.Since(last) != time.Hour {
			t.Errorf("ended with %v after %s of silence, want an hour", err, time.Since(last))
		}
	})
}

func TestAfterAHalfCloseSilenceIsShorter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sandbox, origin, result := start(t)
		time.Sleep(10 * time.Minute)
		testnet.Check(t, sandbox.CloseWrite())
		for range 10 {
			time.Sleep(29 * time.Second)
			pass(t, origin, sandbox)
		}
		last := time.Now()
		if err := <-result; err != nil || time.Since(last) != 30*time.Second {
			t.Errorf("ended with %v after %s of silence, want no error after 30s", err, time.Since(last))
		}
	})
}

// A resetOrigin behaves like a socket whose reset is reported to a write: reads
// find a clean end, and find it first.
type resetOrigin struct {
	end
}

func (o resetOrigin) Write([]byte) (int, error) {
	_ = o.out.Close()
	time.Sleep(time.Millisecond)
	return 0, syscall.ECONNRESET
}

func TestAResetThatAWriteMeetsIsStillACut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sandbox, near := pipe()
		in, out := net.Pipe()
		meter := relay.NewMeter(time.Hour, func() {})
		defer meter.Stop()
		go func() { _, _ = sandbox.Write([]byte("x")) }()
		if err := relay.Run(t.Context(), near, resetOrigin{end{in, out}}, meter, quota.New(1<<20)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("got %v, want the reset", err)
		}
	})
}
