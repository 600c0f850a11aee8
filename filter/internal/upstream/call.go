package upstream

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
	"github.com/sandstile/sandstile/filter/internal/upstream/http2"
)

// A Caller is whoever sends a request with a [Call].
type Caller interface {
	// Connected is told each connection that the request is about to be sent on.
	Connected(conn *Conn)
	// Unprocessed is told that the origin has certainly not acted on the last attempt.
	Unprocessed()
	// InterruptBody must fail a read of the request's body that is blocked.
	InterruptBody(cause error)
	// NewBodyCopy returns a place for a copy of the body, in case it has to be sent again.
	NewBodyCopy() *spool.Spool
}

// CallOptions say where and how a request is sent.
type CallOptions struct {
	// Target is what is dialled. The request's URL is never parsed again for that.
	Target allowlist.Target
	// Backend, if it is valid, gets the request in place of Target.
	Backend allowlist.Backend
	// OfferHTTP2 is set if the client spoke HTTP/2, so that the origin sees what it would without a proxy.
	OfferHTTP2 bool
	// SlowReply is set if the reply cannot fill the widest window, as with a model's.
	SlowReply bool
}

// A Call is an [http.RoundTripper] for one request. It must be closed after the reply has been read.
type Call struct {
	pool    *Pool
	options CallOptions
	caller  Caller
	route   route

	dial                 dialFunc
	isTLS                bool
	attempted            bool
	window               int64 // taken from the session's memory for a reply over HTTP/2, or one that is masked
	replyHeaders         *limits.Reservation
	certificateRequested atomic.Bool
}

// NewCall returns a call that uses the pool's connections.
func (p *Pool) NewCall(options CallOptions, caller Caller) *Call {
	return &Call{pool: p, options: options, caller: caller, route: route{options.Target, options.Backend}}
}

// RoundTrip sends r, with the widest window that the session has room for. It fails with a
// [*DialError], a [*limits.Error], an error for which [HandshakeFailure] is not nil, or another.
func (c *Call) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := http1.Validate(r); err != nil {
		return nil, err
	}
	c.attempted = true
	if backend := c.route.backend; backend.IsValid() {
		r = r.WithContext(r.Context()) // This makes a shallow copy.
		r.URL, r.Host = backendURL(backend, *r.URL), backend.Authority()
	}
	c.isTLS, c.dial = r.URL.Scheme == "https", (*Dialer).dial
	if c.isTLS {
		c.dial = (*Dialer).dialForTLS
	}
	if res, handled, err := c.sendAbsolute(r); handled {
		return res, err
	}
	t := c.pool.current(transportKey{backend: c.route.backend})
	h1, h2 := t.http1, t.http2
	switch {
	case !c.isTLS || !c.options.OfferHTTP2:
		return c.send(func() (*http.Response, error) { return h1.Send(r, hooks{c}) })
	case !c.options.SlowReply && c.takeWindow(widestTier):
		return c.sendHTTP2(h2[widestTier], r)
	case c.takeWindow(wideTier):
		return c.sendHTTP2(h2[wideTier], r)
	}

	// A download would crawl through the narrow window, so it goes over HTTP/1, where the kernel
	// does the buffering. A request with a body may need HTTP/2, as gRPC does. An origin that
	// speaks only HTTP/2 fails the handshake.
	if r.Body == nil {
		res, err := c.send(func() (*http.Response, error) { return h1.Send(r, hooks{c}) })
		if HandshakeFailure(err) == nil || r.Context().Err() != nil {
			return res, err
		}
	}
	if err := c.pool.session.Take(tiers[narrowTier].window); err != nil {
		return nil, err
	}
	c.window = tiers[narrowTier].window
	return c.sendHTTP2(h2[narrowTier], r)
}

func (c *Call) takeWindow(tier windowTier) bool {
	if !c.pool.session.Memory().TakeOptional(tiers[tier].window, tiers[tier].percent) {
		return false
	}
	c.window = tiers[tier].window
	return true
}

func (c *Call) sendHTTP2(pool *http2.Pool, r *http.Request) (*http.Response, error) {
	res, err := c.send(func() (*http.Response, error) { return pool.Send(r, hooks{c}) })
	if err == nil && res.ProtoMajor != 2 {
		c.releaseWindow()
	}
	return res, err
}

// send calls roundTrip with a reservation for the reply's headers.
func (c *Call) send(roundTrip func() (*http.Response, error)) (*http.Response, error) {
	c.replyHeaders = c.pool.session.EmptyReservation()
	defer c.replyHeaders.Release()
	res, err := roundTrip()
	if overLimit := c.replyHeaders.Err(); err != nil && overLimit != nil {
		return nil, overLimit
	}
	return res, err
}

// Close gives the call's memory back.
func (c *Call) Close() { c.releaseWindow() }

func (c *Call) releaseWindow() {
	c.pool.session.Memory().Give(c.window)
	c.window = 0
}

// Attempted reports whether a valid request has reached [Call.RoundTrip].
func (c *Call) Attempted() bool { return c.attempted }

// CertificateRequested reports whether the origin has asked for a client certificate. It got none,
// because the sandbox's key cannot sign the proxy's handshake. err is the call's error, or nil.
func (c *Call) CertificateRequested(err error) bool {
	// Under TLS 1.2 an origin may also ask by starting a second handshake. crypto/tls declines that
	// with an error that has no exported type.
	return c.certificateRequested.Load() || err != nil && strings.Contains(err.Error(), "tls: no renegotiation")
}

// HandshakeFailure returns why the TLS handshake with the origin failed, or nil if err is about
// something else.
func HandshakeFailure(err error) error {
	if _, overLimit := errors.AsType[*limits.Error](err); overLimit {
		return nil
	}
	if failure, ok := errors.AsType[*http1.HandshakeError](err); ok {
		return failure.Err
	}
	return nil
}

// hooks is the [http2.Hooks] of a call.
type hooks struct{ *Call }

func (h hooks) Dial(ctx context.Context) (net.Conn, error) {
	if h.isTLS {
		return h.pool.dial(ctx, h.route, h.dial, limits.CostTLSOrigin)
	}
	return h.pool.dial(ctx, h.route, h.dial, limits.CostOrigin)
}

func (h hooks) ClientCertificateRequested() { h.certificateRequested.Store(true) }

func (h hooks) Connected(conn net.Conn, overHTTP2 bool) {
	pooled, _ := netconn.Find[*pooledConn](conn)
	pooled.handshakeDone.Store(true)
	if !overHTTP2 {
		pooled.replyHeaders.Store(h.replyHeaders)
	}
	h.caller.Connected(pooled.origin)
}

func (h hooks) InterruptBody(cause error) { h.caller.InterruptBody(cause) }

func (h hooks) Unprocessed() { h.caller.Unprocessed() }

func (h hooks) NewBodyCopy() http2.BodyCopy { return h.caller.NewBodyCopy() }
