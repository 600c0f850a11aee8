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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// An opaque connection keeps a relay from its socket, so that it is copied as on other systems.
type opaque struct{ net.Conn }

func (o opaque) NetConn() net.Conn { return o.Conn }

type tunnel struct {
	sandbox, origin *net.TCPConn
	near            *net.TCPConn // the relay's end of sandbox
	meter           *relay.Meter
	result          <-chan error
	cancel          func()
}

// A tardy context runs a function late after its end, as happens on busy processors.
type tardy struct{ context.Context }

func (tardy) Value(any) any { return nil } // or the context beneath would be asked

func (c tardy) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.Context, func() { time.AfterFunc(100*time.Millisecond, f) })
}

// An opener starts a relay between sockets. The sandbox has already sent early.
type opener func(early string, memory *quota.Quota) tunnel

func onBothRelays(t *testing.T, test func(*testing.T, opener)) {
	for name, wrap := range map[string]func(net.Conn) net.Conn{
		"this system's": func(c net.Conn) net.Conn { return c },
		"portable":      func(c net.Conn) net.Conn { return opaque{c} },
	} {
		t.Run(name, func(t *testing.T) {
			network := testnet.New(t)
			listener := network.Listen()
			pair := func() (*net.TCPConn, net.Conn) {
				outer := testnet.Must(network.DialListener(t.Context(), "tcp", listener.Addr().String()))(t)
				t.Cleanup(func() { _ = outer.Close() })
				testnet.Check(t, outer.SetDeadline(time.Now().Add(3*testnet.Patience)))
				return outer.(*net.TCPConn), wrap(testnet.Must(listener.Accept())(t))
			}
			test(t, func(early string, memory *quota.Quota) tunnel {
				sandbox, near := pair()
				origin, far := pair()
				meter, result := relay.NewMeter(time.Hour, func() {}), make(chan error, 1)
				ctx, cancel := context.WithCancel(t.Context())
				go func() { result <- relay.Run(tardy{ctx}, netconn.Prefixed(near, []byte(early)), far, meter, memory) }()
				socket, _ := netconn.Find[*net.TCPConn](near)
				return tunnel{sandbox, origin, socket, meter, result, cancel}
			})
		})
	}
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

// wantPassed sends data and its end, which must arrive behind early.
func wantPassed(t *testing.T, from, to *net.TCPConn, early string, data []byte) {
	go func() {
		_, _ = from.Write(data)
		_ = from.CloseWrite()
	}()
	if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, append([]byte(early), data...)) {
		t.Errorf("got %d bytes and %v, want the %d that were sent", len(got), err, len(early)+len(data))
	}
}

func TestBytesPassUnchangedWithOrWithoutMemory(t *testing.T) {
	onBothRelays(t, func(t *testing.T, open opener) {
		var tunnels sync.WaitGroup
		defer tunnels.Wait()
		for i := range 12 { // more than there are pipes
			memory := quota.New(int64(i%3) << 20)
			tunnel, up, down := open("early", memory), random(1<<20+i), random(3<<20+i)
			tunnels.Go(func() {
				wantPassed(t, tunnel.sandbox, tunnel.origin, "early", up)
				wantPassed(t, tunnel.origin, tunnel.sandbox, "", down)
				err := <-tunnel.result
				if sent, received := tunnel.meter.Stop(); err != nil || sent != int64(len(up)+5) || received != int64(len(down)) || memory.Used() != 0 {
					t.Errorf("ended with %v, %d sent, %d received and %d of memory kept", err, sent, received, memory.Used())
				}
			})
		}
	})
}

func TestAnIdleTunnelKeepsNoLargeBuffer(t *testing.T) {
	onBothRelays(t, func(t *testing.T, open opener) {
		memory := quota.New(1 << 20)
		tunnel := open("", memory)
		defer tunnel.meter.Stop()
		testnet.Must(tunnel.origin.Write(random(10_000)))(t)
		testnet.Must(io.ReadFull(tunnel.sandbox, make([]byte, 10_000)))(t)
		testnet.Eventually(t, "the buffer to be given back", func() bool { return memory.Used() == 0 })
	})
}

func TestWhatACutLeavesOnItsWayReachesNoOtherTunnel(t *testing.T) {
	onBothRelays(t, func(t *testing.T, open opener) {
		memory := quota.New(1 << 20)
		cut := open("", memory)
		defer cut.meter.Stop()
		for block, err := random(1<<20), error(nil); err == nil; { // until the sandbox's not reading has stalled it
			testnet.Check(t, cut.origin.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
			_, err = cut.origin.Write(block)
		}
		netconn.Abort(cut.sandbox)
		testnet.Check(t, testnet.Receive(t, "the relay's end", cut.result))

		next := open("", memory)
		defer next.meter.Stop()
		wantPassed(t, next.origin, next.sandbox, "", random(4<<20))
	})
}

func TestAResetInTheMidstOfBulkIsPassedOn(t *testing.T) {
	onBothRelays(t, func(t *testing.T, open opener) {
		tunnel := open("", quota.New(1<<20))
		defer tunnel.meter.Stop()
		go func() {
			_, _ = tunnel.origin.Write(random(4 << 20))
			netconn.Abort(tunnel.origin)
		}()
		_, err := io.Copy(io.Discard, tunnel.sandbox)
		if cut := testnet.Receive(t, "the relay's end", tunnel.result); err == nil || !errors.Is(cut, syscall.ECONNRESET) {
			t.Errorf("the sandbox met %v and the relay %v, want a reset for both", err, cut)
		}
	})
}

func TestNothingPassesOnceItsContextHasEnded(t *testing.T) {
	onBothRelays(t, func(t *testing.T, open opener) {
		tunnel := open("early", quota.New(1<<20))
		defer tunnel.meter.Stop()
		testnet.Must(io.ReadFull(tunnel.origin, make([]byte, len("early"))))(t)
		tunnel.cancel()
		_, _ = io.WriteString(tunnel.sandbox, "late") // which may meet the reset
		if got, err := io.ReadAll(tunnel.origin); len(got) > 0 || err == nil {
			t.Errorf("the origin got %q and %v, want only a reset", got, err)
		}
		if cut := testnet.Receive(t, "the relay's end", tunnel.result); !errors.Is(cut, context.Canceled) {
			t.Errorf("ended with %v, want the context's cause", cut)
		}
	})
}

// The system's buffers hide a slow reader, so here they are small.
func TestWhatASlowReaderHasTakenIsCounted(t *testing.T) {
	onBothRelays(t, func(t *testing.T, open opener) {
		tunnel := open("", quota.New(1<<20))
		testnet.Check(t, errors.Join(tunnel.near.SetWriteBuffer(32<<10), tunnel.sandbox.SetReadBuffer(64<<10)))
		go func() { _, _ = tunnel.origin.Write(random(8 << 20)) }()
		const lag = 64 << 10 // a buffer, which counts once all of it is written
		for taken := int64(0); taken < 4<<20; {
			taken += testnet.Must(io.CopyN(io.Discard, tunnel.sandbox, 32<<10))(t)
			testnet.Eventually(t, "the meter to catch up", func() bool {
				_, received := tunnel.meter.Stop()
				return received >= taken-lag
			})
		}
	})
}

func TestATunnelThatHasRestedEndsAsAnyOther(t *testing.T) {
	onBothRelays(t, func(t *testing.T, open opener) {
		whole, cut := open("", quota.New(1<<20)), open("", quota.New(1<<20))
		defer whole.meter.Stop()
		defer cut.meter.Stop()
		time.Sleep(700 * time.Millisecond) // after which other goroutines wait
		wantPassed(t, whole.sandbox, whole.origin, "", random(1<<20))
		wantPassed(t, whole.origin, whole.sandbox, "", nil)
		testnet.Check(t, testnet.Receive(t, "the relay's end", whole.result))

		netconn.Abort(cut.origin)
		if _, err := io.ReadAll(cut.sandbox); err == nil || !errors.Is(testnet.Receive(t, "the relay's end", cut.result), syscall.ECONNRESET) {
			t.Errorf("the sandbox met %v, want a reset", err)
		}
	})
}
