package http2

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// A conn is an HTTP/2 connection to an origin.
type conn struct {
	client *http.ClientConn
	frames *frameConn // what client reads and writes

	// reserved counts the requests that were assigned this connection and have no stream yet.
	// [http.ClientConn.Reserve] would deadlock if the origin lowered its stream limit meanwhile.
	reserved  atomic.Int32
	ready     atomic.Bool // the origin's stream limit is known
	exclusive atomic.Bool // the pool must not assign it to further requests
	closed    atomic.Bool
}

func (c *conn) isIdle() bool { return c.reserved.Load() == 0 && c.client.InFlight() == 0 }

// roundTrip sends a request that has been counted in c.reserved. If it fails, it also reports
// whether the request may be retried because the origin has certainly not processed it.
func (c *conn) roundTrip(r *http.Request, reused bool) (_ *http.Response, unprocessed bool, _ error) {
	releaseReservation := sync.OnceFunc(func() {
		if !reused {
			c.exclusive.Store(false)
		}
		c.reserved.Add(-1)
	})
	defer releaseReservation()
	if reused {
		c.frames.watched.ExpectReply(c.frames)
	}

	var written atomic.Pointer[stream]
	ctx, cancel := context.WithCancelCause(r.Context())
	// net/http calls WroteHeaders with its write lock held, so the newest stream is this request's.
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() {
		c.frames.claimNewestStream(&written, cancel)
		releaseReservation()
	}})
	res, err := c.client.RoundTrip(r.WithContext(ctx))
	if err == nil {
		return res, false, nil // The response body still needs ctx, which ends with r's context.
	}
	cancel(err)
	if cause := context.Cause(r.Context()); cause != nil {
		return nil, false, cause
	}
	unprocessed, err = c.explainFailure(written.Load(), reused, err)
	return nil, unprocessed, err
}

// explainFailure refines net/http's error for a request with what the frames have shown. s is the
// request's stream, or nil if its headers were never written.
func (c *conn) explainFailure(s *stream, reused bool, err error) (unprocessed bool, _ error) {
	closed := c.client.Err() != nil
	c.frames.mu.Lock()
	defer c.frames.mu.Unlock()
	switch {
	case s != nil && errors.Is(err, context.Canceled):
		return s.unprocessed, cmp.Or(s.err, err)
	case s != nil:
		return s.unprocessed, err
	case c.frames.goAway.received:
		return reused || !c.frames.goAway.hasError, errGoAway
	}
	// If a new connection fails before anything was written, the next one would fail too.
	return reused && closed, cmp.Or(c.frames.readErr, err)
}
