package loopback

import (
	"encoding/binary"
	"net"
	"slices"
	"syscall"
)

// These describe the parts of SOCKS5 (RFC 1928) that a socksConn uses.
const (
	// socksRequestStart offers the method "no authentication", and starts a CONNECT to a name.
	socksRequestStart = "\x05\x01\x00" + "\x05\x01\x00\x03"
	// socksSuccess is the filter's choice of that method, and its reply that the tunnel is open.
	socksSuccess = "\x05\x00" + "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"
	// maxSOCKSRequestSize allows for the name's length, the longest name and the port.
	maxSOCKSRequestSize = len(socksRequestStart) + 1 + 255 + 2
)

// socksRequest returns all that a SOCKS5 client sends for a tunnel to a valid host name.
func socksRequest(name string, port uint16) []byte {
	return binary.BigEndian.AppendUint16(slices.Concat([]byte(socksRequestStart), []byte{byte(len(name))}, []byte(name)), port)
}

// A tcpConn has the methods of a [net.TCPConn] that a socksConn passes on. It leaves out ReadFrom
// and WriteTo, through which a copy would skip the handshake.
type tcpConn interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

// A socksConn makes a client that knows of no proxy look like a SOCKS5 client to the filter, which
// then decides, holds and records its connection like any other. The client sees no byte of the
// handshake. Unless the filter opens the tunnel, the client's connection ends with a reset.
type socksConn struct {
	tcpConn
	request []byte // what the filter has yet to read of the handshake
	awaited string // what the filter has yet to write of socksSuccess
}

func newSOCKSConn(client tcpConn, request []byte) *socksConn {
	_ = client.SetLinger(0)
	return &socksConn{tcpConn: client, request: request, awaited: socksSuccess}
}

func (c *socksConn) Read(p []byte) (int, error) {
	if len(c.request) == 0 {
		return c.tcpConn.Read(p)
	}
	n := copy(p, c.request)
	c.request = c.request[n:]
	return n, nil
}

func (c *socksConn) Write(p []byte) (int, error) {
	if c.awaited == "" {
		return c.tcpConn.Write(p)
	}
	n := min(len(p), len(c.awaited))
	if string(p[:n]) != c.awaited[:n] {
		_ = c.Close()
		return 0, syscall.ECONNRESET
	}
	c.awaited = c.awaited[n:]
	if c.awaited == "" {
		_ = c.SetLinger(-1) // From now on, Close is a clean end again.
	}
	if n == len(p) {
		return n, nil
	}
	written, err := c.tcpConn.Write(p[n:])
	return n + written, err
}

// CloseWrite resets a connection that has no tunnel yet, or its client would take the end for the server's.
func (c *socksConn) CloseWrite() error {
	if c.awaited != "" {
		return c.Close()
	}
	return c.tcpConn.CloseWrite()
}

// NetConn returns the client's connection. With this method and TakeBuffered, the filter of a
// sidecar relays an open tunnel straight from the socket, as it does for other clients.
func (c *socksConn) NetConn() net.Conn { return c.tcpConn }

// TakeBuffered returns nil, because a socksConn keeps none of the client's bytes.
func (c *socksConn) TakeBuffered() []byte { return nil }
