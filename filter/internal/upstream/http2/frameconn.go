package http2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
)

const (
	// codeRefusedStream is the error code with which an origin resets a stream that it has not
	// processed (RFC 9113, section 8.7).
	codeRefusedStream = 0x7

	// drainTimeout is how long reading continues after a write has failed.
	drainTimeout = time.Second
)

var errGoAway = errors.New("the origin closed the connection without processing the request")

// A frameConn sits between net/http's client and the TLS connection, and follows the frames in
// both directions. From them it learns what that client does not report: which requests the origin
// has certainly not processed. It also sends pings on demand, which that client cannot do.
type frameConn struct {
	net.Conn
	watched *liveness.Conn // beneath the TLS layer

	onLargeHeaders    func() error // nil once it has been called
	onSettingsApplied func()       // called when the client acknowledges the origin's settings
	onClose           func()

	// Only the goroutine that reads uses these.
	incoming  frames.Follower
	frameSize frameSizeLimiter

	writeMu           sync.Mutex // taken before mu
	outgoing          frames.Follower
	writtenUnanswered int // bytes written during the current wait for a reply
	writeFailed       bool

	mu         sync.Mutex
	unanswered map[uint32]*stream // by ID
	newest     *stream
	goAway     goAway
	readErr    error
	pings      pingState
}

// A goAway describes the latest GOAWAY frame from the origin.
type goAway struct {
	received   bool
	hasError   bool
	lastStream uint32 // the highest stream that the origin may still process
}

// A stream is a request whose headers have been written. The mu of its frameConn guards it.
type stream struct {
	id          uint32
	err         error // why no response will come
	unprocessed bool
	cancel      context.CancelCauseFunc // nil until the request has claimed the stream
}

func newFrameConn(conn net.Conn, watched *liveness.Conn) *frameConn {
	c := &frameConn{Conn: conn, watched: watched, unanswered: map[uint32]*stream{}}
	c.incoming = frames.Follower{FromServer: true, OnFrame: c.onIncomingFrame, OnSettings: c.frameSize.rewrite}
	c.outgoing = frames.Follower{OnFrame: c.onOutgoingFrame}
	return c
}

func (c *frameConn) Read(p []byte) (n int, err error) {
	if c.incoming.HeaderState() == frames.InSeveralFrames && c.onLargeHeaders != nil {
		err = c.onLargeHeaders()
		c.onLargeHeaders = nil
	}
	if err == nil {
		n, err = c.Conn.Read(p)
		c.incoming.Follow(p[:n])
	}
	if err != nil {
		c.mu.Lock()
		c.readErr = err
		c.mu.Unlock()
	}
	return n, err
}

// Write never fails. If it did, net/http would close the connection at once, and lose a GOAWAY or
// responses that have already arrived. Reading meets the failure soon enough.
func (c *frameConn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.writeLocked(p)
	if c.watched.Waiting() {
		c.writtenUnanswered += len(p)
	} else {
		c.writtenUnanswered = 0
	}
	if c.writtenUnanswered > maxBytesBeforePing {
		c.queuePing()
	}
	c.flushPingLocked()
	return len(p), nil
}

// writeLocked writes p unless an earlier write has failed. The caller holds c.writeMu.
func (c *frameConn) writeLocked(p []byte) {
	c.outgoing.Follow(p) // This comes first, because the origin's answer may be read before Write returns.
	if c.writeFailed {
		return
	}
	if _, err := c.Conn.Write(p); err != nil {
		c.writeFailed = true
		_ = c.SetReadDeadline(time.Now().Add(drainTimeout))
	}
}

// Close fails all unanswered streams. It sends no TLS close_notify, which could block on an origin
// that does not read.
func (c *frameConn) Close() error {
	err := c.watched.Close()
	c.mu.Lock()
	cause := cmp.Or(c.readErr, net.ErrClosed)
	if errors.Is(cause, io.EOF) {
		cause = io.ErrUnexpectedEOF
	}
	for _, s := range c.unanswered {
		c.failLocked(s, cause, false)
	}
	c.mu.Unlock()
	c.onClose()
	return err
}

// acceptsRequests reports whether the connection may be reused. That includes that it could still
// be pinged if it left the next request unanswered.
func (c *frameConn) acceptsRequests() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.goAway.received && c.pings.hasAllowance() && c.watched.Reusable()
}

// claimNewestStream stores the stream whose headers have just been written in claimed. If it turns out that no
// response will come, cancel is called. net/http by itself would first wait for the next bytes of
// the request's body.
func (c *frameConn) claimNewestStream(claimed *atomic.Pointer[stream], cancel context.CancelCauseFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.newest
	claimed.Store(s) // This comes first, because a canceled request looks at its stream at once.
	s.cancel = cancel
	if s.err != nil {
		cancel(s.err)
	}
}

func (c *frameConn) onIncomingFrame(f frames.Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch f.Type {
	case frames.Headers:
		delete(c.unanswered, f.Stream)
		c.pings.renewAllowance()
	case frames.Data:
		c.pings.renewAllowance()
	case frames.Ping:
		if f.IsAck() {
			c.pings.acked = min(c.pings.acked+1, c.pings.sent)
		}
	case frames.ResetStream:
		if s := c.unanswered[f.Stream]; s != nil {
			code := f.Word(0)
			c.failLocked(s, fmt.Errorf("the origin reset the request with the code %d", code), code == codeRefusedStream)
		}
	case frames.GoAway:
		c.goAway = goAway{received: true, lastStream: f.Word(0), hasError: f.Word(1) != 0}
		for _, s := range c.unanswered {
			c.failIfPastGoAwayLocked(s)
		}
	default:
	}
}

// onOutgoingFrame is called with c.writeMu held.
func (c *frameConn) onOutgoingFrame(f frames.Frame) {
	if f.Type == frames.Settings && f.IsAck() {
		c.onSettingsApplied()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case f.Type == frames.Headers && (c.newest == nil || f.Stream > c.newest.id): // Trailers open no stream.
		c.newest = &stream{id: f.Stream}
		c.unanswered[f.Stream] = c.newest
		c.failIfPastGoAwayLocked(c.newest)
	case f.Type == frames.ResetStream:
		delete(c.unanswered, f.Stream)
	case f.Type == frames.Ping && !f.IsAck():
		c.pings.sent++
	}
}

// failIfPastGoAwayLocked fails s if a GOAWAY frame says that the origin will not process it.
func (c *frameConn) failIfPastGoAwayLocked(s *stream) {
	if !c.goAway.received || s.id <= c.goAway.lastStream {
		return
	}
	// An origin that rejects a connection's first request with an error would reject a retry too.
	retry := s.id > 1 || !c.goAway.hasError
	c.failLocked(s, errGoAway, retry)
}

func (c *frameConn) failLocked(s *stream, err error, unprocessed bool) {
	delete(c.unanswered, s.id)
	s.err, s.unprocessed = err, unprocessed
	if s.cancel != nil {
		s.cancel(err)
	}
}
