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

// InMemory makes later calls of [Net.Listen], [Net.HTTP] and [Net.TLS] use in-memory
// connections, because synctest's fake clock does not advance while a goroutine waits on a socket.
func (n *Net) InMemory() { n.memory = map[string]*memoryListener{} }

// Listen returns a listener for [Net.DialListener] that is closed when the test ends.
func (n *Net) Listen() net.Listener {
	if n.memory == nil {
		return Listen(n.t)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &memoryListener{conns: make(chan net.Conn), addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: len(n.memory) + 1}}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	n.t.Cleanup(l.cancel)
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
	up, down := &halfPipe{changed: shared}, &halfPipe{changed: shared}
	select {
	case l.conns <- &memoryConn{in: up, out: down}:
		return &memoryConn{in: down, out: up}, nil
	case <-l.ctx.Done():
		return nil, syscall.ECONNREFUSED
	}
}

type memoryListener struct {
	addr   net.Addr
	conns  chan net.Conn
	ctx    context.Context // cancelled when the listener is closed
	cancel context.CancelFunc
}

func (l *memoryListener) Addr() net.Addr { return l.addr }

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.cancel()
	return nil
}

// A halfPipe is one direction of a memoryConn.
type halfPipe struct {
	changed      *sync.Cond // shared by both directions, so that one lock guards them
	writes       [][]byte
	deadline     time.Time
	timer        *time.Timer
	writerClosed bool
	readerClosed bool
}

// update runs edit with the lock held, and then wakes any blocked reader.
func (pipe *halfPipe) update(edit func()) {
	pipe.changed.L.Lock()
	defer pipe.changed.L.Unlock()
	edit()
	pipe.changed.Broadcast()
}

// A memoryConn is like TCP in that it can be half-closed, and in that only the
// second write to a peer that has closed fails. Unlike TCP, a write never waits
// and a read never joins two writes.
type memoryConn struct {
	in, out *halfPipe
}

func (c *memoryConn) Read(p []byte) (int, error) {
	pipe := c.in
	pipe.changed.L.Lock()
	defer pipe.changed.L.Unlock()
	for {
		switch {
		case pipe.readerClosed:
			return 0, net.ErrClosed
		case !pipe.deadline.IsZero() && !time.Now().Before(pipe.deadline):
			return 0, os.ErrDeadlineExceeded
		case len(pipe.writes) > 0:
			n := copy(p, pipe.writes[0])
			pipe.writes[0] = pipe.writes[0][n:]
			if len(pipe.writes[0]) == 0 {
				pipe.writes = pipe.writes[1:]
			}
			return n, nil
		case pipe.writerClosed:
			return 0, io.EOF
		}
		pipe.changed.Wait()
	}
}

func (c *memoryConn) Write(p []byte) (n int, err error) {
	pipe := c.out
	pipe.update(func() {
		switch {
		case pipe.writerClosed:
			err = syscall.EPIPE
		case len(p) > 0:
			n = len(p)
			pipe.writes = append(pipe.writes, bytes.Clone(p))
			pipe.writerClosed = pipe.readerClosed // If the peer has closed, the next write fails.
		}
	})
	return n, err
}

func (c *memoryConn) CloseWrite() error {
	c.out.update(func() { c.out.writerClosed = true })
	return nil
}

// Close ends both directions at once, so that a reader that it wakes cannot write any more.
func (c *memoryConn) Close() error {
	c.in.update(func() { c.in.readerClosed, c.out.writerClosed = true, true })
	return nil
}

func (c *memoryConn) SetReadDeadline(deadline time.Time) error {
	pipe := c.in
	pipe.update(func() {
		if pipe.timer != nil {
			pipe.timer.Stop()
		}
		pipe.deadline = deadline
		if time.Until(deadline) > 0 {
			pipe.timer = time.AfterFunc(time.Until(deadline), func() { pipe.update(func() {}) })
		}
	})
	return nil
}

func (c *memoryConn) SetDeadline(deadline time.Time) error { return c.SetReadDeadline(deadline) }
func (c *memoryConn) SetWriteDeadline(time.Time) error     { return nil }
func (c *memoryConn) LocalAddr() net.Addr                  { return &net.TCPAddr{} }
func (c *memoryConn) RemoteAddr() net.Addr                 { return &net.TCPAddr{} }
