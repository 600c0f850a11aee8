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

	mu        sync.Mutex
	settings  *settings
	transport *http.Transport
}

func (p *pool) RoundTrip(req *http.Request) (*http.Response, error) {
	return p.current().RoundTrip(req)
}

func (p *pool) current() *http.Transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.filter.era.Load().settings; s != p.settings {
		if p.transport != nil {
			p.transport.CloseIdleConnections()
		}
		p.settings, p.transport = s, p.filter.newTransport(p.session, s)
	}
	return p.transport
}

// newTransport sets no limit on how long a reply may take.
func (f *Filter) newTransport(session context.Context, s *settings) *http.Transport {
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
			return &pooledConn{origin, context.AfterFunc(session, func() { _ = origin.Close() })}, nil
		},
		TLSClientConfig:        &tls.Config{RootCAs: s.rootCAs, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    headTimeout,
		ForceAttemptHTTP2:      true,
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
