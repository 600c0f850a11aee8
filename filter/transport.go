package filter

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

const (
	maxIdleOriginConns = 256
	originIdleTimeout  = 90 * time.Second
	maxReplyHeadSize   = 1 << 20
)

// A pool is one session's connections to origins, which are all closed when it ends.
// New settings start a new transport, since they may name other roots or another
// way out.
type pool struct {
	filter  *Filter
	session context.Context

	mu       sync.Mutex
	settings *settings
	lanes    [len(replyWindows)]struct {
		transport *http.Transport // nil until it is needed
		requests  int
	}
}

// take returns the transport for one request, with the widest window that is free.
func (p *pool) take() (_ *http.Transport, release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.filter.era.Load().settings; s != p.settings {
		p.settings = s
		for i, lane := range p.lanes {
			if lane.transport != nil {
				lane.transport.CloseIdleConnections()
			}
			p.lanes[i].transport = nil
		}
	}
	i := 0
	for p.lanes[i].requests == replyWindows[i].requests {
		i++
	}
	lane := &p.lanes[i]
	if lane.requests++; lane.transport == nil {
		lane.transport = p.filter.newTransport(p.session, p.settings, replyWindows[i].size)
	}
	return lane.transport, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		lane.requests--
	})
}

// newTransport sets no limit on how long a reply may take.
func (f *Filter) newTransport(session context.Context, s *settings, window int) *http.Transport {
	return &http.Transport{
		Proxy: nil, // the dialer knows the upstream proxy; the environment has no say
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			// The target is the exchange's own, not one parsed again from text. So
			// is the context, since the transport's outlives a revoked request.
			x := exchangeOf(ctx)
			origin, err := f.dial(x.ctx, x.target)
			if err != nil {
				return nil, err
			}
			if x.greeting.kind == KindIntercepted {
				x.handshakes.started(origin)
			}
			return &pooledConn{origin, context.AfterFunc(session, func() { _ = origin.Close() })}, nil
		},
		TLSClientConfig:        &tls.Config{RootCAs: s.rootCAs, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    headTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{MaxReadFrameSize: maxFrameSize, MaxReceiveBufferPerStream: window},
		DisableCompression:     true,
		ExpectContinueTimeout:  continueTimeout,
		MaxIdleConns:           maxIdleOriginConns,
		MaxIdleConnsPerHost:    maxIdleOriginConns,
		IdleConnTimeout:        min(originIdleTimeout, s.limits.Idle),
		MaxResponseHeaderBytes: maxReplyHeadSize,
	}
}

type pooledConn struct {
	net.Conn
	unwatch func() bool
}

func (c *pooledConn) NetConn() net.Conn { return c.Conn }

func (c *pooledConn) CloseWrite() error { return relay.CloseWrite(c.Conn) }

func (c *pooledConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}
