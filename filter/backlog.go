package filter

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter/internal/frames"
)

const (
	// uploadWindow is how much of a body a sandbox may send ahead over h2. A model request of
	// that size takes one round trip.
	uploadWindow = 2 << 20
	// backlogShare is the percentage of a session's memory up to which a connection may have
	// more than one window waiting. The rest is left for its other requests.
	backlogShare = 75

	backlogPause = 5 * time.Millisecond
	// backlogTimeout is how long a connection may go unread for lack of memory. Its client may
	// have left meanwhile, or be waiting for a frame to be read before it takes any more.
	backlogTimeout = 30 * time.Second
)

// A backlog is the bytes of bodies that an h2 server has read from one connection, and that no
// request has taken yet. They count against the session as they arrive, because weighing each
// upload by its whole window would leave room for few.
type backlog struct {
	session *sessionState
	open    context.Context // ends with the connection
	end     context.CancelFunc

	mu      sync.Mutex
	size    int64
	weighed int64         // of size
	started bool          // the server has sent the connection's first window
	held    []*heldUpload // the oldest first
}

type heldUpload struct {
	refuse context.CancelCauseFunc
}

func newBacklog(c *client, session *sessionState) *backlog {
	b := &backlog{session: session}
	b.open, b.end = context.WithCancel(context.Background())
	c.onClose(b.close)
	return b
}

func (b *backlog) arrived(f frames.Frame) {
	if f.Type == frames.Data {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.size += int64(f.Length)
	}
}

// leaving is told the server's frames. That reopens the connection's window by as much as
// requests have taken, or it has dropped.
func (b *backlog) leaving(f frames.Frame) {
	if f.Type != frames.WindowUpdate || f.Stream != 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.started {
		b.size -= int64(f.Word(0))
		b.giveBack(b.weighed - b.due())
	}
	b.started = true
}

func (b *backlog) waiting() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

// due returns what must be weighed. The weight of any upload covers a narrow window. It needs b.mu.
func (b *backlog) due() int64 {
	if b.open.Err() != nil {
		return 0
	}
	return max(0, b.size-narrowWindow)
}

// giveBack needs b.mu.
func (b *backlog) giveBack(surplus int64) {
	if surplus > 0 {
		b.weighed -= surplus
		b.session.memory.Give(surplus)
	}
}

// weigh reports whether the session has room for all of the backlog.
func (b *backlog) weigh() bool {
	b.mu.Lock()
	due := b.due()
	missing := due - b.weighed
	b.mu.Unlock()
	if missing <= 0 {
		return true
	}
	memory := &b.session.memory
	if due > uploadWindow && memory.Used()+missing > memory.Limit()/100*backlogShare || !b.session.take(missing) {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.weighed += missing
	b.giveBack(b.weighed - b.due())
	return true
}

// awaitRoom returns when more may be read from c. Uploads that are flowing make room by
// themselves. Those that are held would not, so they are refused, the newest first.
func (b *backlog) awaitRoom(c *client) error {
	for waited := time.Duration(0); !b.weigh(); waited += backlogPause {
		if waited >= backlogTimeout {
			c.cutForMemory()
			return net.ErrClosed
		}
		b.refuseNewestHeld()
		sleep(b.open, backlogPause)
	}
	return nil
}

func (b *backlog) refuseNewestHeld() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last := len(b.held) - 1; last >= 0 {
		b.held[last].refuse(tooMuchHeld())
		b.held = b.held[:last]
	}
}

func (b *backlog) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end()
	b.giveBack(b.weighed)
}

// whileRoomToHold returns a context for x's hold, which ends early if x's body is in the way of
// other requests on its connection. The function stop returns the refusal in that case.
func (x *exchange) whileRoomToHold(ctx context.Context) (_ context.Context, stop func() error) {
	conn, ok := ctx.Value(connKey{}).(*h2Conn)
	if !ok || !x.greeting.hasBody {
		return ctx, func() error { return nil }
	}
	ctx, cancel := context.WithCancelCause(ctx)
	b, upload := conn.backlog, &heldUpload{cancel}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held = append(b.held, upload)
	return ctx, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		defer cancel(nil)
		i := slices.Index(b.held, upload)
		if i < 0 {
			return tooMuchHeld()
		}
		b.held = slices.Delete(b.held, i, i+1)
		return nil
	}
}
