// Package relay carries bytes between two connections, and passes on how each
// of them ended: a half-close as a half-close, a cut as a cut.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// halfCloseSilence is how long one side may stay silent after the other has
// finished sending.
const halfCloseSilence = 30 * time.Second

// Each direction reads into a small buffer of its own, and borrows a large one
// for as long as reads bring more than the small one holds.
const (
	waitBufferSize  = 2 << 10
	burstBufferSize = 64 << 10
)

var burstBuffers = sync.Pool{New: func() any { return new([burstBufferSize]byte) }}

// Run relays until both sides have finished, one has failed, or ctx ends, and
// then closes both. The meter's silence must end ctx with [ErrSilent].
//
// It returns an error if the exchange was cut: if the origin failed, or ctx
// ended, before the origin had finished. A sandbox that hangs up, however
// rudely, is no error.
func Run(ctx context.Context, sandbox, origin io.ReadWriteCloser, meter *Meter) error {
	r := &relay{meter: meter, sandbox: side{conn: sandbox}, origin: side{conn: origin}}
	stop := context.AfterFunc(ctx, func() {
		cause := context.Cause(ctx)
		r.abort(cause, !errors.Is(cause, ErrSilent))
	})
	defer stop()

	var up sync.WaitGroup
	up.Go(func() { r.carry(&r.sandbox, &r.origin, meter.Sent) })
	r.carry(&r.origin, &r.sandbox, meter.Received)
	up.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	_ = sandbox.Close()
	_ = origin.Close()
	if !r.sandbox.finished && r.cut == nil { // a reset that the reading direction missed
		return r.origin.reset
	}
	return r.cut
}

type relay struct {
	meter *Meter

	mu              sync.Mutex
	sandbox, origin side
	closed          bool
	cut             error
}

type side struct {
	conn     io.ReadWriteCloser
	finished bool  // it has sent all that it meant to
	reset    error // a write found it reset, after which reads report a clean end
}

// carry copies one direction, then passes its end on.
func (r *relay) carry(from, to *side, count func(int)) {
	readErr, writeErr := copyBursts(to.conn, from.conn, count)
	r.meter.shorten(halfCloseSilence)

	r.mu.Lock()
	if writeErr != nil {
		// What the other side said before it left may still be unread, so the
		// opposite direction goes on until it meets the end itself.
		if errors.Is(writeErr, syscall.ECONNRESET) {
			to.reset = writeErr
		}
		r.mu.Unlock()
		return
	}
	if errors.Is(readErr, io.EOF) {
		readErr = from.reset
	}
	from.finished = readErr == nil
	r.mu.Unlock()

	switch {
	case readErr == nil:
		if errors.Is(CloseWrite(to.conn), errors.ErrUnsupported) {
			r.abort(nil, false)
		}
	case errors.Is(readErr, net.ErrClosed): // by this process
		r.abort(readErr, true)
	case from == &r.origin:
		r.abort(readErr, false)
	default:
		r.abort(nil, false)
	}
}

// abort ends the relay at once. A side gets a clean end only if it has been
// sent all that the other meant to send.
func (r *relay) abort(cause error, deliberate bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.closed = true
	// Once the sandbox has finished it has mostly gone, and then it is normal
	// for the origin to fall silent or to reset.
	if !r.origin.finished && (deliberate || !r.sandbox.finished) {
		r.cut = cause
	}
	hangUp(r.sandbox.conn, r.origin.finished)
	hangUp(r.origin.conn, r.sandbox.finished)
}

func hangUp(conn io.Closer, cleanly bool) {
	if cleanly {
		_ = conn.Close()
	} else {
		Abort(conn)
	}
}

// copyBursts copies until it meets an error, which may be io.EOF.
func copyBursts(dst io.Writer, src io.Reader, count func(int)) (readErr, writeErr error) {
	wait := make([]byte, waitBufferSize)
	step := func(buf []byte) (more bool) {
		var n int
		if n, readErr = src.Read(buf); n > 0 {
			n, writeErr = dst.Write(buf[:n])
			count(n)
		}
		return n >= waitBufferSize && readErr == nil && writeErr == nil
	}
	for readErr == nil && writeErr == nil {
		if more := step(wait); more {
			burst := burstBuffers.Get().(*[burstBufferSize]byte)
			for more {
				more = step(burst[:])
			}
			burstBuffers.Put(burst)
		}
	}
	return readErr, writeErr
}
