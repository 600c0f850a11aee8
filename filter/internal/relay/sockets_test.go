package relay_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// An opaqueConn cannot be bypassed, so the relay copies it with the portable code.
type opaqueConn struct{ net.Conn }

func (c opaqueConn) NetConn() net.Conn { return c.Conn }

// A delayedContext runs its AfterFunc callbacks late, as happens on a busy machine.
type delayedContext struct{ context.Context }

// Value hides the parent context. The context package would otherwise register callbacks there.
func (delayedContext) Value(any) any { return nil }

func (c delayedContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.Context, func() { time.AfterFunc(100*time.Millisecond, f) })
}

// A tunnel is a running relay between two TCP connections, whose other ends the test holds.
type tunnel struct {
	sandbox, origin *net.TCPConn
	toSandbox       *net.TCPConn // the relay's end of the sandbox's connection
	meter           *relay.Meter
	result          <-chan error
	cancel          func()
}

// wait returns the relay's result.
func (tn tunnel) wait(t *testing.T) error {
	t.Helper()
	return assert.Receive(t, "the relay to end", tn.result)
}

// An openFunc starts a tunnel. The relay treats buffered as already read from the sandbox.
type openFunc func(buffered string, memory *quota.Quota) tunnel

// forEachCopier runs test with this system's way of copying, and with the portable one.
func forEachCopier(t *testing.T, test func(*testing.T, openFunc)) {
	for name, wrap := range map[string]func(net.Conn) net.Conn{
		"native":   func(c net.Conn) net.Conn { return c },
		"portable": func(c net.Conn) net.Conn { return opaqueConn{c} },
	} {
		t.Run(name, func(t *testing.T) {
			network := testnet.New(t)
			listener := network.Listen()
			connect := func() (testEnd *net.TCPConn, relayEnd net.Conn) {
				conn := assert.Must(network.DialListener(t.Context(), "tcp", listener.Addr().String()))(t)
				t.Cleanup(func() { _ = conn.Close() })
				assert.NoError(t, conn.SetDeadline(time.Now().Add(3*assert.Timeout)))
				return conn.(*net.TCPConn), wrap(assert.Must(listener.Accept())(t))
			}
			test(t, func(buffered string, memory *quota.Quota) tunnel {
				sandbox, toSandbox := connect()
				origin, toOrigin := connect()
				meter := relay.NewMeter(time.Hour, func() {})
				t.Cleanup(func() { meter.Stop() })
				result := make(chan error, 1)
				ctx, cancel := context.WithCancel(t.Context())
				go func() {
					result <- relay.Run(delayedContext{ctx}, netconn.Prefixed(toSandbox, []byte(buffered)), toOrigin, meter, memory)
				}()
				socket, _ := netconn.Find[*net.TCPConn](toSandbox)
				return tunnel{sandbox: sandbox, origin: origin, toSandbox: socket, meter: meter, result: result, cancel: cancel}
			})
		})
	}
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

// wantRelayed writes data to src and half-closes it. dst must read prefix, data and a clean end.
func wantRelayed(t *testing.T, src, dst *net.TCPConn, prefix string, data []byte) {
	t.Helper()
	go func() {
		_, _ = src.Write(data)
		_ = src.CloseWrite()
	}()
	want := append([]byte(prefix), data...)
	if got, err := io.ReadAll(dst); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes and %v, want the %d bytes that were sent", len(got), err, len(want))
	}
}

func TestBytesPassUnchangedWithAnyMemoryQuota(t *testing.T) {
	const buffered = "buffered"
	forEachCopier(t, func(t *testing.T, open openFunc) {
		var tunnels sync.WaitGroup
		defer tunnels.Wait()
		for i := range 12 { // There are more tunnels than pipes.
			memory := quota.New(int64(i%3) << 20)
			tunnel := open(buffered, memory)
			upload, download := randomBytes(1<<20+i), randomBytes(3<<20+i)
			tunnels.Go(func() {
				wantRelayed(t, tunnel.sandbox, tunnel.origin, buffered, upload)
				wantRelayed(t, tunnel.origin, tunnel.sandbox, "", download)
				if err := <-tunnel.result; err != nil {
					t.Errorf("the relay ended with %v", err)
				}
				sent, received := tunnel.meter.Stop()
				if sent != int64(len(buffered)+len(upload)) || received != int64(len(download)) {
					t.Errorf("the meter counted %d bytes sent and %d received", sent, received)
				}
				if memory.Used() != 0 {
					t.Errorf("%d bytes of memory are still taken", memory.Used())
				}
			})
		}
	})
}

func TestIdleTunnelHoldsNoLargeBuffer(t *testing.T) {
	forEachCopier(t, func(t *testing.T, open openFunc) {
		memory := quota.New(1 << 20)
		tunnel := open("", memory)
		assert.Must(tunnel.origin.Write(randomBytes(10_000)))(t)
		assert.Must(io.ReadFull(tunnel.sandbox, make([]byte, 10_000)))(t)
		assert.Eventually(t, "the buffer to be released", func() bool { return memory.Used() == 0 })
	})
}

func TestUndeliveredBytesReachNoOtherTunnel(t *testing.T) {
	forEachCopier(t, func(t *testing.T, open openFunc) {
		memory := quota.New(1 << 20)
		stalled := open("", memory)
		// The sandbox does not read, so the origin's writes time out once all buffers are full.
		block := randomBytes(1 << 20)
		for {
			assert.NoError(t, stalled.origin.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
			if _, err := stalled.origin.Write(block); err != nil {
				break
			}
		}
		netconn.Abort(stalled.sandbox)
		assert.NoError(t, stalled.wait(t))

		next := open("", memory)
		wantRelayed(t, next.origin, next.sandbox, "", randomBytes(4<<20))
	})
}

func TestResetDuringBulkTransferIsPropagated(t *testing.T) {
	forEachCopier(t, func(t *testing.T, open openFunc) {
		tunnel := open("", quota.New(1<<20))
		go func() {
			_, _ = tunnel.origin.Write(randomBytes(4 << 20))
			netconn.Abort(tunnel.origin)
		}()
		_, readErr := io.Copy(io.Discard, tunnel.sandbox)
		if relayErr := tunnel.wait(t); readErr == nil || !errors.Is(relayErr, syscall.ECONNRESET) {
			t.Errorf("the sandbox got %v and the relay %v, want a reset for both", readErr, relayErr)
		}
	})
}

func TestNothingIsRelayedAfterCancellation(t *testing.T) {
	forEachCopier(t, func(t *testing.T, open openFunc) {
		tunnel := open("early", quota.New(1<<20))
		assert.Must(io.ReadFull(tunnel.origin, make([]byte, len("early"))))(t)
		tunnel.cancel()
		_, _ = io.WriteString(tunnel.sandbox, "late") // The connection may have been reset already.
		if got, err := io.ReadAll(tunnel.origin); len(got) > 0 || err == nil {
			t.Errorf("the origin got %q and %v, want only a reset", got, err)
		}
		if err := tunnel.wait(t); !errors.Is(err, context.Canceled) {
			t.Errorf("the relay ended with %v, want the context's cause", err)
		}
	})
}

func TestMeterKeepsUpWithSlowReader(t *testing.T) {
	forEachCopier(t, func(t *testing.T, open openFunc) {
		tunnel := open("", quota.New(1<<20))
		// Large socket buffers would hide the slow reader from the relay.
		assert.NoError(t, tunnel.toSandbox.SetWriteBuffer(32<<10))
		assert.NoError(t, tunnel.sandbox.SetReadBuffer(64<<10))
		go func() { _, _ = tunnel.origin.Write(randomBytes(8 << 20)) }()
		const maxLag = 64 << 10 // A buffer is counted only when all of it has been written.
		for read := int64(0); read < 4<<20; {
			read += assert.Must(io.CopyN(io.Discard, tunnel.sandbox, 32<<10))(t)
			assert.Eventually(t, "the meter to catch up", func() bool {
				_, received := tunnel.meter.Stop()
				return received >= read-maxLag
			})
		}
	})
}

func TestEndIsPropagatedAfterGoroutineHandoff(t *testing.T) {
	forEachCopier(t, func(t *testing.T, open openFunc) {
		closed, reset := open("", quota.New(1<<20)), open("", quota.New(1<<20))
		time.Sleep(700 * time.Millisecond) // This is longer than the relay's handoff interval.
		wantRelayed(t, closed.sandbox, closed.origin, "", randomBytes(1<<20))
		wantRelayed(t, closed.origin, closed.sandbox, "", nil)
		assert.NoError(t, closed.wait(t))

		netconn.Abort(reset.origin)
		_, readErr := io.ReadAll(reset.sandbox)
		if relayErr := reset.wait(t); readErr == nil || !errors.Is(relayErr, syscall.ECONNRESET) {
			t.Errorf("the sandbox got %v and the relay %v, want a reset for both", readErr, relayErr)
		}
	})
}
