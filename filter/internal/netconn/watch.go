package netconn

import (
	"context"
	"net"
	"sync"
	"time"
)

// A client that has left cannot always be told from one that is waiting, until something is
// written to it: it then answers with a reset, which fails the next write.
const (
	// ProbeCount is how many writes it takes to be sure. A relay between the client and the
	// proxy needs one of them to find out for itself.
	ProbeCount = 3
	// ProbeInterval is the time between two such writes.
	ProbeInterval = 150 * time.Millisecond
)

// A Watcher notices that a client hangs up while nobody is reading its connection.
type Watcher struct {
	conn     net.Conn
	buffered []byte
}

// NewWatcher returns a watcher of conn, from which buffered has already been read.
func NewWatcher(conn net.Conn, buffered []byte) *Watcher {
	return &Watcher{conn: conn, buffered: buffered}
}

// Conn returns the connection, with all that was read from it put back.
func (w *Watcher) Conn() net.Conn { return Prefixed(w.conn, w.buffered) }

// Watch calls wait with a context that also ends if the client hangs up.
func (w *Watcher) Watch(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer ReadInBackground(w.conn, func() {
		next := make([]byte, 1)
		n, err := w.conn.Read(next)
		w.buffered = append(w.buffered, next[:n]...)
		if err != nil && !IsTimeout(err) {
			cancel()
		}
	})()
	return wait(ctx)
}

// ReadInBackground calls read, which reads from conn, in a new goroutine. The returned function
// interrupts it with a deadline, waits for it, and clears the deadline.
func ReadInBackground(conn net.Conn, read func()) (stop func()) {
	var reading sync.WaitGroup
	reading.Go(read)
	return func() {
		_ = conn.SetReadDeadline(time.Now())
		reading.Wait()
		_ = conn.SetReadDeadline(time.Time{})
	}
}
