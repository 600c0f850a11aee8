package httpserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
)

const (
	// uploadWindow is how much of a body a sandbox may send ahead over HTTP/2. A model request of
	// this size needs only one round trip.
	uploadWindow = 2 << 20
	// uploadPercent is the percentage of a session's memory up to which one connection may buffer
	// more than one window. The rest is left for the session's other requests.
	uploadPercent = 75
	// uploadTimeout is how long a connection may go unread for lack of memory. Its client may have
	// left meanwhile, or may take nothing more until one of its frames has been read.
	uploadTimeout = 30 * time.Second
)

// An uploadBuffer accounts for the body bytes that the server has read from an HTTP/2 connection
// and that no request has consumed yet. They are charged as they arrive, because charging each
// upload for its whole window would leave room for only a few.
type uploadBuffer struct {
	session *limits.Session
	open    context.Context // ends when the connection is closed

	mu             sync.Mutex
	size           int64
	charged        int64
	sawFirstWindow bool          // the server's first WINDOW_UPDATE opens the window, and consumes nothing
	held           []*heldUpload // oldest first
}

type heldUpload struct {
	refuse context.CancelCauseFunc
}

func (b *uploadBuffer) clientFrame(f frames.Frame) {
	if f.Type == frames.Data {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.size += int64(f.Length)
	}
}

// serverFrame follows the connection's window, which the server reopens by as much as requests
// have consumed or it has dropped.
func (b *uploadBuffer) serverFrame(f frames.Frame) {
	if f.Type != frames.WindowUpdate || f.Stream != 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sawFirstWindow {
		b.size -= int64(f.Word(0))
		b.refundLocked()
	}
	b.sawFirstWindow = true
}

func (b *uploadBuffer) buffered() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

// dueLocked returns what must be charged. The cost of any upload already includes the smallest window.
func (b *uploadBuffer) dueLocked() int64 {
	if b.open.Err() != nil {
		return 0
	}
	return max(0, b.size-limits.MinWindow)
}

func (b *uploadBuffer) refundLocked() {
	if surplus := b.charged - b.dueLocked(); surplus > 0 {
		b.charged -= surplus
		b.session.Memory().Give(surplus)
	}
}

// release gives all memory back. The connection must have been closed.
func (b *uploadBuffer) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refundLocked()
}

// charge reports whether the session has room for all that is buffered.
func (b *uploadBuffer) charge() bool {
	b.mu.Lock()
	due := b.dueLocked()
	missing := due - b.charged
	b.mu.Unlock()
	if missing <= 0 {
		return true
	}
	memory := b.session.Memory()
	if due > uploadWindow && memory.Used()+missing > memory.Limit()/100*uploadPercent {
		return false
	}
	if b.session.Take(missing) != nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.charged += missing
	b.refundLocked()
	return true
}

// waitForRoom reports whether more may be read within uploadTimeout. Uploads that are being
// forwarded make room by themselves. Held ones would not, so they are refused, newest first.
func (b *uploadBuffer) waitForRoom() bool {
	for waited := time.Duration(0); !b.charge(); waited += pollInterval {
		if waited >= uploadTimeout {
			return false
		}
		b.refuseNewestHeld()
		lifecycle.Sleep(b.open, pollInterval)
	}
	return true
}

func (b *uploadBuffer) refuseNewestHeld() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last := len(b.held) - 1; last >= 0 {
		b.held[last].refuse(&limits.Error{Resource: limits.HeldUploads})
		b.held = b.held[:last]
	}
}

// hold calls wait for a request whose body is not being consumed. If that body blocks the
// connection's other requests, it interrupts wait and fails with a [*limits.Error].
func (b *uploadBuffer) hold(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	upload := &heldUpload{cancel}
	b.mu.Lock()
	b.held = append(b.held, upload)
	b.mu.Unlock()

	err := wait(ctx)

	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.held, upload)
	if i < 0 {
		return &limits.Error{Resource: limits.HeldUploads}
	}
	b.held = slices.Delete(b.held, i, i+1)
	return err
}
