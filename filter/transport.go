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
	"github.com/sandstile/sandstile/filter/internal/http2"
	"github.com/sandstile/sandstile/filter/internal/liveness"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

const (
	maxIdleOriginConns = 256
	originIdleTimeout  = 90 * time.Second
	// maxReplyHeadSize is more than browsers and curl accept.
	maxReplyHeadSize = 320 << 10
)

// A pool is one session's connections to origins, which are all closed when it ends.
// New settings start new transports, since they may name other roots or another
// way out.
type pool struct {
	filter   *Filter
	session  *sessionState
	liveness liveness.Group

	mu       sync.Mutex
	settings *settings
	transports
}

// transports are nil until they are needed. None limits how long a reply may take.
type transports struct {
	http1 *http1.Pool
	lanes [laneCount]*http2.Pool
}

func (p *pool) forHTTP1() *http1.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.currentHTTP1()
}

// currentHTTP1 needs p.mu.
func (p *pool) currentHTTP1() *http1.Pool {
	if s := p.follow(); p.http1 == nil {
		p.http1 = &http1.Pool{
			Dial:             p.dial,
			Liveness:         &p.liveness,
			TLS:              s.originTLS(),
			HandshakeTimeout: headTimeout,
			MaxHeadSize:      maxReplyHeadSize,
			MaxIdle:          maxIdleOriginConns,
			IdleTimeout:      min(originIdleTimeout, s.limits.Idle),
		}
	}
	return p.http1
}

func (p *pool) forLane(lane lane) *http2.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if h1 := p.currentHTTP1(); p.lanes[lane] == nil {
		p.lanes[lane] = &http2.Pool{
			HTTP1:  h1,
			Config: http.HTTP2Config{MaxReadFrameSize: maxFrameSize, MaxReceiveBufferPerStream: int(windows[lane].size)},
			LargeHead: func(conn net.Conn) error {
				pooled, _ := relay.Find[*pooledConn](conn)
				return pooled.memory.add(weightOfLargeH2Reply)
			},
		}
	}
	return p.lanes[lane]
}

// originTLS is for every connection to an origin. A handshake has the context of the request
// that the connection is made for.
func (s *settings) originTLS() *tls.Config {
	return &tls.Config{RootCAs: s.rootCAs, MinVersion: tls.VersionTLS12, GetClientCertificate: noClientCertificate}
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

// dial takes the target from the exchange, and parses no text again.
func (p *pool) dial(ctx context.Context) (net.Conn, error) {
	x, memory := exchangeOf(ctx), &tab{session: p.session}
	weight := weightOfOrigin
	if x.greeting.kind == KindIntercepted {
		weight = weightOfTLSOrigin
	}
	if err := memory.add(weight); err != nil {
		return nil, err
	}
	origin, err := p.filter.dial(ctx, x.target)
	if err != nil {
		memory.settle()
		return nil, err
	}
	unwatch := context.AfterFunc(p.session.ctx, func() {
		memory.settle()
		_ = origin.Close()
	})
	return &pooledConn{Conn: origin, memory: memory, unwatch: unwatch}, nil
}

// A pooledConn is a connection to an origin that counts against its session's memory.
type pooledConn struct {
	net.Conn
	memory  *tab
	unwatch func() bool
	// used is set once a request has been given the connection, so its handshake is over.
	used atomic.Bool
	// head is for the head of the HTTP/1 reply that is awaited, or was last.
	head atomic.Pointer[tab]

	handshake int // how much of it has come
	lastFor   *tab
	lastSize  int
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
	if !c.used.Load() {
		if c.handshake += n; c.handshake > usualHandshake {
			if err := c.memory.add(n * weightOfCertificateByte); err != nil {
				return 0, err
			}
		}
	}
	return n, err
}

func (c *pooledConn) NetConn() net.Conn { return c.Conn }

func (c *pooledConn) CloseWrite() error { return relay.CloseWrite(c.Conn) }

func (c *pooledConn) Close() error {
	c.unwatch()
	c.memory.settle()
	return c.Conn.Close()
}
