package http2

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
)

const (
	// sharedAttempts is how often a request is sent on connections that others use too. After
	// that it gets a new one to itself, so that it cannot lose to them again and again.
	sharedAttempts = 3
	maxAttempts    = 8
	// firstPause comes after the first attempt on such a connection, and then doubles.
	firstPause = 50 * time.Millisecond
)

// Hooks connect a pool with the sender of one request.
type Hooks interface {
	http1.Hooks
	// Unprocessed is told that the origin has certainly not acted on the last attempt.
	Unprocessed()
	// NewBodyCopy returns a place for a copy of the body. It is not called if the request has a GetBody.
	NewBodyCopy() BodyCopy
}

// Send is like [http1.Pool.Send]. It sends r again if the origin says that it has not
// processed it, or if r is safe to repeat and a kept connection was found dead. Either way,
// it reads r's body only once.
func (p *Pool) Send(r *http.Request, hooks Hooks) (res *http.Response, err error) {
	var body *replayable // nil until it is needed
	defer func() { body.finish(r.Context(), err) }()
	for attempt := 1; ; attempt++ {
		to, err := p.routeFor(r, hooks, attempt)
		if err != nil {
			return nil, err
		}
		if body == nil && r.Body != nil && to.h2 != nil {
			body = newReplayable(r, hooks)
		}
		next := r
		if body != nil {
			next = r.WithContext(r.Context())
			next.Body = body.fromStart()
		}
		switch {
		case to.h1 != nil:
			return p.HTTP1.SendOn(to.h1, next, hooks)
		case to.h2 == nil:
			return p.HTTP1.Send(next, hooks)
		}

		hooks.Connected(to.h2.wire.Conn, true)
		res, unprocessed, err := to.h2.roundTrip(next, to.reused)
		if unprocessed {
			hooks.Unprocessed()
		}
		again := unprocessed || to.reused && to.h2.wire.watched.Dead() && http1.IsRepeatable(r)
		if err == nil || !again || attempt == maxAttempts || !body.isWhole() || r.Context().Err() != nil {
			return res, err
		}
	}
}

func (p *Pool) routeFor(r *http.Request, hooks Hooks, attempt int) (route, error) {
	ctx := r.Context()
	if attempt <= sharedAttempts {
		return p.find(ctx, r.URL, hooks)
	}
	if failed := attempt - sharedAttempts - 1; failed > 0 {
		select {
		case <-time.After(firstPause << (failed - 1)):
		case <-ctx.Done():
			return route{}, context.Cause(ctx)
		}
	}
	return p.connect(ctx, r.URL, hooks, true, func() {})
}

// roundTrip sends a request that has been counted in c.starting.
func (c *conn) roundTrip(r *http.Request, reused bool) (_ *http.Response, unprocessed bool, _ error) {
	w := c.wire
	started := sync.OnceFunc(func() {
		if !reused {
			c.private.Store(false)
		}
		c.starting.Add(-1)
	})
	defer started()
	if reused {
		w.watched.ExpectReply(w)
	}

	var written atomic.Pointer[stream]
	ctx, interrupt := context.WithCancelCause(r.Context())
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { // with the client's writing locked
		written.Store(w.claim(interrupt))
		started()
	}})
	res, err := c.client.RoundTrip(r.WithContext(ctx))
	if err == nil {
		return res, false, nil // and ctx ends with r's
	}
	interrupt(err)
	if cause := context.Cause(r.Context()); cause != nil {
		return nil, false, cause
	}

	s, closed := written.Load(), c.client.Err() != nil
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case s != nil && errors.Is(err, context.Canceled):
		return nil, s.unprocessed, cmp.Or(s.failure, err)
	case s != nil:
		return nil, s.unprocessed, err
	case w.goneAway:
		return nil, reused || !w.rejected, errGoneAway
	}
	// Nothing was written. If a new connection fails that early, the next one would too.
	return nil, reused && closed, cmp.Or(w.readErr, err)
}
