package filter

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/evict"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// farewellTime is how long a connection that is no longer allowed stays open, so
// that its last requests can be told why. They are refused from the first moment.
const farewellTime = 500 * time.Millisecond

// A client is one connection from a sandbox, from its start to its close,
// through every layer that comes to be served on it.
type client struct {
	net.Conn
	entrance
	filter *Filter
	// inside is set when a CONNECT hands the connection back to the server.
	inside     *inside
	challenged sync.Once
	streams    atomic.Int32 // open h2 requests

	asStranger, asArriving evict.Entry[sender]
	arriving, crowdedOut   atomic.Bool

	// These are for making room in the memory that all sessions share.
	writes     writeWatch
	requests   atomic.Int32 // that are being served
	lostMemory atomic.Bool  // it is being cut for its memory
	left       atomic.Bool  // it has been closed, and has given back its own weight

	mu       sync.Mutex
	closed   bool
	counted  *activeSession // whose limit it counts against
	weight   int64          // with which it does
	unwatch  func() bool    // stops watching that session's end
	cleanups []func()
}

func (f *Filter) newClient(conn net.Conn, e entrance) *client {
	c := &client{Conn: conn, entrance: e, filter: f, writes: writeWatch{start: time.Now()}}
	f.tasks.add()
	c.asStranger.Evict, c.asArriving.Evict = c.crowdOut, c.crowdOut
	f.capacity.strangers.Put(&c.asStranger, c.sender(), 1)
	stop := context.AfterFunc(f.running, func() { relay.Abort(c) })
	c.onClose(func() { stop() })
	return c
}

// clientOf returns the client beneath a connection of the server.
func clientOf(conn net.Conn) *client {
	c, _ := relay.Find[*client](conn)
	return c
}

func (c *client) NetConn() net.Conn { return c.Conn }

func (c *client) TakeAhead() []byte { return nil }

func (c *client) Write(p []byte) (int, error) {
	c.writes.begin()
	defer c.writes.end()
	return c.Conn.Write(p)
}

func (c *client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.closed = true
	defer c.filter.tasks.done()
	defer c.left.Store(true)
	c.leaveSession()
	c.filter.capacity.strangers.Remove(&c.asStranger)
	c.filter.capacity.arriving.Remove(&c.asArriving)
	for _, cleanup := range c.cleanups {
		cleanup()
	}
	return c.Conn.Close()
}

func (c *client) crowdOut() {
	c.crowdedOut.Store(true)
	c.filter.log.Warn("closed a connection that was slow to say what it wants, since too many are", zap.Stringer("from", c.RemoteAddr()))
	relay.Abort(c)
}

// onClose runs cleanup when c is closed, or now if it has been.
func (c *client) onClose(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		cleanup()
		return
	}
	c.cleanups = append(c.cleanups, cleanup)
}

// after runs action after a delay, unless c is closed first.
func (c *client) after(delay time.Duration, action func()) {
	timer := time.AfterFunc(delay, action)
	c.onClose(func() { timer.Stop() })
}

// retire closes c after farewellTime.
func (c *client) retire() { c.after(farewellTime, func() { relay.Abort(c) }) }

// expectPassword closes c unless it soon joins a session.
func (c *client) expectPassword() {
	c.challenged.Do(func() {
		c.after(headTimeout, func() {
			if c.joined() == nil {
				_ = c.Close()
			}
		})
	})
}

// join counts c as one of the session's connections, which end when it does.
func (c *client) join(session *activeSession) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.counted != nil && c.counted.sessionState == session.sessionState {
		return nil
	}
	c.leaveSession()
	shared := c.filter.capacity
	r := shared.count(session)
	if r == nil && !session.take(weightOfConnection) {
		r = session.outOfMemory()
	}
	if r != nil {
		shared.uncount(session)
		shared.strangers.Put(&c.asStranger, c.sender(), 1)
		return r
	}
	shared.strangers.Remove(&c.asStranger)
	session.clients.add(c)
	c.counted, c.weight, c.unwatch = session, weightOfConnection, context.AfterFunc(session.ctx, c.retire)
	return nil
}

// joined returns the session that c counts against, or nil.
func (c *client) joined() *activeSession {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counted
}

func (c *client) leaveSession() {
	if c.counted != nil {
		c.unwatch()
		c.counted.clients.remove(c)
		c.filter.capacity.uncount(c.counted)
		c.counted.memory.Give(c.weight)
		c.counted = nil
	}
}
