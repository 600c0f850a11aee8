// Package http1 sends requests to origins over HTTP/1.1, and keeps their connections.
//
// It does the job of an [http.Transport], whose writer and parser it uses. That hands
// each request through two more goroutines, which every connection keeps. Here it stays
// on the caller's, and only a body is sent by another.
package http1

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter/internal/liveness"
)

// sweepPause is how long an idle connection may stay after its origin has hung up.
const sweepPause = 2 * time.Second

// A Pool sets no limit on how long a reply may take. All of its fields must be set, and
// none may change once it is in use.
type Pool struct {
	// Dial connects to the origin of the request that has ctx.
	Dial func(ctx context.Context) (net.Conn, error)
	// Liveness watches the connections, along with any others that share their fate.
	Liveness *liveness.Group
	// TLS is for https. It gets the URL's host as its ServerName, and its NextProtos.
	TLS              *tls.Config
	HandshakeTimeout time.Duration
	MaxHeadSize      int
	MaxIdle          int
	IdleTimeout      time.Duration

	mu       sync.Mutex
	idle     []*conn // the oldest first
	sweeping bool    // a sweep is due
	retired  bool
}

// An origin is what requests that share a connection have in common.
type origin struct {
	scheme, authority string
}

// borrow returns a trusted idle connection on which the origin has said nothing, or nil.
func (p *Pool) borrow(o origin, repeatable bool) *conn {
	for {
		c := p.takeNewest(o)
		if c == nil || c.wire.Trusted() && c.isQuiet(repeatable) {
			return c
		}
		c.cut()
	}
}

// HasIdle reports whether a connection to u's origin is waiting for a request.
func (p *Pool) HasIdle(u *url.URL) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.idle, func(c *conn) bool { return c.origin == origin{u.Scheme, u.Host} })
}

func (p *Pool) takeNewest(o origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.origin == o {
			p.idle = slices.Delete(p.idle, i, i+1)
			return c
		}
	}
	return nil
}

func (p *Pool) giveBack(c *conn) {
	p.mu.Lock()
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	p.sweepLater()
	room := p.MaxIdle
	if p.retired {
		room = 0
	}
	surplus := p.takeOldest(len(p.idle) - room)
	p.mu.Unlock()
	closeAll(surplus)
}

// CloseIdleConnections closes those that no request is using.
func (p *Pool) CloseIdleConnections() {
	p.mu.Lock()
	all := p.takeOldest(len(p.idle))
	p.mu.Unlock()
	closeAll(all)
}

// Retire closes each connection as soon as no request is using it.
func (p *Pool) Retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.CloseIdleConnections()
}

// sweepLater needs p.mu.
func (p *Pool) sweepLater() {
	if !p.sweeping && len(p.idle) > 0 {
		p.sweeping = true
		time.AfterFunc(min(sweepPause, p.IdleTimeout-time.Since(p.idle[0].idleSince)), p.sweep)
	}
}

func (p *Pool) sweep() {
	p.mu.Lock()
	var stale []*conn
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		empty, known := isEmpty(c.socket)
		if known && !empty || time.Since(c.idleSince) >= p.IdleTimeout {
			stale = append(stale, c)
			return true
		}
		return false
	})
	p.sweeping = false
	p.sweepLater()
	p.mu.Unlock()
	closeAll(stale)
}

// takeOldest needs p.mu.
func (p *Pool) takeOldest(count int) (oldest []*conn) {
	if count > 0 {
		oldest = slices.Clone(p.idle[:count])
		p.idle = slices.Delete(p.idle, 0, count)
	}
	return oldest
}

func closeAll(conns []*conn) {
	for _, c := range conns {
		_ = c.Close()
	}
}
