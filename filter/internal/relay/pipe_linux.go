package relay

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pipeSize = 1 << 20
	// maxPipes is for the whole process. Each takes two descriptors, and the system gives
	// a user only small pipes once theirs add up to 64 MiB.
	maxPipes = 8
	// pipeRest is how long pipes are kept for the next load.
	pipeRest = time.Second
)

// A pipe carries bytes from one socket to another without their being copied.
type pipe struct {
	out, in int
	holds   int
}

func newPipe() *pipe {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller one works too
	return &pipe{out: ends[0], in: ends[1]}
}

// fill needs an empty pipe, so that EAGAIN can only be the socket's.
func (p *pipe) fill(socket int) (n int, err error) {
	p.holds, err = splice(socket, p.in, pipeSize)
	return p.holds, err
}

func (p *pipe) drain(socket int) error {
	for again := false; p.holds > 0; again = true {
		n, err := splice(p.out, socket, p.holds)
		if again && errors.Is(err, unix.EPIPE) {
			// A splice that meets a reset part way returns its count, and the one report of
			// that reset is lost. A cut must not pass for a clean end.
			return unix.ECONNRESET
		}
		if err != nil {
			return err
		}
		p.holds -= n
	}
	return nil
}

func splice(from, to, size int) (int, error) {
	return uninterrupted(func() (int, error) {
		n, err := unix.Splice(from, nil, to, nil, size, unix.SPLICE_F_NONBLOCK)
		return int(n), err
	})
}

var pipes pipePool

type pipePool struct {
	mu       sync.Mutex
	open     int
	idle     []*pipe
	sweeping bool // a sweep is due
}

// borrow returns an empty pipe, or nil if there is none to be had.
func (pp *pipePool) borrow() (p *pipe) {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	if last := len(pp.idle) - 1; last >= 0 {
		p, pp.idle = pp.idle[last], pp.idle[:last]
	} else if pp.open < maxPipes {
		if p = newPipe(); p != nil {
			pp.open++
		}
	}
	return p
}

// giveBack closes a pipe that still holds bytes, since they are not for the next borrower.
func (pp *pipePool) giveBack(p *pipe) {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	if p.holds > 0 {
		pp.close(p)
		return
	}
	pp.idle = append(pp.idle, p)
	if !pp.sweeping {
		pp.sweeping = true
		time.AfterFunc(pipeRest, pp.sweep)
	}
}

func (pp *pipePool) sweep() {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	for _, p := range pp.idle {
		pp.close(p)
	}
	pp.idle, pp.sweeping = nil, false
}

func (pp *pipePool) close(p *pipe) {
	_, _ = unix.Close(p.out), unix.Close(p.in)
	pp.open--
}
