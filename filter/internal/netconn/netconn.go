// Package netconn works with connections that are wrapped in several layers, such as TLS over
// a counting wrapper over TCP. Half-closing, resetting and splicing must reach the socket
// beneath them.
package netconn

import (
	"errors"
	"io"
	"net"
	"time"
)

// lingerTime is how long [WriteFinal] drains what the peer is still sending.
const lingerTime = 500 * time.Millisecond

// A wrapper is a connection around another one, like [crypto/tls.Conn].
type wrapper interface {
	NetConn() net.Conn
}

// A transparent wrapper changes no byte and does not need to see any, so a relay may bypass it.
type transparent interface {
	wrapper
	// TakeBuffered returns and forgets the bytes that the wrapper has read but not passed on.
	TakeBuffered() []byte
}

// Socket returns the TCP socket beneath conn, or nil if a layer in between is not transparent.
// In both cases the caller must handle the buffered bytes before any that it reads afterwards.
func Socket(conn io.Closer) (socket *net.TCPConn, buffered []byte) {
	for {
		switch layer := conn.(type) {
		case transparent:
			buffered = append(buffered, layer.TakeBuffered()...)
			conn = layer.NetConn()
		case *net.TCPConn:
			return layer, buffered
		default:
			return nil, buffered
		}
	}
}

// Find returns the outermost layer of conn that is a T.
func Find[T any](conn io.Closer) (T, bool) {
	for {
		layer, found := conn.(T)
		w, wraps := conn.(wrapper)
		if found || !wraps {
			return layer, found
		}
		conn = w.NetConn()
	}
}

// CloseWrite tells the peer that nothing more will be sent on conn.
func CloseWrite(conn io.Closer) error {
	if layer, ok := Find[interface{ CloseWrite() error }](conn); ok {
		return layer.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A resetter can end with a reset, as a [net.TCPConn] can.
type resetter interface {
	io.Closer
	SetLinger(seconds int) error
}

// Abort closes conn so that its peer sees an error instead of a clean end.
func Abort(conn io.Closer) {
	// The socket is closed first, because a TLS layer would otherwise send close_notify.
	if socket, ok := Find[resetter](conn); ok {
		_ = socket.SetLinger(0)
		_ = socket.Close()
	}
	_ = conn.Close()
}

// WriteFinal writes a last message and leaves conn ready to be closed. It drains the peer's
// bytes for a moment, because closing over unread bytes resets the connection, and a reset can
// destroy the message.
func WriteFinal(conn net.Conn, message []byte) {
	_ = conn.SetDeadline(time.Now().Add(lingerTime))
	_, _ = conn.Write(message)
	_ = CloseWrite(conn)
	_, _ = io.Copy(io.Discard, conn)
}

// Prefixed returns a connection that reads prefix first, and then conn.
func Prefixed(conn net.Conn, prefix []byte) net.Conn {
	if len(prefix) == 0 {
		return conn
	}
	return &prefixed{Conn: conn, prefix: prefix}
}

type prefixed struct {
	net.Conn
	prefix []byte
}

func (c *prefixed) NetConn() net.Conn { return c.Conn }

func (c *prefixed) TakeBuffered() []byte {
	prefix := c.prefix
	c.prefix = nil
	return prefix
}

func (c *prefixed) Read(p []byte) (int, error) {
	if c.prefix == nil {
		return c.Conn.Read(p)
	}
	n := copy(p, c.prefix)
	c.prefix = c.prefix[n:]
	if len(c.prefix) == 0 {
		c.prefix = nil // An empty slice would keep the array alive.
	}
	return n, nil
}
