// Package http2 keeps HTTP/2 connections to origins, and sends requests over them. It hands a
// request to the HTTP/1 pool if the origin declines HTTP/2. Start reading at [Pool.Send].
//
// Each connection is an [http.ClientConn]. The pool of an [http.Transport] would not do: it cannot
// keep requests away from a connection that has gone silent, it waits for seconds before a retry,
// and it also retries some requests that the origin has already processed.
package http2

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
)

const (
	// sharedDialTimeout is how long a request waits for a connection that another request is
	// opening. After that it opens its own.
	sharedDialTimeout = time.Second
	// maxHTTP1Origins is how many origins the pool remembers as having declined HTTP/2.
	maxHTTP1Origins = 256
)

// A Pool sends requests to https URLs. It sets no limit on how long a reply may take. All exported
// fields are required, and must not change once the pool is in use.
type Pool struct {
	// HTTP1 opens the connections and supplies their limits. It also sends the requests to
	// origins that decline HTTP/2.
	HTTP1 *http1.Pool
	// Config applies to each connection.
	Config http.HTTP2Config
	// OnLargeHeaders is called when a connection first receives headers that span several frames.
	// An error closes the connection.
	OnLargeHeaders func(net.Conn) error

	mu        sync.Mutex
	transport *http.Transport
	// The keys of these three are the authorities of URLs.
	conns        map[string][]*conn
	dials        map[string]chan struct{}         // closed when the dial in progress has an outcome
	http1Origins *simplelru.LRU[string, struct{}] // origins that chose HTTP/1 in their last handshake
}

// An assignment is the connection that a request is to be sent on. If neither connection is set,
// the request goes to the HTTP/1 pool.
type assignment struct {
	http2  *conn
	http1  net.Conn // a new connection on which the origin declined HTTP/2
	reused bool
}

// acquire assigns a shared connection to a request. It prefers an open connection, then one that
// another request is opening, and then a new one.
func (p *Pool) acquire(ctx context.Context, u *url.URL, hooks Hooks) (assignment, error) {
	var timeout <-chan time.Time
	for {
		c, dialDone, mustDial := p.reserveOrJoinDial(u.Host)
		switch {
		case c != nil:
			return assignment{http2: c, reused: true}, nil
		case dialDone == nil && p.HTTP1.HasIdle(u):
			return assignment{}, nil
		case dialDone == nil:
			// The origin will probably choose HTTP/1 again, so no request waits for this dial.
			return p.dial(ctx, u, hooks, shared, func() {})
		case mustDial:
			return p.dial(ctx, u, hooks, shared, sync.OnceFunc(func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.dials, u.Host)
				close(dialDone)
			}))
		}

		if timeout == nil {
			timeout = time.After(sharedDialTimeout)
		}
		select {
		case <-dialDone:
		case <-timeout:
			return p.dial(ctx, u, hooks, shared, func() {})
		case <-ctx.Done():
			return assignment{}, context.Cause(ctx)
		}
	}
}

// reserveOrJoinDial reserves a stream on an open connection to authority, and returns that
// connection. If none has room, it returns the channel of the next dial instead, and whether the
// caller must perform that dial. For an origin that has declined HTTP/2 it returns neither.
func (p *Pool) reserveOrJoinDial(authority string) (_ *conn, dialDone chan struct{}, mustDial bool) {
	var unusable []*conn
	defer func() { closeAll(unusable) }() // This runs after the unlock, because closing takes the lock.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.initLocked()
	for _, c := range p.conns[authority] {
		switch {
		case !c.ready.Load(), c.exclusive.Load():
		case !c.frames.acceptsRequests():
			if c.isIdle() {
				unusable = append(unusable, c)
			}
		case int(c.reserved.Load()) < c.client.Available():
			c.reserved.Add(1)
			return c, nil, false
		}
	}
	if _, declined := p.http1Origins.Get(authority); declined {
		return nil, nil, false
	}
	if inProgress := p.dials[authority]; inProgress != nil {
		return nil, inProgress, false
	}
	dialDone = make(chan struct{})
	p.dials[authority] = dialDone
	return nil, dialDone, true
}

// initLocked sets the pool up on first use, since most pools never send a request.
func (p *Pool) initLocked() {
	if p.transport != nil {
		return
	}
	p.conns = map[string][]*conn{}
	p.dials = map[string]chan struct{}{}
	p.http1Origins, _ = simplelru.NewLRU[string, struct{}](maxHTTP1Origins, nil) // It fails only for a size below 1.
	p.transport = p.HTTP1.NewTransport()
	p.transport.HTTP2 = &p.Config
	p.transport.Protocols = new(http.Protocols)
	p.transport.Protocols.SetUnencryptedHTTP2(true) // net/http sees a frameConn, which is above the TLS layer.
}

// A dialMode says whether other requests may use a new connection from the start.
type dialMode int

const (
	shared dialMode = iota
	// exclusive keeps other requests off the connection until its first request has been written.
	exclusive
)

// dial opens a connection and assigns it to one request. It calls wakeWaiters, perhaps more than
// once, as soon as it is known whether other requests can use that connection.
func (p *Pool) dial(ctx context.Context, u *url.URL, hooks Hooks, mode dialMode, wakeWaiters func()) (assignment, error) {
	opened, err := p.HTTP1.Open(ctx, u, hooks, "h2", "http/1.1")
	if err != nil {
		wakeWaiters()
		return assignment{}, err
	}
	if opened.(*tls.Conn).ConnectionState().NegotiatedProtocol != "h2" {
		p.mu.Lock()
		p.http1Origins.Add(u.Host, struct{}{})
		p.mu.Unlock()
		wakeWaiters()
		return assignment{http1: opened}, nil
	}

	watched, _ := netconn.Find[*liveness.Conn](opened)
	c := &conn{frames: newFrameConn(opened, watched)}
	c.reserved.Store(1)
	c.exclusive.Store(mode == exclusive)

	// Waiters must not wake before c is in the pool, or they would find nothing and dial again.
	added := make(chan struct{})
	defer close(added)
	c.frames.onLargeHeaders = func() error { return p.OnLargeHeaders(opened) }
	c.frames.onSettingsApplied = func() {
		<-added
		c.ready.Store(true)
		wakeWaiters()
	}
	c.frames.onClose = func() {
		c.closed.Store(true)
		p.remove(u.Host, c)
		wakeWaiters()
	}
	c.client, err = http1.NewClientConn(ctx, p.transport, c.frames)
	if err != nil {
		_ = c.frames.Close()
		return assignment{}, err
	}
	p.add(u.Host, c)
	return assignment{http2: c}, nil
}

// add puts c into the pool, unless it has been closed already.
func (p *Pool) add(authority string, c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.http1Origins.Remove(authority)
	if !c.closed.Load() {
		p.conns[authority] = append(p.conns[authority], c)
	}
}

func (p *Pool) remove(authority string, c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[authority] = slices.DeleteFunc(p.conns[authority], func(other *conn) bool { return other == c })
	if len(p.conns[authority]) == 0 {
		delete(p.conns, authority)
	}
}

// CloseIdleConnections closes the HTTP/2 connections that no request is using.
func (p *Pool) CloseIdleConnections() {
	var idle []*conn
	p.mu.Lock()
	for _, conns := range p.conns {
		for _, c := range conns {
			if c.isIdle() {
				c.exclusive.Store(true) // No request may take it between the unlock and the close.
				idle = append(idle, c)
			}
		}
	}
	p.mu.Unlock()
	closeAll(idle)
}

func closeAll(conns []*conn) {
	for _, c := range conns {
		_ = c.client.Close()
	}
}
