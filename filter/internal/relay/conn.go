package relay

import (
	"errors"
	"io"
	"net"
)

// A wrapper is a connection around another, like [crypto/tls.Conn]. Wrappers
// offer the inner one so that half-closing and resetting still reach it.
type wrapper interface {
	NetConn() net.Conn
}

// A transparent wrapper changes no byte, and can do without seeing them. A relay goes
// past it to the socket.
type transparent interface {
	wrapper
	// TakeAhead gives up what it has read from the inner connection and not passed on yet.
	TakeAhead() []byte
}

// socketOf returns the socket that conn is, or nil if a layer in between is not
// transparent. Either way, ahead comes before all that is read from now on.
func socketOf(conn io.Closer) (socket *net.TCPConn, ahead []byte) {
	for {
		switch layer := conn.(type) {
		case transparent:
			if conn = layer.NetConn(); ahead == nil {
				ahead = layer.TakeAhead()
			} else {
				ahead = append(ahead, layer.TakeAhead()...)
			}
		case *net.TCPConn:
			return layer, ahead
		default:
			return nil, ahead
		}
	}
}

// Find returns the outermost layer of conn that is a T.
func Find[T any](conn io.Closer) (layer T, ok bool) {
	for {
		if layer, ok = conn.(T); ok {
			return layer, true
		}
		w, wraps := conn.(wrapper)
		if !wraps {
			return layer, false
		}
		conn = w.NetConn()
	}
}

// CloseWrite tells conn's peer that nothing more will be sent.
func CloseWrite(conn io.Closer) error {
	if half, ok := Find[interface{ CloseWrite() error }](conn); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A resetter is a [net.TCPConn], or ends like one.
type resetter interface {
	io.Closer
	SetLinger(seconds int) error
}

// Abort closes conn so that its peer sees an error, not a clean end.
func Abort(conn io.Closer) {
	if socket, ok := Find[resetter](conn); ok {
		_ = socket.SetLinger(0)
		_ = socket.Close() // first, or a TLS layer would say goodbye
	}
	_ = conn.Close()
}

// Prefixed returns conn with ahead put back in front of what it reads.
func Prefixed(conn net.Conn, ahead []byte) net.Conn {
	if len(ahead) == 0 {
		return conn
	}
	return &prefixed{Conn: conn, ahead: ahead}
}

type prefixed struct {
	net.Conn
	ahead []byte
}

func (c *prefixed) NetConn() net.Conn { return c.Conn }

func (c *prefixed) TakeAhead() (ahead []byte) {
	ahead, c.ahead = c.ahead, nil
	return ahead
}

func (c *prefixed) Read(p []byte) (int, error) {
	if c.ahead == nil {
		return c.Conn.Read(p)
	}
	n := copy(p, c.ahead)
	if c.ahead = c.ahead[n:]; len(c.ahead) == 0 {
		c.ahead = nil // lets go of the memory
	}
	return n, nil
}
