package http1

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/url"
	"os"
	"syscall"
	"time"

	"github.com/sandstile/sandstile/filter/internal/liveness"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// Where a socket cannot be asked, only a read that waits tells whether the origin has
// hung up. That is left out while the connection is fresh, if the request can be repeated.
const (
	glance = time.Millisecond
	fresh  = time.Second
)

var (
	errHeadTooLarge = errors.New("the reply's head is too large")
	longAgo         = time.Unix(1, 0)
)

// A conn is a connection to an origin.
type conn struct {
	net.Conn                 // the cleartext
	wire     *liveness.Conn  // beneath its TLS, if it has any
	socket   syscall.RawConn // nil if there is none
	origin   origin

	in        *bufio.Reader
	headRoom  int // how much more may be read
	out       *bufio.Writer
	broken    bool // a write has failed
	idleSince time.Time
}

// Open makes a connection to u's origin, which the pool watches but does not keep. If u is an
// https URL, it is a [tls.Conn] on which the protocols have been offered.
func (p *Pool) Open(ctx context.Context, u *url.URL, protocols ...string) (net.Conn, error) {
	dialled, err := p.Dial(ctx)
	if err != nil {
		return nil, err
	}
	wire := p.Liveness.Watch(dialled)
	if u.Scheme == "http" {
		return wire, nil
	}
	config := p.TLS.Clone()
	config.ServerName, config.NextProtos = u.Hostname(), protocols
	secure := tls.Client(wire, config)
	ctx, cancel := context.WithTimeout(ctx, p.HandshakeTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = wire.Close()
		return nil, err
	}
	return secure, nil
}

// newConn takes what [Pool.Open] has returned.
func newConn(opened net.Conn, u *url.URL) *conn {
	c := &conn{Conn: opened, origin: origin{u.Scheme, u.Host}}
	c.wire, _ = relay.Find[*liveness.Conn](opened)
	if tcp, ok := relay.Find[*net.TCPConn](opened); ok {
		c.socket, _ = tcp.SyscallConn() // which fails only for a zero value
	}
	c.in, c.out = bufio.NewReader(c), bufio.NewWriter(c)
	return c
}

// cut says no goodbye in TLS, as Close does, which could wait for an origin that does not read.
func (c *conn) cut() { _ = c.wire.Close() }

func (c *conn) Read(p []byte) (int, error) {
	if c.headRoom <= 0 {
		return 0, errHeadTooLarge
	}
	n, err := c.Conn.Read(p[:min(len(p), c.headRoom)])
	if c.headRoom < math.MaxInt {
		c.headRoom -= n
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.broken = c.broken || err != nil
	return n, err
}

// ReadFrom keeps a body from waiting in the buffer.
func (c *conn) ReadFrom(body io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{c}, body) }

// isQuiet reports whether the origin has neither hung up nor said anything since its last reply.
func (c *conn) isQuiet(repeatable bool) bool {
	if !c.staysSilent(longAgo) { // which finds what the layers above the socket have buffered
		return false
	}
	if empty, known := isEmpty(c.socket); known {
		return empty
	}
	return repeatable && time.Since(c.idleSince) < fresh || c.staysSilent(time.Now().Add(glance))
}

func (c *conn) staysSilent(until time.Time) bool {
	_ = c.SetReadDeadline(until)
	_, err := c.in.Peek(1)
	_ = c.SetReadDeadline(time.Time{})
	return errors.Is(err, os.ErrDeadlineExceeded)
}
