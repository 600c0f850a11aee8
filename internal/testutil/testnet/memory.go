package testnet

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// InMemory makes later calls of [Net.Listen], [Net.HTTP] and [Net.TLS] use no
// sockets, since a fake clock cannot wait on one.
func (n *Net) InMemory() { n.memory = map[string]*memoryListener{} }

// Listen returns a listener for [Net.DialListener] that is closed when the test ends.
func (n *Net) Listen() net.Listener {
	if n.memory == nil {
		return Listen(n.t)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &memoryListener{conns: make(chan net.Conn), addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: len(n.memory) + 1}}
	l.open, l.close = context.WithCancel(context.Background())
	n.t.Cleanup(l.close)
	n.memory[l.addr.String()] = l
	return l
}

// DialListener connects to the address of one of the test's listeners.
func (n *Net) DialListener(ctx context.Context, network, address string) (net.Conn, error) {
	if n.memory == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	n.mu.Lock()
	l := n.memory[address]
	n.mu.Unlock()
	shared := sync.NewCond(new(sync.Mutex))
	up, down := &flow{changed: shared}, &flow{changed: shared}
	select {
	case l.conns <- &memoryConn{in: up, out: down}:
		return &memoryConn{in: down, out: up}, nil
	case <-l.open.Done():
		return nil, syscall.ECONNREFUSED
	}
}

type memoryListener struct {
	addr  net.Addr
	conns chan net.Conn
	open  context.Context
	close context.CancelFunc
}

func (l *memoryListener) Addr() net.Addr { return l.addr }

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.close()
	return nil
}

// A flow is one direction of a memoryConn.
type flow struct {
	changed  *sync.Cond // whose lock guards both directions
	writes   [][]byte
	deadline time.Time
	timer    *time.Timer
	ended    bool // by the writer
	closed   bool // by the reader
}

func (f *flow) change(edit func()) {
	f.changed.L.Lock()
	defer f.changed.L.Unlock()
	edit()
	f.changed.Broadcast()
}

// A memoryConn is like TCP in that it can be half-closed, and in that only the
// second write to a peer that has closed fails. Unlike TCP, a write never waits
// and a read never joins two writes.
type memoryConn struct {
	in, out *flow
}

func (c *memoryConn) Read(p []byte) (int, error) {
	f := c.in
	f.changed.L.Lock()
	defer f.changed.L.Unlock()
	for ; ; f.changed.Wait() {
		switch {
		case f.closed:
			return 0, net.ErrClosed
		case !f.deadline.IsZero() && !time.Now().Before(f.deadline):
			return 0, os.ErrDeadlineExceeded
		case len(f.writes) > 0:
			n := copy(p, f.writes[0])
			if f.writes[0] = f.writes[0][n:]; len(f.writes[0]) == 0 {
				f.writes = f.writes[1:]
			}
			return n, nil
		case f.ended:
			return 0, io.EOF
		}
	}
}

func (c *memoryConn) Write(p []byte) (n int, err error) {
	f := c.out
	f.change(func() {
		switch {
		case f.ended:
			err = syscall.EPIPE
		case len(p) > 0:
			n, f.writes, f.ended = len(p), append(f.writes, bytes.Clone(p)), f.closed
		}
	})
	return n, err
}

func (c *memoryConn) CloseWrite() error {
	c.out.change(func() { c.out.ended = true })
	return nil
}

// Close ends both directions at once, so that a reader whom it wakes can write nothing more.
func (c *memoryConn) Close() error {
	c.in.change(func() { c.in.closed, c.out.ended = true, true })
	return nil
}

func (c *memoryConn) SetReadDeadline(deadline time.Time) error {
	f := c.in
	f.change(func() {
		if f.timer != nil {
			f.timer.Stop()
		}
		if f.deadline = deadline; time.Until(deadline) > 0 {
			f.timer = time.AfterFunc(time.Until(deadline), func() { f.change(func() {}) })
		}
	})
	return nil
}

func (c *memoryConn) SetDeadline(deadline time.Time) error { return c.SetReadDeadline(deadline) }
func (c *memoryConn) SetWriteDeadline(time.Time) error     { return nil }
func (c *memoryConn) LocalAddr() net.Addr                  { return &net.TCPAddr{} }
func (c *memoryConn) RemoteAddr() net.Addr                 { return &net.TCPAddr{} }
