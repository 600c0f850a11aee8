// Package liveness detects pooled connections that have died without a FIN or a reset, as all
// connections do when a computer changes its network. Start reading at [Conn.ExpectReply].
//
// Silence alone proves nothing, because an origin may take an hour to answer. So silence only
// stops connections from being reused. A connection is closed only if the origin fails to answer
// something that takes it no work: an HTTP/2 ping, or the retransmissions of TCP.
package liveness

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// These are the stages of a wait for a reply. They count from when the request is sent, and any
// byte from the origin ends the wait.
const (
	// After pingDelay the origin is pinged.
	pingDelay = time.Second
	// After staleTimeout, connections that have received nothing since the wait began are not reused.
	staleTimeout = 2 * time.Second
	// After deadTimeout the connection is closed if a ping or a TCP segment is still unanswered.
	deadTimeout = 12 * time.Second
)

var errDead = errors.New("the connection no longer answers, as after a change of network")

// A Group is a set of connections that are likely to die together. The zero Group is ready for use.
type Group struct {
	// latestWait is the sequence number of the latest wait on any connection. It serves as the
	// group's logical clock.
	latestWait atomic.Int64
	// latestUnanswered is the number of the latest wait that went unanswered.
	latestUnanswered atomic.Int64
}

// Watch adds a newly opened connection to the group. The caller must use the result in its place.
func (g *Group) Watch(conn net.Conn) *Conn {
	c := &Conn{Conn: conn, group: g}
	c.lastReadAt.Store(g.latestWait.Load())
	return c
}

// markUnanswered raises latestUnanswered to wait, and never lowers it.
func (g *Group) markUnanswered(wait int64) {
	for {
		latest := g.latestUnanswered.Load()
		if wait <= latest || g.latestUnanswered.CompareAndSwap(latest, wait) {
			return
		}
	}
}

// A Pinger can ask the origin for an immediate answer.
type Pinger interface {
	// Ping sends a ping if the origin will tolerate one. It may block until the connection is closed.
	Ping()
	// AwaitsPong reports whether a ping is unanswered.
	AwaitsPong() bool
}

// A Conn is a connection whose liveness is watched.
type Conn struct {
	net.Conn
	group       *Group
	lastReadAt  atomic.Int64 // the group's latestWait when bytes last arrived
	currentWait atomic.Int64 // the number of the wait in progress, or zero
	dead        atomic.Bool

	mu     sync.Mutex
	timer  *time.Timer
	stage  time.Duration // how long the wait will have lasted when the timer fires
	pinger Pinger        // nil if the protocol has no ping
}

// ExpectReply starts a wait for a reply, unless one is in progress. A pool calls it just before it
// sends a request on a reused connection. pinger may be nil.
func (c *Conn) ExpectReply(pinger Pinger) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Waiting() {
		return
	}
	c.currentWait.Store(c.group.latestWait.Add(1))
	c.stage, c.pinger = 0, pinger
	c.scheduleLocked(pingDelay)
}

// Waiting reports whether no byte has arrived since the last call of [Conn.ExpectReply].
func (c *Conn) Waiting() bool { return c.currentWait.Load() != 0 }

// Reusable reports whether c may be given another request. It may not if a request on any connection
// of its group went unanswered, and c has received nothing since that request was sent.
func (c *Conn) Reusable() bool { return c.lastReadAt.Load() >= c.group.latestUnanswered.Load() }

// Dead reports whether c was closed because it was found to be dead.
func (c *Conn) Dead() bool { return c.dead.Load() }

// NetConn returns the underlying connection.
func (c *Conn) NetConn() net.Conn { return c.Conn }

// Read reads from the connection. Any byte that arrives ends the wait in progress.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.lastReadAt.Store(c.group.latestWait.Load())
		c.currentWait.Store(0)
	}
	if err != nil && c.Dead() {
		err = errDead
	}
	return n, err
}

// Close closes the connection. A wait in progress counts as unanswered, because its client has
// probably timed out and is about to try again.
func (c *Conn) Close() error {
	c.mu.Lock()
	c.group.markUnanswered(c.currentWait.Swap(0))
	if c.timer != nil {
		c.timer.Stop()
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

// scheduleLocked sets the timer for the time between the current stage and the given one.
func (c *Conn) scheduleLocked(stage time.Duration) {
	if c.timer == nil {
		c.timer = time.AfterFunc(stage-c.stage, c.onTimer)
	} else {
		c.timer.Reset(stage - c.stage)
	}
	c.stage = stage
}

func (c *Conn) onTimer() {
	if action := c.advance(); action != nil {
		action()
	}
}

// advance moves the wait to its next stage. It returns any action that may block, which the caller
// runs without the lock. It never skips a stage, however late the timer fires, so that an origin
// still gets its full time after this process was suspended.
func (c *Conn) advance() (action func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wait := c.currentWait.Load()
	if wait == 0 {
		return nil
	}
	switch c.stage {
	case pingDelay:
		c.scheduleLocked(staleTimeout)
		if c.pinger != nil {
			return c.pinger.Ping
		}
	case staleTimeout:
		c.scheduleLocked(deadTimeout)
		c.group.markUnanswered(wait)
	default: // deadTimeout
		pingUnanswered := c.pinger != nil && c.pinger.AwaitsPong()
		if pingUnanswered || isRetransmitting(c.Conn, deadTimeout-staleTimeout) {
			c.dead.Store(true)
			return func() { netconn.Abort(c) }
		}
	}
	return nil
}
