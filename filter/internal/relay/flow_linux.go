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

// spliceFrom is the size of a read after which the next is spliced. Less is
// cheaper to copy.
const spliceFrom = 32 << 10

// shift is how long copy goes on before it lets another goroutine wait.
const shift = 500 * time.Millisecond

// copy holds no buffer and no pipe while it waits, if it can get at the socket. It may
// then return with the flow still going, to be called again after await.
func (f *flow) copy() {
	socket := f.from.socket
	if socket == nil {
		f.copyPortably()
		return
	}
	_ = f.from.tcp.SetReadDeadline(time.Now().Add(shift))
	l := load{flow: f}
	for fill := l.fill; f.going(); {
		if err := socket.Read(fill); err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				f.readErr = err
			}
			_ = f.from.tcp.SetReadDeadline(time.Time{})
			return
		}
		l.deliver()
	}
}

// await returns when a read would not wait. It reads nothing, not even an error.
func (f *flow) await() { _ = f.from.socket.Read(isReadable) }

func isReadable(socket uintptr) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLIN}}, 0)
	return ready > 0 || err != nil
}

// A load is what one read from a socket has brought, in a pipe or else in a buffer.
type load struct {
	*flow
	pipe *pipe
	buf  []byte
	size int
	bulk bool // the last one was large
}

// fill reports false, and keeps nothing, if there is nothing to read yet.
func (l *load) fill(socket uintptr) bool {
	if l.bulk && l.to.socket != nil {
		l.pipe = pipes.borrow()
	}
	var err error
	if l.pipe != nil {
		// A splice stops at an urgent byte as if there were no more, so only a read can tell.
		if l.size, err = l.pipe.fill(int(socket)); l.size == 0 && (err == nil || errors.Is(err, syscall.EAGAIN)) {
			l.release()
		}
	}
	if l.pipe == nil {
		l.buf = borrow(l.memory)
		l.size, err = uninterrupted(func() (int, error) { return syscall.Read(int(socket), l.buf) })
	}
	switch {
	case errors.Is(err, syscall.EAGAIN):
		l.release()
		return false
	case err != nil:
		l.readErr = os.NewSyscallError("read", err)
	case l.size == 0:
		l.readErr = io.EOF
	}
	return true
}

func (l *load) deliver() {
	defer l.release()
	l.bulk = l.size >= spliceFrom
	if l.pipe == nil {
		l.send(l.buf[:l.size])
		return
	}
	l.write(func() (err error) {
		waitErr := l.to.socket.Write(func(socket uintptr) bool {
			held := l.pipe.holds
			if err = l.pipe.drain(int(socket)); l.pipe.holds < held {
				l.count(held - l.pipe.holds) // each part, or a slow reader would seem silent
			}
			return !errors.Is(err, syscall.EAGAIN)
		})
		return cmp.Or(waitErr, os.NewSyscallError("write", err))
	})
}

func (l *load) release() {
	if l.pipe != nil {
		pipes.giveBack(l.pipe)
	} else {
		giveBack(l.buf, l.memory)
	}
	l.pipe, l.buf = nil, nil
}

// uninterrupted repeats a system call that a signal has interrupted. With an error its count is 0.
func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return max(n, 0), err
		}
	}
}
