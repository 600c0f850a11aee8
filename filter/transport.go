package filter

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/http1"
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

	mu       sync.Mutex
	settings *settings
	transports
}

// transports are nil until they are needed. None limits how long a reply may take.
type transports struct {
	http1 *http1.Pool
	lanes [laneCount]*http.Transport // which offer h2
}

func (p *pool) forHTTP1() *http1.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.follow(); p.http1 == nil {
		p.http1 = &http1.Pool{
			Dial:             p.dial,
			TLS:              s.originTLS("http/1.1"),
			HandshakeTimeout: headTimeout,
			MaxHeadSize:      maxHeadSize,
			MaxIdle:          maxIdleOriginConns,
			IdleTimeout:      min(originIdleTimeout, s.limits.Idle),
		}
	}
	return p.http1
}

func (p *pool) forLane(lane lane) *http.Transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.follow(); p.lanes[lane] == nil {
		p.lanes[lane] = &http.Transport{
			Proxy:                  nil, // the dialer knows the upstream proxy; the environment has no say
			DialContext:            p.dialForLane,
			TLSClientConfig:        s.originTLS(),
			TLSHandshakeTimeout:    headTimeout,
			DisableCompression:     true,
			ExpectContinueTimeout:  continueTimeout,
			MaxIdleConns:           maxIdleOriginConns,
			MaxIdleConnsPerHost:    maxIdleOriginConns,
			IdleConnTimeout:        min(originIdleTimeout, s.limits.Idle),
			MaxResponseHeaderBytes: maxHeadSize,
			ForceAttemptHTTP2:      true,
			HTTP2:                  &http.HTTP2Config{MaxReadFrameSize: maxFrameSize, MaxReceiveBufferPerStream: int(windows[lane].size)},
		}
	}
	return p.lanes[lane]
}

func (s *settings) originTLS(protocols ...string) *tls.Config {
	return &tls.Config{RootCAs: s.rootCAs, MinVersion: tls.VersionTLS12, NextProtos: protocols, GetClientCertificate: noClientCertificate}
}

// follow returns the filter's settings, and drops the transports of earlier ones. It needs p.mu.
func (p *pool) follow() *settings {
	if s := p.filter.era.Load().settings; s != p.settings {
		if p.http1 != nil {
			p.http1.Retire()
		}
		p.transports.closeIdle()
		p.settings, p.transports = s, transports{}
	}
	return p.settings
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	transports := p.transports
	p.mu.Unlock()
	transports.closeIdle()
}

func (t transports) closeIdle() {
	if t.http1 != nil {
		t.http1.CloseIdleConnections()
	}
	for _, lane := range t.lanes {
		if lane != nil {
			lane.CloseIdleConnections()
		}
	}
}

// dial takes the target from the exchange, and parses no text again. So it does the
// context, since a lane's outlives a revoked request.
func (p *pool) dial(ctx context.Context) (net.Conn, error) {
	x, memory := exchangeOf(ctx), &p.session.memory
	weight := int64(weightOfOrigin)
	if x.greeting.kind == KindIntercepted {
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
	giveBack := sync.OnceFunc(func() { memory.Give(weight) })
	unwatch := context.AfterFunc(p.session.ctx, func() {
		giveBack()
		_ = origin.Close()
	})
	return &pooledConn{Conn: origin, release: func() {
		unwatch()
		giveBack()
	}}, nil
}

func (p *pool) dialForLane(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := p.dial(ctx)
	if err == nil {
		exchangeOf(ctx).handshakes.started(conn)
	}
	return conn, err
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
