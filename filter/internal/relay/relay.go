// Package relay carries bytes between two connections, and passes on how each
// of them ended: a half-close as a half-close, a cut as a cut.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/quota"
)

// Run relays until both sides have finished, one has failed, or ctx ends, and
// then closes both. The meter's silence must end ctx with [ErrSilent]. Large
// buffers count against memory.
//
// It returns an error if the exchange was cut: if the origin failed, or ctx
// ended, before the origin had finished. A sandbox that hangs up, however
// rudely, is no error.
func Run(ctx context.Context, sandbox, origin io.ReadWriteCloser, meter *Meter, memory *quota.Quota) error {
	r := &relay{meter: meter, memory: memory, sandbox: newSide(sandbox), origin: newSide(origin)}
	defer context.AfterFunc(ctx, func() { _ = r.end(nil, context.Cause(ctx)) })()

	var up sync.WaitGroup
	up.Go(func() { r.carry(ctx, r.sandbox, r.origin, meter.Sent) })
	r.carry(ctx, r.origin, r.sandbox, meter.Received)
	up.Wait()
	return r.end(nil, context.Cause(ctx))
}

type relay struct {
	meter           *Meter
	memory          *quota.Quota
	sandbox, origin *side

	mu    sync.Mutex // guards the sides' finished too
	ended bool
	cut   error
}

// carry copies one direction, then passes its end on.
func (r *relay) carry(ctx context.Context, from, to *side, count func(int)) {
	f := &flow{ctx: ctx, from: from, to: to, count: count, memory: r.memory}
	if err := panics.Call(func() error {
		f.send(from.ahead)
		from.ahead = nil
		f.copy()
		return nil
	}); err != nil {
		_ = r.end(nil, err)
		return
	}
	r.meter.HalfClosed()
	switch readErr := from.endOf(f.readErr); {
	case f.writeErr != nil:
		// What that side said before it left may still be unread, so the opposite
		// direction goes on until it meets the end itself.
	case !errors.Is(readErr, io.EOF):
		_ = r.end(from, readErr)
	default:
		r.mu.Lock()
		from.finished = true
		both := to.finished
		r.mu.Unlock()
		if both || errors.Is(CloseWrite(to.conn), errors.ErrUnsupported) {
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
	byThisProcess := failed == nil && !errors.Is(cause, ErrSilent) || errors.Is(cause, net.ErrClosed)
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
		Abort(conn)
	}
}
