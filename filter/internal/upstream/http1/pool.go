// Package http1 keeps HTTP/1.1 connections to origins, and sends requests over them.
//
// Each connection is an [http.ClientConn]. The pool of an [http.Transport] would not do: it cannot
// keep requests away from a connection that has gone silent, it cannot adopt a connection on which
// an origin has declined HTTP/2, and its dials outlive the request that they were made for.
package http1

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
)

var errInvalid = errors.New("the request's method or one of its headers is not valid")

// A HandshakeError is a failed TLS handshake with an origin.
type HandshakeError struct{ Err error }

func (e *HandshakeError) Error() string { return e.Err.Error() }

func (e *HandshakeError) Unwrap() error { return e.Err }

// Hooks connect a pool with the sender of one request.
type Hooks interface {
	// Dial connects to the request's origin.
	Dial(ctx context.Context) (net.Conn, error)
	// ClientCertificateRequested is told that the origin has asked for one. It gets none.
	ClientCertificateRequested()
	// Connected is told each connection that the request is about to be sent on.
	Connected(conn net.Conn, overHTTP2 bool)
	// InterruptBody must fail a blocked read of the request's body. net/http does not report a
	// broken connection until that read has returned.
	InterruptBody(cause error)
}

// Config describes a [Pool]. All fields are required.
type Config struct {
	// Liveness watches the connections, along with any others that share their fate.
	Liveness *liveness.Group
	// TLS is for https URLs. Each connection gets a copy with its ServerName and NextProtos.
	TLS              *tls.Config
	HandshakeTimeout time.Duration
	MaxHeaderSize    int64
	MaxIdle          int
	IdleTimeout      time.Duration
}

// A Pool keeps idle connections. It sets no limit on how long a reply may take.
type Pool struct {
	Config
	transport *http.Transport

	mu      sync.Mutex
	idle    []*conn // oldest first
	retired bool
}

// An origin is what requests must have in common to share a connection.
type origin struct{ scheme, authority string }

func originOf(u *url.URL) origin { return origin{u.Scheme, u.Host} }

// NewPool returns an empty pool.
func NewPool(config Config) *Pool {
	return &Pool{Config: config, transport: config.NewTransport()}
}

type connKey struct{}

// NewTransport returns a transport for [NewClientConn], which cannot dial by itself.
func (c Config) NewTransport() *http.Transport {
	return &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return ctx.Value(connKey{}).(net.Conn), nil },
		DisableCompression:     true,
		IdleConnTimeout:        c.IdleTimeout,
		MaxResponseHeaderBytes: c.MaxHeaderSize,
	}
}

// NewClientConn has net/http speak on conn, which is open and above any TLS.
func NewClientConn(ctx context.Context, transport *http.Transport, conn net.Conn) (*http.ClientConn, error) {
	return transport.NewClientConn(context.WithValue(ctx, connKey{}, conn), "http", "unused:80")
}

// Open makes a connection to the origin of u, which the pool watches but does not keep. For an
// https URL it is a [*tls.Conn] on which the protocols have been offered.
func (p *Pool) Open(ctx context.Context, u *url.URL, hooks Hooks, protocols ...string) (net.Conn, error) {
	dialled, err := hooks.Dial(ctx)
	if err != nil {
		return nil, err
	}
	watched := p.Liveness.Watch(dialled)
	if u.Scheme == "http" {
		return watched, nil
	}

	config := p.TLS.Clone()
	config.ServerName, config.NextProtos = u.Hostname(), protocols
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		hooks.ClientCertificateRequested()
		return new(tls.Certificate), nil
	}
	secure := tls.Client(watched, config)
	ctx, cancel := context.WithTimeout(ctx, p.HandshakeTimeout)
	defer cancel()
	err = secure.HandshakeContext(ctx)
	config.GetClientCertificate = nil // Otherwise the connection would keep its first request in memory.
	if err != nil {
		_ = watched.Close()
		return nil, &HandshakeError{err}
	}
	return secure, nil
}

// Send sends r, which must have passed [Validate], and returns the final response. The body of a
// 101 response is the connection, which the end of r's context does not close.
func (p *Pool) Send(r *http.Request, hooks Hooks) (*http.Response, error) {
	for r.Context().Err() == nil {
		c := p.takeIdle(originOf(r.URL))
		if c == nil {
			opened, err := p.Open(r.Context(), r.URL, hooks, "http/1.1")
			if err != nil {
				return nil, err
			}
			return p.SendOn(opened, r, hooks)
		}
		c.watched.ExpectReply(nil)
		res, err := c.roundTrip(r, hooks)
		// The origin may have closed the idle connection just as the request was on its way.
		if err == nil || c.answered.Load() || !IsRepeatable(r) {
			return res, err
		}
	}
	return nil, context.Cause(r.Context())
}

// SendOn is like [Pool.Send], on a new connection from [Pool.Open], which the pool then keeps.
func (p *Pool) SendOn(opened net.Conn, r *http.Request, hooks Hooks) (*http.Response, error) {
	c, err := p.newConn(r.Context(), opened, originOf(r.URL))
	if err != nil {
		return nil, err
	}
	return c.roundTrip(r, hooks)
}

// Validate fails if r's method or headers could not be written as they are. net/http checks that
// too, but only after a connection has been made.
func Validate(r *http.Request) error {
	isInvalid := func(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }
	for _, header := range [...]http.Header{r.Header, r.Trailer} {
		for name, values := range header {
			if !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, isInvalid) {
				return errInvalid
			}
		}
	}
	if !httpguts.ValidHeaderFieldName(r.Method) { // A method is a token, like a header's name.
		return errInvalid
	}
	return nil
}

// IsRepeatable reports whether r may be sent again even though the origin may have processed it.
func IsRepeatable(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return r.Body == nil
	}
	return false
}

// HasIdle reports whether a connection to the origin of u is waiting for a request.
func (p *Pool) HasIdle(u *url.URL) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.idle, func(c *conn) bool { return c.origin == originOf(u) })
}

// takeIdle returns the newest idle connection to o that has not gone silent, or nil.
func (p *Pool) takeIdle(o origin) *conn {
	for {
		c := p.takeNewest(o)
		if c == nil || c.watched.Reusable() {
			return c
		}
		_ = c.client.Close()
	}
}

func (p *Pool) takeNewest(o origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.origin == o {
			p.removeLocked(i)
			return c
		}
	}
	return nil
}

func (p *Pool) putIdle(c *conn) {
	p.mu.Lock()
	if c.open.Err() == nil {
		c.idleTimer = time.AfterFunc(p.IdleTimeout, func() {
			if p.remove(c) {
				_ = c.client.Close()
			}
		})
		p.idle = append(p.idle, c)
	}
	keep := p.MaxIdle
	if p.retired {
		keep = 0
	}
	p.mu.Unlock()
	p.trim(keep)
}

// remove takes c out of the pool, and reports whether it was there.
func (p *Pool) remove(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.idle, c)
	if i >= 0 {
		p.removeLocked(i)
	}
	return i >= 0
}

func (p *Pool) removeLocked(i int) {
	c := p.idle[i]
	c.idleTimer.Stop()
	c.idleTimer, p.idle = nil, slices.Delete(p.idle, i, i+1)
}

// trim closes the oldest idle connections until only keep are left.
func (p *Pool) trim(keep int) {
	var surplus []*conn
	p.mu.Lock()
	for len(p.idle) > keep {
		surplus = append(surplus, p.idle[0])
		p.removeLocked(0)
	}
	p.mu.Unlock()
	for _, c := range surplus {
		_ = c.client.Close()
	}
}

// CloseIdleConnections closes the connections that no request is using.
func (p *Pool) CloseIdleConnections() { p.trim(0) }

// Retire closes each connection as soon as no request is using it.
func (p *Pool) Retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.trim(0)
}
