package relay

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// spliceThreshold is the size of a read after which the next read uses splice(2). Smaller
	// amounts are cheaper to copy through a buffer.
	spliceThreshold = 32 << 10
	// handoffInterval is how long one goroutine copies before a new one takes over. See [relay.run].
	handoffInterval = 500 * time.Millisecond
)

// copy copies from the source's socket, and holds neither a buffer nor a pipe while it waits for
// data. It returns after handoffInterval even if the direction is still active. The caller then
// calls waitReadable, and copy again. A source without a socket is copied to its end.
func (c *copier) copy() {
	socket := c.src.socket
	if socket == nil {
		c.copyPortable()
		return
	}
	_ = c.src.tcp.SetReadDeadline(time.Now().Add(handoffInterval))
	next := chunk{copier: c}
	read := next.read // A method value allocates, so it is made outside the loop.
	for c.active() {
		if err := socket.Read(read); err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				c.readErr = err
			}
			_ = c.src.tcp.SetReadDeadline(time.Time{})
			return
		}
		next.write()
	}
}

// waitReadable blocks until a read from the source would not block. It consumes nothing, not even
// a pending error.
func (c *copier) waitReadable() { _ = c.src.socket.Read(isReadable) }

func isReadable(fd uintptr) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return ready > 0 || err != nil
}

// A chunk holds the bytes of one read from a socket, either in a pipe or in a buffer.
type chunk struct {
	*copier
	pipe      *pipe
	buf       []byte
	size      int
	trySplice bool // the previous read reached spliceThreshold
}

// read is the callback for [syscall.RawConn.Read]. If the socket has nothing to read yet, it
// releases its pipe or buffer and returns false.
func (c *chunk) read(fd uintptr) (done bool) {
	if c.trySplice && c.dst.socket != nil {
		c.pipe = pipes.get()
	}
	var err error
	if c.pipe != nil {
		c.size, err = c.pipe.fill(int(fd))
		// splice stops at a byte of TCP urgent data as if nothing followed it. Only an ordinary
		// read can tell whether the socket is really empty.
		if c.size == 0 && (err == nil || errors.Is(err, syscall.EAGAIN)) {
			c.release()
		}
	}
	if c.pipe == nil {
		c.buf = getBuffer(c.memory)
		c.size, err = ignoringEINTR(func() (int, error) { return syscall.Read(int(fd), c.buf) })
	}
	switch {
	case errors.Is(err, syscall.EAGAIN):
		c.release()
		return false
	case err != nil:
		c.readErr = os.NewSyscallError("read", err)
	case c.size == 0:
		c.readErr = io.EOF
	}
	return true
}

// write writes the chunk to the destination, and releases its pipe or buffer.
func (c *chunk) write() {
	defer c.release()
	c.trySplice = c.size >= spliceThreshold
	if c.pipe == nil {
		c.writeBytes(c.buf[:c.size])
		return
	}
	c.writeWith(func() error {
		var spliceErr error
		pollErr := c.dst.socket.Write(func(fd uintptr) (done bool) {
			before := c.pipe.buffered
			spliceErr = c.pipe.drain(int(fd))
			// Partial writes are counted at once. Otherwise a slow receiver would look idle.
			if written := before - c.pipe.buffered; written > 0 {
				c.count(written)
			}
			return !errors.Is(spliceErr, syscall.EAGAIN)
		})
		return cmp.Or(pollErr, os.NewSyscallError("write", spliceErr))
	})
}

func (c *chunk) release() {
	if c.pipe != nil {
		pipes.put(c.pipe)
	} else {
		putBuffer(c.buf, c.memory)
	}
	c.pipe, c.buf = nil, nil
}

// ignoringEINTR repeats a system call for as long as signals interrupt it. On an error it returns
// a count of 0 instead of -1.
func ignoringEINTR(call func() (int, error)) (int, error) {
	for {
		n, err := call()
		if !errors.Is(err, syscall.EINTR) {
			return max(n, 0), err
		}
	}
}
