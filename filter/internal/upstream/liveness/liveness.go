// Package liveness finds out that a kept connection has died without a word, as they all do
// when a computer changes its network.
//
// Silence alone proves nothing, because an origin may take an hour to answer. So silence
// only keeps further requests away. A connection is closed only when something that needs
// no thought from the origin stays unanswered: a ping, or the bytes of TCP itself.
package liveness

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// These count from the moment that a request is sent, for as long as no byte comes back.
const (
	pingAfter  = time.Second
	doubtAfter = 2 * time.Second
	closeAfter = 12 * time.Second
)

// ErrDead is the error of a connection that was found dead.
var ErrDead = errors.New("the connection no longer answers, as after a change of network")

// A Group is connections that share their fate. Its zero value is ready for use.
type Group struct {
	// waits numbers the calls of [Conn.ExpectReply] that start a wait, and so serves as a clock.
	waits atomic.Int64
	// doubted is the latest wait that went unanswered.
	doubted atomic.Int64
}

// A Pinger can ask the origin for an answer at once.
type Pinger interface {
	// Ping sends a ping, if the origin tolerates one. It may block until the connection is closed.
	Ping()
	// AwaitsPong reports whether a ping is unanswered.
	AwaitsPong() bool
}

// A Conn is a connection that is watched.
type Conn struct {
	net.Conn
	group   *Group
	heard   atomic.Int64 // the group's latest wait when bytes last came
	waiting atomic.Int64 // the number of the wait that no byte has ended yet, or zero
	dead    atomic.Bool

	mu     sync.Mutex
	timer  *time.Timer
	waited time.Duration // how long the wait will have lasted when the timer fires
	pinger Pinger        // nil if the protocol has no ping
}

// Watch adds a connection that has just been made.
func (g *Group) Watch(conn net.Conn) *Conn {
	c := &Conn{Conn: conn, group: g}
	c.heard.Store(g.waits.Load())
	return c
}

// NetConn returns the connection beneath.
func (c *Conn) NetConn() net.Conn { return c.Conn }

// Reusable reports whether c may be given another request. It may not while it has been silent
// since before a request that any connection of its group left unanswered.
func (c *Conn) Reusable() bool { return c.heard.Load() >= c.group.doubted.Load() }

// Dead reports whether c was closed because it was found dead.
func (c *Conn) Dead() bool { return c.dead.Load() }

// Waiting reports whether no byte has come since the last call of [Conn.ExpectReply].
func (c *Conn) Waiting() bool { return c.waiting.Load() != 0 }

// ExpectReply is told that a request is about to be sent on a connection that was kept. The
// pinger may be nil.
func (c *Conn) ExpectReply(pinger Pinger) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Waiting() {
		return
	}
	c.waiting.Store(c.group.waits.Add(1))
	c.waited, c.pinger = 0, pinger
	c.checkAt(pingAfter)
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(c.group.waits.Load())
		c.waiting.Store(0)
	}
	if err != nil && c.Dead() {
		err = ErrDead
	}
	return n, err
}

// Close casts doubt on the group if a request is still unanswered. Its client has mostly
// given up, and is about to try again.
func (c *Conn) Close() error {
	c.mu.Lock()
	c.group.doubt(c.waiting.Swap(0))
	if c.timer != nil {
		c.timer.Stop()
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

func (c *Conn) check() {
	if act := c.nextStep(); act != nil {
		act()
	}
}

// nextStep returns what is due and may block, or nil. It skips no step, however late the
// timer is, so that a process that was suspended still gives the origin its time.
func (c *Conn) nextStep() func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	wait := c.waiting.Load()
	if wait == 0 {
		return nil
	}
	switch c.waited {
	case pingAfter:
		c.checkAt(doubtAfter)
		if c.pinger != nil {
			return c.pinger.Ping
		}
	case doubtAfter:
		c.checkAt(closeAfter)
		c.group.doubt(wait)
	default: // closeAfter
		if c.pinger != nil && c.pinger.AwaitsPong() || unacknowledged(c.Conn, closeAfter-doubtAfter) {
			c.dead.Store(true)
			return func() { netconn.Abort(c) }
		}
	}
	return nil
}

// checkAt needs c.mu.
func (c *Conn) checkAt(waited time.Duration) {
	if c.timer == nil {
		c.timer = time.AfterFunc(waited-c.waited, c.check)
	} else {
		c.timer.Reset(waited - c.waited)
	}
	c.waited = waited
}

func (g *Group) doubt(wait int64) {
	for known := g.doubted.Load(); wait > known && !g.doubted.CompareAndSwap(known, wait); {
		known = g.doubted.Load()
	}
}
