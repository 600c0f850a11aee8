// Package relay carries bytes between two connections, and passes on how each
// of them ended: a half-close as a half-close, a cut as a cut.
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

// Run relays until both sides have finished, one has failed, or ctx ends, and
// then closes both. The meter's silence must end ctx with [ErrIdleTimeout]. Large
// buffers count against memory.
//
// It returns an error if the exchange was cut: if the origin failed, or ctx
// ended, before the origin had finished. A sandbox that hangs up, however
// rudely, is no error.
func Run(ctx context.Context, sandbox, origin io.ReadWriteCloser, meter *Meter, memory *quota.Quota) error {
	result := make(chan error, 1)
	Start(ctx, sandbox, origin, meter, memory, func(cut error) { result <- cut })
	return <-result
}

// Start is Run with no goroutine to wait for it. The last thing that it does is call done.
func Start(ctx context.Context, sandbox, origin io.ReadWriteCloser, meter *Meter, memory *quota.Quota, done func(cut error)) {
	r := &relay{ctx: ctx, meter: meter, memory: memory, done: done, sandbox: newSide(sandbox), origin: newSide(origin)}
	r.unwatch = context.AfterFunc(ctx, func() { _ = r.end(nil, context.Cause(ctx)) })
	go r.carry(&flow{relay: r, from: r.sandbox, to: r.origin, count: meter.AddSent})
	go r.carry(&flow{relay: r, from: r.origin, to: r.sandbox, count: meter.AddReceived})
}

type relay struct {
	ctx             context.Context
	meter           *Meter
	memory          *quota.Quota
	sandbox, origin *side
	unwatch         func() bool
	done            func(cut error)
	flowsOver       atomic.Int32

	mu    sync.Mutex // guards the sides' finished too
	ended bool
	cut   error
}

// carry copies one direction, then passes its end on.
func (r *relay) carry(f *flow) {
	resting := false
	if err := panics.Call(func() error {
		f.send(f.from.ahead)
		f.from.ahead = nil
		f.copy()
		if resting = f.going(); !resting {
			r.passEnd(f)
		}
		return nil
	}); err != nil {
		_ = r.end(nil, err)
	}
	if resting {
		// Copying has doubled this goroutine's stack, which is a quarter of an idle tunnel's memory.
		go func() {
			f.await()
			r.carry(f)
		}()
	} else if r.flowsOver.Add(1) == 2 {
		r.unwatch()
		r.done(r.end(nil, context.Cause(r.ctx)))
	}
}

func (r *relay) passEnd(f *flow) {
	r.meter.HalfClosed()
	switch readErr := f.from.endOf(f.readErr); {
	case f.writeErr != nil:
		// What that side said before it left may still be unread, so the opposite
		// direction goes on until it meets the end itself.
	case !errors.Is(readErr, io.EOF):
		_ = r.end(f.from, readErr)
	default:
		r.mu.Lock()
		f.from.finished = true
		both := f.to.finished
		r.mu.Unlock()
		if both || errors.Is(netconn.CloseWrite(f.to.conn), errors.ErrUnsupported) {
			_ = r.end(nil, nil)
		}
	}
}

// end closes both sides, once, and returns the cause if that was a cut. A side
// gets a clean end only if it has been sent all that the other meant to send.
// failed is the side whose read gave the cause, or nil.
func (r *relay) end(failed *side, cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		r.ended = true
		if r.isCut(failed, cause) {
			r.cut = cause
		}
		hangUp(r.sandbox.conn, r.origin.finished)
		hangUp(r.origin.conn, r.sandbox.finished)
	}
	return r.cut
}

func (r *relay) isCut(failed *side, cause error) bool {
	byThisProcess := failed == nil && !errors.Is(cause, ErrIdleTimeout) || errors.Is(cause, net.ErrClosed)
	switch {
	case r.origin.finished:
		return false
	case byThisProcess:
		return true
	}
	// A sandbox that has finished has mostly gone, and then it is normal for the
	// origin to fall silent or to reset.
	return failed != r.sandbox && !r.sandbox.finished
}

func hangUp(conn io.Closer, cleanly bool) {
	if cleanly {
		_ = conn.Close()
	} else {
		netconn.Abort(conn)
	}
}
