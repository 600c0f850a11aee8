package relay

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	lengthSize = 2
	maxPiece   = 32 << 10
)

var pieces = sync.Pool{New: func() any { return new([lengthSize + maxPiece]byte) }}

// A conn is a stream that ends as TCP does. A stream itself has one way to end, which
// would make a cut look clean. So bytes go in pieces behind their length, an empty piece
// is the clean end of them, and the stream's own end means that the peer has closed.
type conn struct {
	*yamux.Stream
	buffer       *buffer
	moved, freed func()

	reading sync.Mutex
	length  [lengthSize]byte
	filled  int // of length
	left    int // of the piece

	writing sync.Mutex
	torn    bool // a piece went in part, or the clean end has gone

	mu       sync.Mutex
	draining bool // nobody reads any more but drain
	closed   bool
	cut      bool
	severed  bool          // the link has ended
	gone     chan struct{} // closed when the peer has
}

func (c *conn) Read(p []byte) (n int, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if err := c.whyNoRead(); err != nil {
		return 0, err
	}
	for c.left == 0 && err == nil {
		n, err = c.readStream(c.length[c.filled:])
		if c.filled += n; c.filled < lengthSize {
			continue
		}
		if c.filled, c.left = 0, int(binary.BigEndian.Uint16(c.length[:])); c.left == 0 {
			c.drain()
			return 0, io.EOF
		}
	}
	if n = 0; err == nil {
		n, err = c.readStream(p[:min(len(p), c.left)])
		c.left -= n
		c.moved()
	}
	return n, c.explain("read", err)
}

func (c *conn) whyNoRead() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return net.ErrClosed
	case c.draining:
		return io.EOF
	}
	return nil
}

// drain waits for the peer to close, and then fails the writes that would wait for it.
func (c *conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining {
		return
	}
	c.draining = true
	c.buffer.watch(nil)
	_ = c.Stream.SetReadDeadline(time.Now()) // ends a Read
	go func() {
		c.reading.Lock()
		c.mu.Lock()
		if !c.severed {
			_ = c.Stream.SetReadDeadline(time.Time{})
		}
		c.mu.Unlock()
		c.reading.Unlock()
		_, _ = io.Copy(io.Discard, c.Stream)
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.gone)
		_ = c.Stream.SetWriteDeadline(time.Now())
	}()
}

func (c *conn) isGone() bool {
	select {
	case <-c.gone:
		return true
	default:
		return false
	}
}

func (c *conn) Write(p []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for written < len(p) && err == nil {
		size := min(len(p)-written, maxPiece)
		if err = c.send(p[written : written+size]); err == nil {
			written += size
			c.moved()
		}
	}
	return written, c.explain("write", err)
}

// send needs c.writing.
func (c *conn) send(payload []byte) error {
	if c.torn || c.isGone() {
		return syscall.EPIPE
	}
	piece := pieces.Get().(*[lengthSize + maxPiece]byte)
	defer pieces.Put(piece)
	binary.BigEndian.PutUint16(piece[:], uint16(len(payload)))
	_, err := c.Stream.Write(piece[:lengthSize+copy(piece[lengthSize:], payload)])
	c.torn = err != nil || len(payload) == 0
	return err
}

// explain gives a stream's error the form that a socket's would have.
func (c *conn) explain(op string, err error) error {
	if err == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		err = net.ErrClosed
	case errors.Is(err, yamux.ErrTimeout) && !c.isGone() && !c.severed:
		err = os.ErrDeadlineExceeded
	case op == "read":
		err = syscall.ECONNRESET
	default:
		err = syscall.EPIPE
	}
	return &net.OpError{Op: op, Net: "relay", Err: err}
}

// OnBufferGrowth has report told each time that the unread bytes take more memory than before.
func (c *conn) OnBufferGrowth(report func(bytes int64)) { c.buffer.watch(report) }

func (c *conn) readStream(p []byte) (int, error) {
	n, err := c.Stream.Read(p)
	c.buffer.add(-n)
	return n, err
}

// CloseWrite says that all has been sent.
func (c *conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.explain("write", c.send(nil))
}

// SetLinger with zero makes Close a cut, as it does for TCP.
func (c *conn) SetLinger(seconds int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cut = seconds == 0
	return nil
}

// Close does not wait for the peer.
func (c *conn) Close() error {
	c.mu.Lock()
	wasClosed, cut := c.closed, c.cut
	c.closed = true
	c.mu.Unlock()
	if wasClosed {
		return net.ErrClosed
	}
	c.drain()
	_ = c.Stream.SetWriteDeadline(time.Now()) // ends a Write
	go func() {
		c.writing.Lock()
		c.mu.Lock()
		if !c.isGone() && !c.severed {
			_ = c.Stream.SetWriteDeadline(time.Time{})
		}
		c.mu.Unlock()
		if !cut {
			_ = c.send(nil)
		}
		c.torn = true
		c.writing.Unlock()
		_ = c.Stream.Close()
		<-c.gone
		c.freed()
	}()
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining || c.severed {
		return nil
	}
	return c.Stream.SetReadDeadline(t)
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.isGone() || c.severed {
		return nil
	}
	return c.Stream.SetWriteDeadline(t)
}
