package relay

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// pendingWriteTimeout is how long [endpoint.checkEOF] waits for a write that is in progress. On a
// connection that has been reset, such a write returns at once.
const pendingWriteTimeout = 250 * time.Millisecond

// An endpoint is one of a relay's two connections.
type endpoint struct {
	conn     io.ReadWriteCloser
	tcp      *net.TCPConn    // nil if a layer of conn, such as TLS, cannot be bypassed
	socket   syscall.RawConn // nil if tcp is nil
	buffered []byte          // read from conn before the relay started
	finished bool            // the peer has ended its stream cleanly; guarded by relay.mu

	// writeLock is held during a write, and guards resetErr. It is a channel so that waiting for
	// it can time out.
	writeLock chan struct{}
	resetErr  error
}

func newEndpoint(conn io.ReadWriteCloser) *endpoint {
	e := &endpoint{conn: conn, writeLock: make(chan struct{}, 1)}
	e.tcp, e.buffered = netconn.Socket(conn)
	if e.tcp != nil {
		e.socket, _ = e.tcp.SyscallConn() // It fails only for a zero TCPConn.
	}
	return e
}

// writeWith calls write, which writes to the endpoint, and remembers whether it met a reset.
func (e *endpoint) writeWith(write func() error) error {
	e.writeLock <- struct{}{}
	defer func() { <-e.writeLock }()
	err := write()
	if errors.Is(err, syscall.ECONNRESET) {
		e.resetErr = err
	}
	return err
}

// checkEOF returns readErr, unless that is an [io.EOF] which hides a reset. The kernel reports a
// reset only once. If a write receives that report, reads see a clean end.
func (e *endpoint) checkEOF(readErr error) error {
	if !errors.Is(readErr, io.EOF) {
		return readErr
	}
	select {
	case e.writeLock <- struct{}{}: // The lock is nearly always free, and then no timer is needed.
	default:
		select {
		case e.writeLock <- struct{}{}:
		case <-time.After(pendingWriteTimeout):
			return readErr
		}
	}
	defer func() { <-e.writeLock }()
	if e.resetErr != nil {
		return e.resetErr
	}
	return readErr
}
