package relay

import (
	"errors"
	"io"
	"sync"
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

// Each direction reads into a small buffer of its own, and borrows a large one
// for as long as reads bring more than the small one holds.
const (
	waitBufferSize  = 2 << 10
	burstBufferSize = 64 << 10
)

var burstBuffers = sync.Pool{New: func() any { return new([burstBufferSize]byte) }}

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
