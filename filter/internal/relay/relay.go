// Package relay copies bytes in both directions between a sandbox and an origin. It also passes on
// how each connection ended, so that a half-close arrives as a half-close and a reset as a reset.
//
// Start reading at [Run]. On Linux, bulk data moves between TCP sockets with splice(2), and an
// idle relay holds no buffer.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/quota"
)

// Run relays until both sides have finished, one has failed, or ctx ends. Then it closes both
// connections. The meter's idle callback must cancel ctx with [ErrIdleTimeout]. Large buffers count
// against memory.
//
// Run returns an error if the exchange was cut, which means that the origin failed or ctx ended
// before the origin had finished sending. A sandbox that closes or resets its connection is not
// an error.
func Run(ctx context.Context, sandbox, origin io.ReadWriteCloser, meter *Meter, memory *quota.Quota) error {
	result := make(chan error, 1)
	Start(ctx, sandbox, origin, meter, memory, func(err error) { result <- err })
	return <-result
}

// Start is like [Run], but returns at once, so that no goroutine has to wait for the relay. The
// relay's last action is to call done with the result.
func Start(ctx context.Context, sandbox, origin io.ReadWriteCloser, meter *Meter, memory *quota.Quota, done func(error)) {
	r := &relay{ctx: ctx, meter: meter, memory: memory, done: done, sandbox: newEndpoint(sandbox), origin: newEndpoint(origin)}
	r.stopWatchingContext = context.AfterFunc(ctx, func() { _ = r.close(nil, context.Cause(ctx)) })
	go r.run(&copier{relay: r, src: r.sandbox, dst: r.origin, count: meter.AddSent})
	go r.run(&copier{relay: r, src: r.origin, dst: r.sandbox, count: meter.AddReceived})
}

// A relay is the state that the two directions share.
type relay struct {
	ctx                 context.Context
	meter               *Meter
	memory              *quota.Quota
	sandbox, origin     *endpoint
	stopWatchingContext func() bool
	done                func(error)
	directionsEnded     atomic.Int32

	mu     sync.Mutex
	closed bool
	result error
}

// run copies one direction and propagates its end. The direction that ends last calls r.done.
//
// c.copy also returns when the source has been idle for a while, without having ended. run then
// waits for more bytes in a new goroutine. Copying doubles a goroutine's stack, and keeping
// that stack would account for a quarter of an idle tunnel's memory.
func (r *relay) run(c *copier) {
	idle := false
	panicErr := panics.Call(func() error {
		c.writeBytes(c.src.buffered)
		c.src.buffered = nil
		c.copy()
		idle = c.active() // Neither side has ended or failed.
		if !idle {
			r.propagateEnd(c)
		}
		return nil
	})
	if panicErr != nil {
		_ = r.close(nil, panicErr)
	}
	if idle {
		go func() {
			c.waitReadable()
			r.run(c)
		}()
		return
	}
	if r.directionsEnded.Add(1) == 2 {
		r.stopWatchingContext()
		r.done(r.close(nil, context.Cause(r.ctx)))
	}
}

// propagateEnd tells the destination of c how its source ended.
func (r *relay) propagateEnd(c *copier) {
	r.meter.HalfClosed()
	readErr := c.src.checkEOF(c.readErr)
	switch {
	case c.writeErr != nil:
		// The destination has gone, but its last bytes may still be unread. The opposite
		// direction continues until its own read meets the end.
	case !errors.Is(readErr, io.EOF):
		_ = r.close(c.src, readErr)
	default:
		r.mu.Lock()
		c.src.finished = true
		bothFinished := c.dst.finished
		r.mu.Unlock()
		if bothFinished || errors.Is(netconn.CloseWrite(c.dst.conn), errors.ErrUnsupported) {
			_ = r.close(nil, nil)
		}
	}
}

// close closes both connections and returns the relay's result. Only the first call has an effect.
// A connection is closed cleanly only if the other side finished sending, and is reset otherwise.
// failed is the endpoint whose read returned cause, or nil.
func (r *relay) close(failed *endpoint, cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.closed = true
		if r.isCutLocked(failed, cause) {
			r.result = cause
		}
		hangUp(r.sandbox.conn, r.origin.finished)
		hangUp(r.origin.conn, r.sandbox.finished)
	}
	return r.result
}

// isCutLocked reports whether ending for that cause deprives the sandbox of data that it still wants.
func (r *relay) isCutLocked(failed *endpoint, cause error) bool {
	endedByProxy := failed == nil && !errors.Is(cause, ErrIdleTimeout) || errors.Is(cause, net.ErrClosed)
	switch {
	case r.origin.finished:
		return false
	case endedByProxy:
		return true
	}
	// A sandbox that has finished sending has usually closed its connection altogether. It is then
	// normal for the origin to go idle or to reset.
	return failed != r.sandbox && !r.sandbox.finished
}

// hangUp closes conn cleanly, or else resets it.
func hangUp(conn io.Closer, cleanly bool) {
	if cleanly {
		_ = conn.Close()
	} else {
		netconn.Abort(conn)
	}
}
