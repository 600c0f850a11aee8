package httpserver

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
)

const (
	// maxStreams is how many requests one HTTP/2 connection may have open.
	maxStreams = 250
	// maxFramesPerWrite is how many frames are read while one write is blocked. The server may queue
	// an answer to each of them.
	maxFramesPerWrite = 256
	// pollInterval is how often a connection that may not be read checks again.
	pollInterval = 5 * time.Millisecond
	// unaccountedTimeout is how long a client has to take a refusal for which there was no memory.
	unaccountedTimeout = time.Second
)

// An http2Conn is the cleartext of a connection that the server reads HTTP/2 from. It keeps a
// client from piling up things that are far cheaper to send than to hold.
type http2Conn struct {
	net.Conn
	client  *limits.Conn
	session *limits.Session
	handler Handler
	open    context.Context // ends when the connection is closed

	received, sent frames.Follower
	streams        *streamTracker
	uploads        *uploadBuffer

	paidForLargeHeaders bool
	headerTimer         *time.Timer   // nil unless a header block is incomplete
	writing             chan struct{} // full during a write
	framesSinceWrite    atomic.Int64
}

func newHTTP2Conn(conn net.Conn, client *limits.Conn, session *limits.Session, handler Handler) *http2Conn {
	open, cancel := context.WithCancel(context.Background())
	c := &http2Conn{Conn: conn, client: client, session: session, handler: handler, open: open, writing: make(chan struct{}, 1)}
	c.streams = newStreamTracker(open, client.Abort, handler.RecordRejected)
	c.uploads = &uploadBuffer{session: session, open: open}
	c.received = frames.Follower{
		OnStart:       c.streams.clientFrameStarts,
		OnHeaderBlock: c.streams.decodeHeaders,
		OnFrame: func(f frames.Frame) {
			c.uploads.clientFrame(f)
			c.streams.clientFrame(f)
		},
	}
	c.sent = frames.Follower{FromServer: true, OnFrame: func(f frames.Frame) {
		c.uploads.serverFrame(f)
		c.streams.serverFrame(f)
	}}
	client.OnClose(func() {
		cancel()
		c.uploads.release()
		c.streams.endAll()
	})
	return c
}

func (c *http2Conn) NetConn() net.Conn { return c.Conn }

func (c *http2Conn) serve(w http.ResponseWriter, r *http.Request) {
	e := newExchange(w, r, c.client)
	e.stream, e.uploads = c.streams.claim(), c.uploads

	// A request that was reset takes a while to finish, but the client can send the next one at once.
	stopWatchingReset := context.AfterFunc(r.Context(), func() { c.session.AddUnaccounted(1) })
	defer func() {
		if !stopWatchingReset() {
			c.session.AddUnaccounted(-1)
		}
		if e.unaccounted {
			c.finishUnaccounted(e)
			return
		}
		// The server keeps the request after the handler has returned, until its last frame is written.
		c.streams.afterEnd(e.stream, e.memory.Release)
	}()
	e.run(c.handler)
}

// finishUnaccounted gives the client little time to take a reply that no reservation covers.
func (c *http2Conn) finishUnaccounted(e *Exchange) {
	_ = e.controller.SetWriteDeadline(time.Now().Add(unaccountedTimeout))
	// The deadline makes the server send a reset, which a client may not take either.
	abort := time.AfterFunc(limits.HeaderTimeout, c.client.Abort)
	c.streams.afterEnd(e.stream, func() {
		abort.Stop()
		c.session.AddUnaccounted(-1)
	})
}

func (c *http2Conn) Read(p []byte) (int, error) {
	if err := c.limitHeaders(); err != nil {
		return 0, err
	}
	if !c.uploads.waitForRoom() {
		c.client.CutForMemory()
		return 0, net.ErrClosed
	}

	// The stream tracker may wait at a frame's start, so the server must have all earlier frames by then.
	n, err := c.Conn.Read(p[:min(len(p), c.received.Remaining())])
	ended := c.received.Follow(p[:n])

	if c.framesSinceWrite.Add(int64(ended)) > maxFramesPerWrite {
		c.writing <- struct{}{} // This waits for a blocked write, if there is one.
		c.framesSinceWrite.Store(0)
		<-c.writing
	}
	for n > 0 && c.session.TooManyUnaccounted() {
		if !lifecycle.Sleep(c.open, pollInterval) {
			break
		}
	}
	if n > 0 && c.open.Err() != nil {
		return 0, net.ErrClosed
	}
	return n, err
}

// limitHeaders charges for large headers, and gives incomplete ones as much time as in HTTP/1.
func (c *http2Conn) limitHeaders() error {
	state := c.received.HeaderState()
	if state == frames.InSeveralFrames && !c.paidForLargeHeaders {
		if err := c.client.AddCost(limits.CostLargeH2Headers); err != nil {
			return err
		}
		c.paidForLargeHeaders = true
	}
	switch {
	case state != frames.NoHeaders && c.headerTimer == nil:
		c.headerTimer = time.AfterFunc(limits.HeaderTimeout, c.client.Abort)
	case state == frames.NoHeaders && c.headerTimer != nil:
		c.headerTimer.Stop()
		c.headerTimer = nil
	}
	return nil
}

func (c *http2Conn) Write(p []byte) (int, error) {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	defer c.framesSinceWrite.Store(0)
	c.sent.Follow(p)
	return c.Conn.Write(p)
}
