package relay

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pipeSize = 1 << 20
	// maxPipes limits the pipes of the whole process. Each one takes two file descriptors, and
	// Linux gives a user only small pipes once that user's pipes add up to 64 MiB.
	maxPipes = 8
	// pipeIdleTimeout is the longest that an unused pipe stays open.
	pipeIdleTimeout = time.Second
)

// A pipe moves bytes between two sockets with splice(2), which does not copy them to user space.
type pipe struct {
	readFD, writeFD int
	buffered        int // bytes in the pipe
}

// newPipe returns nil if the system has no pipe to give.
func newPipe() *pipe {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // A smaller pipe works too.
	return &pipe{readFD: fds[0], writeFD: fds[1]}
}

// fill moves bytes from socket into the pipe. The pipe must be empty, so that EAGAIN can only mean
// that the socket has nothing to read.
func (p *pipe) fill(socket int) (int, error) {
	n, err := splice(socket, p.writeFD, pipeSize)
	p.buffered = n
	return n, err
}

// drain moves the pipe's bytes to socket, until the pipe is empty or a splice fails.
func (p *pipe) drain(socket int) error {
	afterPartialWrite := false
	for p.buffered > 0 {
		n, err := splice(p.readFD, socket, p.buffered)
		if afterPartialWrite && errors.Is(err, unix.EPIPE) {
			// A splice that meets a reset halfway returns its count and swallows the kernel's
			// only report of that reset. The reset must not be mistaken for a clean end.
			return unix.ECONNRESET
		}
		if err != nil {
			return err
		}
		p.buffered -= n
		afterPartialWrite = true
	}
	return nil
}

func splice(src, dst, size int) (int, error) {
	return ignoringEINTR(func() (int, error) {
		n, err := unix.Splice(src, nil, dst, nil, size, unix.SPLICE_F_NONBLOCK)
		return int(n), err
	})
}

// pipes is shared by all relays of the process.
var pipes pipePool

// A pipePool hands out up to maxPipes pipes, and closes those that are not in use.
type pipePool struct {
	mu             sync.Mutex
	open           int // idle or in use
	idle           []*pipe
	closeScheduled bool // a timer will call closeIdle
}

// get returns an empty pipe, or nil if none is available.
func (pp *pipePool) get() *pipe {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	if last := len(pp.idle) - 1; last >= 0 {
		p := pp.idle[last]
		pp.idle = pp.idle[:last]
		return p
	}
	if pp.open >= maxPipes {
		return nil
	}
	p := newPipe()
	if p != nil {
		pp.open++
	}
	return p
}

// put returns p to the pool. A pipe that still holds bytes is closed instead, because those bytes
// must not reach another tunnel.
func (pp *pipePool) put(p *pipe) {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	if p.buffered > 0 {
		pp.closeLocked(p)
		return
	}
	pp.idle = append(pp.idle, p)
	if !pp.closeScheduled {
		pp.closeScheduled = true
		time.AfterFunc(pipeIdleTimeout, pp.closeIdle)
	}
}

func (pp *pipePool) closeIdle() {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	for _, p := range pp.idle {
		pp.closeLocked(p)
	}
	pp.idle, pp.closeScheduled = nil, false
}

func (pp *pipePool) closeLocked(p *pipe) {
	_ = unix.Close(p.readFD)
	_ = unix.Close(p.writeFD)
	pp.open--
}
