package filter

import (
	"context"
	"net"
	"sync"

	"github.com/sandstile/sandstile/allowlist"
)

// inside is what holds for every request inside one CONNECT.
type inside struct {
	session *activeSession
	target  allowlist.Target
	kind    Kind
	refusal *refusal // if set, the answer to whatever is asked
}

// handOver gives conn back to the server, which reads the requests inside. It
// stays open only while x's target is allowed.
func (x *exchange) handOver(conn net.Conn, in inside) fate {
	c := x.client
	in.session, in.target = x.session, x.target
	c.inside = &in

	if in.refusal != nil {
		c.after(headTimeout, c.retire)
	} else {
		allowed, release := x.whileAllowed(context.Background())
		stop := context.AfterFunc(allowed, c.retire)
		c.onClose(func() {
			stop()
			release()
		})
	}
	if !x.filter.inner.deliver(conn) {
		return spent
	}
	return served
}

// An innerListener lets the server accept connections that are open already.
type innerListener struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newInnerListener() *innerListener {
	return &innerListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// deliver reports whether the server took conn.
func (l *innerListener) deliver(conn net.Conn) bool {
	select {
	case l.conns <- conn:
		return true
	case <-l.closed:
		return false
	}
}

func (l *innerListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *innerListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (l *innerListener) Addr() net.Addr { return &net.TCPAddr{} }
