package relay

import (
	"errors"
	"io"
	"syscall"
	"time"
)

// writePatience is how long the end of a side's bytes waits for a write to it
// that is under way. On a connection that was reset, that returns at once.
const writePatience = 250 * time.Millisecond

// A side is one of a relay's connections.
//
// The system reports a reset only once. If a write gets the report, reads find a
// clean end instead. A side gives the reset to its reader all the same.
type side struct {
	conn     io.ReadWriteCloser
	finished bool // it has sent all that it meant to

	writing chan struct{} // full during a write; guards reset
	reset   error
}

func newSide(conn io.ReadWriteCloser) *side {
	return &side{conn: conn, writing: make(chan struct{}, 1)}
}

func (s *side) Write(p []byte) (int, error) {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	n, err := s.conn.Write(p)
	if errors.Is(err, syscall.ECONNRESET) {
		s.reset = err
	}
	return n, err
}

func (s *side) Read(p []byte) (int, error) {
	n, err := s.conn.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	select {
	case s.writing <- struct{}{}:
		if s.reset != nil {
			err = s.reset
		}
		<-s.writing
	case <-time.After(writePatience):
	}
	return n, err
}
