package limits

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/evict"
	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// CloseGrace is how long a connection stays open when it is no longer allowed, so that its last
// requests can be told why. They are refused from the first moment.
const CloseGrace = 500 * time.Millisecond

// A Conn is a connection from a sandbox. It is the innermost wrapper, beneath any TLS.
type Conn struct {
	net.Conn
	// Writes times the writes to the connection. An HTTP/2 handler must add its own, because a
	// client can stall one stream without blocking the connection.
	Writes StallTimer

	pool                             *Pool
	asUnauthenticated, asIncomplete  evict.Entry[owner]
	incomplete, evicted, holdsParser atomic.Bool
	requests, streams                atomic.Int32
	cutForMemory, costReleased       atomic.Bool

	mu          sync.Mutex
	closed      bool
	session     *Session // nil until the connection has joined one
	sessionName string
	cost        int64
	stopWatch   func() bool // stops watching for the session's end
	onClose     []func()
}

// An owner is whom a connection belongs to: a session or, until that is known, an address.
type owner struct {
	session *Session
	address netip.Addr
}

// NewConn wraps a connection that was just accepted. It is a task of the pool's group until it
// is closed, and is aborted with that group.
func (p *Pool) NewConn(conn net.Conn) *Conn {
	c := &Conn{Conn: conn, pool: p, Writes: StallTimer{start: time.Now()}}
	p.tasks.Add()
	c.asUnauthenticated.Evict, c.asIncomplete.Evict = c.evict, c.evict
	p.unauthenticated.Put(&c.asUnauthenticated, c.ownerLocked(), 1)
	stop := context.AfterFunc(p.tasks.Running(), c.Abort)
	c.OnClose(func() { stop() })
	return c
}

// NetConn returns the connection beneath c.
func (c *Conn) NetConn() net.Conn { return c.Conn }

// TakeBuffered returns nil. Having this method lets a relay bypass c.
func (c *Conn) TakeBuffered() []byte { return nil }

func (c *Conn) Write(p []byte) (int, error) {
	c.Writes.Begin()
	defer c.Writes.End()
	return c.Conn.Write(p)
}

// Close closes the connection and releases all that it counted for.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.closed = true
	defer c.pool.tasks.Done()
	defer c.costReleased.Store(true)
	c.leaveSessionLocked()
	c.pool.unauthenticated.Remove(&c.asUnauthenticated)
	c.pool.incomplete.Remove(&c.asIncomplete)
	for _, cleanup := range c.onClose {
		cleanup()
	}
	return c.Conn.Close()
}

// Abort closes the connection with a reset.
func (c *Conn) Abort() { netconn.Abort(c) }

// AbortSoon aborts the connection after [CloseGrace].
func (c *Conn) AbortSoon() { c.After(CloseGrace, c.Abort) }

// OnClose calls cleanup when c is closed, or at once if it has been. cleanup must not use c.
func (c *Conn) OnClose(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		cleanup()
		return
	}
	c.onClose = append(c.onClose, cleanup)
}

// After calls action after a delay, unless c is closed first.
func (c *Conn) After(delay time.Duration, action func()) {
	timer := time.AfterFunc(delay, action)
	c.OnClose(func() { timer.Stop() })
}

// Join counts c against a session, and aborts it when that session ends. The name is for the log.
// If the session has no room, Join fails with an [*Error] and c is unauthenticated again.
func (c *Conn) Join(session *Session, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.session == session {
		return nil
	}
	c.leaveSessionLocked()

	err := session.addConnection()
	if err == nil {
		err = session.Take(costConnection)
	}
	if err != nil {
		session.removeConnection()
		c.pool.unauthenticated.Put(&c.asUnauthenticated, c.ownerLocked(), 1)
		return err
	}
	c.pool.unauthenticated.Remove(&c.asUnauthenticated)
	session.conns.add(c)
	c.session, c.sessionName, c.cost = session, name, costConnection
	c.stopWatch = context.AfterFunc(session.ctx, c.AbortSoon)
	return nil
}

func (c *Conn) leaveSessionLocked() {
	if c.session == nil {
		return
	}
	c.stopWatch()
	c.session.conns.remove(c)
	c.session.removeConnection()
	c.session.memory.Give(c.cost)
	c.session = nil
}

func (c *Conn) ownerLocked() owner {
	if c.session != nil {
		return owner{session: c.session}
	}
	peer, _ := c.RemoteAddr().(*net.TCPAddr)
	return owner{address: peer.AddrPort().Addr().Unmap()}
}

// SetCost changes what c costs its session. It fails with an [*Error] if the session has no
// room, and with [netconn.ErrClientLeft] if c counts against no session.
func (c *Conn) SetCost(cost int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.setCostLocked(cost)
}

// AddCost is like [Conn.SetCost], but adds to the present cost.
func (c *Conn) AddCost(cost int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.setCostLocked(c.cost + cost)
}

func (c *Conn) setCostLocked(cost int64) error {
	if c.session == nil {
		return netconn.ErrClientLeft
	}
	if cost <= c.cost {
		c.session.memory.Give(c.cost - cost)
	} else if err := c.session.Take(cost - c.cost); err != nil {
		return err
	}
	c.cost = cost
	return nil
}

// HeadersGrew reports the cost of the incomplete headers or ClientHello on c. If all such
// headers cost too much, it evicts c or another connection.
func (c *Conn) HeadersGrew(cost int) {
	if cost <= TypicalHeaderCost {
		return
	}
	c.mu.Lock()
	if !c.closed {
		c.incomplete.Store(true)
		c.pool.incomplete.Put(&c.asIncomplete, c.ownerLocked(), cost)
	}
	c.mu.Unlock()
	c.pool.incomplete.Trim(0)
}

// HeadersDone reports that the headers are gone, or that a reservation covers them.
func (c *Conn) HeadersDone() {
	if c.incomplete.Swap(false) {
		c.pool.incomplete.Remove(&c.asIncomplete)
	}
}

// AcquireParser waits until large headers from c may be parsed.
func (c *Conn) AcquireParser() {
	c.pool.parsers <- struct{}{}
	c.holdsParser.Store(true)
}

// ReleaseParser undoes [Conn.AcquireParser]. It does nothing if that was not called.
func (c *Conn) ReleaseParser() {
	if c.holdsParser.Swap(false) {
		<-c.pool.parsers
	}
}

func (c *Conn) evict() {
	c.evicted.Store(true)
	c.pool.log.Warn("closed a connection that was slow to say what it wants, since too many are", zap.Stringer("from", c.RemoteAddr()))
	c.Abort()
}

// WasEvicted reports whether c was closed to make room for other new connections or headers.
func (c *Conn) WasEvicted() bool { return c.evicted.Load() }

// AddRequests counts the handlers that are running for c. They keep memory after c is closed.
func (c *Conn) AddRequests(delta int32) { c.requests.Add(delta) }

// AddStream counts an HTTP/2 request as a connection of the session, unless it is the only one
// on c. It fails with an [*Error] past the limit. Otherwise [Conn.RemoveStream] must follow.
func (c *Conn) AddStream(session *Session) error {
	if c.streams.Add(1) == 1 {
		return nil
	}
	err := session.addConnection()
	if err != nil {
		c.RemoveStream(session)
	}
	return err
}

// RemoveStream undoes [Conn.AddStream].
func (c *Conn) RemoveStream(session *Session) {
	if c.streams.Add(-1) > 0 {
		session.removeConnection()
	}
}

// A bufferedConn keeps its unread bytes in this process instead of in the kernel.
type bufferedConn interface {
	OnBufferGrowth(report func(bytes int64))
}

// IsBuffered reports whether the connection beneath c has an OnBufferGrowth method.
func (c *Conn) IsBuffered() bool {
	_, ok := c.Conn.(bufferedConn)
	return ok
}

// CountBuffers charges the buffers of c, which must be buffered, to the total memory in a session's
// name. It cuts c if there is no room, or if session is nil.
func (c *Conn) CountBuffers(session *Session) {
	c.Conn.(bufferedConn).OnBufferGrowth(func(n int64) {
		if session == nil || !session.takeFrom(&session.buffers, n) {
			c.CutForMemory()
			return
		}
		c.OnClose(func() { session.buffers.Give(n) })
	})
}

// CutForMemory aborts c to free its memory. It does not wait, because whoever has c's lock may be
// waiting for memory too.
func (c *Conn) CutForMemory() {
	if c.cutForMemory.Swap(true) {
		return
	}
	c.pool.tasks.Go(func() {
		c.mu.Lock()
		joined, name := c.session != nil, c.sessionName
		c.mu.Unlock()
		if joined {
			c.pool.log.Warn("cut a connection for lack of memory", zap.String("session", name))
		}
		c.Abort()
	})
}

// WasCutForMemory reports whether [Conn.CutForMemory] has been called.
func (c *Conn) WasCutForMemory() bool { return c.cutForMemory.Load() }

func (c *Conn) hasReleasedMemory() bool { return c.costReleased.Load() && c.requests.Load() == 0 }
