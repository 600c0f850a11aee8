package relay

import (
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// A trunk is the pipes beneath a session. When they end, it wakes every connection by its
// deadlines first. While a session closes, yamux has all that wait spin, and hundreds of
// those keep the closing from a processor for half a minute.
type trunk struct {
	pipes   io.ReadWriteCloser
	buffers buffers

	mu    sync.Mutex
	conns map[*conn]struct{}
	ended bool
}

func newTrunk(pipes io.ReadWriteCloser) *trunk {
	return &trunk{pipes: pipes, conns: map[*conn]struct{}{}}
}

func (t *trunk) Read(p []byte) (int, error) {
	n, err := t.pipes.Read(p)
	t.buffers.follow(p[:n])
	return t.note(n, err)
}

func (t *trunk) Write(p []byte) (int, error) { return t.note(t.pipes.Write(p)) }

func (t *trunk) note(n int, err error) (int, error) {
	if err != nil {
		t.end()
	}
	return n, err
}

func (t *trunk) Close() error {
	t.end()
	return t.pipes.Close()
}

func (t *trunk) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	for c := range t.conns {
		c.sever()
	}
	clear(t.conns)
}

// newConn tells moved of bytes either way, and calls freed once both sides have closed.
func (t *trunk) newConn(stream *yamux.Stream, moved, freed func()) *conn {
	c := &conn{Stream: stream, buffer: t.buffers.of(stream.StreamID()), moved: moved, gone: make(chan struct{})}
	c.freed = func() {
		t.mu.Lock()
		delete(t.conns, c)
		t.mu.Unlock()
		t.buffers.byStream.Delete(stream.StreamID())
		freed()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conns[c] = struct{}{}; t.ended {
		c.sever()
	}
	return c
}

func (c *conn) sever() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.severed = true
	_ = c.Stream.SetDeadline(time.Now())
}
