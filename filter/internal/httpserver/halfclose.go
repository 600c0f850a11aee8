package httpserver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
)

const (
	// replyPrefix starts every HTTP/1 reply, so it can be sent before the reply is known.
	replyPrefix = "HTTP/1."
	// The pause between two probes starts at firstProbePause, and grows by probeBackoff each time.
	firstProbePause = 10 * time.Millisecond
	probeBackoff    = 4
	// midReplyTimeout is how long a reply may pause if its client half-closed after the reply had
	// begun. Nearly every such client has left.
	midReplyTimeout = 2 * time.Second
	// maxReadAhead is how much of a held request's body is buffered, to see what follows it.
	maxReadAhead = 64 << 10
)

// A halfCloseConn is an HTTP/1 connection that tells a half-close from a client that has left.
//
// net/http takes the end of a client's bytes to mean that it has left, but the client may have
// half-closed and be waiting for its reply. The two look the same until something is sent: a
// client that has left answers with a reset, which fails the next write. So this type sends the
// first bytes of the reply early, one at a time, as probes.
type halfCloseConn struct {
	net.Conn
	client *limits.Conn

	eof    context.Context // ends when the client has sent all that it will
	sawEOF context.CancelFunc
	// gone ends when no reply can reach the client, or the proxy aborts. Requests use it instead of
	// the server's context, which a half-close would end.
	gone     context.Context
	cancel   context.CancelFunc
	upgraded atomic.Bool // a relay watches the client, so its leaving must not end gone

	readAhead       bytes.Buffer // read from Conn, but not yet by the server
	paidToReadAhead bool

	writing   sync.Mutex
	probed    int       // how many bytes of replyPrefix the client already has
	lastWrite time.Time // of the current reply; zero until that begins
}

// start must be called first, with the server's context for the connection.
func (c *halfCloseConn) start(ctx context.Context) {
	c.eof, c.sawEOF = context.WithCancel(context.Background())
	c.gone, c.cancel = context.WithCancel(ctx)
	c.client.OnClose(c.markGone)
}

func (c *halfCloseConn) markGone() {
	if !c.upgraded.Load() {
		c.cancel()
	}
}

func (c *halfCloseConn) NetConn() net.Conn { return c.Conn }

func (c *halfCloseConn) TakeBuffered() []byte {
	buffered := c.readAhead.Bytes()
	c.readAhead = bytes.Buffer{}
	return buffered
}

func (c *halfCloseConn) Read(p []byte) (int, error) {
	if c.readAhead.Len() == 0 {
		n, err := c.Conn.Read(p)
		c.noteReadError(err)
		return n, err
	}
	n, err := c.readAhead.Read(p)
	if c.readAhead.Len() == 0 {
		c.readAhead = bytes.Buffer{} // This frees the memory.
	}
	return n, err
}

func (c *halfCloseConn) noteReadError(err error) {
	switch {
	case err == nil, errors.Is(err, os.ErrDeadlineExceeded):
	case errors.Is(err, io.EOF):
		c.sawEOF()
	default:
		c.markGone()
	}
}

// Write skips the bytes that probes have already sent.
func (c *halfCloseConn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	skipped := min(c.probed, len(p))
	c.probed -= skipped
	n, err := c.Conn.Write(p[skipped:])
	if err != nil {
		c.markGone()
	}
	if !c.lastWrite.IsZero() || !isInterimResponse(p) {
		c.lastWrite = time.Now()
	}
	return skipped + n, err
}

// isInterimResponse reports whether p is a whole 1xx response, which another status line follows.
func isInterimResponse(p []byte) bool {
	return bytes.HasPrefix(p, []byte("HTTP/1.1 1")) && !bytes.HasPrefix(p, []byte("HTTP/1.1 101")) && bytes.HasSuffix(p, []byte("\r\n\r\n"))
}

// watchRequest probes the client after a half-close, until stop is called at the reply's end.
func (c *halfCloseConn) watchRequest() (stop func()) {
	c.writing.Lock()
	c.lastWrite = time.Time{}
	c.writing.Unlock()

	ctx, cancel := context.WithCancel(context.Background())
	stopWaiting := context.AfterFunc(c.eof, func() { c.probeUntilGone(ctx) })
	return func() {
		stopWaiting()
		cancel()
	}
}

// probeUntilGone looks for a sign that a client which has half-closed has also left.
func (c *halfCloseConn) probeUntilGone(ctx context.Context) {
	if c.probe(ctx) {
		for pause := firstProbePause; lifecycle.Sleep(ctx, pause) && c.probe(ctx); {
			pause *= probeBackoff
		}
		return
	}
	for lifecycle.Sleep(ctx, midReplyTimeout-c.sinceLastWrite()) {
		if c.sinceLastWrite() >= midReplyTimeout {
			c.markGone()
			return
		}
	}
}

// probe sends the next byte of the reply early. It reports false if that byte is not known,
// because the reply has begun or all of replyPrefix has been sent.
func (c *halfCloseConn) probe(ctx context.Context) bool {
	c.writing.Lock()
	defer c.writing.Unlock()
	if ctx.Err() != nil || !c.lastWrite.IsZero() || c.probed == len(replyPrefix) {
		return false
	}
	n, err := c.Conn.Write([]byte{replyPrefix[c.probed]})
	c.probed += n
	if err != nil {
		c.markGone()
	}
	return true
}

func (c *halfCloseConn) sinceLastWrite() time.Duration {
	c.writing.Lock()
	defer c.writing.Unlock()
	return time.Since(c.lastWrite)
}

// readAheadForEOF looks for the client's end behind an unread body of that length, until stop is
// called. The server would look only after the body has been read. stop reports whether the client
// may have left unnoticed.
func (c *halfCloseConn) readAheadForEOF(length int64) (stop func() (mayHaveLeft bool)) {
	c.paidToReadAhead = c.paidToReadAhead || c.client.AddCost(maxReadAhead) == nil
	if !c.paidToReadAhead {
		return func() bool { return true }
	}
	c.readAhead.Grow(maxReadAhead + bytes.MinRead - c.readAhead.Len()) // Otherwise it would double past that.
	var err error
	stopReading := netconn.ReadInBackground(c.Conn, func() {
		_, err = io.CopyN(&c.readAhead, c.Conn, int64(maxReadAhead-c.readAhead.Len()))
		c.noteReadError(err)
	})
	return func() bool {
		stopReading()
		// A decision may come so soon that a long body has not filled the buffer yet.
		return !netconn.IsTimeout(err) || length < 0 || length >= maxReadAhead
	}
}

// clientStillThere probes a client whose reply has not begun, and reports whether it is still there.
// That takes a moment.
func (c *halfCloseConn) clientStillThere(ctx context.Context) bool {
	for range netconn.ProbeCount - 1 {
		if !c.probe(ctx) || !lifecycle.Sleep(ctx, netconn.ProbeInterval) {
			return ctx.Err() == nil
		}
	}
	c.probe(ctx)
	return ctx.Err() == nil
}
