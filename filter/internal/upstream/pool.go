package upstream

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
	"github.com/sandstile/sandstile/filter/internal/upstream/http2"
	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
)

const (
	maxIdleConns   = 256
	maxIdleTimeout = 90 * time.Second
	// maxReplyHeaderSize is more than browsers and curl accept.
	maxReplyHeaderSize = 320 << 10
	// costLargeH2Reply is added to an HTTP/2 connection when it first gets headers in several frames.
	costLargeH2Reply = 3 * maxReplyHeaderSize
)

// A windowTier is a size of HTTP/2 flow-control window. Each tier has connections of its own.
//
// Whatever an origin may send ahead over HTTP/2 waits in this process while the sandbox does not
// read, and a window cannot be taken back. So a request gets the widest window that its session
// has memory for.
type windowTier int

const (
	widestTier windowTier = iota
	wideTier
	narrowTier
	tierCount
)

// tiers has each tier's window, and the percentage of a session's memory up to which it is granted.
var tiers = [tierCount]struct{ window, percent int64 }{
	widestTier: {4 << 20, 40},
	wideTier:   {1 << 20, 60},
	narrowTier: {window: limits.MinWindow},
}

// A Pool keeps one session's HTTP connections to origins, and closes them when the session ends.
// Sessions share no connection, so that one can neither stall another's streams nor inherit what
// another has authenticated. No pool limits how long a reply may take.
type Pool struct {
	network  *Network
	session  *limits.Session
	liveness liveness.Group

	mu         sync.Mutex
	dialer     *Dialer // whose configuration the transports were made for
	transports map[transportKey]*transport
}

// A transportKey is what requests must have in common, besides their URL's scheme and authority, to
// share a connection. A connection that was vetted for a backend must never carry a request that
// names the backend's URL directly, because that request would skip the guard.
type transportKey struct {
	backend      allowlist.Backend
	absoluteForm bool // the connections end at the upstream proxy, and the requests carry its password
}

// A transport has the connections of one [transportKey].
type transport struct {
	dialer *Dialer // whose configuration it was made for
	http1  *http1.Pool
	http2  [tierCount]*http2.Pool
}

// NewPool returns an empty pool whose connections count against session.
func (n *Network) NewPool(session *limits.Session) *Pool { return &Pool{network: n, session: session} }

// current returns the transport for key in the current configuration. A new configuration starts new
// ones, since it may have other roots or another upstream proxy.
func (p *Pool) current(key transportKey) *transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	if dialer := p.network.dialer.Load(); dialer != p.dialer {
		for _, t := range p.transports {
			t.http1.Retire()
			t.closeIdle()
		}
		p.dialer, p.transports = dialer, map[transportKey]*transport{}
	}
	if p.transports[key] == nil {
		p.transports[key] = p.newTransport(p.dialer)
	}
	return p.transports[key]
}

func (p *Pool) newTransport(dialer *Dialer) *transport {
	config := dialer.config
	t := &transport{dialer: dialer, http1: http1.NewPool(http1.Config{
		Liveness:         &p.liveness,
		TLS:              &tls.Config{RootCAs: config.RootCAs, MinVersion: tls.VersionTLS12},
		HandshakeTimeout: limits.HeaderTimeout,
		MaxHeaderSize:    maxReplyHeaderSize,
		MaxIdle:          maxIdleConns,
		IdleTimeout:      min(maxIdleTimeout, config.IdleTimeout),
	})}
	for i, tier := range tiers {
		t.http2[i] = &http2.Pool{
			HTTP1:  t.http1,
			Config: http.HTTP2Config{MaxReadFrameSize: frames.MaxSize, MaxReceiveBufferPerStream: int(tier.window)},
			OnLargeHeaders: func(conn net.Conn) error {
				pooled, _ := netconn.Find[*pooledConn](conn)
				return pooled.memory.Add(costLargeH2Reply)
			},
		}
	}
	return t
}

// CloseIdle closes the connections that no request is using.
func (p *Pool) CloseIdle() {
	p.mu.Lock()
	transports := slices.Collect(maps.Values(p.transports))
	p.mu.Unlock()
	for _, t := range transports {
		t.closeIdle()
	}
}

func (t *transport) closeIdle() {
	t.http1.CloseIdleConnections()
	for _, tier := range t.http2 {
		tier.CloseIdleConnections()
	}
}

func (p *Pool) dial(ctx context.Context, r route, dial dialFunc, cost int) (net.Conn, error) {
	memory, err := p.session.Reserve(cost)
	if err != nil {
		return nil, err
	}
	origin, err := p.network.dial(ctx, r, dial)
	if err != nil {
		memory.Release()
		return nil, err
	}
	stop := context.AfterFunc(p.session.Context(), func() {
		memory.Release()
		_ = origin.Close()
	})
	return &pooledConn{Conn: origin, origin: origin, memory: memory, stopWatchingSession: stop}, nil
}

// A pooledConn is a connection to an origin that counts against its session's memory. So do a
// large TLS handshake and the headers of HTTP/1 replies, while they arrive.
type pooledConn struct {
	net.Conn
	origin              *Conn // the same as Conn
	memory              *limits.Reservation
	stopWatchingSession func() bool

	handshakeDone atomic.Bool
	// replyHeaders is the reservation for the headers of the HTTP/1 reply that is awaited, or was last.
	replyHeaders atomic.Pointer[limits.Reservation]

	handshakeSize int
	lastReadFor   *limits.Reservation
	lastReadSize  int
}

// Read charges for a piece of headers only when the parser asks for the next one. So the body
// that arrives along with complete headers is not charged.
func (c *pooledConn) Read(p []byte) (int, error) {
	if c.lastReadFor != nil {
		if err := c.lastReadFor.Add(c.lastReadSize * limits.CostUnparsedByte); err != nil {
			return 0, err
		}
	}
	n, err := c.Conn.Read(p)
	c.lastReadFor, c.lastReadSize = c.replyHeaders.Load(), n
	if c.handshakeDone.Load() {
		return n, err
	}
	c.handshakeSize += n
	if c.handshakeSize > limits.TypicalHandshakeSize {
		if err := c.memory.Add(n * limits.CostCertificateByte); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (c *pooledConn) NetConn() net.Conn { return c.Conn }

func (c *pooledConn) CloseWrite() error { return netconn.CloseWrite(c.Conn) }

func (c *pooledConn) Close() error {
	c.stopWatchingSession()
	c.memory.Release()
	return c.Conn.Close()
}
