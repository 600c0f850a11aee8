package filter

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

// A greeter reads a greeting that is not HTTP. It also returns what of that is for the
// origin. With no exchange, it has said all there is to say.
type greeter func(*client, net.Conn) (x *exchange, forOrigin []byte)

// A sniffer lets the HTTP server read a new connection, unless that is for a
// greeter. The server then finds it empty, and cannot close it.
type sniffer struct {
	net.Conn
	sniffed bool
	taken   atomic.Bool
}

func (s *sniffer) NetConn() net.Conn { return s.Conn }

func (s *sniffer) TakeAhead() []byte { return nil }

func (s *sniffer) Read(p []byte) (int, error) {
	if s.taken.Load() {
		return 0, io.EOF
	}
	n, err := s.Conn.Read(p)
	if s.sniffed || n == 0 {
		return n, err
	}
	s.sniffed = true

	var greet greeter
	c := clientOf(s)
	switch {
	case c.protocol == DirectTLS:
		greet = (*client).greetByHello
	case c.protocol == Proxy && (p[0] == socksVersion || p[0] == socks4Version):
		greet = (*client).greetBySOCKS
	default:
		return n, err
	}
	s.taken.Store(true)
	conn := relay.Prefixed(s.Conn, bytes.Clone(p[:n]))
	c.filter.spawn(func() { c.serveGreeted(conn, greet) })
	return 0, io.EOF
}

func (s *sniffer) Close() error {
	if s.taken.Load() {
		return nil
	}
	return s.Conn.Close()
}

// serveGreeted reads the greeting, and from there goes the way of any CONNECT.
func (c *client) serveGreeted(conn net.Conn, greet greeter) {
	var x *exchange
	defer func() {
		if x == nil || !x.detached {
			_ = c.Close()
		}
		if x != nil && !x.detached {
			x.finish(errUnfinished) // does nothing unless a panic came between
		}
	}()
	x, forOrigin := greet(c, conn)
	if x == nil {
		return
	}
	defer x.weigh(weightOfRequest + headWeight(len(forOrigin), 0))()
	ctx, stopWatching := watchForLeaving(c.filter.running, conn)
	carry := x.serveConnect(ctx)
	x.detach(relay.Prefixed(stopWatching(), forOrigin), carry)
}

// watchForLeaving returns a context that ends if conn's peer hangs up, as the HTTP
// server's would. stop returns conn as if nothing had been read from it.
func watchForLeaving(parent context.Context, conn net.Conn) (ctx context.Context, stop func() net.Conn) {
	ctx, cancel := context.WithCancel(parent)
	early := make(chan []byte, 1)
	go func() {
		first := make([]byte, 1)
		n, err := conn.Read(first)
		if err != nil && !isTimeout(err) {
			cancel()
		}
		early <- first[:n]
	}()
	return ctx, func() net.Conn {
		defer cancel()
		_ = conn.SetReadDeadline(time.Now())
		defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
		return relay.Prefixed(conn, <-early)
	}
}
