// Package relay forwards a sandbox's connections to serve. A sandbox has no network, so they are
// multiplexed with yamux over the stdin and stdout of its relay container.
//
// Start with [Link], which is serve's end, and with [Forward], which is the container's end.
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

// maxConnections is how many connections a link has at once. Further ones wait.
const maxConnections = 512

// maxUnaccepted is how many more streams a relay opens before serve has accepted them. It is small
// because their buffers count against no memory limit yet.
const maxUnaccepted = 4

// The first byte of a stream is its [filter.Protocol]. The exception is the relay's first stream,
// which has only readyMarker and tells serve that the relay is listening.
const readyMarker = 0xff

func yamuxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.AcceptBacklog = 32
	config.LogOutput = io.Discard
	// No timeout may end a link, because a computer may sleep and a reader may pause. Only the end
	// of the pipes does.
	config.EnableKeepAlive = false
	config.StreamOpenTimeout = 0
	config.StreamCloseTimeout = 0
	config.ConnectionWriteTimeout = 24 * time.Hour
	return config
}

// A Link is serve's end of the connection to one relay. Its connections need no password, because
// serve knows which sandbox it has attached to and believes nothing that the relay says about that.
type Link struct {
	session    *yamux.Session
	transport  *transport
	listeners  map[filter.Protocol]*listener
	hadTraffic atomic.Bool
	acceptLoop sync.WaitGroup
}

// Open takes a relay's stdout and stdin, and returns once the relay is listening. The link closes
// stdio when it ends, and so does Open if it fails.
func Open(ctx context.Context, stdio io.ReadWriteCloser) (*Link, error) {
	transport := newTransport(stdio)
	session, err := yamux.Server(transport, yamuxConfig())
	if err != nil {
		return nil, errors.Join(err, stdio.Close())
	}
	stopCancel := context.AfterFunc(ctx, func() { _ = session.Close() })
	stream, firstByte, err := acceptStream(session)
	if !stopCancel() || err != nil || firstByte != readyMarker {
		_ = session.Close()
		return nil, errors.New("the relay did not answer")
	}
	_ = stream.Close()

	l := &Link{session: session, transport: transport, listeners: map[filter.Protocol]*listener{}}
	for protocol := range loopback.FilterPorts {
		l.listeners[protocol] = &listener{session: session, conns: make(chan net.Conn), closed: make(chan struct{})}
	}
	l.acceptLoop.Go(l.acceptStreams)
	return l, nil
}

func acceptStream(session *yamux.Session) (stream *yamux.Stream, firstByte byte, err error) {
	stream, err = session.AcceptStream()
	if err != nil {
		return nil, 0, err
	}
	var first [1]byte
	_, err = io.ReadFull(stream, first[:])
	return stream, first[0], err
}

// acceptStreams hands each stream to the listener for its protocol. Any error ends the link.
func (l *Link) acceptStreams() {
	defer l.session.Close()
	slots := make(chan struct{}, maxConnections)
	noteTraffic := func() { l.hadTraffic.Store(true) }
	releaseSlot := func() { <-slots }
	for {
		select {
		case slots <- struct{}{}:
		case <-l.session.CloseChan():
			return
		}
		stream, firstByte, err := acceptStream(l.session)
		listener := l.listeners[filter.Protocol(firstByte)]
		if err != nil || listener == nil {
			return
		}
		listener.deliver(l.transport.newConn(stream, noteTraffic, releaseSlot))
	}
}

// Listeners returns a listener for each of the relay's ports.
func (l *Link) Listeners() map[filter.Protocol]net.Listener {
	listeners := map[filter.Protocol]net.Listener{}
	for protocol, listener := range l.listeners {
		listeners[protocol] = listener
	}
	return listeners
}

// HadTraffic reports whether any bytes have passed since the last call.
func (l *Link) HadTraffic() bool { return l.hadTraffic.Swap(false) }

// Done returns a channel that is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Close ends the link and resets every connection on it.
func (l *Link) Close() {
	l.transport.interruptConns()
	_ = l.session.Close()
	l.acceptLoop.Wait()
}

// A listener is a [net.Listener] for the streams of one protocol.
type listener struct {
	session *yamux.Session
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

// deliver waits for Accept to take c. It resets c if the listener or the link ends first.
func (l *listener) deliver(c *conn) {
	select {
	case l.conns <- c:
	case <-l.closed:
		reset(c)
	case <-l.session.CloseChan():
		reset(c)
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
	case <-l.session.CloseChan():
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return l.session.LocalAddr() }
