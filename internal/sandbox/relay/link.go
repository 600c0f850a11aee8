// Package relay carries a sandbox's connections to serve, over the stdin and stdout of its
// relay. [Carry] is the container's end, and a [Link] is serve's.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
)

// maxConnections is how many a link carries at once. Further ones wait.
const maxConnections = 512

// maxWaiting is how many more a relay opens before serve has accepted them. Their buffers
// count against no limit yet.
const maxWaiting = 4

// A stream's first byte is its filter.Protocol, or this from a relay that is listening.
const ready = 0xff

func config() *yamux.Config {
	c := yamux.DefaultConfig()
	c.AcceptBacklog, c.LogOutput = 32, io.Discard
	// Only the end of the pipes ends a link: a computer may sleep, and a reader may pause.
	c.EnableKeepAlive, c.StreamOpenTimeout, c.StreamCloseTimeout, c.ConnectionWriteTimeout = false, 0, 0, 24*time.Hour
	return c
}

// A Link is serve's end. Nothing that comes over it says whose it is.
type Link struct {
	session   *yamux.Session
	trunk     *trunk
	listeners map[filter.Protocol]*listener
	moved     atomic.Bool
	accepting sync.WaitGroup
}

// Open returns once the relay is listening. The link closes pipes.
func Open(ctx context.Context, pipes io.ReadWriteCloser) (*Link, error) {
	trunk := newTrunk(pipes)
	session, err := yamux.Server(trunk, config())
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = session.Close() })
	stream, kind, err := accept(session)
	if !stop() || err != nil || kind != ready {
		_ = session.Close()
		return nil, errors.New("the relay did not answer")
	}
	_ = stream.Close()

	l := &Link{session: session, trunk: trunk, listeners: map[filter.Protocol]*listener{}}
	for protocol := range loopback.Ports {
		l.listeners[protocol] = newListener(session)
	}
	l.accepting.Go(l.acceptAll)
	return l, nil
}

func accept(session *yamux.Session) (stream *yamux.Stream, kind byte, err error) {
	if stream, err = session.AcceptStream(); err != nil {
		return nil, 0, err
	}
	var first [1]byte
	_, err = io.ReadFull(stream, first[:])
	return stream, first[0], err
}

func (l *Link) acceptAll() {
	defer l.session.Close()
	places := make(chan struct{}, maxConnections)
	for {
		select {
		case places <- struct{}{}:
		case <-l.session.CloseChan():
			return
		}
		stream, kind, err := accept(l.session)
		to := l.listeners[filter.Protocol(kind)]
		if err != nil || to == nil {
			return
		}
		to.deliver(l.trunk.newConn(stream, func() { l.moved.Store(true) }, func() { <-places }))
	}
}

// Listeners returns one for each of the relay's ports.
func (l *Link) Listeners() map[filter.Protocol]net.Listener {
	listeners := map[filter.Protocol]net.Listener{}
	for protocol, listener := range l.listeners {
		listeners[protocol] = listener
	}
	return listeners
}

// HadTraffic reports whether any bytes have passed since the last call.
func (l *Link) HadTraffic() bool { return l.moved.Swap(false) }

// Done is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Close cuts every connection.
func (l *Link) Close() {
	l.trunk.end()
	_ = l.session.Close()
	l.accepting.Wait()
}

type listener struct {
	session *yamux.Session
	conns   chan net.Conn
	open    context.Context
	close   context.CancelFunc
}

func newListener(session *yamux.Session) *listener {
	l := &listener{session: session, conns: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

func (l *listener) deliver(c *conn) {
	select {
	case l.conns <- c:
		return
	case <-l.open.Done():
	case <-l.session.CloseChan():
	}
	abort(c)
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
	case <-l.session.CloseChan():
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Addr() net.Addr { return l.session.LocalAddr() }
