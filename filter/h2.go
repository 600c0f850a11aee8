package filter

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

const (
	maxUnweighed   = 64
	unweighedPause = 5 * time.Millisecond
	// unweighedPatience is how long a client has to take an answer that there is no memory for.
	unweighedPatience = time.Second
	// maxFramesAhead is how many are read while one write waits. The server may queue an
	// answer to each.
	maxFramesAhead = 256
)

// An h2Conn is the cleartext of a connection that the server reads h2 from. It keeps a
// client from piling up what costs it far less to send than the server to hold.
type h2Conn struct {
	net.Conn
	client  *client
	session *sessionState

	frames, sent frames.Follower // the client's and the server's
	backlog      *backlog
	rejected     rejectedStreams
	hadLargeHead bool
	overdue      *time.Timer   // nil unless a head is unfinished
	writing      chan struct{} // full during a write
	ahead        atomic.Int64  // frames that were read since the last write
}

func newH2Conn(conn net.Conn, session *sessionState) *h2Conn {
	c := &h2Conn{Conn: conn, client: clientOf(conn), session: session, writing: make(chan struct{}, 1)}
	c.backlog, c.rejected.client = newBacklog(c.client, session), c.client
	c.frames = frames.Follower{OnFrame: func(f frames.Frame) {
		c.backlog.arrived(f)
		c.rejected.arrived(f)
	}}
	c.sent = frames.Follower{FromServer: true, OnFrame: func(f frames.Frame) {
		c.backlog.leaving(f)
		c.rejected.leaving(f)
	}}
	return c
}

func (c *h2Conn) NetConn() net.Conn { return c.Conn }

func (c *h2Conn) Read(p []byte) (int, error) {
	if err := c.watchHead(); err != nil {
		return 0, err
	}
	if err := c.backlog.awaitRoom(c.client); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(p)
	if c.ahead.Add(int64(c.frames.Follow(p[:n]))) > maxFramesAhead {
		c.writing <- struct{}{} // waits for the write that is under way, if one is
		c.ahead.Store(0)
		<-c.writing
	}
	for n > 0 && c.session.unweighed.Load() > maxUnweighed {
		if sleep(c.backlog.open, unweighedPause); c.backlog.open.Err() != nil {
			return 0, net.ErrClosed
		}
	}
	return n, err
}

// watchHead gives an unfinished head the time that one of HTTP/1 has.
func (c *h2Conn) watchHead() error {
	head, client := c.frames.Head(), c.client
	if head == frames.Continued && !c.hadLargeHead {
		if c.hadLargeHead = client.weighMore(weightOfLargeH2Head); !c.hadLargeHead {
			return c.session.outOfMemory()
		}
	}
	switch {
	case head != frames.NoHead && c.overdue == nil:
		c.overdue = time.AfterFunc(headTimeout, func() { relay.Abort(client) })
	case head == frames.NoHead && c.overdue != nil:
		c.overdue.Stop()
		c.overdue = nil
	}
	return nil
}

func (c *h2Conn) Write(p []byte) (int, error) {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	defer c.ahead.Store(0)
	c.sent.Follow(p)
	return c.Conn.Write(p)
}

func (c *h2Conn) handle(w http.ResponseWriter, r *http.Request, t *tab) (done func()) {
	c.rejected.handled()
	unweighed := &c.session.unweighed
	if t == nil {
		unweighed.Add(1)
		return func() {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(unweighedPatience))
			deaf := time.AfterFunc(headTimeout, func() { relay.Abort(c.client) }) // it has not taken the reset either
			c.afterStream(w, func() {
				deaf.Stop()
				unweighed.Add(-1)
			})
		}
	}
	// A request that was reset takes a while to wind up, and the client can send the next at once.
	notReset := context.AfterFunc(r.Context(), func() { unweighed.Add(1) })
	return func() {
		if !notReset() {
			unweighed.Add(-1)
		}
		c.afterStream(w, t.settle)
	}
}

// afterStream calls then once the last frame of w has been written, or never will be.
func (c *h2Conn) afterStream(w http.ResponseWriter, then func()) {
	closed := w.(http.CloseNotifier).CloseNotify() //nolint:staticcheck // the request's context ends with the handler, which is too early
	c.client.filter.spawn(func() {
		<-closed
		then()
	})
}
