package filter

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

const (
	maxIdleOriginConns = 256
	originIdleTimeout  = 90 * time.Second
)

// A pool is one session's connections to origins, which are all closed when it ends.
// New settings start new transports, since they may name other roots or another
// way out.
type pool struct {
	filter  *Filter
	session *sessionState

	mu         sync.Mutex
	settings   *settings
	transports [laneCount]*http.Transport // nil until they are needed
}

func (p *pool) transport(lane lane) *http.Transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.filter.era.Load().settings; s != p.settings {
		closeIdle(p.transports)
		p.settings, p.transports = s, [laneCount]*http.Transport{}
	}
	if p.transports[lane] == nil {
		p.transports[lane] = p.newTransport(lane)
	}
	return p.transports[lane]
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	transports := p.transports
	p.mu.Unlock()
	closeIdle(transports)
}

func closeIdle(transports [laneCount]*http.Transport) {
	for _, t := range transports {
		if t != nil {
			t.CloseIdleConnections()
		}
	}
}

// newTransport sets no limit on how long a reply may take.
func (p *pool) newTransport(lane lane) *http.Transport {
	s := p.settings
	t := &http.Transport{
		Proxy:                  nil, // the dialer knows the upstream proxy; the environment has no say
		DialContext:            p.dial,
		TLSClientConfig:        &tls.Config{RootCAs: s.rootCAs, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    headTimeout,
		DisableCompression:     true,
		ExpectContinueTimeout:  continueTimeout,
		MaxIdleConns:           maxIdleOriginConns,
		MaxIdleConnsPerHost:    maxIdleOriginConns,
		IdleConnTimeout:        min(originIdleTimeout, s.limits.Idle),
		MaxResponseHeaderBytes: maxHeadSize,
	}
	if lane == http1Lane {
		t.TLSClientConfig.NextProtos = []string{"http/1.1"}
	} else {
		t.ForceAttemptHTTP2 = true
		t.HTTP2 = &http.HTTP2Config{MaxReadFrameSize: maxFrameSize, MaxReceiveBufferPerStream: int(windows[lane].size)}
	}
	return t
}

// dial takes the target from the exchange, and parses no text again. So it does the
// context, since the transport's outlives a revoked request.
func (p *pool) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	x, memory := exchangeOf(ctx), &p.session.memory
	secure, weight := x.greeting.kind == KindIntercepted, int64(weightOfOrigin)
	if secure {
		weight = weightOfTLSOrigin
	}
	if !p.session.take(weight) {
		return nil, outOfMemory(memory.Limit())
	}
	origin, err := p.filter.dial(x.ctx, x.target)
	if err != nil {
		memory.Give(weight)
		return nil, err
	}
	if secure {
		x.handshakes.started(origin)
	}
	unwatch := context.AfterFunc(p.session.ctx, func() { _ = origin.Close() })
	return &pooledConn{Conn: origin, release: sync.OnceFunc(func() {
		unwatch()
		memory.Give(weight)
	})}, nil
}

type pooledConn struct {
	net.Conn
	release func()
	// head is for the head of the HTTP/1 reply that is awaited, or was last.
	head atomic.Pointer[tab]

	lastFor  *tab
	lastSize int
}

// Read weighs what has come of a head once the transport asks for more of it. So the
// body that comes along with a whole one does not count.
func (c *pooledConn) Read(p []byte) (n int, err error) {
	if c.lastFor != nil {
		if err := c.lastFor.add(c.lastSize * weightOfUnparsedByte); err != nil {
			return 0, err
		}
	}
	n, err = c.Conn.Read(p)
	c.lastFor, c.lastSize = c.head.Load(), n
	return n, err
}

func (c *pooledConn) NetConn() net.Conn { return c.Conn }

func (c *pooledConn) CloseWrite() error { return relay.CloseWrite(c.Conn) }

func (c *pooledConn) Close() error {
	c.release()
	return c.Conn.Close()
}
