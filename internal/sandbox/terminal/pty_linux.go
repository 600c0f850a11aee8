package terminal

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxBuffered is more than the kernel buffers for a pty.
const maxBuffered = 256 << 10

// A pty is a pseudo-terminal. Its master is non-blocking, so a deadline or Close interrupts a read or
// a write.
type pty struct{ master, slave *os.File }

func openPTY(initial windowSize) (pty, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return pty{}, err
	}
	p := pty{master: master}
	var number uint32
	err = p.control(func(fd int) (err error) {
		number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		return cmp.Or(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), enableUTF8(fd))
	})
	err = cmp.Or(err, p.resize(initial))
	if err == nil {
		p.slave, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		return pty{}, errors.Join(err, master.Close())
	}
	return p, nil
}

// enableUTF8 sets IUTF8, so that Backspace erases all bytes of a character.
func enableUTF8(fd int) error {
	settings, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return err
	}
	settings.Iflag |= unix.IUTF8
	return unix.IoctlSetTermios(fd, unix.TCSETS, settings)
}

// control calls use with the master's descriptor. Unlike [os.File.Fd], it leaves the file
// non-blocking.
func (p pty) control(use func(fd int) error) error {
	raw, err := p.master.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return cmp.Or(err, useErr)
}

func (p pty) resize(s windowSize) error {
	return p.control(func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: s.columns, Row: s.rows})
	})
}

// hangUp closes the master, which makes the kernel send SIGHUP to the program.
func (p pty) hangUp() { _ = p.master.Close() }

func (p pty) writeKeys(keys <-chan []byte, done <-chan struct{}) {
	for {
		select {
		case typed := <-keys:
			// The write fails only after a hang-up.
			_, _ = p.master.Write(typed)
		case <-done:
			return
		}
	}
}

// drain copies the output that the kernel has buffered, without waiting for more.
func (p pty) drain(out io.Writer) {
	rest, length := make([]byte, maxBuffered), 0
	_ = p.control(func(fd int) error {
		for {
			n, err := unix.Read(fd, rest[length:])
			if n <= 0 {
				return err
			}
			length += n
		}
	})
	_, _ = out.Write(rest[:length])
}
