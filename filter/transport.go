package filter

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

const (
	maxIdleOriginConns = 256
	originIdleTimeout  = 90 * time.Second
	maxReplyHeadSize   = 1 << 20
)

// newTransport returns one session's pool of connections to origins, which are
// all closed when session ends. It sets no limit on how long a reply may take.
func (f *Filter) newTransport(session context.Context) *http.Transport {
	return &http.Transport{
		Proxy: nil, // the dialer knows the upstream proxy; the environment has no say
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			// The target is the exchange's own, not one parsed again from text. So
			// is the context, since the transport's outlives a revoked request.
			x := exchangeOf(ctx)
			origin, err := f.dialer.dial(x.ctx, x.target)
			if err != nil {
				return nil, err
			}
			return &pooledConn{origin, context.AfterFunc(session, func() { _ = origin.Close() })}, nil
		},
		TLSClientConfig:        &tls.Config{RootCAs: f.config.RootCAs, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    headTimeout,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		MaxIdleConns:           maxIdleOriginConns,
		MaxIdleConnsPerHost:    maxIdleOriginConns,
		IdleConnTimeout:        min(originIdleTimeout, f.config.Limits.Idle),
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
