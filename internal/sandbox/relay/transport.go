package relay

import (
	"io"
	"sync"

	"github.com/hashicorp/yamux"
)

// A transport wraps the relay's stdin and stdout beneath a yamux session. It shows the incoming
// frames to a frameScanner, and it interrupts every connection before yamux learns that the pipes
// have ended.
//
// The order matters because yamux makes all waiting readers and writers spin while a session
// closes. Hundreds of them can keep the closing goroutine off the processor for half a minute.
type transport struct {
	stdio  io.ReadWriteCloser
	frames frameScanner

	mu          sync.Mutex
	conns       map[*conn]struct{}
	interrupted bool
}

func newTransport(stdio io.ReadWriteCloser) *transport {
	return &transport{stdio: stdio, conns: map[*conn]struct{}{}}
}

func (t *transport) Read(p []byte) (int, error) {
	n, err := t.stdio.Read(p)
	t.frames.scan(p[:n])
	if err != nil {
		t.interruptConns()
	}
	return n, err
}

func (t *transport) Write(p []byte) (int, error) {
	n, err := t.stdio.Write(p)
	if err != nil {
		t.interruptConns()
	}
	return n, err
}

func (t *transport) Close() error {
	t.interruptConns()
	return t.stdio.Close()
}

// interruptConns fails all reads and writes of the present connections and of any later ones.
func (t *transport) interruptConns() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.interrupted = true
	for c := range t.conns {
		c.interrupt()
	}
	clear(t.conns)
}

// newConn wraps a stream. The connection calls onTraffic whenever bytes pass in either direction,
// and onRelease once both sides have closed it.
func (t *transport) newConn(stream *yamux.Stream, onTraffic, onRelease func()) *conn {
	c := &conn{
		Stream:     stream,
		usage:      t.frames.usage(stream.StreamID()),
		onTraffic:  onTraffic,
		peerClosed: make(chan struct{}),
	}
	c.onRelease = func() {
		t.mu.Lock()
		delete(t.conns, c)
		t.mu.Unlock()
		t.frames.forget(stream.StreamID())
		onRelease()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.conns[c] = struct{}{}
	if t.interrupted {
		c.interrupt()
	}
	return c
}
