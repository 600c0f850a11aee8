package http2

import (
	"context"
	"net/http"
	"time"

	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
)

const (
	// sharedAttempts is how many attempts of a request use shared connections. Each later attempt
	// gets a new connection on which it goes first, so that other requests cannot starve it.
	sharedAttempts = 3
	maxAttempts    = 8
	// initialBackoff is the pause after the first such attempt has failed. It doubles each time.
	initialBackoff = 50 * time.Millisecond
)

// Hooks connect a pool with the sender of one request.
type Hooks interface {
	http1.Hooks
	// Unprocessed is called when the origin has certainly not acted on the last attempt.
	Unprocessed()
	// NewBodyCopy returns a place for a copy of the body. It is not called if the request has a GetBody.
	NewBodyCopy() BodyCopy
}

// Send is like [http1.Pool.Send], but offers the origin HTTP/2. It retries r if the origin has not
// processed it, or if r is safe to repeat and a reused connection turned out to be dead. However
// many attempts it makes, it reads r.Body only once.
func (p *Pool) Send(r *http.Request, hooks Hooks) (_ *http.Response, err error) {
	var body *replayBody // nil until a request with a body is sent over HTTP/2
	defer func() { body.finish(r.Context(), err) }()
	for attempt := 1; ; attempt++ {
		assigned, err := p.assign(r, hooks, attempt)
		if err != nil {
			return nil, err
		}
		if body == nil && r.Body != nil && assigned.http2 != nil {
			body = newReplayBody(r, hooks)
		}
		outgoing := r
		if body != nil {
			outgoing = r.WithContext(r.Context()) // This makes a shallow copy.
			outgoing.Body = body.newAttempt()
		}
		switch {
		case assigned.http1 != nil:
			return p.HTTP1.SendOn(assigned.http1, outgoing, hooks)
		case assigned.http2 == nil:
			return p.HTTP1.Send(outgoing, hooks)
		}

		c := assigned.http2
		hooks.Connected(c.frames.Conn, true)
		res, unprocessed, err := c.roundTrip(outgoing, assigned.reused)
		if unprocessed {
			hooks.Unprocessed()
		}
		retryable := unprocessed || assigned.reused && c.frames.watched.Dead() && http1.IsRepeatable(r)
		if err == nil || !retryable || attempt == maxAttempts || !body.canReplay() || r.Context().Err() != nil {
			return res, err
		}
	}
}

// assign chooses the connection for an attempt. Attempts are numbered from 1.
func (p *Pool) assign(r *http.Request, hooks Hooks, attempt int) (assignment, error) {
	ctx := r.Context()
	if attempt <= sharedAttempts {
		return p.acquire(ctx, r.URL, hooks)
	}
	if exclusiveFailures := attempt - sharedAttempts - 1; exclusiveFailures > 0 {
		select {
		case <-time.After(initialBackoff << (exclusiveFailures - 1)):
		case <-ctx.Done():
			return assignment{}, context.Cause(ctx)
		}
	}
	return p.dial(ctx, r.URL, hooks, exclusive, func() {})
}
