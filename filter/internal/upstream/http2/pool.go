// Package http2 offers origins h2, sends requests over it, and keeps the connections.
//
// Each connection is an [http.ClientConn]. The pool of an [http.Transport] would not do: it
// cannot keep requests away from a connection that has gone silent, it waits for seconds
// before it sends a request again, and it also does so with some that the origin has processed.
package http2

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
)

const (
	// shareTimeout is how long a request waits for a connection that another is making, before
	// it makes its own.
	shareTimeout = time.Second
	// maxDeclined is how many origins are remembered not to speak h2.
	maxDeclined = 256
)

// A Pool is for https URLs, and sets no limit on how long a reply may take. All of its fields
// must be set, and none may change once it is in use.
type Pool struct {
	// HTTP1 makes the connections and sets their limits. It carries the requests to an
	// origin that declines h2.
	HTTP1 *http1.Pool
	// Config is for each connection.
	Config http.HTTP2Config
	// OnLargeHeaders is told when a connection gets its first head in several frames. An error ends it.
	OnLargeHeaders func(net.Conn) error

	mu        sync.Mutex
	transport *http.Transport
	conns     map[string][]*conn               // by authority, as the next two are
	dialling  map[string]chan struct{}         // closed when there is news of the connection
	declined  *simplelru.LRU[string, struct{}] // it chose HTTP/1 the last time
}

// A conn is a connection to an origin that speaks h2.
type conn struct {
	client *http.ClientConn
	wire   *wire
	// starting counts the requests that were given it and have no stream yet. A reservation
	// of the client's would deadlock if the origin lowered its limit of streams meanwhile.
	starting atomic.Int32
	ready    atomic.Bool // the origin's limit of streams is known
	private  atomic.Bool // it is kept for the request that made it
	closed   atomic.Bool
}

func (c *conn) isIdle() bool { return c.starting.Load() == 0 && c.client.InFlight() == 0 }

// A route is what a request has been given. With neither connection, it is for the HTTP/1 pool.
type route struct {
	h2     *conn
	h1     net.Conn
	reused bool
}

// find returns a connection that is open, or one that another request is making, or a new one.
func (p *Pool) find(ctx context.Context, u *url.URL, hooks Hooks) (route, error) {
	var timeout <-chan time.Time
	for {
		found, news, mine := p.look(u.Host)
		switch {
		case found != nil:
			return route{h2: found, reused: true}, nil
		case news == nil && p.HTTP1.HasIdle(u):
			return route{}, nil
		case news == nil: // which is unlikely to be one that others can share
			return p.connect(ctx, u, hooks, false, func() {})
		case mine:
			return p.connect(ctx, u, hooks, false, sync.OnceFunc(func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.dialling, u.Host)
				close(news)
			}))
		case timeout == nil:
			timeout = time.After(shareTimeout)
		}
		select {
		case <-news:
		case <-timeout:
			return p.connect(ctx, u, hooks, false, func() {})
		case <-ctx.Done():
			return route{}, context.Cause(ctx)
		}
	}
}

// look returns a connection with room for a request, or else a channel for news of the next
// one, and whether the caller is to make that. It returns neither if the origin has declined h2.
func (p *Pool) look(authority string) (_ *conn, news chan struct{}, mine bool) {
	var useless []*conn
	defer func() { closeAll(useless) }()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prepare()
	for _, c := range p.conns[authority] {
		switch {
		case !c.ready.Load(), c.private.Load():
		case !c.wire.takesRequests():
			if c.isIdle() {
				useless = append(useless, c)
			}
		case int(c.starting.Load()) < c.client.Available():
			c.starting.Add(1)
			return c, nil, false
		}
	}
	if _, ok := p.declined.Get(authority); ok {
		return nil, nil, false
	}
	if mine = p.dialling[authority] == nil; mine {
		p.dialling[authority] = make(chan struct{})
	}
	return nil, p.dialling[authority], mine
}

// prepare needs p.mu.
func (p *Pool) prepare() {
	if p.transport != nil {
		return
	}
	p.conns, p.dialling = map[string][]*conn{}, map[string]chan struct{}{}
	p.declined, _ = simplelru.NewLRU[string, struct{}](maxDeclined, nil) // which fails only for no size
	p.transport = p.HTTP1.NewTransport()
	p.transport.Protocols, p.transport.HTTP2 = new(http.Protocols), &p.Config
	p.transport.Protocols.SetUnencryptedHTTP2(true) // a wire is above its TLS
}

// connect makes a connection for one request. It calls announce, perhaps more than once, when
// other requests can use that too, or never will.
func (p *Pool) connect(ctx context.Context, u *url.URL, hooks Hooks, private bool, announce func()) (route, error) {
	opened, err := p.HTTP1.Open(ctx, u, hooks, "h2", "http/1.1")
	if err != nil {
		announce()
		return route{}, err
	}
	if opened.(*tls.Conn).ConnectionState().NegotiatedProtocol != "h2" {
		defer announce()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.declined.Add(u.Host, struct{}{})
		return route{h1: opened}, nil
	}

	watched, _ := netconn.Find[*liveness.Conn](opened)
	c := &conn{wire: newWire(opened, watched)}
	c.starting.Store(1)
	c.private.Store(private)
	listed := make(chan struct{})
	c.wire.largeHead = func() error { return p.OnLargeHeaders(opened) }
	c.wire.ready = func() {
		<-listed
		c.ready.Store(true)
		announce()
	}
	c.wire.closed = func() {
		c.closed.Store(true)
		p.forget(u.Host, c)
		announce()
	}
	defer close(listed)
	if c.client, err = http1.NewClientConn(ctx, p.transport, c.wire); err != nil {
		_ = c.wire.Close()
		return route{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.declined.Remove(u.Host); !c.closed.Load() {
		p.conns[u.Host] = append(p.conns[u.Host], c)
	}
	return route{h2: c}, nil
}

func (p *Pool) forget(authority string, c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[authority] = slices.DeleteFunc(p.conns[authority], func(other *conn) bool { return other == c })
	if len(p.conns[authority]) == 0 {
		delete(p.conns, authority)
	}
}

// CloseIdleConnections closes the h2 connections that no request is using.
func (p *Pool) CloseIdleConnections() {
	var idle []*conn
	p.mu.Lock()
	for _, conns := range p.conns {
		for _, c := range conns {
			if c.isIdle() {
				c.private.Store(true) // so that no request takes it meanwhile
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
