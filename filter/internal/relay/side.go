package relay

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// writePatience is how long the end of a side's bytes waits for a write to it
// that is under way. On a connection that was reset, that returns at once.
const writePatience = 250 * time.Millisecond

// A side is one of a relay's connections.
type side struct {
	conn     io.ReadWriteCloser
	tcp      *net.TCPConn    // nil unless conn's bytes are those of a socket
	socket   syscall.RawConn // of tcp
	ahead    []byte          // what had been read from it before the relay began
	finished bool            // it has sent all that it meant to

	writing chan struct{} // full during a write; guards reset
	reset   error
}

func newSide(conn io.ReadWriteCloser) *side {
	s := &side{conn: conn, writing: make(chan struct{}, 1)}
	if s.tcp, s.ahead = netconn.Socket(conn); s.tcp != nil {
		s.socket, _ = s.tcp.SyscallConn() // which fails only for a zero value
	}
	return s
}

func (s *side) write(write func() error) error {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	err := write()
	if errors.Is(err, syscall.ECONNRESET) {
		s.reset = err
	}
	return err
}

// endOf returns how a side really ended, given the error of its last read. The system
// reports a reset only once, and if a write gets the report, reads find a clean end.
func (s *side) endOf(readErr error) error {
	if !errors.Is(readErr, io.EOF) {
		return readErr
	}
	select {
	case s.writing <- struct{}{}: // as nearly always, and with no timer
	default:
		select {
		case s.writing <- struct{}{}:
		case <-time.After(writePatience):
			return readErr
		}
	}
	defer func() { <-s.writing }()
	if s.reset != nil {
		return s.reset
	}
	return readErr
}
