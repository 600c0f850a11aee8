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
	chunkHeaderSize = 2
	maxChunkSize    = 32 << 10
)

type chunkBuffer [chunkHeaderSize + maxChunkSize]byte

var chunkBuffers = sync.Pool{New: func() any { return new(chunkBuffer) }}

// A conn gives a yamux stream the endings of TCP: half-close, close and reset.
//
// A stream has only one way to end, which would make a reset look like a clean end. So the data is
// sent in chunks, each after its length. An empty chunk is the clean end of the data. The end of
// the stream itself means that the peer has closed, and without an empty chunk before it, that is a reset.
//
// A blocked read or write of the stream is interrupted by setting its deadline to the present.
// After that, the caller's deadlines are ignored, so that they cannot undo the interruption.
type conn struct {
	*yamux.Stream
	usage     *bufferUsage
	onTraffic func()
	onRelease func()

	readMu    sync.Mutex
	header    [chunkHeaderSize]byte
	headerLen int // bytes of header that have been read
	chunkLeft int // bytes of the current chunk that have not

	writeMu sync.Mutex
	// writeEnded is true after the empty chunk, and after a chunk that may have been sent in part.
	writeEnded bool

	mu           sync.Mutex
	draining     bool // only the goroutine of startDraining reads the stream
	closed       bool
	resetOnClose bool
	linkEnded    bool
	peerClosed   chan struct{} // closed when draining reaches the end of the stream
}

func (c *conn) Read(p []byte) (int, error) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	if err := c.checkReadable(); err != nil {
		return 0, err
	}
	if c.chunkLeft == 0 {
		if err := c.readChunkHeader(); err != nil {
			return 0, c.socketError("read", err)
		}
		if c.chunkLeft == 0 {
			c.startDraining()
			return 0, io.EOF
		}
	}
	n, err := c.readStream(p[:min(len(p), c.chunkLeft)])
	c.chunkLeft -= n
	c.onTraffic()
	return n, c.socketError("read", err)
}

func (c *conn) checkReadable() error {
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

// readChunkHeader sets chunkLeft. After a timeout, the next call goes on where this one stopped.
// The caller must hold readMu.
func (c *conn) readChunkHeader() error {
	for c.headerLen < chunkHeaderSize {
		n, err := c.readStream(c.header[c.headerLen:])
		c.headerLen += n
		if err != nil && c.headerLen < chunkHeaderSize {
			return err
		}
	}
	c.headerLen = 0
	c.chunkLeft = int(binary.BigEndian.Uint16(c.header[:]))
	return nil
}

func (c *conn) readStream(p []byte) (int, error) {
	n, err := c.Stream.Read(p)
	c.usage.add(-n)
	return n, err
}

// startDraining discards the rest of the stream in the background, to learn when the peer closes.
// It then fails the writes that would otherwise wait for that peer for ever.
func (c *conn) startDraining() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining {
		return
	}
	c.draining = true
	c.usage.setOnGrowth(nil)
	_ = c.Stream.SetReadDeadline(time.Now()) // This interrupts a Read, which releases readMu.
	go func() {
		c.readMu.Lock()
		c.mu.Lock()
		if !c.linkEnded {
			_ = c.Stream.SetReadDeadline(time.Time{})
		}
		c.mu.Unlock()
		c.readMu.Unlock()

		_, _ = io.Copy(io.Discard, c.Stream)

		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.peerClosed)
		_ = c.Stream.SetWriteDeadline(time.Now())
	}()
}

func (c *conn) isPeerClosed() bool {
	select {
	case <-c.peerClosed:
		return true
	default:
		return false
	}
}

func (c *conn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	written := 0
	for written < len(p) {
		size := min(len(p)-written, maxChunkSize)
		if err := c.writeChunk(p[written : written+size]); err != nil {
			return written, c.socketError("write", err)
		}
		written += size
		c.onTraffic()
	}
	return written, nil
}

// writeChunk sends one chunk with its header. The caller must hold writeMu.
func (c *conn) writeChunk(data []byte) error {
	if c.writeEnded || c.isPeerClosed() {
		return syscall.EPIPE
	}
	buf := chunkBuffers.Get().(*chunkBuffer)
	defer chunkBuffers.Put(buf)
	binary.BigEndian.PutUint16(buf[:], uint16(len(data)))
	copy(buf[chunkHeaderSize:], data)
	_, err := c.Stream.Write(buf[:chunkHeaderSize+len(data)])
	c.writeEnded = err != nil || len(data) == 0
	return err
}

// socketError turns an error of the stream into the one that a TCP socket would return.
func (c *conn) socketError(op string, err error) error {
	if err == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		err = net.ErrClosed
	case errors.Is(err, yamux.ErrTimeout) && !c.isPeerClosed() && !c.linkEnded:
		err = os.ErrDeadlineExceeded
	case op == "read":
		err = syscall.ECONNRESET
	default:
		err = syscall.EPIPE
	}
	return &net.OpError{Op: op, Net: "relay", Err: err}
}

// OnBufferGrowth calls report each time that the unread bytes take more memory than before.
// [filter.Filter.ServeSession] looks for this method.
func (c *conn) OnBufferGrowth(report func(bytes int64)) { c.usage.setOnGrowth(report) }

// CloseWrite tells the peer that all data has been sent.
func (c *conn) CloseWrite() error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	return c.socketError("write", c.writeChunk(nil))
}

// SetLinger with zero makes Close reset the connection, as it does for TCP.
func (c *conn) SetLinger(seconds int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resetOnClose = seconds == 0
	return nil
}

// Close closes the connection. It does not wait for the peer.
func (c *conn) Close() error {
	c.mu.Lock()
	wasClosed, reset := c.closed, c.resetOnClose
	c.closed = true
	c.mu.Unlock()
	if wasClosed {
		return net.ErrClosed
	}
	c.startDraining()
	_ = c.Stream.SetWriteDeadline(time.Now()) // This interrupts a Write, which releases writeMu.
	go c.finishClose(reset)
	return nil
}

// finishClose ends the stream, and releases the connection once the peer has closed too.
func (c *conn) finishClose(reset bool) {
	c.writeMu.Lock()
	c.mu.Lock()
	if !c.isPeerClosed() && !c.linkEnded {
		_ = c.Stream.SetWriteDeadline(time.Time{})
	}
	c.mu.Unlock()
	if !reset {
		_ = c.writeChunk(nil)
	}
	c.writeEnded = true
	c.writeMu.Unlock()

	_ = c.Stream.Close()
	<-c.peerClosed
	c.onRelease()
}

// interrupt fails all present and later reads and writes, because the link has ended.
func (c *conn) interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.linkEnded = true
	_ = c.Stream.SetDeadline(time.Now())
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining || c.linkEnded {
		return nil
	}
	return c.Stream.SetReadDeadline(t)
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.isPeerClosed() || c.linkEnded {
		return nil
	}
	return c.Stream.SetWriteDeadline(t)
}
