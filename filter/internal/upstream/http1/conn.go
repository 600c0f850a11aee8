package http1

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
)

var errStrayBytes = errors.New("the origin sent bytes that belong to no reply")

// A conn is a connection to an origin, as net/http's client sees it: above any TLS.
type conn struct {
	net.Conn
	watched *liveness.Conn // beneath the TLS
	pool    *Pool
	origin  origin
	client  *http.ClientConn
	replies replyReader

	open       context.Context // ends when the connection is closed
	markClosed context.CancelFunc
	readErr    atomic.Pointer[error]
	inUse      atomic.Bool // a request has begun, and its reply has not ended
	answered   atomic.Bool // a byte has arrived since the latest request began

	idleTimer *time.Timer // set while the connection is in the pool, whose lock guards it
}

// newConn takes a connection from [Pool.Open], for a request that is about to be sent.
func (p *Pool) newConn(ctx context.Context, opened net.Conn, o origin) (*conn, error) {
	c := &conn{Conn: opened, pool: p, origin: o, replies: replyReader{source: opened}}
	c.watched, _ = netconn.Find[*liveness.Conn](opened)
	c.open, c.markClosed = context.WithCancel(context.Background())
	client, err := NewClientConn(ctx, p.transport, c)
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	c.client = client
	return c, nil
}

func (c *conn) roundTrip(r *http.Request, hooks Hooks) (*http.Response, error) {
	hooks.Connected(c.Conn, false)
	if r.Body != nil {
		defer context.AfterFunc(c.open, func() { hooks.InterruptBody(c.failure()) })()
	}
	c.answered.Store(false)
	c.inUse.Store(true)
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{PutIdleConn: c.replyEnded})
	res, err := c.client.RoundTrip(r.WithContext(ctx))
	if err != nil {
		_ = c.client.Close()
		return nil, cmp.Or(context.Cause(r.Context()), err)
	}

	if body, upgraded := res.Body.(io.ReadWriteCloser); upgraded {
		c.replies.bodyLeft.Store(math.MaxInt64)
		res.Body = upgradedConn{c.Conn, body, c.markClosed}
	} else if res.Body != http.NoBody && res.ContentLength > 0 {
		c.replies.bodyLeft.Store(res.ContentLength)
	}
	return res, nil
}

// replyEnded is called by net/http when the connection could take another request.
func (c *conn) replyEnded(err error) {
	c.inUse.Store(false)
	if err == nil && !c.replies.hasUnread() {
		c.pool.putIdle(c)
	}
}

// failure says why the connection was closed in the middle of a request.
func (c *conn) failure() error {
	if err := c.readErr.Load(); err != nil && !errors.Is(*err, io.EOF) {
		return *err
	}
	return errors.New("the origin closed the connection, or sent an invalid reply")
}

// Read keeps stray bytes from net/http, which would quote them in the standard logger. They could
// repeat a credential.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.replies.Read(p)
	switch {
	case n > 0 && !c.inUse.Load():
		n, err = 0, errStrayBytes
	case n > 0:
		c.answered.Store(true)
	}
	if err != nil {
		c.readErr.Store(new(err))
	}
	return n, err
}

// Write reports a failure only after the connection has been closed. An origin that refuses an
// upload may answer and hang up, and net/http would drop that answer at the first failed write.
// Reading meets the failure too, once it has taken all that arrived.
func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		<-c.open.Done()
	}
	return n, err
}

// Close sends no TLS close_notify, which could block on an origin that does not read.
func (c *conn) Close() error {
	c.markClosed()
	c.pool.remove(c)
	return c.watched.Close()
}

// An upgradedConn is the connection after a 101 response. It reads through the response's body,
// so that it also gets the bytes which came along with that response.
type upgradedConn struct {
	net.Conn
	body       io.Reader
	markClosed context.CancelFunc
}

func (c upgradedConn) Read(p []byte) (int, error) { return c.body.Read(p) }

// Close also releases net/http's writer, which is blocked in [conn.Write] if the response
// interrupted an upload.
func (c upgradedConn) Close() error {
	c.markClosed()
	return c.Conn.Close()
}

func (c upgradedConn) NetConn() net.Conn { return c.Conn }

func (c upgradedConn) CloseWrite() error { return netconn.CloseWrite(c.Conn) }
